"""Tables as gauges, loggers, trials and solvers write them. The files are invented, in each source's layout."""

import datetime

import numpy as np
import openpyxl
import pytest
from pydantic import ValidationError

from hpcluq import InputError
from hpcluq.readers.description import describe, warnings_about
from hpcluq.readers.keys import ReadingKeys
from hpcluq.readers.series import read_channels, read_series

NAN = np.nan
JUNE = 1622505600  # 2021-06-01 00:00 UTC
HOUR = 3600
NEW_YORK = {"timezone": "America/New_York"}


@pytest.fixture
def read(tmp_path):
    def read(text, channels=(), **keys):
        (tmp_path / "data.txt").write_text(text)
        return read_series(tmp_path / "data.txt", ReadingKeys(**keys), channels=channels)

    return read


GESLA = """\
# SITE NAME Invented Bay
# TIME ZONE HOURS 0
# NULL VALUE -99.9999
# COLUMN 1 Date yyyy/mm/dd
# COLUMN 2 Time hh:mm:ss
# COLUMN 3 Observed sea level (m)
# COLUMN 4 Observed sea level QC flag
# COLUMN 5 used-in-extremes-analysis flag (1 = used, 0 = not used)
2021/06/01 00:00:00   0.9000 1 1
2021/06/01 01:00:00 -99.9999 5 0
2021/06/01 02:00:00   1.2000 1 1
"""
NDBC = """\
#YY  MM DD hh mm WDIR  WVHT
#yr  mo dy hr mn degT     m
2021 06 01 02 00  99   1.20
2021 06 01 01 00 999  99.00
2021 06 01 00 00 270   0.90
"""
USGS = """\
# Time series of gauge height
agency_cd\tsite_no\tdatetime\ttz_cd\t7_00065\t7_00065_cd
5s\t15s\t20d\t6s\t14n\t10s
USGS\t00000001\t2021-05-31 20:00\tEDT\t0.9\tP
USGS\t00000001\t2021-05-31 21:00\tEDT\tEqp\tP
USGS\t00000001\t2021-05-31 22:00\tEDT\t1.2\tA
"""
HOBO = """\
"Plot Title: pond"
"#","Date Time, GMT-05:00","Temp, C","Stopped"
1,05/31/21 07:00:00 PM,0.9,
2,05/31/21 08:00:00 PM,,
3,05/31/21 09:00:00 PM,1.2,Logged
"""
CAMPBELL = """\
"TOA5","pond","CR1000","1234","CR1000.Std.32","CPU:pond.CR1","5678","Hourly"
"TIMESTAMP","RECORD","Level"
"TS","RN","m"
"","","Avg"
"2021-06-01 00:00:00",17,0.9
"2021-06-01 01:00:00",18,"NAN"
"2021-06-01 02:00:00",19,1.2
"""
UHSLC = "2021,6,1,0,0.9\n2021,6,1,1,-32767\n2021,6,1,2,1.2\n"
NOAA = '"Date","Time (GMT)","Verified (m)"\n"2021/06/01","00:00","0.9"\n"2021/06/01","01:00","-"\n2021/06/01,02:00,1.2'


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        (GESLA, {}),
        (GESLA.replace("HOURS 0", "HOURS -2").replace("06/01 00:", "05/31 22:").replace("06/01 01:", "05/31 23:")
         .replace("01 02:", "01 00:"), {}),
        (NDBC, {"columns": "WVHT", "missing": ["99.00"]}),
        (NDBC.replace("99.00", "MM"), {"columns": "WVHT"}),
        (USGS, {"missing": ["Eqp"]}),
        (HOBO, {}),
        (CAMPBELL, {}),
        (UHSLC, {"time": ["column 1", "column 2", "column 3", "column 4"]}),
        (NOAA, NEW_YORK),
    ],
    ids=["gesla", "gesla off UTC", "ndbc", "ndbc realtime", "usgs", "hobo", "campbell", "uhslc", "noaa"],
)  # fmt: skip
def test_public_layouts_need_no_editing(read, text, keys):
    recording = read(text, **keys)
    assert (recording.times - JUNE).tolist() == [0, HOUR, 2 * HOUR]
    np.testing.assert_array_equal(recording.series.ravel(), [0.9, NAN, 1.2])


