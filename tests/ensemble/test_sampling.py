import numpy as np
import pytest
from conftest import uniform
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from hpcluq.numerics.designs import member_noise, unit_design
from hpcluq.study.load import load_study
from hpcluq.study.plan import plan_study

HALF_NORMAL = (2 / np.pi) ** 0.5


@pytest.mark.parametrize(
    ("law", "mean", "variance"),
    [
        (uniform(2, 8), 5, 3),
        ({"distribution": "beta", "a": 5, "b": 2, "low": 1, "high": 8}, 6, 49 * 10 / (49 * 8)),
        ({"distribution": "Normal", "mean": -3, "std": 2}, -3, 4),
        ({"distribution": "log-normal", "mu": 1, "sigma": 0.5}, np.exp(1.125), (np.exp(0.25) - 1) * np.exp(2.25)),
        ({"distribution": "loguniform", "low": 1, "high": np.e}, np.e - 1, (np.e**2 - 1) / 2 - (np.e - 1) ** 2),
        ({"distribution": "truncated normal", "mean": 1, "std": 1, "low": 1}, 1 + HALF_NORMAL, 1 - HALF_NORMAL**2),
    ],
)
@pytest.mark.parametrize("design", ["random", "sobol", "latin_hypercube"])
def test_moments(law, mean, variance, design):
    model = {"kind": "oscillator", "times": [1], "constants": {"omega0": 1}}
    study = load_study({"model": model, "parameters": {"c": law}, "predicted": {"members": 30_000, "design": design}})
    drawn = plan_study(study).ensembles[0].parameters
    assert drawn.mean() == pytest.approx(mean, abs=(0.03 if design == "random" else 0.002) * variance**0.5)
    assert drawn.var() == pytest.approx(variance, rel=0.05)


@given(design=st.sampled_from(["random", "sobol"]), seed=st.integers(0, 2**63), members=st.integers(1, 100))
def test_a_longer_design_starts_with_the_shorter(design, seed, members):
    short, long = (unit_design(design, count, ["a", "b"], seed, "predicted") for count in (members, 150))
    np.testing.assert_array_equal(short, long[:members])
    assert not np.isin(short, unit_design(design, members, ["a", "b"], seed, "observed")).any()


@pytest.mark.parametrize("design", ["sobol", "latin_hypercube"])
def test_stratified_designs_fill_every_stratum(design):
    points = unit_design(design, 64, ["a", "b", "c"], 0, "predicted")
    np.testing.assert_array_equal(np.sort(np.floor(64 * points), axis=0).T, [range(64)] * 3)


def test_noise_is_normal_independent_and_a_members_own():
    noise = member_noise(range(200), (500, 1), 0, "observed")
    np.testing.assert_array_equal(member_noise([150, 7], (500, 1), 0, "observed"), noise[[150, 7]])
    assert stats.kstest(noise.ravel(), "norm").pvalue > 0.01
    assert len(np.unique(noise)) == noise.size
