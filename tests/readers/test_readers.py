import numpy as np
import pandas as pd
import pytest
import xarray
from conftest import oscillator_exact, run, small, uniform
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import savemat

from hpcluq import InputError
from hpcluq.readers.keys import ReadingKeys
from hpcluq.readers.parameters import read_parameters
from hpcluq.readers.series import read_series

EXPECTED = [[1.5, 2.0, 1250.5], [-0.25, np.nan, 3e-3]]


@pytest.mark.parametrize(
    "text",
    [
        "time,a,b\n0,1.5,-0.25\n0.5,2,\n1,1250.5,3e-3\n",
        "\ufeffTIME;a;b\r\n0;1,5;-0,25\r\n0,5;2;NA\r\n1;1250,5;3E-3\r\n",
        "Gauge readings, 2024\n\nTime (s)\ta\tb\ns\tm\tm\n0\t1.5\t-0.25\n\t\t\n0.5\t2\t#N/A\n1\t1250.5\t0.003\n\n",
        "# t a b\n0   1.5  -0.25\n0.5 2 nan\n# a remark\n1   1250.5 3e-3",
        "0,1.5,-0.25\n0.5,2,nan\n1,1250.5,3e-3\n",
        "Title,,,\n,,,\na, t, b,\n1250.5, 1, 3e-3,\n1.5, 0, \N{MINUS SIGN}0.25,\n2, 0.5, ,\n",
        '"","time","1","2"\n"1","0","1,5","-0,25"\n"2","0,5","2",""\n"3","1","1250,5","0,003"\n',
        "seconds,a,b,Remarks\n0,1.5,-0.25,fine\n0.5,2,,\n1,1250.5,3e-3,\n",
    ],
)
def test_a_table_as_people_save_it(tmp_path, text):
    (tmp_path / "data.csv").write_bytes(text.encode())
    found = read_series(tmp_path / "data.csv")
    assert found.times.tolist() == [0, 0.5, 1]
    np.testing.assert_array_equal(found.series[..., 0], EXPECTED)


@given(
    values=st.lists(st.floats(-1e9, 1e9, allow_subnormal=False), min_size=6, max_size=6),
    style=st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", "."), (" ", "."), ("|", ".")]),
    index=st.booleans(),
)
def test_what_pandas_writes_round_trips(tmp_path_factory, values, style, index):
    path = tmp_path_factory.getbasetemp() / "round_trip.csv"
    frame = pd.DataFrame({"time": [0.5, 1.5, 2.5], "a": values[:3], "b": values[3:]})
    frame.to_csv(path, sep=style[0], decimal=style[1], index=index and style[0] != " ")
    assert read_series(path, ReadingKeys(missing=[])).series.ravel().tolist() == values


@pytest.mark.parametrize(
    "text",
    [
        "time,a\n2018-01-13T00:00:00Z,1\n2018-01-13T01:00:00+00:30,2",
        "Date Time,a\n2018/01/13 00:00,1\n2018/01/13 00:30,2",
        "date,time,a\n13/01/2018,00:00,1\n13/01/2018,00:30,2",
        "date;a\n13.01.2018 00:00;1\n13.01.2018 00:30;2",
        "time,a\n1/13/2018 12:00 AM,1\n1/13/2018 12:30 AM,2",
        "time,a\n13 Jan 2018 00:00,1\n13 Jan 2018 00:30,2",
    ],
)
def test_dates_become_unix_seconds(write, text):
    assert read_series(write("data.csv", text)).times.tolist() == [1515801600, 1515803400]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time,a\n01/02/2018,1\n01/03/2018,2", "line 2.*day or its month first"),
        ("time,a\n0,1\n1,2\n1,3", "line 4.*has already, on line 3"),
        ("time,a\n0,1\n1,oops", "line 3, column 'a': 'oops' is not a number"),
        ("time,a,b\n0,oops,oops\n1,2,3", "line 2, column 'a': 'oops' is not a number"),
        ("time,a\n,1\n1,2", "line 2.*not a time"),
        ('time,a\n0,"1,234"\n1,2', "decimal or a thousands"),
        ("time;a\n0;1,5\n1;1.25", "one decimal mark"),
        ("time;a\n0;1,5\n1;1.234", "decimal or a thousands"),
        ("time,a\n0,1\n1,2,5\n2,3", "line 3: there are 3 cells, but 2"),
        ("time,a\n", "no rows of numbers"),
        ("", "no rows of numbers"),
        ("time\n1\n2", "no series"),
    ],
)
def test_an_ambiguous_or_broken_table_names_the_cause(write, text, message):
    with pytest.raises(InputError, match=message):
        read_series(write("data.csv", text))


@pytest.mark.parametrize("name", ["data.npz", "data.nc", "data.csv"])
def test_a_file_of_the_wrong_kind(tmp_path, name):
    (tmp_path / name).write_bytes(b"\xff\xfe junk")
    with pytest.raises(InputError, match=name):
        read_series(tmp_path / name)


def test_parameter_tables(write):
    table = write("p.csv", "My design\nrun;Omega0;C\nfirst;0,5;1\nsecond;0,75;2\n")
    assert {k: v.tolist() for k, v in read_parameters(table, ["c", "omega0"]).items()} == {
        "c": [1, 2],
        "omega0": [0.5, 0.75],
    }
    with pytest.raises(InputError, match="has no 'k'"):
        read_parameters(table, ["c", "k"])