def test_openfoam_probes_are_the_channels_of_one_series(read):
    text = "# Probe 0 (0 0 0)\n# Probe 1 (1 0 0)\n# Probe 0 1\n# Time\n 0.1 (1 2 3) (4 5 6)\n 0.2 (7 8 9) (1e-3 0 -1)\n"
    recording = read(text)
    assert recording.series.tolist() == [[[1, 2, 3, 4, 5, 6], [7, 8, 9, 1e-3, 0, -1]]]
    recording = read(text, columns={"u": "probe 1 x"})
    assert (recording.channels, recording.series.ravel().tolist()) == (["u"], [4, 1e-3])


@pytest.mark.parametrize(
    "text",
    [
        "ID,TIME,AMT,DV,MDV\n1,0,100,0,1\n1,0,0,0.5,0\n1,1,0,2.5,0\n2,0,200,0,1\n2,1,0,2.7,0",
        "#ID TIME AMT DV EVID\n1 0 100 . 1\n1 0 . 0.5 0\n1 1 . 2.5 0\n2 0 200 . 1\n2 1 . 2.7 0",
        "C,ID,TIME,AMT,DV\n.,1,0,100,0\n.,1,0,0,0.5\n.,1,1,0,2.5\n.,2,0,200,0\nC,2,0.5,0,88\n.,2,1,0,2.7",
    ],
)
def test_nonmems_dose_rows_give_covariates_and_no_measurements(read, text):
    recording = read(text, covariates=["AMT"])
    np.testing.assert_array_equal(recording.series[..., 0], [[0.5, 2.5], [NAN, 2.7]])
    assert recording.covariates["AMT"].tolist() == [100, 200]


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        ("time,a\n0,1.5\n30,2\ntime,a\n60,0.5", {}),
        ("Run 7\ntime,a\ns,m\n0,1.5\n30,2\n\nRun 7\n\ufefftime,a\ns,m\n60,0.5", {}),
        ("time,a\n0,1.5\n30,2\n60,0.5\nTotal,4\nMean,1.33\nSource: a gauge (2021)", {}),
        ('time,a,notes\n0,1.5,"rinsed,\n# twice"\n30,2,\n60,0.5,', {}),
        ("Date,2021-06-01\nStation,12\ntime,a\n0,1.5\n30,2\n60,0.5", {}),
        ("Station,12\nwhen,a\nh,m\n0,1.5\n30,2\n60,0.5", {}),
        ("time,a\nhours,m\n0,1.5\n30,2\n60,0.5", {}),
        ("Elapsed (s),a\n0,1.5\n30,2\n60,0.5", {}),
        ("a,T (s)\n1.5,0\n2,30\n0.5,60", {}),
        ("T,a\n0,1.5\n30,2\n60,0.5", {}),
        ("time,T,a\n0,301,1.5\n30,296,2\n60,294,0.5", {"columns": "a"}),
        (",hours,a\n0,0,1.5\n1,30,2\n5,60,0.5", {}),
        ("id,time,a\n1,0,1.5\n2,30,2\n3,60,0.5", {}),
        ('"time" "a"\n"1" 0 1.5\n"2" 30 2\n"3" 60 0.5', {}),
        ("time (s)  a\n0 1.5\n30 2\n60 0.5", {}),
        ("time,a,operator\n0,1.5,kim\n30,2,kim\n60,0.5,kim", {}),
        ("time,a,b\n0,1.5,7\n30,2,8\n60,0.5,9", {"columns": ["time", "a"]}),
        ("time,minutes,a\n0,0,1.5\n30,0.5,2\n60,1,0.5", {}),
        ("% time a\n0 1.5\n30 2\n60 0.5", {}),
        ("step,a\n0,1.5\n30,2\n60,0.5", {"time": "step"}),
        ("time,a,q\n0,1.5,v\n10,7,p\n30,2,v\n60,0.5,v\n90,3,v", {"where": "q == 'v' and time < 90"}),
        ("time,a,my q\n0,1.5,1\n10,oops,3\n30,2,2\n60,0.5,", {"where": "`my q` not in [3, 4]", "columns": "a"}),
        ("time a\n0.0D0 1.5D+00\n0.3d2 2.\n6Q1 5E-1", {}),
    ],
)
def test_structure_that_leaves_no_doubt(read, text, keys):
    recording = read(text, **keys)
    assert recording.times.tolist() == [0, 30, 60]
    assert recording.series.ravel().tolist() == [1.5, 2, 0.5]
    assert recording.labels == ["a"]


