"""On the LUQ paper's studies, the likelihood at least halves the paper's distance from the truth."""

import numpy as np
import pytest
from conftest import DATA, run, shipped

LIKELIHOOD = {"inversion": {"method": "likelihood"}, "dynamics": None, "qoi": None}


@pytest.mark.parametrize(("name", "targets"), [("oscillator", [0.038, 0.05]), ("selkov", [0.06, 0.02])])
def test_the_papers_distance(tmp_path, name, targets):
    studies = [shipped(name, seed=seed, **LIKELIHOOD) for seed in range(3)]
    distances = [run(study, tmp_path / str(study["seed"]))["summary"].l1_distance for study in studies]
    assert (np.median(distances, axis=0) <= targets).all()


def test_recorded_wind_drag(tmp_path):
    files = {name: {"file": DATA / f"wind_drag_{name}.npz"} for name in ("predicted", "observed")}
    tree = run(shipped("shinnecock", model=None, **LIKELIHOOD) | files, tmp_path)
    assert (tree["summary"].l1_distance <= [0.16, 0.04]).all()
    assert tree["likelihood"].noise == pytest.approx([0.005], rel=0.05)
