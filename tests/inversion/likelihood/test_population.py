"""Many series: the population against the exact mixed model, and against the parameters that made the series."""

import numpy as np
import pytest
from inversion.likelihood.formulas import (
    DESIGN,
    STANDARD,
    TIMES,
    Formula,
    assert_matches,
    box,
    concentration,
    line,
    problem,
)
from scipy.signal import lfilter
from scipy.special import softmax

from hpcluq.inversion.likelihood import population
from hpcluq.inversion.likelihood.maths.intervals import Spread
from hpcluq.inversion.likelihood.maths.observations import Observations
from hpcluq.inversion.maths.bootstrap import resample_sources
from hpcluq.inversion.maths.marginals import Marginal, band
from hpcluq.models.predictor import ErrorModes

LINE = Formula(line, TIMES)
DRUG = box((-3.5, -1.5), (-1.2, 2.8), (-4.3, -2.3))


def fit(model, case):
    """The fit, and its draws (series, draw, parameter)."""
    fitted = population.fit(case, model, seed=0)
    return fitted, case.initial.parameters(fitted.scores)


def pooled(draws):
    return draws.reshape(-1, draws.shape[2])


def mixed_model(observed, known=0.0):
    """With the same times for all, the maximum-likelihood fit has a closed form. `known` is a further covariance."""
    estimates, squares, *_ = np.linalg.lstsq(DESIGN, observed.T)
    noise = squares.mean() / 19 * np.linalg.inv(DESIGN.T @ DESIGN)
    return estimates.mean(axis=1), np.sqrt(np.diag(np.cov(estimates, ddof=0) - noise - known))


def test_a_linear_population_matches_the_exact_mixed_model():
    rng = np.random.default_rng(0)
    observed = rng.normal([0.5, -0.3], [0.2, 0.3], (200, 2)) @ DESIGN.T + rng.normal(0, 0.3, (200, 21))
    fitted, draws = fit(LINE, problem(observed, STANDARD))
    assert_matches(pooled(draws), *mixed_model(observed), tolerance=0.1)
    assert fitted.noise.white.mean() == pytest.approx(0.3, rel=0.03)


def test_a_predictors_error_is_not_taken_for_spread():
    rng = np.random.default_rng(1)
    observed = rng.normal([0.5, -0.3], [0.2, 0.5], (200, 2)) @ DESIGN.T + rng.normal(0, 0.1, (200, 21))
    emulator = Formula(line, TIMES, ErrorModes(TIMES[None, :, None], np.zeros((21, 1))), (0.09,))
    _, draws = fit(emulator, problem(observed, STANDARD))
    assert_matches(pooled(draws), *mixed_model(observed, np.diag([0, 0.09])), tolerance=0.1)


def test_series_that_are_all_alike_show_far_less_spread_than_their_noise():
    observed = DESIGN @ [0.5, -0.3] + np.random.default_rng(2).normal(0, 0.3, (200, 21))
    _, draws = fit(LINE, problem(observed, STANDARD, discrepancy=True))
    separately = 0.3 * np.sqrt(np.diag(np.linalg.inv(DESIGN.T @ DESIGN)))
    np.testing.assert_array_less(pooled(draws).std(axis=0), 0.5 * separately)


def test_a_shared_parameter_has_its_exact_uncertainty():
    rng = np.random.default_rng(3)
    observed = rng.normal(0.5, 0.5, (30, 1)) - 0.3 * TIMES + rng.normal(0, 0.2, (30, 21))
    _, draws = fit(LINE, problem(observed, STANDARD, noise=0.2, shared=[1]))
    centred = TIMES - TIMES.mean()
    assert (draws[:, :, 1] == draws[0, :, 1]).all()
    slope = observed.mean(axis=0) @ centred / (centred @ centred)
    assert_matches(draws[0, :, 1], slope, 0.2 / np.sqrt(30 * centred @ centred), tolerance=0.15)