def test_numbers_can_name_the_series(read):
    assert read(",0,1\n2021-06-01,1.5,2.5\n2021-06-02,3,4").labels == ["0", "1"]
    assert read("when,1,2\n0,1.5,2.5\n1,3,4").series[..., 0].tolist() == [[1.5, 3], [2.5, 4]]
    assert read("0 2011 1.2\n9 2011 1.4", columns="column 3").series.ravel().tolist() == [1.2, 1.4]


@pytest.mark.parametrize(
    ("text", "keys", "seconds"),
    [
        ("time\n11:30 AM\n12:00 PM\n1:00 PM", {}, np.array([41400, 43200, 46800]) - JUNE),
        ("date\n20210531\n20210601", {}, [-24 * HOUR, 0]),
        ("date\n44348\n44348.25", {"time_format": "spreadsheet"}, [0, 6 * HOUR]),
        ("date\n01/06/2021 00:00\n01/06/2021 01:00", {"time_format": "%d/%m/%Y"}, [0, HOUR]),
        ("date\n01/06/2021 00.30\n01/06/2021 01.00", {"time_format": "%d/%m/%Y %H.%M"}, [HOUR / 2, HOUR]),
        ("date\n2021-05-31 23:00\n2021-05-31 24:00\n2021-06-02", {}, [-HOUR, 0, 24 * HOUR]),
        ("date\nTue 1 June 2021 00:00:00.25", {}, [0.25]),
        ("year,month,day,time\n2021,6,1,00:30", {}, [HOUR / 2]),
        ("year,doy\n2021,152", {"time": ["year", "doy"], "time_format": "%Y %j"}, [0]),
        ("time\n2021-06-01T00:00Z\n2021-06-01T06:30+05:30", NEW_YORK, [0, HOUR]),
        ("time\n2021-06-01 00:00", NEW_YORK, [4 * HOUR]),
        ("time (LST)\n2021-06-01 00:00", NEW_YORK, [5 * HOUR]),
        ("time (BST)\n2021-06-01 01:00", {"timezone": "Europe/London"}, [0]),
        ("Time zone: (UTC-05:00) Eastern\ntime\n2021-06-01 00:00", {}, [5 * HOUR]),
        ("Time zone: Eastern Standard Time\ntime\n2021-06-01 00:00", NEW_YORK, [5 * HOUR]),
        ("time,utc_offset\n2021-06-01 05:30,5.5", {}, [0]),
        ("TEST DATE\n2021-06-01 00:00", {}, [0]),
        ("time\nUTC\n2021-06-01 00:00", NEW_YORK, [0]),
        ("# Time zone: Asia/Tokyo\ntime\n2021-06-01 09:00", {}, [0]),
    ],
)
def test_times(read, text, keys, seconds):
    rows = [f"{line},1.5" if line[0].isdigit() or line.startswith("Tue") else f"{line},a" for line in text.split("\n")]
    assert (read("\n".join(rows), **keys).times - JUNE).tolist() == list(seconds)


@pytest.mark.parametrize("order", [1, -1])
def test_the_hour_that_comes_twice_is_told_by_the_order_of_each_series(read, order):
    clocks = ["00:30", "01:00", "01:30", "01:00", "01:30", "02:00"]
    rows = [f"{name},2021-11-07 {clock},{step}" for step, clock in enumerate(clocks) for name in "ab"]
    recording = read("\n".join(["series,time,y", *rows[::order]]), **NEW_YORK)
    assert np.diff(recording.times).tolist() == [HOUR / 2] * 5
    assert recording.series[..., 0].tolist() == [[0, 1, 2, 3, 4, 5]] * 2


def test_names_match_without_their_units(read):
    text = "Zeit [ms];Speed [mm/s];Position (mm)\n0;1;2\n20;3;4"
    record = read(text, channels=["position", "speed"])
    assert (record.members, record.channels) == (1, ["Speed [mm/s]", "Position (mm)"])
    assert read("t,prey (A),prey (B)\n0,1,2", channels=["prey", "predator"]).members == 2
    assert read(text, time="zeit", columns="position").series.ravel().tolist() == [2, 4]
    assert read("t,level (m),level\n0,1,2", columns="level").series.item() == 2
    with pytest.raises(InputError, match="more than one 'level'"):
        read("t,level (m),level (ft)\n0,1,2", columns="level")


