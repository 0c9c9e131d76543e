"""Sobol indices against exact values, and against SciPy's on the model itself."""

import numpy as np
import pytest
from conftest import run
from known_answers import (
    BOREHOLE,
    ISHIGAMI,
    ISHIGAMI_INDICES,
    STORM,
    borehole,
    coast,
    ishigami,
    recorded,
    recorded_flood,
    surge,
    uniforms,
)
from scipy import stats

from hpcluq import InputError


def scipys(function, parameters, samples=2**15):
    laws = [stats.uniform(law["low"], law["high"] - law["low"]) for law in parameters.values()]
    result = stats.sobol_indices(func=function, n=samples, dists=laws, rng=0)
    return np.array([result.first_order, result.total_order])


def quick(function, parameters, times=(0, 1), **model):
    model = {"kind": "function", "function": function, "vectorised": True, "times": list(times), **model}
    return {"model": model, "parameters": parameters, "predicted": {"members": 4}, "sensitivity": {}}


def both(result, pattern="{}"):
    return np.array([result[pattern.format(order)] for order in ("first", "total")])


def test_ishigami_as_a_quick_model(tmp_path):
    result = run(quick(ishigami, ISHIGAMI), tmp_path)["sensitivity"]
    assert result.first.dims == ("parameter", "channel")
    np.testing.assert_allclose(both(result)[..., 0], ISHIGAMI_INDICES, atol=0.005)
    assert (both(result, "{}_upper") - both(result, "{}_lower")).max() < 0.02


def test_the_borehole_from_80_runs(tmp_path):
    study = recorded(tmp_path / "runs.npz", borehole, BOREHOLE, 80, seed=1)
    result = run({**study, "sensitivity": {}}, tmp_path)["sensitivity"]
    truth = scipys(lambda x: borehole(1.0, *x), BOREHOLE)
    np.testing.assert_allclose(both(result)[..., 0], truth, atol=0.005)
    assert (both(result, "{}_lower")[..., 0] <= truth + 1e-4).all()
    assert (both(result, "{}_upper")[..., 0] >= truth - 1e-4).all()


def test_a_whole_series_weighs_each_time_by_its_variance(tmp_path):
    def line(times, a, b):
        return np.stack([1e9 + a + b * times, 0 * a * times], axis=-1)

    result = run(quick(line, uniforms(a=(0, 1), b=(0, 1)), (0, 1, 3), channels=["y", "flat"]), tmp_path)["sensitivity"]
    np.testing.assert_allclose(result.total_by_time[0, :, 0], [1, 1 / 2, 1 / 10], atol=0.003)
    np.testing.assert_allclose(result.first[:, 0], [3 / 13, 10 / 13], atol=0.003)
    assert result.total.sel(channel="flat").isnull().all()


def test_indices_that_the_runs_cannot_support_are_withheld(tmp_path):
    def chaos(times, x1, x2, x3):
        return np.sin(1e4 * x1 * x2) * np.ones_like(times)

    tree = run({**recorded(tmp_path / "runs.npz", chaos, ISHIGAMI, 60, seed=0), "sensitivity": {}}, tmp_path)
    assert tree["sensitivity"].total.isnull().all()
    assert "withheld" in tree.attrs["said"]


def test_a_model_that_fails_in_a_corner_gets_no_indices(tmp_path):
    def root(times, a, b):
        return np.sqrt(a - 0.3) + b * times

    tree = run(quick(root, uniforms(a=(0, 1), b=(0, 1))) | {"predicted": {"members": 20}}, tmp_path)
    assert tree["sensitivity"].total.isnull().all()
    assert "So the indices are withheld" in tree.attrs["said"]


def test_indices_by_node(tmp_path):
    study = recorded_flood(tmp_path / "runs.nc", side=12, count=64, seed=0)
    result = run({**study, "sensitivity": {}}, tmp_path)["sensitivity"]
    x, y = coast(12)
    sea = y < 0.55
    truth = scipys(lambda values: surge(x[sea, None], y[sea, None], *values), STORM, 2**13).transpose(0, 2, 1)
    assert result.zeta_max_total.dims == ("parameter", "node")
    np.testing.assert_allclose(both(result, "zeta_max_{}")[..., sea], truth, atol=0.015)
    lower, upper = (both(result, f"zeta_max_{{}}_{end}")[..., sea] for end in ("lower", "upper"))
    assert ((lower <= truth + 1e-3) & (truth - 1e-3 <= upper)).mean() > 0.9


def test_the_distributions_must_be_stated(tmp_path):
    study = recorded(tmp_path / "runs.npz", ishigami, ISHIGAMI, 10, seed=0)
    with pytest.raises(InputError, match=r"needs \[parameters\]"):
        run({"predicted": study["predicted"], "sensitivity": {}}, tmp_path)