@pytest.mark.parametrize("errors", ["normal", "lognormal", "proportional", "counts"])
def test_sparse_subjects_with_their_own_times_and_doses(errors):
    rng = np.random.default_rng(4)
    truth = rng.normal([-2.45, 0.45, -3.2], [0.25, 0.6, 0.17], (150, 3))
    doses = rng.uniform(30, 60, (150, 1))
    times = np.array([0.3, 0.6, 1, 2, 3.5, 5, 8, 12, 21]) * rng.uniform(0.85, 1.15, (150, 9))
    clean = concentration(times, *truth.T[:, :, None], doses)
    values = {
        "normal": clean + rng.normal(0, 6, clean.shape),
        "lognormal": clean * rng.lognormal(0, 0.12, clean.shape),
        "proportional": clean * rng.normal(1, 0.12, clean.shape),
        "counts": rng.poisson(clean).astype(float),
    }[errors]
    owners = np.repeat(np.arange(150), 9)
    observations = Observations.of_samples(owners, times.ravel(), values.reshape(-1, 1), doses, np.arange(1))
    model = Formula(concentration, 25 * np.linspace(0, 1, 40) ** 2)
    _, draws = fit(model, problem(observations, DRUG, errors=errors, discrepancy=True))
    assert_matches(pooled(draws), truth.mean(axis=0), truth.std(axis=0), tolerance=0.25)
    lower, upper = np.quantile(draws, [0.025, 0.975], axis=1, method="weibull")
    assert 0.9 < ((lower < truth) & (truth < upper)).mean() < 0.99


def test_idle_parameters_stay_as_they_were_and_two_modes_keep_their_shares():
    def wave(times, a, k, *idle):
        return a * np.exp(-k * times) + sum(0.004 * n * np.sin((j + 1) * times) for j, n in enumerate(idle))

    rng = np.random.default_rng(5)
    model = Formula(wave, np.linspace(0, 5, 31))
    k = np.where(rng.random(200) < 0.3, 0.35, 0.65) + rng.normal(0, 0.03, 200)
    truth = np.column_stack([rng.normal(2.2, 0.04, 200), k, rng.uniform(-1, 1, (200, 6))])
    observed = model.predict(truth).series + rng.normal(0, 0.05, (200, 31, 1))
    fitted, draws = fit(
        model, problem(observed, box((1, 3), (0.1, 1.1), *[(-1, 1)] * 6), model.times, discrepancy=True)
    )
    draws = pooled(draws)
    assert_matches(draws[:, :2], truth[:, :2].mean(axis=0), truth[:, :2].std(axis=0), tolerance=0.25)
    assert_matches(draws[:, 2:], 0, 1 / np.sqrt(3), tolerance=0.07)
    assert (draws[:, 1] < 0.5).mean() == pytest.approx((k < 0.5).mean(), abs=0.02)
    assert (fitted.information > 0.2).tolist() == [True] * 2 + [False] * 6


def test_a_blind_direction_between_two_parameters_keeps_the_initial_distribution():
    rng = np.random.default_rng(6)
    observed = rng.normal(1.0, 0.1, (100, 1)) * TIMES + rng.normal(0, 0.05, (100, 21))
    _, draws = fit(Formula(lambda times, a, b: (a + b) * times, TIMES), problem(observed, STANDARD))
    assert_matches(pooled(draws) @ [[1, 1], [1, -1]], [1, 0], [0.1, np.sqrt(2)], tolerance=0.2)


def test_an_offset_and_correlated_noise_are_not_taken_for_signal():
    rng = np.random.default_rng(7)
    model = Formula(lambda times, a, k: a * np.exp(-k * times) * np.cos(2 * times), np.linspace(0, 5, 60))
    truth = rng.normal([2, 0.5], [0.1, 0.04], (200, 2))
    slow = 0.1 * lfilter([np.sqrt(1 - 0.8**2)], [1, -0.8], rng.normal(size=(200, 100)))[:, -60:]
    observed = model.predict(truth).series[..., 0] + slow + 0.15
    fitted, draws = fit(model, problem(observed, box((1, 3), (0.1, 1.1)), model.times, discrepancy=True))
    assert_matches(pooled(draws), truth.mean(axis=0), truth.std(axis=0), tolerance=0.25)
    assert fitted.noise.offset.mean() == pytest.approx(0.15, abs=0.01)


def test_series_in_the_wrong_units_are_left_out_and_no_others():
    rng = np.random.default_rng(8)
    model = Formula(lambda times, a, w: a * np.cos(w * times), np.linspace(0, 10, 60))
    truth = rng.uniform([1, 1], [2, 6], (200, 2))  # Each series has many wrong modes in w.
    observed = model.predict(truth).series + rng.normal(0, 0.05, (200, 60, 1))
    observed[[3, 50]] *= 100
    fitted, draws = fit(model, problem(observed, box((0.5, 2.5), (0.5, 7)), model.times, discrepancy=True))
    assert np.flatnonzero(~fitted.used).tolist() == [3, 50]
    np.testing.assert_allclose(draws.mean(axis=1), truth[fitted.used], atol=0.04)