@pytest.mark.parametrize(
    ("header", "keys", "warns"),
    [
        ("cases,deaths", {}, True),
        ("cases,deaths", {"columns": ["cases", "deaths"]}, False),
        ("mouse 9,Mouse 10", {}, False),
        ("rep_A,rep_B", {}, False),
        ("A1,B2", {}, False),
        ("dose 1,dose 0.5", {}, False),
    ],
)
def test_columns_that_may_be_different_quantities_get_a_warning(read, header, keys, warns):
    recording = read(f"day,{header}\n1,3,0\n2,8,1", channels=["ill"], **keys)
    assert recording.members == 2
    assert bool(warnings_about(recording)) == warns


@pytest.mark.parametrize(
    ("text", "keys", "times"),
    [
        ("time,a\n43200,1\n43201,2", {"time_format": "number"}, [43200, 43201]),
        ("time (s),a\n43200,1\n43201,2", {}, [43200, 43201]),
        ("time,a\ns,m\n43200,1\n43201,2", {}, [43200, 43201]),
        ("time,a\n43200,1\n43260,2", {}, [43200, 43260]),
        ("time,a\n0,1\n43200,2\n43201,3", {}, [0, 43200, 43201]),
    ],
)
def test_seconds_are_not_mistaken_for_day_numbers(read, text, keys, times):
    assert read(text, **keys).times.tolist() == times


