"""One parameter's density, against SciPy and exact curves."""

import numpy as np
import pytest
from scipy import stats

from hpcluq.inversion.maths import bootstrap
from hpcluq.inversion.maths.marginals import Marginal, band, grid_for, l1_distance

UNBOUNDED = (-np.inf, np.inf)


def estimate(values, bounds):
    marginal = Marginal.of(values, np.full(len(values), 1 / len(values)), bounds)
    grid = grid_for(bounds, [marginal])
    return grid, marginal.density(grid)


@pytest.mark.parametrize(("count", "tolerance"), [(300, 1e-9), (5000, 1e-3)])
def test_without_bounds_it_is_scipys(count, tolerance):
    rng = np.random.default_rng(0)
    values = rng.normal(size=count)
    weight = rng.dirichlet(np.ones(count))
    grid = np.linspace(-4, 4, 201)
    theirs = stats.gaussian_kde(values, weights=weight)(grid)
    np.testing.assert_allclose(Marginal.of(values, weight, UNBOUNDED).density(grid), theirs, atol=tolerance)


@pytest.mark.parametrize("law", [stats.uniform(), stats.beta(2, 2), stats.beta(1, 3), stats.truncexpon(4, scale=0.25)])
def test_it_holds_up_to_the_bounds(law):
    grid, density = estimate(law.ppf((np.arange(4000) + 0.5) / 4000), (0, 1))
    np.testing.assert_allclose(density, law.pdf(grid), atol=0.05 * density.max())
    assert np.trapezoid(density, grid) == pytest.approx(1)


@pytest.mark.parametrize("width", [1, 0.1, 1e-4, 1e-8])
@pytest.mark.parametrize("centres", [[30.2], [20, 70], [10, 50, 90]])
def test_narrow_modes_in_a_wide_range_keep_their_width(width, centres):
    rng = np.random.default_rng(0)
    grid, density = estimate(rng.normal(np.resize(centres, 6000), width), (0, 100))
    exact = np.mean([stats.norm.pdf(grid, centre, width) for centre in centres], axis=0)
    assert (grid[0], grid[-1]) == (0, 100)
    assert (np.diff(grid) > 0).all()
    assert l1_distance(grid, density, exact) < 0.1


def test_a_narrow_peak_on_a_broad_background():
    rng = np.random.default_rng(0)
    grid, density = estimate(np.append(rng.normal(40, 0.01, 7000), rng.uniform(0, 100, 3000)), (0, 100))
    assert l1_distance(grid, density, 0.7 * stats.norm.pdf(grid, 40, 0.01) + 0.003) < 0.15


def test_values_beyond_a_bound_are_not_folded_into_the_range():
    grid, density = estimate(stats.norm.ppf((np.arange(2000) + 0.5) / 2000, 1, 0.1), (0, 1))
    assert np.trapezoid(density, grid) == pytest.approx(0.5, abs=0.01)


def test_the_band_of_a_population_resamples_its_series():
    held = []
    grid = np.linspace(-3, 3, 61)
    for seed in range(20):
        rng = np.random.default_rng(seed)
        source = np.repeat(np.arange(200), 5)
        shares = np.full(1000, 1e-3)
        marginal = Marginal.of(rng.normal(size=200)[source], shares, UNBOUNDED, size=200)
        lower, upper = band(marginal, grid, bootstrap.resample_sources(shares, source, rng))
        held.append((lower <= stats.norm.pdf(grid)) & (stats.norm.pdf(grid) <= upper))
    assert np.mean(held) > 0.9


def test_thinning_keeps_totals_and_the_points_that_matter():
    rng = np.random.default_rng(0)
    importance = np.ones(100_000)
    importance[:50] = 1e4
    rows, stands_for = bootstrap.thin(importance, 1000, rng)
    assert len(rows) == 1000
    assert rows[:50].tolist() == list(range(50))
    assert stands_for.sum() == pytest.approx(100_000, rel=0.1)
