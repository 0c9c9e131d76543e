"""Fields come from the outputs that members keep, and never cost a run."""

import shutil
import sys

import numpy as np
import pytest
from conftest import ROOT, run, uniform

from hpcluq import InputError, RunError
from hpcluq.study.load import load_study
from hpcluq.study.plan import plan_study

SOLVER = """
import sys, numpy as np
k = float(sys.argv[1])
open(sys.argv[2], "a").write("run\\n")
np.savetxt("out.txt", [[0, 0], [1, k]])
np.savez("maps.npz", depth=k * np.arange(6.0).reshape(2, 3), x=[10, 20, 30], y=[1, 2])
"""


def program(write, tmp_path, members=3, **model):
    write("solver.py", SOLVER)
    script = write("run.sh.j2", f"{sys.executable} {tmp_path}/solver.py {{{{ k }}}} {tmp_path}/calls\n")
    return {
        "model": {"kind": "external", "script": script, "output": {"file": "out.txt"}, **model},
        "parameters": {"k": uniform(1, 2)},
        "predicted": {"members": members},
    }


def test_a_field_is_added_without_a_run_and_outlives_the_folders(write, tmp_path):
    out = tmp_path / "out"
    run(program(write, tmp_path), out)
    run(program(write, tmp_path, fields={"depth": "maps.npz"}), out)
    assert (tmp_path / "calls").read_text().count("run") == 3
    shutil.rmtree(out / "members")
    tree = run(program(write, tmp_path, members=4, fields={"depth": "maps.npz"}), out)
    assert (tmp_path / "calls").read_text().count("run") == 4
    expected = tree["predicted"].parameters.to_numpy() * np.arange(6)
    np.testing.assert_allclose(tree["fields/predicted/depth"]["values"], expected, rtol=1e-6)
    assert tree["mesh"].x.to_numpy().tolist() == [10, 20, 30] * 2
    assert tree["mesh"].faces.to_numpy().tolist() == [[0, 1, 4, 3], [1, 2, 5, 4]]


def test_a_field_that_cannot_be_read_loses_no_member(write, tmp_path):
    out = tmp_path / "out"
    with pytest.raises(RunError, match=r"no field 'dept'\. Did you mean 'depth'"):
        run(program(write, tmp_path, fields={"dept": "maps.npz"}), out)
    (out / "members/predicted/000001/maps.npz").unlink()
    tree = run(program(write, tmp_path, fields={"depth": "maps.npz"}), out)
    assert "1 of 3 predicted series (1) lack the field depth" in tree.attrs["said"]
    assert (tmp_path / "calls").read_text().count("run") == 3


def test_fields_need_the_folders_kept(write, tmp_path):
    with pytest.raises(InputError, match='keep = "all"'):
        run(program(write, tmp_path, fields={"depth": "maps.npz"}, keep="failed"), tmp_path / "out")


def test_a_python_models_field_follows_its_members(tmp_path):
    def beach(times, k, slope):
        level = k - slope * np.arange(5.0)
        return k * times, {"level": np.ma.masked_less(level, 0)}

    for slope in 0.5, 0.25:
        model = {"kind": "function", "function": beach, "times": [0, 1], "constants": {"slope": slope}}
        study = {"model": model | {"fields": ["level"]}, "parameters": {"k": uniform(0.5, 1.5)}}
        tree = run(study | {"predicted": {"members": 6}}, tmp_path, discard=True)
        expected = tree["predicted"].parameters.to_numpy() - slope * np.arange(5)
        expected[expected < 0] = -np.inf
        np.testing.assert_allclose(tree["fields/predicted/level"]["values"], expected, rtol=1e-6)


def test_a_field_that_adcirc_would_not_write_is_refused_before_any_run():
    study = load_study(ROOT / "configs/manning.toml", ['model.fields=["zeta_max"]'])
    with pytest.raises(InputError, match="NOUTGE = 0"):
        plan_study(study)