@pytest.mark.parametrize(
    ("text", "keys", "message"),
    [
        ("time,a\n23:30,1\n00:00,2", {}, "line 3.*passed midnight"),
        ("time,a\n2021-06-01 11:30,1\n2021-06-01 12:30,2\n2021-06-01 1:30,3", {}, "line 4.*12-hour"),
        ("time,a\n13/01/21,1\n14/01/21,2", {}, 'time_format = "%d/%m/%y" or "%y/%m/%d"'),
        ("time,a\n20210130,1\n20210131,2", {}, 'time_format = "%Y%m%d" or "number"'),
        ("date,a\n44348,1\n44349,2", {}, '"spreadsheet"'),
        ("time,a\n44348,1\n44348.25,2", {}, 'line 2.*"spreadsheet".*"number"'),
        ("44348,1\n44379,2", {}, '"spreadsheet"'),
        ("time,a\n2021-06-01,1\n2021-06-31,2", {}, "line 3.*not a time"),
        ("time,a\n2021-06-01,1", {"time_format": "%d.%m.%Y"}, "does not match"),
        ("time,a\n2021-06-01 00:00 CST,1", {}, "timezone"),
        ("time,a\n2021-06-01 00:00 CST,1", NEW_YORK, "conflicts"),
        ("time,a\n2021-06-01 00:00Z,1\n2021-06-01 01:00,2", {}, "line 3.*no zone"),
        ("time,a\n2021-03-14 02:30,1", NEW_YORK, "clocks change"),
        ("time,a\n2021-11-07 01:30,1", NEW_YORK, "clocks change"),
        (UHSLC, {}, r'several columns.*time = \["column 1", "column 2", "column 3", "column 4"\]'),
        ("T (K),x\n301.5,0\n296,30\n294,60", {}, "does not rise.*time ="),
        ("size,x\n1.5,0\n2,30\n4,60", {}, "'x' rises evenly"),
        (",x,a\n0,0,1.5\n1,0.5,2", {}, "counts the rows"),
        ("time,timestamp,a\n0,5,1\n1,6,2", {}, "several time columns"),
        ("0,1,2,3\n0.5,1.1,1.2,1.3", {}, "may be data, or the columns' numbers"),
        ("0,1\n1,2\ntime,a\n2,3\n3,4", {}, "line 1 holds data"),
        ("time,a,b\n0,1,2\ntime,b,a\n1,3,4", {}, "line 3.*second header"),
        ("# t a b\n0 1 2\n# t b a\n1 3 4", {}, "line 3.*another order"),
        ("time,a\n0,1\n1,2\n\ntime,a\n0,3\n1,4", {}, "line 6.*on line 2"),
        ('time,a,notes\n0,1,"\n1,2,"\n2,3,', {}, "line 2: a quote opens"),
        ("time,a,b\n0,1,2\n1,3", {}, "line 3: there are 2 cells"),
        ("time,a,b,total\n0,1,2,3\n1,3,4,7", {}, "'total' may be a series, or a summary"),
        ("time,pig,y\n0,x,1\n1,z,2\n2,x,3", {}, 'series = "pig"'),
        ("subject,run,time,y\na,1,0,1\na,2,0,2\nb,1,0,3\nb,2,0,4", {}, "any of subject, run"),
        ("subject,time,y\na,0,1\n,1,2\nb,0,3", {}, "line 3.*names no series"),
        ("time,gauge,model\n0,15,1.5\n1,17,2", {}, "may name the series, or hold measurements"),
        ("subject,time,y\naa,0,1\nAA,0,2", {}, "differ only in case"),
        ("id,time,y,dose\n1,0,1,5\n1,1,2,6", {"covariates": "dose"}, "line 3.*one value a series"),
        ("id,time,y,dose\n1,0,1,5\n2,0,2,", {"covariates": "dose"}, "line 3.*no row of this series"),
        ("id,time,y,wt\n1,0,1,70\n2,0,2,-999", {"covariates": "wt"}, "'wt' has a gap, or a code"),
        ("ID,TIME,DV,CMT\n1,0,1,2\n1,1,2,3", {}, 'where = "CMT == 2"'),
        ("time,a\n0,1.2\n1,99\n2,0.9", {}, r"missing = \[99\]"),
        ("subject,t,y\n#1,0,1\nb,0,3", {}, "line 2 may be a comment"),
        ("id,0,1,2\n1,1.5,2,3\n2,2.5,3,4", {}, "If each row is a series"),
        ("Time (min),a\n1:30,1\n2:45,2", {}, "hours or in minutes"),
        ("t,a\n0,1\n\nRun B\n2,3", {}, "line 4: 'Run B' is not a row"),
        ("time;a\n0;12\n7.200;14", {}, "line 3.*decimal or a thousands"),
        ("time,a\n0,1.2\n1,<0.05", {}, "line 3.*`missing`"),
        ("time,a\n0,1", {"where": "a > 5"}, "no rows where"),
        ("0 1\n1 2", {"columns": "level"}, "no header"),
        ('{"data": [{"t": 0, "v": 1}]}', {}, "JSON"),
        ("<!DOCTYPE html>\n<p>404</p>", {}, "web page"),
    ],
)
def test_doubt_stops_with_the_cause_and_the_key(read, text, keys, message):
    with pytest.raises(InputError, match=message):
        read(text, **keys)


@pytest.mark.parametrize("gap", ["#N/A", "#DIV/0!", ".", "inf", "-999", "-99.9999", "-32767", "9.96921e36", "1e20"])
def test_gaps_never_pass_as_data(read, gap):
    np.testing.assert_array_equal(read(f"a,time\n1.5,0\n{gap},1\n-2,2").series.ravel(), [1.5, NAN, -2])


def test_a_dates_space_does_not_make_spaces_the_separator(read):
    text = "time,a,flow\n2021-06-01 00:00,1.5,3 L\n2021-06-01 00:06,2,4 L"
    assert read(text, columns="a").series.ravel().tolist() == [1.5, 2]


def test_nines_among_the_data_are_data(read):
    assert read("time,a\n0,99\n1,80\n2,3").series.ravel().tolist() == [99, 80, 3]
    assert read("time,a\n0,-999\n1,-950\n2,800").series.ravel().tolist() == [-999, -950, 800]
    assert read("time,a\n0,-999\n1,2", missing=[]).series.ravel().tolist() == [-999, 2]


@pytest.mark.parametrize("cells", [('"1,234.5"', '"2,000"'), ('"1.234,5"', "2.000"), ("1\xa0234.5", "2'000")])
def test_thousands_marks_that_some_number_proves(read, cells):
    assert read("time,a\n0,{}\n1,{}".format(*cells)).series.ravel().tolist() == [1234.5, 2000]


@pytest.mark.parametrize(
    "condition", ["a = 1", "a.b == 1", "__import__('os')", "a < 'x'", "a == b", "(" * 500, "1 < a"]
)
def test_a_condition_is_only_comparisons(condition):
    with pytest.raises(ValidationError, match="not a condition"):
        ReadingKeys(where=condition)