@pytest.mark.parametrize(("memory", "count"), [(0.0, 16), (0.6, 16), (0.8, 48), (0.3, 400)])
def test_a_short_chains_interval_holds_a_further_draw_as_often_as_it_should(memory, count):
    rng = np.random.default_rng(10)
    chains = lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=(2000, 50 + count, 2)), axis=1)[:, 50:]
    spread = Spread.of_chains(chains, STANDARD)
    further = rng.normal(size=(2000, 2))
    assert ((spread.lower < further) & (further < spread.upper)).mean() == pytest.approx(0.95, abs=0.015)
    assert np.square(spread.std).mean() == pytest.approx(1, rel=0.06)


def test_series_on_a_ridge_that_runs_into_the_bounds_get_their_exact_posteriors():
    rng = np.random.default_rng(11)
    model = Formula(lambda times, a, b: a * times + b * times**1.2, TIMES)
    observed = model.predict(rng.random((150, 2))).series + rng.normal(0, 0.01, (150, 21, 1))
    case = problem(observed, box((0, 1), (0, 1)), noise=0.01)
    fitted, draws = fit(model, case)

    grid = np.stack(np.meshgrid(*[(np.arange(200) + 0.5) / 200] * 2), axis=-1).reshape(-1, 2)
    runs = model.predict(grid).series[..., 0]
    logs = (observed[..., 0] @ runs.T - 0.5 * np.square(runs).sum(axis=1)) / 0.01**2
    weights = softmax(logs + fitted.population.log_ratio(case.initial.scores(grid)), axis=1)
    means = weights @ grid
    errors = (draws.mean(axis=1) - means) / np.sqrt(weights @ grid**2 - means**2)
    assert np.sqrt(np.square(errors).mean()) < 0.15  # As many independent draws would give 0.1.


def test_a_blind_ridge_between_bounded_parameters_keeps_its_spread():
    rng = np.random.default_rng(11)
    observed = rng.random((150, 2)).sum(axis=1, keepdims=True) * TIMES + rng.normal(0, 0.01, (150, 21))
    _, draws = fit(Formula(lambda times, a, b: (a + b) * times, TIMES), problem(observed, box((0, 1), (0, 1))))
    assert_matches(pooled(draws) @ [1, -1], 0, np.sqrt(1 / 6), tolerance=0.12)


def test_the_bands_hold_the_true_density_and_are_not_needlessly_wide():
    model = Formula(lambda times, a: a * times, TIMES)
    grid = np.linspace(0, 1, 101)
    curves = []
    for seed in range(16):
        rng = np.random.default_rng(seed)
        observed = rng.beta(2, 2, (200, 1)) * TIMES + rng.normal(0, 0.15, (200, 21))
        case = problem(observed, box((0, 1)), noise=0.15)
        draws = case.initial.parameters(population.fit(case, model, seed, rough=True).scores)
        shares = np.full(draws.size, 1 / draws.size)
        marginal = Marginal.of(draws.ravel(), shares, (0, 1), size=200)
        replicates = resample_sources(shares, np.repeat(np.arange(200), draws.shape[1]), rng)
        curves.append([marginal.density(grid), *band(marginal, grid, replicates)])
    middle, lower, upper = np.swapaxes(curves, 0, 1)
    truth = 6 * grid * (1 - grid)
    assert ((lower <= truth) & (truth <= upper)).mean() > 0.9
    assert 1 < (upper - lower).mean() / (2 * 1.96 * middle.std(axis=0, ddof=1).mean()) < 2.2


@pytest.mark.parametrize("count", [2, 4])
def test_very_few_series_keep_their_uncertainty(count):
    observed = DESIGN @ [0.5, -0.3] + np.random.default_rng(9).normal(0, 0.3, (count, 21))
    _, draws = fit(LINE, problem(observed, STANDARD, noise=0.3))
    together = 0.3 * np.sqrt(np.diag(np.linalg.inv(count * DESIGN.T @ DESIGN)))
    np.testing.assert_array_less(0.9 * together, pooled(draws).std(axis=0))
