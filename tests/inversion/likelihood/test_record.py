"""One record: the sampler against exact posteriors."""

from types import SimpleNamespace

import numpy as np
import pytest
from inversion.likelihood.formulas import (
    DESIGN,
    STANDARD,
    TIMES,
    Formula,
    assert_matches,
    box,
    exact_posterior,
    line,
    problem,
)
from scipy import stats

from hpcluq.emulator.predictor import emulate
from hpcluq.emulator.runs import Runs
from hpcluq.inversion.likelihood import record
from hpcluq.inversion.likelihood.inference import infer
from hpcluq.inversion.likelihood.maths import tempering
from hpcluq.inversion.likelihood.maths.noise import Noise
from hpcluq.inversion.likelihood.maths.observations import Observations
from hpcluq.models.predictor import ErrorModes

LINE = Formula(line, TIMES)
SLOPE = Formula(lambda times, a: a * times, TIMES)
DECAY_TIMES = np.linspace(0, 5, 40)
OBSERVED = DESIGN @ [0.4, -0.8] + np.random.default_rng(0).normal(0, 0.1, 21)


def test_a_linear_model_gets_the_exact_posterior():
    draws = infer(LINE, problem(OBSERVED[None], STANDARD, noise=0.1), seed=0).parameters
    assert_matches(draws, *exact_posterior(DESIGN, OBSERVED, 0.01 * np.eye(21)), tolerance=0.05)


def test_noise_that_is_inferred_gives_students_t():
    observed = np.array([0.9, 1.3, 0.7, 1.2, 1.1, 0.6])
    level = Formula(lambda times, a: a + 0 * times, np.arange(6.0))
    draws = infer(level, problem(observed[None], box((-50, 50)), level.times), seed=0).parameters
    exact = stats.t(5, observed.mean(), stats.sem(observed))
    np.testing.assert_allclose(exact.cdf(np.quantile(draws, [0.025, 0.5, 0.975])), [0.025, 0.5, 0.975], atol=0.015)


def test_series_that_share_everything_are_pooled_with_their_own_times_and_covariates():
    rng = np.random.default_rng(1)
    owners = np.repeat(np.arange(5), 4)
    times = np.sort(rng.random((5, 4))).ravel()
    doses = rng.uniform(1, 3, (5, 1))
    design = np.column_stack([doses[owners, 0], times])
    values = design @ [0.5, 1.0] + rng.normal(0, 0.2, 20)
    observations = Observations.of_samples(owners, times, values[:, None], doses, np.arange(1))
    model = Formula(lambda times, a, b, dose: a * dose + b * times, TIMES)
    draws = infer(model, problem(observations, STANDARD, noise=0.2, shared=[0, 1]), seed=0).parameters
    assert_matches(draws, *exact_posterior(design, values, 0.04 * np.eye(20)), tolerance=0.05)


def test_narrow_modes_that_lie_far_apart_get_their_shares():
    model = Formula(lambda times, a, b: np.where(a < 0, -3 * a, a) * times + b, TIMES)
    draws = infer(model, problem(TIMES[None], box((-2, 2), (-1, 1)), noise=0.01), seed=0).parameters
    assert (draws[:, 0] < 0).mean() == pytest.approx(0.25, abs=0.03)  # That mode is a third as wide.


def test_a_model_that_fails_in_places_is_sampled_in_the_rest():
    model = Formula(lambda times, a: np.where(a > 1, np.nan, a) * times, TIMES)
    draws = infer(model, problem(TIMES[None], box((0, 2)), noise=0.1), seed=0).parameters
    exact = stats.truncnorm(-np.inf, 0, 1, 0.1 / np.linalg.norm(TIMES))
    assert_matches(draws, exact.mean(), exact.std(), tolerance=0.05)
    assert infer(model, problem(TIMES[None], box((1.5, 2)), noise=0.1), seed=0) is None


def test_a_record_without_noise_has_an_interval_of_some_width():
    draws = infer(SLOPE, problem(0.7 * TIMES[None], box((0, 2)), discrepancy=True), seed=0, rough=True).parameters
    lower, upper = np.quantile(draws, [0.025, 0.975])
    assert 0.699 < lower < 0.7 < upper < 0.701


def test_a_predictors_error_enters_as_a_covariance():
    modes = np.array([TIMES**2, np.sin(3 * TIMES)])
    emulator = Formula(line, TIMES, ErrorModes(modes[..., None], np.full((21, 1), 0.0025)), (0.04, 0.01))
    covariance = 0.0125 * np.eye(21) + modes.T * [0.04, 0.01] @ modes
    draws = infer(emulator, problem(OBSERVED[None], STANDARD, noise=0.1), seed=0).parameters
    assert_matches(draws, *exact_posterior(DESIGN, OBSERVED, covariance), tolerance=0.05)


@pytest.mark.parametrize("errors", ["normal", "lognormal"])
def test_an_emulators_components_give_the_likelihood_that_its_outputs_do(errors):
    rng = np.random.default_rng(5)
    times = np.linspace(0, 2, 60)
    model = Formula(lambda times, a, k: a * np.exp(-k * times * np.abs(k - 0.2)), times)
    parameters = rng.uniform(0.5, 1.5, (10, 2))
    runs = Runs(parameters, model.predict(parameters).series, np.zeros(10, int), times, ["y"])
    emulator = emulate(runs, np.zeros(2, bool), relative=errors == "lognormal")
    outputs = SimpleNamespace(times=times, channels=["y"], error=emulator.error, predict=emulator.predict)

    observed = np.exp(-0.8 * TIMES) + rng.normal(0, 0.01, 21)
    case = problem(observed[None], box((0.5, 1.5), (0.5, 1.5)), errors=errors, discrepancy=True)
    noise = Noise(*np.array([[0.01, 0.005, 0.3, 0.0, 0.02, 0.0]]).T)
    scores = rng.normal(0, 0.1, (8, 2))
    by_components, by_outputs = (
        record.RecordLikelihood(case, predictor, case.noise_model(), noise)(scores) for predictor in (emulator, outputs)
    )
    np.testing.assert_allclose(by_components, by_outputs, atol=0.02)