def test_labels(read):
    text = "subject,time,y\nALDER,0,1\nAlder ,1,2\nAlder,2,3\n007,0,4"
    assert read(text).labels == ["Alder", "007"]
    assert read("subject,time,y\nZoe\u0308.,0,1\nZo\xeb,1,2\nZo\xeb,2,3").labels == ["Zo\xeb"]
    assert read("subject,time,y\naa,0,1\nAA,0,2", series="subject").labels == ["aa", "AA"]
    assert read("pig,run,time,y\na,1,0,1\na,2,0,2", series=["pig", "run"]).labels == ["a 1", "a 2"]
    assert read("time,day_1,conc_Cd\n0,1,2\n1,2,3").labels == ["day_1", "conc_Cd"]
    assert read("time,gauge,model\n0,1.5,1\n1,1.5,2").labels == ["gauge", "model"]


@pytest.mark.parametrize("text", ["Year,lynx,Hare\n0,1,2\n1,3,4", "t,series,n\n0,lynx,1\n0,Hare,2\n1,lynx,3\n1,Hare,4"])
def test_series_named_after_the_models_channels_are_one_record(read, text):
    recording = read(text, ["Hare", "Lynx"])
    assert (recording.channels, recording.series.tolist()) == (["lynx", "Hare"], [[[1, 2], [3, 4]]])
    assert read(text, ["y"]).members == 2


def test_channels_beside_other_columns_must_be_picked(read):
    text = "Year,Lynx,Wolf\n0,1,2\n1,3,4"
    with pytest.raises(InputError, match=r"channels \(Lynx\), and others \(Wolf\)"):
        read(text, ["Hare", "Lynx"])
    assert read(text, ["Hare", "Lynx"], columns="Lynx").channels == ["Lynx"]


def test_a_file_for_each_channel(write):
    files = {"north": write("n.csv", "time,n,sigma\n0,1,9\n1,2,9"), "south": write("s.csv", "s,t\n3,1\n4,2")}
    recording = read_channels(files, ReadingKeys(columns={"north": "n", "south": "s"}))
    assert recording.channels == ["north", "south"]
    np.testing.assert_array_equal(recording.series, [[[1, NAN], [2, 3], [NAN, 4]]])
    with pytest.raises(InputError, match=r"n\.csv is the file of one channel.*n, sigma"):
        read_channels(files, ReadingKeys())
    with pytest.raises(InputError, match="other files have dates"):
        read_channels({"a": files["south"], "b": write("b.csv", "time,b\n2021-06-01,1")}, ReadingKeys())


def test_a_workbooks_errors_dates_and_sheets(tmp_path):
    book = openpyxl.Workbook()
    rows = [["time", "a"], [datetime.datetime(2021, 6, 1), 1.5], [datetime.datetime(2021, 6, 1, 1), "#N/A"]]
    for sheet in book.active, book.create_sheet("Copy"):
        for row in rows:
            sheet.append(row)
    book.save(tmp_path / "book.xlsx")
    with pytest.raises(InputError, match=r"sheets Sheet, Copy.*variable"):
        read_series(tmp_path / "book.xlsx")
    recording = read_series(tmp_path / "book.xlsx", ReadingKeys(variable="Copy"))
    assert recording.times.tolist() == [JUNE, JUNE + HOUR]
    np.testing.assert_array_equal(recording.series.ravel(), [1.5, NAN])


def test_the_description_tells_all_that_was_decided(read):
    recording = read(USGS.replace("Eqp", "-999999") + "Total\t\t\t\t2.1\t")
    assert warnings_about(recording) == ["-999999 is taken for a gap, in 1 of the values. Confirm it in `missing`."]
    assert describe(recording) == [
        "Time: 'datetime' (written in UTC-04:00): 3 times from 2021-06-01 00:00:00 UTC to 2021-06-01 02:00:00 UTC.",
        "Series: 1 (00000001).",
        "Channels: 1 (7_00065).",
        "Gaps: 1 of 3 values.",
        "Line 7 is left out, as a total or a note: Total",
        "Columns that are not read: agency_cd, tz_cd, 7_00065_cd.",
    ]
