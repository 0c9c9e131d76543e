"""The model of the residuals, against dense matrices and SciPy's distributions."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp

from hpcluq.inversion.likelihood.maths.candidates import Candidates
from hpcluq.inversion.likelihood.maths.discrepancy import NoiseModel
from hpcluq.inversion.likelihood.maths.errors import ERRORS
from hpcluq.inversion.likelihood.maths.noise import Noise, Whitener
from hpcluq.inversion.likelihood.maths.observations import Interpolation, Observations
from hpcluq.inversion.likelihood.maths.pairs import Frame, Quadratics, exact_log_likelihoods
from hpcluq.inversion.likelihood.maths.scores import NormalScores


def ragged(rng, series=3, channels=2):
    """Series with their own times, and gaps."""
    owners = np.repeat(np.arange(series), 9)
    times = np.sort(rng.uniform(0, 5, (series, 9))).ravel()
    values = rng.normal(size=(len(times), channels))
    values[rng.random(values.shape) < 0.2] = np.nan
    return Observations.of_samples(owners, times, values, np.empty((series, 0)), np.arange(channels))


def dense(observations, power, memory, offset_power):
    same_channel = np.equal.outer(observations.channel, observations.channel)
    same_series = np.equal.outer(observations.series, observations.series)
    lags = np.abs(np.subtract.outer(observations.time, observations.time))
    correlation = np.exp(-lags / memory) if memory else lags == 0
    return np.eye(len(observations)) + same_channel * (power * same_series * correlation + offset_power)


@pytest.mark.parametrize("stated", [0.7, 0.0])
def test_the_likelihood_is_the_sum_over_the_grid_of_dense_normal_densities(stated):
    rng = np.random.default_rng(0)
    observations = ragged(rng, channels=1)
    predicted = rng.normal(size=(3, len(observations))) + np.array([[0], [1], [5]]) * np.sin(observations.time)
    model = NoiseModel.of(observations, ERRORS["normal"], np.array([stated]), discrepancy=True)
    grids = model.channels[0].grids
    assert sum(np.exp(grid.log_prior).sum() for grid in grids) == pytest.approx(1, abs=1e-4)

    sizes = np.array([stated]) if stated else np.geomspace(1e-3, 30, 300)  # Even in the logarithm, as the prior is.
    residuals = observations.value - predicted
    terms = []
    for grid, ((shape, column), log_prior) in ((g, node) for g in grids for node in np.ndenumerate(g.log_prior)):
        covariance = dense(observations, grid.power[shape], grid.memory[shape], grid.offset_power[shape, column])
        covariance *= grid.white_share**2
        squares = np.einsum("pi,ip->p", residuals, np.linalg.solve(covariance, residuals.T))
        densities = -0.5 * np.outer(sizes**-2.0, squares) - len(observations) * np.log(sizes)[:, None]
        terms.append(log_prior - 0.5 * np.linalg.slogdet(covariance)[1] + logsumexp(densities, axis=0))
    np.testing.assert_allclose(np.diff(model.log_likelihood(predicted)), np.diff(logsumexp(terms, axis=0)), atol=1e-5)


@pytest.mark.parametrize(("errors", "stated"), [("normal", [0.0, 0.7, 3.0]), ("counts", [0.3, 0.0, 0.1])])
@pytest.mark.parametrize("discrepancy", [False, True])
def test_channels_with_unlike_grids_add_up_as_they_would_alone(errors, stated, discrepancy):
    rng = np.random.default_rng(8)
    series = rng.poisson(20, (2, 30, 3)).astype(float)
    series[0, 5:20, 1] = np.nan
    observations = Observations.on_grid(np.arange(30.0), series)
    predicted = rng.uniform(10, 30, (5, len(observations)))
    together = NoiseModel.of(observations, ERRORS[errors], np.array(stated), discrepancy).log_likelihood(predicted)
    for channel, values in enumerate(observations.channel_slices):
        own = Observations.on_grid(np.arange(30.0), series[:, :, [channel]])
        alone = NoiseModel.of(own, ERRORS[errors], np.array([stated[channel]]), discrepancy)
        together -= alone.log_likelihood(predicted[:, values])
    np.testing.assert_allclose(together, 0, atol=1e-8)


@pytest.mark.parametrize("correlated", [0.0, 1.0])
def test_the_squares_in_one_pass_are_those_of_the_whitened_residuals(correlated):
    observations = ragged(np.random.default_rng(9))
    noise = Noise(*np.array([[0.5, correlated, 2.0, 0.3, 0.0, 0.0], [2.0, 0.0, 0.0, -1.0, 0.0, 0.0]]).T)
    whitener = Whitener(observations, noise)
    whitened = whitener(observations.value - noise.offset[observations.channel])
    exact = np.bincount(observations.series, whitened**2)
    np.testing.assert_allclose(whitener.squares_by_series(observations.value), exact)


def test_each_series_combines_the_rows_in_its_own_amounts():
    rng = np.random.default_rng(10)
    observations = ragged(rng)
    amplitudes = rng.normal(size=(3, 4))
    rows = rng.normal(size=(4, len(observations)))
    exact = (amplitudes[observations.series] * rows.T).sum(axis=1)
    np.testing.assert_allclose(observations.combined_by_series(amplitudes, rows), exact)


def test_whitening_inverts_the_covariance():
    observations = ragged(np.random.default_rng(1))
    noise = Noise(*np.array([[0.5, 1.0, 2.0, 0.0, 1.5, 0.0]] * 2).T)
    identity = np.eye(len(observations))
    for whiten, offset_power in (
        (Whitener(observations, noise), 0.0),
        (Whitener(observations, noise).with_unknown_offsets, 9.0),
    ):
        root = whiten(identity)
        np.testing.assert_allclose(root @ root.T @ dense(observations, 4.0, 2.0, offset_power) / 4, identity, atol=1e-9)


@pytest.mark.parametrize(
    ("errors", "size", "law"),
    [
        ("normal", 0.3, lambda mean: stats.norm(mean, 0.3)),
        ("lognormal", 0.3, lambda mean: stats.lognorm(0.3, scale=mean)),
        ("proportional", 0.3, lambda mean: stats.norm(mean, 0.3 * mean)),
        ("counts", 0.5, lambda mean: stats.nbinom(4, 4 / (4 + mean))),
        ("counts", 1e-4, stats.poisson),
    ],
)
def test_each_kind_of_errors_has_its_own_density(errors, size, law):
    values = np.array([1.0, 4, 2, 30, 0 if errors == "counts" else 7])
    predicted = np.random.default_rng(2).uniform(0.2, 20, (4, 5))
    observations = Observations.on_grid(np.arange(5.0), values[None, :, None])
    ours = NoiseModel.of(observations, ERRORS[errors], np.array([size]), False).log_likelihood(predicted)
    exact = (law(predicted).logpmf if errors == "counts" else law(predicted).logpdf)(values).sum(axis=1)
    np.testing.assert_allclose(np.diff(ours), np.diff(exact), atol=1e-4)


@pytest.mark.parametrize("dispersion", [1e-4, 0.3, 2.0])
@pytest.mark.parametrize("mean", [0.01, 3.0, 400.0, 1e5])
def test_counts_keep_a_total_probability_near_one_under_any_offset(mean, dispersion):
    counts = np.unique(np.geomspace(1, 1e9, 1500).round()) - 1
    kind = ERRORS["counts"]
    residuals, log_factors = kind.compare(counts, np.full(len(counts), mean), dispersion)
    log_factors += [kind.log_constant(count[None], dispersion) for count in counts]
    for offset in -30, -3, 3, 30:
        total = np.exp(log_factors - 0.5 * (residuals - offset) ** 2) @ np.gradient(counts)
        assert total < 2


def test_a_prediction_that_is_impossible_or_missing_has_no_likelihood():
    observations = Observations.on_grid(np.arange(4.0), np.array([1.0, 2, 3, 4])[None, :, None])
    predicted = np.array([[1.1, 2, 3, 4], [np.nan, 2, 3, 4], [-1, 2, 3, 4], [np.inf, 2, 3, 4]])
    logs = NoiseModel.of(observations, ERRORS["lognormal"], np.zeros(1), True).log_likelihood(predicted)
    assert np.isfinite(logs[0])
    assert (logs[1:] == -np.inf).all()


def test_the_noise_that_is_drawn_is_that_which_made_the_residuals():
    rng = np.random.default_rng(3)
    times = np.sort(rng.uniform(0, 200, 1200))
    slow = np.linalg.cholesky(np.exp(-np.abs(np.subtract.outer(times, times)) / 2) + 1e-9 * np.eye(1200))
    values = np.column_stack(
        [3 + 0.1 * rng.normal(size=1200), slow @ rng.normal(size=1200) + 0.5 * rng.normal(size=1200)]
    )
    observations = Observations.on_grid(times, values[None])
    noise = NoiseModel.of(observations, ERRORS["normal"], np.zeros(2), True).draw(np.zeros((50, 2400)), rng).typical()
    np.testing.assert_allclose(noise.white, [0.1, 0.5], rtol=0.15)
    np.testing.assert_allclose(noise.correlated, [0, 1], atol=0.3)
    assert noise.offset[0] == pytest.approx(3, abs=0.01)
    assert 1 < noise.memory[1] < 4


def test_interpolation_is_exact_for_a_cubic_on_uneven_times():
    rng = np.random.default_rng(4)
    observations = ragged(rng)
    times = np.concatenate([[0], np.sort(rng.uniform(0, 5, 6)), [5]])
    series = np.stack([times**3 - times, 2 * times**2], axis=1) * np.array([1, 2, 3])[:, None, None]
    exact = np.where(observations.channel == 0, observations.time**3 - observations.time, 2 * observations.time**2)
    interpolation = Interpolation.to(observations, times)
    np.testing.assert_allclose(interpolation.of_each(series)[1], 2 * exact)
    np.testing.assert_allclose(interpolation.side_by_side(series)[1], 2 * exact)
    np.testing.assert_allclose(interpolation.of_own(series, observations.series), (1 + observations.series) * exact)


def test_all_pairs_by_principal_components_equal_those_one_by_one():
    rng = np.random.default_rng(5)
    observations = ragged(rng)
    times = np.linspace(0, 5, 12)
    runs = np.tensordot(rng.normal(size=(40, 4)), rng.normal(size=(4, 12, 2)), 1)
    noise = Noise(*np.array([[0.5, 1.0, 2.0, 0.3, 0.0, 0.0], [2.0, 0.0, 0.0, -1.0, 0.0, 0.0]]).T)
    frame = Frame.fit(runs, ERRORS["normal"], 1 / noise.white)
    quick = Quadratics.of(frame, times, observations, noise).log_likelihoods(frame.coordinates(runs))
    exact = list(exact_log_likelihoods(runs, times, observations, ERRORS["normal"], noise))
    np.testing.assert_allclose(np.diff(quick), np.diff(exact), atol=1e-8)


def test_candidates_stand_for_all_members_however_they_are_merged():
    rng = np.random.default_rng(6)
    values = np.linspace(-3, 3, 600)
    log_weights = np.tile(-2 * (values - 1) ** 2, (400, 1))
    parts = [Candidates.of(rows, log_weights[:, rows], rng) for rows in np.split(np.arange(600), 3)]
    merged = Candidates.join([part.best(20) for part in parts]).best(20)
    at_once = Candidates.join(parts).best(20)
    np.testing.assert_array_equal(merged.members, at_once.members)
    np.testing.assert_array_equal(merged.fair_log_weights(), at_once.fair_log_weights())
    totals = (np.exp(merged.fair_log_weights()) * values[merged.members]).sum(axis=1)
    assert totals.mean() == pytest.approx(np.exp(log_weights[0]) @ values, rel=0.04)


def test_normal_scores_follow_the_quantiles_and_keep_to_the_bounds():
    laws = [stats.lognorm(1.0), stats.beta(2, 5), stats.norm(3, 2), stats.uniform(0.5, 4)]
    initial = NormalScores.of_quantiles([law.ppf for law in laws], [law.support() for law in laws])
    scores = np.random.default_rng(7).normal(size=(50, 4))
    exact = np.column_stack([law.ppf(stats.norm.cdf(column)) for law, column in zip(laws, scores.T, strict=True)])
    np.testing.assert_allclose(initial.parameters(scores), exact, rtol=1e-5)
    np.testing.assert_allclose(initial.scores(exact), scores, atol=1e-5)
    np.testing.assert_allclose(initial.parameters(np.full(4, -20.0))[:3], [0, 0, -37], atol=1e-3)
    assert set(replace(initial, whole=(3,)).parameters(scores)[:, 3]) == {1, 2, 3, 4}