def test_csv_npz_and_netcdf_give_the_models_own_result(tmp_path):
    modelled = run(small(), tmp_path / "model")
    for name in "predicted", "observed":
        data = modelled[name].to_dataset().assign_coords(parameter=["c", "omega0"])
        data.series.to_pandas().T.to_csv(tmp_path / f"{name}.csv")
        data.parameters.to_pandas()[["omega0", "c"]].to_csv(tmp_path / f"{name}_parameters.csv")
        np.savez(tmp_path / f"{name}.npz", Time=data.time, series=data.series.T, parameters=data.parameters)
        data.drop_encoding().isel(parameter=[1, 0]).transpose("time", ...).to_netcdf(tmp_path / f"{name}.nc")
    for kind in "csv", "npz", "nc":
        study = small(model=None) | {name: {"file": tmp_path / f"{name}.{kind}"} for name in ("predicted", "observed")}
        if kind == "csv":
            study["predicted"]["table"] = tmp_path / "predicted_parameters.csv"
        tree = run(study, tmp_path / kind)
        np.testing.assert_array_equal(tree["summary"]["mean"], modelled["summary"]["mean"])


def test_channels_are_matched_by_name(tmp_path):
    study = small(model={"channels": ["y", "v"]})
    modelled = run(study, tmp_path / "model")
    swapped = modelled["observed"].series.isel(channel=[1, 0]).assign_coords(channel=["V", "Y"]).drop_encoding()
    xarray.Dataset({"motion": swapped}).to_netcdf(tmp_path / "observed.nc")
    tree = run(study | {"observed": {"file": tmp_path / "observed.nc"}}, tmp_path / "file")
    np.testing.assert_array_equal(tree["inversion"].weight, modelled["inversion"].weight)


def test_files_that_do_not_fit_the_study(tmp_path):
    times = np.linspace(1, 6, 20)
    np.savez(tmp_path / "late.npz", time=times + 1e9, series=np.ones((2, 20)))
    with pytest.raises(InputError, match="no times in common"):
        run(small() | {"observed": {"file": tmp_path / "late.npz"}}, tmp_path / "out")
    np.savez(tmp_path / "serial.npz", time=[45443.5, 45443.75], series=[[1.0, 2.0]])
    model = small()["model"] | {"start": 1.7e9, "times": [1.7e9, 1.8e9]}
    with pytest.raises(InputError, match="observed times look like day numbers"):
        run(small() | {"model": model, "observed": {"file": tmp_path / "serial.npz"}}, tmp_path / "out")
    with pytest.raises(InputError, match="does not give each series' parameters"):
        run({"predicted": {"file": tmp_path / "late.npz"}}, tmp_path / "out")
    np.savez(tmp_path / "swapped.npz", time=times, series=[oscillator_exact(times, 0.1, 5.0)], parameters=[[5.0, 0.1]])
    study = {
        "parameters": {"c": uniform(0, 1), "omega0": uniform(4, 6)},
        "predicted": {"file": tmp_path / "swapped.npz"},
    }
    with pytest.raises(InputError, match="c = 5, outside"):
        run(study, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_long_tables_workbooks_matlab_zarr_and_folders(tmp_path):
    wide = pd.DataFrame({"Time": [0, 0.5, 1], "a": EXPECTED[0], "b": EXPECTED[1]})
    wide.melt("Time", var_name="Subject").dropna().sort_values("Time", kind="stable").to_csv(
        tmp_path / "long.csv", index=False
    )
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        pd.DataFrame({"About": ["two gauges"]}).to_excel(book, sheet_name="Notes", index=False)
        wide.to_excel(book, sheet_name="Data", startrow=2, startcol=1, index=False)
        book.sheets["Data"]["A1"] = "A title"
    savemat(tmp_path / "data.mat", {"t": wide.Time.to_numpy()[:, None], "zeta": np.transpose(EXPECTED)})
    xarray.Dataset({"y": (("gauge", "time"), EXPECTED), "time": wide.Time.to_numpy()}).to_zarr(
        tmp_path / "z", consolidated=False
    )
    (tmp_path / "each").mkdir()
    for name, column in ("run 2", "a"), ("run 10", "b"):
        wide[["Time", column]].dropna().to_csv(tmp_path / f"each/{name}.csv", index=False)
    for name in "long.csv", "book.xlsx", "data.mat", "z", "each":
        found = read_series(tmp_path / name)
        assert found.times.tolist() == [0, 0.5, 1]
        np.testing.assert_array_equal(found.series[..., 0], EXPECTED)


def test_tide_gauge_downloads(write):
    api = (
        "Date Time, Water Level, Sigma, O or I (for verified), F, R, L, Quality \n2018-01-13 00:00,0.5,0.01,0,0,0,0,v\n"
    )
    found = read_series(
        write("api.csv", api + "2018-01-13 00:06,0.6,0.01,0,0,0,0,v"), ReadingKeys(columns=["water level"])
    )
    assert (found.times.tolist(), found.series.ravel().tolist()) == ([1515801600, 1515801960], [0.5, 0.6])
    page = write(
        "page.csv", '"Date","Time (LST/LDT)","Verified (m)"\n"2018/01/12","19:00","0.5"\n"2018/01/12","19:06","-"'
    )
    with pytest.raises(InputError, match=r"local times.*timezone"):
        read_series(page)
    assert read_series(page, ReadingKeys(timezone="America/New_York")).times.tolist() == [1515801600, 1515801960]


def test_a_square_matrix_and_a_long_tables_repeat_are_ambiguous(write, tmp_path):
    np.savez(tmp_path / "square.npz", time=range(3), series=np.eye(3))
    with pytest.raises(InputError, match="is square"):
        read_series(tmp_path / "square.npz")
    with pytest.raises(InputError, match=r"line 4.*has already"):
        read_series(write("long.csv", "id,time,y\na,0,1\nb,0,1\na,0,2"))
