"""netCDF, tables of parameters, and programs' output."""

import netCDF4
import numpy as np
import pytest
import xarray

from hpcluq import InputError
from hpcluq.readers.keys import ReadingKeys
from hpcluq.readers.output import read_output
from hpcluq.readers.parameters import read_parameters
from hpcluq.readers.series import read_series

DAY = 86400
NAN = np.nan


def seconds(*dates):
    return np.array(dates, "datetime64[s]").astype(float).tolist()


@pytest.fixture
def netcdf(tmp_path):
    def netcdf(values, kind="f4", times=(0, 1, 2), of_time=(), **attributes):
        """Only as many values as are given are written."""
        with netCDF4.Dataset(tmp_path / "run.nc", "w") as file:
            file.createDimension("time", len(times))
            file.createVariable("time", "f8", ("time",))[:] = times
            file["time"].setncatts(dict(of_time))
            file.createVariable("q", kind, ("time",)).setncatts(attributes)
            file["q"][: len(values)] = values
        return tmp_path / "run.nc"

    return netcdf


@pytest.mark.parametrize(
    ("values", "options"),
    [
        ([1, 2], {}),
        ([1, 2], {"kind": "i4"}),
        ([1, 2], {"kind": "i2", "scale_factor": 0.5, "add_offset": 100.0}),
        ([1, 2, 7], {"missing_value": np.float32(7)}),
        ([1, 2, 7], {"valid_range": np.float32([0, 5])}),
        ([1, 2, -99999], {}),
    ],
)
def test_fill_values_are_gaps_whether_declared_or_not(netcdf, values, options):
    np.testing.assert_array_equal(read_series(netcdf(values, **options)).series.ravel(), [1, 2, NAN])


@pytest.mark.parametrize(
    ("calendar", "origin", "times", "expected"),
    [
        ("standard", "2000-02-28 00:00 -05:00", (0, 1), seconds("2000-02-28T05", "2000-02-29T05")),
        ("noleap", "2000-02-28", (0, 1.5), seconds("2000-02-28", "2000-03-01T12")),
        ("360_day", "2001-01-01", (0, 180, 360), seconds("2001-01-01", "2001-07-02T12", "2002-01-01")),
        ("julian", "2000-01-01", (0, 1), seconds("2000-01-14", "2000-01-15")),
        ("noleap", "0001-01-01", (0, 365), seconds("0001-01-01", "0002-01-01")),
    ],
)
def test_calendars(netcdf, calendar, origin, times, expected):
    path = netcdf([1], times=times, of_time={"units": f"days since {origin}", "calendar": calendar})
    assert read_series(path).times.tolist() == expected


def test_dimensions_of_length_one_and_variables_as_channels(tmp_path):
    point = ("valid_time", "lat", "lon")
    times = np.array(["2021-06-01", "2021-06-02"], "datetime64[ns]")
    variables = {"u": (point, [[[1.0]], [[2.0]]]), "v": (point, [[[3.0]], [[4.0]]])}
    xarray.Dataset(variables, {"valid_time": times}).to_netcdf(tmp_path / "point.nc")
    recording = read_series(tmp_path / "point.nc", channels=["u", "v"])
    assert (recording.channels, recording.series.tolist()) == (["u", "v"], [[[1, 3], [2, 4]]])
    assert recording.times.tolist() == seconds(*times)
    assert read_series(tmp_path / "point.nc", ReadingKeys(variable="v")).series.tolist() == [[[3], [4]]]
    with pytest.raises(InputError, match="u, v with `variable`"):
        read_series(tmp_path / "point.nc")


def test_arrays_give_covariates_and_names(tmp_path):
    variables = {"y": (("pig", "t"), [[1.0, 2, 3], [4, 5, 6]]), "dose": ("pig", [10, 20])}
    xarray.Dataset(variables, {"t": [0, 1, 2], "pig": ["b", "a"]}).to_netcdf(tmp_path / "pigs.nc")
    np.savez(tmp_path / "pigs.npz", t=[0, 1, 2], y=variables["y"][1], dose=[10, 20])
    for name in "pigs.npz", "pigs.nc":
        recording = read_series(tmp_path / name, ReadingKeys(covariates=["dose"]))
        assert recording.covariates["dose"].tolist() == [10, 20]
    assert recording.labels == ["b", "a"]


@pytest.mark.parametrize(
    ("table", "labels"),
    [
        ("run,k\nrun_1,1\nrun_10,3\nrun_2,2", ["run_1", "run_2", "run_10"]),
        ("name,k\nRun 10.csv,3\nrun 2.csv,2\nRUN 1.csv,1", ["run_1", "run_2", "run_10"]),
        ("run,k\n1,1\n10,3\n2,2", ["run_1", "run_2", "run_10"]),
        ("run,k\nc,3\nfailed,7\na,1\nb,2", ["a", "b", "c"]),
        (",k\nc,3\na,1\nb,2", ["a", "b", "c"]),
        (",k\n0,1\n1,2\n2,3", ["1", "2", "3"]),
        ("member,k\n0,1\n1,2\n2,3", ["x", "y", "z"]),
        ("name,k\nlow,1\nmid,2\nhigh,3\nTotal,6", None),
    ],
)
def test_runs_are_matched_by_name_where_both_files_name_them(write, table, labels):
    assert read_parameters(write("k.csv", table), ["k"], labels)["k"].tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("table", "labels", "message"),
    [
        ("run,k\na,1\nb,2\nd,3", ["a", "b", "c"], "no row for the series 'c'"),
        ("run,k\n1,1\n2,2\n3,3", ["run_1", "run_2", "run_4"], "no row for the series"),
        ("run,k\na,1\na,2\nb,3", ["a", "b"], "more than once"),
        ("name,k\nlow,1\nhigh,3\nMean,2", None, "line 4.*may be a summary"),
    ],
)
def test_runs_that_do_not_match_are_refused(write, table, labels, message):
    with pytest.raises(InputError, match=message):
        read_parameters(write("k.csv", table), ["k"], labels)


def test_whole_numbers_stay_whole_and_exact(write):
    values = read_parameters(write("p.csv", "k,cells,seed\n1,40,9007199254740993\n2.0,-80,12"), [])
    assert [column.dtype.kind for column in values.values()] == ["f", "i", "i"]
    assert values["seed"].tolist() == [9007199254740993, 12]


def test_a_programs_output(write):
    text = " Solver 2.1\n t y\n 0.0 0.1D+01\n t y\n 1.0 0.2423065-101\n 1.0 -.5+100\n Finished\n"
    times, series = read_output(write("out.txt", text), 0, [1])
    assert (times.tolist(), series.ravel().tolist()) == ([0, 1, 1], [1, 2.423065e-102, -5e99])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0.0-200.000\n1.0-120.000\n2.0 -60.000", r"line 1.*'0\.0-200\.000'.*touch"),
        ("0.0-200.000\n1.0-120.000", r"line 1.*'0\.0-200\.000'.*touch"),
        ("0.0 1000.00\n1.011023.18\n2.0********\n3.0********", r"line 2.*'1\.011023\.18'.*touch"),
        ("0.0 1000.00\n1.0 ********", "line 2.*overflowed"),
        ("0.0 *******\n1.0 1000.00", "line 1.*overflowed"),
    ],
)
def test_fields_that_touch_or_overflow_are_named(write, text, message):
    with pytest.raises(InputError, match=message):
        read_output(write("out.txt", text), 0, [1])


def test_netcdf_output_that_stops_early_is_short(netcdf):
    with pytest.raises(InputError, match=r"short.*after 2 of 3 times"):
        read_output(netcdf([1, 2]), "time", ["q"])
