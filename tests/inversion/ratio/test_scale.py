"""The approximations that large studies switch to, against the exact methods."""

import json

import numpy as np
import pytest
from conftest import shipped, uniform
from hypothesis import given
from hypothesis import strategies as st
from oscillators import run
from scipy.stats import gaussian_kde
from sklearn.decomposition import PCA
from sklearn.preprocessing import scale

from hpcluq.inversion.ratio.maths.kde import BinnedKde
from hpcluq.inversion.ratio.maths.moments import Moments


@pytest.mark.parametrize("dimension", [1, 2, 3])
def test_the_binned_kde_is_within_one_percent(dimension):
    centres, points = np.random.default_rng(0).beta(2, 3, (2, 4000, dimension)).cumsum(axis=2) * 1e-4 + 7
    exact = gaussian_kde(centres.T)
    grid = BinnedKde.covering(exact.covariance, [centres])
    for block in np.array_split(centres, 3):
        grid.add(block)
    truth = exact(points.T)
    dense = truth > 0.01 * truth.max()
    np.testing.assert_allclose(np.exp(grid.smoothed().log_density(points))[dense], truth[dense], rtol=0.01)


@given(cut=st.integers(0, 30), offset=st.sampled_from([0, 1e8]))
def test_moments_add_up(cut, offset):
    points = np.random.default_rng(cut).normal(size=(30, 3)) + offset
    total = Moments.of(points[:cut]) + Moments.of(points[cut:])
    np.testing.assert_allclose(total.covariance, np.cov(points.T), atol=1e-6)


def test_ten_thousand_members_agree_with_the_exact_methods_and_say_how(tmp_path):
    study = shipped("oscillator", predicted={"members": 10_000}, qoi={"kernels": ["linear"]})
    quick, exact = run(study, tmp_path), run(study | {"exact": True}, tmp_path)
    apart = np.abs(quick["summary"].updated_density - exact["summary"].updated_density)
    assert (np.trapezoid(apart, exact["summary"].grid) < 0.01).all()
    assert (quick["dynamics"].attrs["training"], exact["dynamics"].attrs["training"]) == (4000, 10_000)
    assert json.loads(quick["ratio"].attrs["densities"])[0] == "binned"
    assert set(json.loads(exact["ratio"].attrs["densities"])) == {"exact"}

    assert json.loads(quick["qoi"].attrs["maps"])[0]["method"] == "summed moments"
    own = (quick["dynamics/predicted"].cluster == 0).to_numpy()
    theirs = PCA(2).fit_transform(scale(quick["filter/predicted"].filtered[own, :, 0]))
    np.testing.assert_allclose(np.abs(quick["qoi/predicted"].qoi[own]), np.abs(theirs), atol=1e-8)


def test_many_members_with_more_qoi_than_a_grid_can_take(write, tmp_path):
    file = write("m.py", "import numpy as np\ndef f(t, a, b, c, d):\n    return np.interp(t, range(4), [a, b, c, d])")
    parameters = dict.fromkeys("abcd", uniform(0, 1))
    study = {"model": {"kind": "function", "function": f"{file}:f", "times": {"start": 0, "stop": 3, "count": 31}}}
    study |= {"parameters": parameters, "predicted": {"members": 12_000}, "inversion": {"method": "ratio"}}
    tree = run(study | {"observed": {"members": 500, "parameters": dict.fromkeys("ab", uniform(0.2, 0.5))}}, tmp_path)
    assert json.loads(tree["ratio"].attrs["densities"]) == ["sampled"]
    np.testing.assert_allclose(tree["summary"]["mean"], [0.35, 0.35, 0.5, 0.5], atol=0.04)


def test_a_study_without_tuning_is_sound(tmp_path):
    untuned = {"filter": {}, "dynamics": {"clusters": "auto"}, "qoi": {"count": "auto"}}
    trees = [run(shipped("selkov", seed=seed) | untuned, tmp_path / str(seed)) for seed in range(5)]
    assert all(tree["dynamics"].attrs["clusters"] > 1 for tree in trees)
    left = [tree["summary"].l1_distance / tree["summary"].initial_l1_distance for tree in trees]
    assert (np.median(left, axis=0) <= [0.6, 0.4]).all()
    assert all(tree["summary"].informed.all() for tree in trees)
