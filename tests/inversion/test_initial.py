"""Weights from how members were drawn to the stated initial distribution."""

import numpy as np
import pytest
from scipy import stats

from hpcluq import InputError
from hpcluq.inversion.initial import weigh_to_laws
from hpcluq.models.distributions import Normal, Uniform

UNIT = Uniform(distribution="uniform", low=0, high=1)
SQUARE = {"x": UNIT, "y": UNIT}


def test_members_drawn_as_stated_keep_equal_weights():
    kept = [(weigh_to_laws(np.random.default_rng(seed).random((200, 2)), SQUARE)[0] == 1).all() for seed in range(100)]
    assert sum(kept) >= 97


def test_a_uniform_design_stands_for_a_normal_distribution():
    members = np.random.default_rng(0).uniform(-4, 4, (5000, 1))
    weight = weigh_to_laws(members, {"x": Normal(distribution="normal", mean=0.5, std=0.8)})[0]
    assert np.average(members[:, 0], weights=weight) == pytest.approx(0.5, abs=0.01)
    assert np.average((members[:, 0] - 0.5) ** 2, weights=weight) == pytest.approx(0.64, rel=0.02)


def test_a_regular_grid_gets_the_trapezoid_rule():
    levels = np.linspace(0, 1, 6)
    members = np.tile(np.stack(np.meshgrid(levels, levels), axis=-1).reshape(-1, 2), (20, 1))
    rule = np.array([0.5, 1, 1, 1, 1, 0.5]) * 6 / 5
    np.testing.assert_allclose(weigh_to_laws(members, SQUARE)[0][:36], np.outer(rule, rule).ravel())


def correlated(correlation):
    rng = np.random.default_rng(0)
    return stats.norm.cdf(rng.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], 4000))


def test_dependence_is_weighted_away():
    members = correlated(0.5)
    covariance = np.cov(members.T, aweights=weigh_to_laws(members, SQUARE)[0])
    np.testing.assert_allclose(12 * covariance, np.eye(2), atol=0.04)


def test_dependence_that_leaves_combinations_out_is_refused():
    with pytest.raises(InputError, match=r"lack \d+% of the initial distribution of x and y"):
        weigh_to_laws(correlated(0.98), SQUARE)


def test_a_hole_inside_the_range_is_refused():
    members = np.random.default_rng(0).random((3000, 2))
    with pytest.raises(InputError, match=r"none has y between 0.3\d* and 0.6"):
        weigh_to_laws(members[np.abs(members[:, 1] - 0.5) > 0.15], SQUARE)
