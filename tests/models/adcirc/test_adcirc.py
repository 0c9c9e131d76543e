"""ADCIRC's recorded runs are replayed everywhere. The tests marked `real` need `adcirc` on the PATH."""

import os
import re
import shutil
import subprocess
import sys
import tarfile

import numpy as np
import pandas as pd
import pytest
from conftest import DATA, run, shipped
from hypothesis import given
from hypothesis import strategies as st
from models.adcirc.cases import CONFIGS, control, inlet, member_files, real, records, run_members

from hpcluq import InputError, RunError
from hpcluq.models.adcirc.fort61 import read_fort61
from hpcluq.models.adcirc.fortran_text import parse_numbers
from hpcluq.store.store import Store
from hpcluq.study.analyses import all_findings


def one_run(folder, model, slope=0.067, cap=0.0025):
    return run_members(folder, model, slope=slope, cap=cap)["predicted"]


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    with tarfile.open(DATA / "adcirc_samples.tar.xz") as archive:
        archive.extractall(folder := tmp_path_factory.mktemp("samples"), filter="data")
    return folder


@pytest.fixture
def replay(samples, tmp_path, monkeypatch):
    """Puts an `adcirc` on the PATH that repeats a recorded run, and runs a member with it."""

    def replay(case, status=None, before="", **model):
        file = {"normal": "fort.61", "netcdf": "fort.61.nc", "killed_nc": "killed.fort.61.nc"}.get(
            case, f"{case}.fort.61"
        )
        status = int((samples / f"{case}.exitcode").read_text()) if status is None else status
        (tmp_path / "adcirc").write_text(
            f"#!/bin/sh\n{before}\ncat {samples}/{case}.stdout; cat {samples}/{case}.stderr >&2\n"
            f"cp {samples}/{file} {file[file.index('fort') :]} 2>/dev/null\n"
            + (f"exit {status}" if status >= 0 else f"kill {status} $$")
        )
        (tmp_path / "adcirc").chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
        return one_run(tmp_path, inlet(edit={"WTIMINC": 14400}, **model))  # The stress is not read, so it is brief.

    return replay


@pytest.mark.parametrize("case", ["normal", "dry", "parallel", "hot_new", "hot_append"])
def test_replayed_runs_give_their_values(replay, samples, case):
    predicted, truth = replay(case), records(samples / ("fort.61" if case == "normal" else f"{case}.fort.61"))
    if case == "hot_append":  # The first leg's records after the restart, at whole minutes, are superseded.
        truth = {time: row for time, row in truth.items() if time < 3708 or time % 60}
    values = np.array([*truth.values()])
    assert predicted.time.to_numpy().tolist() == list(truth)
    np.testing.assert_allclose(predicted.series[0], np.where(values == -99999, np.nan, values), rtol=1e-15)
    assert np.isnan(predicted.series).any() == (case == "dry")


def test_replayed_netcdf_has_names_and_dates_and_the_same_values(replay, samples):
    predicted = replay("netcdf")
    assert predicted.channel.to_numpy().tolist() == ["paper", "midbay", "offshore"]
    np.testing.assert_array_equal(predicted.time, 1514764800 + 60 * np.arange(1, 1441))
    np.testing.assert_allclose(predicted.series[0], [*records(samples / "fort.61").values()], rtol=1e-10)


def test_a_replayed_text_file_takes_names_and_dates_from_the_study(replay):
    predicted = replay("normal", channels=["a", "b", "c"], cold_start=pd.Timestamp("2018-01-01").to_pydatetime())
    assert (predicted.time[0], predicted.channel[2]) == (1514764860, "c")


@pytest.mark.parametrize(
    ("case", "options", "reason"),
    [
        ("blowup", {}, "exit status 1.*Elevation.gt.ErrorElev"),
        ("parallel_blowup", {}, "exit status 1.*Elevation.gt.ErrorElev"),
        ("missing_fort14", {}, "exit status 1.*not found: ./fort.14"),
        ("missing_fort15", {}, "exit status 1.*not found: ./fort.15"),
        ("missing_fort22", {}, "exit status 2.*End of file"),
        ("short_fort22", {}, "exit status 2.*End of file"),
        ("malformed_fort14", {}, "exit status 1.*read14"),
        ("malformed_fort15", {}, "exit status 2.*Bad real number"),
        ("bad_namelist", {}, "went on after.*metControl"),
        ("station_outside", {"status": 1}, "exit status 1.*STATION 3 DOES NOT LIE WITHIN"),
        ("nan_forcing", {"before": "echo '1 NaN 0 10' >> fort.22"}, "fort.22, holds NaN"),
        ("killed", {}, "137|SIGKILL"),
        ("killed_nc", {}, "137|SIGKILL"),
        ("sigterm", {}, "143|SIGTERM"),
        ("killed_nc", {"status": 0}, "does not end normally"),
    ],
)
def test_replayed_failures_are_named(replay, case, options, reason):
    with pytest.raises(RunError, match=reason):
        replay(case, **options)


def test_a_replayed_station_outside_the_mesh_is_a_gap_and_the_others_count(replay, samples, tmp_path):
    series = replay("station_outside").series[0].to_numpy()
    truth = np.array(list(records(samples / "station_outside.fort.61").values()))
    np.testing.assert_allclose(series[:, :2], truth[:, :2], rtol=1e-15)
    assert np.isnan(series[:, 2]).all()
    (finding,) = all_findings(Store(tmp_path / "out"))
    assert "channel '3'" in str(finding)
    assert "outside the mesh" in str(finding)


