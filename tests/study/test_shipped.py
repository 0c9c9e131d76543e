import pytest
from conftest import command

from hpcluq.study.load import load_study
from hpcluq.study.shipped import CONFIGS, copy_study

NAMES = sorted(path.stem for path in CONFIGS.glob("*.toml"))


@pytest.mark.parametrize("name", [name for name in NAMES if name != "shinnecock"])  # That needs the user's own case.
def test_a_copy_has_all_its_files(name, tmp_path):
    load_study(copy_study(name, tmp_path)[0])


def test_init_lists_the_studies():
    assert [line.split()[0] for line in command("init").splitlines()] == NAMES


def test_a_study_file_stands_for_its_output_folder(write, tmp_path):
    write("tide.toml", "")
    assert "results/tide/store.zarr" in command("status", "tide.toml", cwd=tmp_path, status=2)
