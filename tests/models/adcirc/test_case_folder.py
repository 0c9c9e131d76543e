import struct
from contextlib import nullcontext

import numpy as np
import pytest
import xarray
from models.adcirc.cases import CONFIGS, control, inlet, load_model, make_case, member_files

from hpcluq import InputError
from hpcluq.models.adcirc.clock import Checkpoint, read_checkpoint
from hpcluq.models.adcirc.stations import station_names

INPUT = ["fort.13", "fort.24.nc", "fort.221.grb2", "fort.53001", "fort.rotm", "elev_stat.151", "tides/offset.dat"]
OTHERS = ["fort.16", "fort.61", "fort.61.nc", "fort.67", "maxele.63.nc", "fort.15.bak", "notes.txt", "PE0000/fort.14"]


def used_folder(folder, **lines):
    end = "&dynamicWaterLevelCorrectionControl dynamicWaterLevelCorrectionFileName='./tides/offset.dat' / ! notes.txt\n"
    make_case(folder, fort15=control(end=end, **lines))
    for name in [*INPUT, *OTHERS, "fort.68"]:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(name)
    return {"case": folder}


@pytest.mark.parametrize(("hot", "checkpoints"), [(0, []), (68, ["fort.68"])])
def test_a_member_gets_the_folders_input_and_none_of_its_results(tmp_path, hot, checkpoints):
    model = load_model(used_folder(tmp_path, IHOT=hot))
    assert sorted(model.shared_files) == sorted(["fort.14", *INPUT, *checkpoints])
    assert [name for name in model.shared_files if model.is_written(name)] == checkpoints


def test_only_input_counts_in_the_fingerprint(tmp_path):
    first = load_model(used_folder(tmp_path / "first")).fingerprint()
    moved = used_folder(tmp_path / "moved")
    for name in OTHERS:
        (tmp_path / "moved" / name).write_text("changed")
    assert load_model(moved).fingerprint() == first
    (tmp_path / "moved/tides/offset.dat").write_text("changed")
    assert load_model(moved).fingerprint() != first


def test_the_date_of_the_cold_start_counts_only_where_it_moves_the_wind(write):
    dated = write("wind.csv", "time,u,v\n2020-01-01,0,0\n2020-01-09,9,0\n")
    for wind, distinct in (dated, True), (CONFIGS / "inlet.wind.csv", False):
        first, second = (load_model(inlet(wind=wind, cold_start=1577836800 + day)).fingerprint() for day in (0, 86400))
        assert (first["wind"] != second["wind"]) == distinct


def test_windows_line_ends_an_old_encoding_and_binary_wind_are_taken(tmp_path):
    make_case(tmp_path)
    (tmp_path / "fort.15").write_bytes(control().replace("! G\n", "! G, m/s²\n").replace("\n", "\r\n").encode("cp1252"))
    (tmp_path / "fort.221").write_bytes(b"GRIB\0\0 nan ")
    assert "\n 2 ! RNDAY" in member_files({"case": tmp_path, "edit": {"RNDAY": "{{ days }}"}}, days=2)["fort.15"]


def test_stations_are_named_by_their_comments_wherever_they_are(tmp_path):
    for text, names in [
        (control().replace("! NSTAE", ""), ["bay", "shelf"]),
        (control().replace("M2\n", "{# a remark #}M2\n"), ["bay", "shelf"]),
        (control(NSTAE=-2), ["Pier 1", "Pier 2"]),
    ]:
        model = load_model({"case": make_case(tmp_path, fort15=text)})
        (tmp_path / "elev_stat.151").write_text("2\n1 1 ! Pier 1\n2 2 ! Pier 2\n\n")
        assert station_names(model.control_template, model.given_files) == names


def test_a_checkpoint_is_read_in_each_format(tmp_path):
    (tmp_path / "fort.68").write_bytes(struct.pack("<i4xi4xdi4x", 1050624, 0, 7200.0, 240))
    (tmp_path / "fort.17").write_text("mesh\n0\n7.2D3\n240\n")
    xarray.Dataset({"iths": 240}, {"time": np.array([7200.0])}).to_netcdf(tmp_path / "fort.68.nc")
    for path in tmp_path.iterdir():
        assert read_checkpoint(path, path.name) == Checkpoint(7200, 240)


@pytest.mark.parametrize(("nws", "day", "refused"), [(12, 1, True), (-12, 1, False), (12, 0, False)])
def test_a_hot_start_after_which_adcirc_would_misplace_the_wind_is_refused(tmp_path, nws, day, refused):
    make_case(tmp_path, fort15=control(IHOT=68, NWS=nws, STATIM=day))
    (tmp_path / "fort.68").write_bytes(struct.pack("<16xdi4x", 86400 * day + 7200.0, 240))
    with pytest.raises(InputError, match="Use NWS = -12") if refused else nullcontext():
        member_files({"case": tmp_path})


def test_a_folder_that_is_no_case_is_refused(tmp_path):
    for model, message in [
        ({"case": tmp_path}, "there is no .*fort.14"),
        ({"case": CONFIGS / "inlet.fort.14"}, "must be the folder"),
        ({"mesh": CONFIGS / "inlet.fort.14"}, "give case"),
    ]:
        with pytest.raises(InputError, match=message):
            load_model(model)