def test_a_file_without_its_header_gives_the_same_records(samples, tmp_path):
    lines = (samples / "fort.61").read_text().splitlines(keepends=True)
    (tmp_path / "fort.61").write_text("".join(lines[2:]))
    bare, whole = read_fort61(tmp_path / "fort.61"), read_fort61(samples / "fort.61")
    np.testing.assert_array_equal(bare.times, whole.times)
    np.testing.assert_array_equal(bare.elevation, whole.elevation)
    (tmp_path / "fort.61").write_text("".join(lines[2:-1]))
    with pytest.raises(InputError, match="cut short"):
        read_fort61(tmp_path / "fort.61")


def test_a_truncated_file_is_refused(samples):
    with pytest.raises(InputError, match="287 of 1440 planned"):
        read_fort61(samples / "killed.fort.61")


@given(st.lists(st.floats(-1e90, 1e90).filter(lambda x: x == 0 or abs(x) > 1e-90), min_size=1, max_size=9))
def test_fortran_numbers_equal_pythons(values):
    words = [f"{value:.10E}" for value in values]
    text = f" {' '.join(words).replace('E', 'D', 1)}\r\n ***** 1.5-100 NaN 12\n".encode()
    parsed = parse_numbers(np.frombuffer(text, np.uint8), 99)
    np.testing.assert_allclose(parsed, [*map(float, words), np.nan, 1.5e-100, np.nan, 12], rtol=5e-16)


def test_the_stress_follows_the_drag_law():
    files = member_files(inlet(edit={"DT": "{{ 100 * slope }}"}), slope=0.05, cap=0.002)
    stress = np.loadtxt(files["fort.22"].splitlines()).reshape(-1, 315, 4)
    np.testing.assert_array_equal(stress[7, :, 0], np.arange(1, 316))
    np.testing.assert_allclose(stress[24, :, 1], 0.001293 * 0.001 * (0.75 + 0.05 * 12) * 12**2)  # At 7,200 s.
    np.testing.assert_allclose(stress[72, :, 1], 0.001293 * 0.002 * 34**2)
    assert re.search(r"\n 5.0 ! DT\n", files["fort.15"])


def test_bad_cases_are_refused_before_any_run(write):
    for model, message in [
        (inlet(wind=write("nan.csv", "time,u,v\n0,0,0\n9e4,nan,0")), "no gaps or NaN"),
        (inlet(wind=write("short.csv", "time,u,v\n0,0,0\n900,1,0")), "spans 0 to 900 s"),
        (inlet(edit={"DTT": 1}), "0 lines whose comment begins"),
        (inlet(edit={"NWS": 5}), "NWS = 5"),
        (inlet(edit={"NWS": 3}), "would misread fort.15: line 23 should hold IREFYR"),
        (inlet(edit={"STATIM": 1}), "the run is 86400 to 115201"),
        (inlet(edit={"IHOT": 68}), "depend on fort.68"),
        (inlet(edit={"IHOT": 68}, links={"fort.68": write("empty", "")}), "Can't read the time of the hot start"),
        (inlet(wind=write("dated.csv", "time,u,v\n2020-01-01,0,0\n2020-01-02,1,0")), "needs cold_start"),
        (inlet(links={"fort.19": write("f", "1 2 -nan")}), "holds NaN"),
    ]:
        with pytest.raises(InputError, match=message):
            member_files(model, slope=0.05)


@pytest.mark.parametrize(("name", "arguments"), [("inlet", []), ("manning", []), ("hurricane", ["0.1", "-85", "27"])])
def test_the_shipped_meshes_are_what_their_script_prints(name, arguments):
    done = subprocess.run([sys.executable, CONFIGS / "inlet.mesh.py", *arguments], capture_output=True, text=True)
    assert done.stdout == (CONFIGS / f"{name}.fort.14").read_text()


@real
def test_real_inlet_study_recovers_the_drag(tmp_path):
    summary = run(shipped("inlet", model=inlet(), predicted={"members": 300}), tmp_path)["summary"]
    assert (summary.l1_distance < 0.6 * summary.initial_l1_distance).all()


@real
def test_real_misspelt_namelist_key_fails_the_member(write, tmp_path):
    text = control(end="&metControl WindDragLimt=1 /\n")
    with pytest.raises(RunError, match=r"went on after.*metControl"):
        one_run(tmp_path, inlet(control=write("fort.15", text)))


@real
@pytest.mark.skipif("SHINNECOCK" not in os.environ, reason="needs $SHINNECOCK, a copy of the case")
@pytest.mark.parametrize("ranks", [1, 2])
def test_real_shinnecock_runs_match_the_recorded_ones(tmp_path, ranks):
    if ranks > 1 and not shutil.which("padcirc"):
        pytest.skip("needs padcirc")
    recorded, count = np.load(DATA / "wind_drag_predicted.npz"), 4 // ranks**2
    predicted = one_run(tmp_path, {**shipped("shinnecock")["model"], "ranks": ranks}, *recorded["parameters"][:count].T)
    ours = predicted.series.sel(channel="bay_east", time=recorded["time"])
    np.testing.assert_allclose(ours, recorded["series"][:count, :, 0], atol=0.003)