def test_the_sampler_goes_on_from_any_step_to_the_same_draws_in_any_order_of_blocks():
    effort = tempering.Effort(1024, 2048)
    likelihood = record.prepare(problem(OBSERVED[None], STANDARD), LINE, effort, 0, tempering.in_turn)
    swarms = list(tempering.steps(likelihood, tempering.start(likelihood, 2, effort, 0), effort, 0))

    def backwards(function, tasks):
        return [function(*task) for task in tasks[::-1]][::-1]

    *_, resumed = tempering.steps(likelihood, swarms[1], effort, 0, backwards)
    np.testing.assert_array_equal(resumed.draws, swarms[-1].draws)


def test_narrowing_the_grid_of_a_long_record_changes_nothing(monkeypatch):
    rng = np.random.default_rng(2)
    model = Formula(lambda times, a: a * np.sin(times), np.linspace(0, 60, 200))
    observed = np.sin(model.times) + 0.2 + 0.1 * np.sin(0.3 * model.times) + rng.normal(0, 0.1, 200)
    case = problem(observed[None], box((0, 2)), model.times, discrepancy=True)
    whole = record.prepare(case, model, record.ROUGH, 0, tempering.in_turn)
    monkeypatch.setattr(record, "LONG_RECORD", 0)
    narrowed = record.prepare(case, model, record.ROUGH, 0, tempering.in_turn)
    assert narrowed.noise_model.work < whole.noise_model.work / 2
    scores = np.linspace(-0.1, 0.1, 9)[:, None]  # Four standard deviations each way.
    np.testing.assert_allclose(narrowed(scores), whole(scores), atol=0.01)


@pytest.mark.parametrize("errors", ["counts", "lognormal", "proportional"])
def test_a_discrepancy_does_not_explain_a_record_that_the_model_can(errors):
    model = Formula(lambda times, size, rate: np.exp(size + rate * times), np.arange(15.0))
    clean = 5 * np.exp(0.32 * model.times)
    rng = np.random.default_rng(4)
    observed = rng.poisson(clean) if errors == "counts" else clean * rng.normal(1, 0.1, 15)
    case = problem(observed[None], box((-3, 9), (-1, 1)), model.times, errors=errors, discrepancy=True)
    lower, upper = np.quantile(infer(model, case, seed=0, rough=True).parameters, [0.025, 0.975], axis=0)
    np.testing.assert_array_less(lower, [np.log(5), 0.32])
    np.testing.assert_array_less([np.log(5), 0.32], upper)
    assert upper[1] - lower[1] < 0.2


def decay(times, rate):
    return 2 * np.exp(-rate * times)


def intervals(observe, count, model=decay, times=DECAY_TIMES, **keys):
    """Whether each holds its truth, and its width. One parameter needs no sampler, only a grid."""
    grid = np.linspace(0.3, 1.3, 150)
    rng = np.random.default_rng(3)
    truths = rng.uniform(0.3, 1.3, count)
    ends = []
    for truth in truths:
        case = problem(observe(rng, model(times, truth))[None], box((0.3, 1.3)), times, **keys)
        logs = case.noise_model().log_likelihood(model(times, grid[:, None]))
        totals = np.cumsum(np.exp(logs - logs.max()))
        ends.append(np.interp([0.025, 0.975], totals / totals[-1], grid + (grid[1] - grid[0]) / 2))
    lower, upper = np.transpose(ends)
    return (lower < truths) & (truths < upper), upper - lower


def white(rng, clean):
    return clean + rng.normal(0, 0.1, len(clean))


def imperfect(rng, clean):
    lags = np.abs(np.subtract.outer(*[np.arange(len(clean))] * 2))
    return white(rng, clean) + rng.normal(0, 0.15) + 0.1 * np.linalg.cholesky(0.8**lags) @ rng.normal(size=len(clean))


def test_intervals_hold_the_truth_despite_offsets_and_correlated_noise():
    assert 0.9 <= intervals(imperfect, 200, discrepancy=True)[0].mean() <= 0.99
    assert intervals(imperfect, 200)[0].mean() < 0.7


def test_allowing_for_a_discrepancy_costs_little_when_there_is_none():
    held, widths = intervals(white, 200, np.multiply, TIMES, noise=0.1, discrepancy=True)
    assert 0.9 <= held.mean() <= 0.99
    assert np.median(widths / intervals(white, 200, np.multiply, TIMES, noise=0.1)[1]) < 1.5


def test_a_stated_noise_may_be_correlated():
    def correlated(rng, clean):
        lags = np.abs(np.subtract.outer(DECAY_TIMES, DECAY_TIMES))
        return clean + 0.1 * np.linalg.cholesky(np.exp(-lags / 0.8)) @ rng.normal(size=len(clean))

    assert 0.9 <= intervals(correlated, 200, noise=0.1, discrepancy=True)[0].mean() <= 0.99
