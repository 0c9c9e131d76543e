"""Where each series' chain begins: its best fit, found without a guess."""

from dataclasses import replace

import numpy as np

from hpcluq.inversion.likelihood.cohort import Cohort
from hpcluq.inversion.likelihood.maths.chains import descend
from hpcluq.inversion.likelihood.maths.discrepancy import POISSON
from hpcluq.inversion.likelihood.maths.errors import Counts
from hpcluq.inversion.likelihood.maths.noise import Noise
from hpcluq.inversion.likelihood.maths.pairs import Frame, Quadratics
from hpcluq.inversion.likelihood.problem import Problem
from hpcluq.numerics.arrays import Floats, Ints, Mask, at_most, blocks

POOL = 2048  # Points of the initial distribution that each series is compared with.
POOL_WITH_COVARIATES = 96  # Then each comparison is a run of the model.
FRAME_RUNS = 256
FAINT = 0.01  # A component with less variance, in that of the noise, can't change which point fits best.
SAME_MODE = 2.0  # A second start counts as better only if it gains this much log density.
SPREAD_VALUES = 10_000  # of a channel, which give its spread to about 1%
OUTLYING = 16.0  # A series is beyond the model if its mean square residual is this many times the usual,
OUTLYING_SHARE = 0.1  # and its residuals are at least this share of the spread of the observations.


def first_noise(problem: Problem) -> Noise:
    """Before any fit: what is stated, or else a tenth of the signal."""
    observations = problem.observations
    ones = np.ones(len(problem.stated_noise))
    if isinstance(problem.errors, Counts):
        return Noise.of_white(ones, np.where(problem.stated_noise > 0, problem.stated_noise, 0.1))
    guess = 0.1 * ones
    if not problem.errors.relative:
        guess *= [observations.value[values].std() or 1.0 for values in observations.channel_slices]
    return Noise.of_white(np.where(problem.stated_noise > 0, problem.stated_noise, guess), POISSON * ones)


def channel_scale(problem: Problem, noise: Noise, outputs: int) -> Floats:
    """One over the noise of each of the model's channels, and zero for those that are not observed."""
    scale = np.zeros(outputs)
    scale[problem.observations.outputs] = 1 / np.hypot(noise.white, noise.correlated)
    return scale


def best_of(cohort: Cohort, pool: Floats) -> Floats:
    """For each series, the point of the pool (point, parameter) that fits it best."""
    problem = cohort.problem
    count = problem.observations.series_count
    if problem.observations.covariates.size:
        pool = pool[:POOL_WITH_COVARIATES]
        return pool[np.argmax([cohort.log_likelihood(np.tile(point, (count, 1))) for point in pool], axis=0)]

    predictor = cohort.predictor
    outputs = problem.observations.outputs
    size = max(32, min(FRAME_RUNS, problem.batch_size(predictor)))
    scores = np.tile(pool[0], (count, 1))
    best = np.full(count, -np.inf)
    frame = None
    for points in blocks(len(pool), size):
        series = predictor.predict(problem.initial.parameters(pool[points])).series
        runs = _usable(series, outputs)
        if not runs.any():
            continue
        if not runs.all():
            series = series[runs]
        series = tamed(series, problem)
        if frame is None:
            scale = channel_scale(problem, cohort.noise, series.shape[2])
            frame = Frame.fit(series, problem.errors, scale, FAINT)
            quadratics = Quadratics.of(frame, predictor.times, problem.observations, cohort.noise)
        with np.errstate(all="ignore"):
            fits = np.nan_to_num(quadratics.log_likelihoods(frame.coordinates(series)), nan=-np.inf)
        is_better = fits.max(axis=1) > best
        scores[is_better] = pool[points][runs][fits.argmax(axis=1)[is_better]]
        best = np.maximum(best, fits.max(axis=1))
    return scores


def _usable(series: Floats, outputs: Ints) -> Mask:
    """The runs that have all these channels or, as the model may be undefined only where nobody looked, any value."""
    is_finite = np.isfinite(series)
    if is_finite.all():
        return np.ones(len(series), bool)
    runs = np.asarray(is_finite[:, :, outputs].all(axis=(1, 2)))
    return runs if runs.any() else np.asarray(is_finite.any(axis=(1, 2)))


def tamed(series: Floats, problem: Problem) -> Floats:
    """A few runs that blow up would otherwise take all the principal components."""
    limit = 100 * problem.observations.largest or np.inf
    if -limit <= series.min() and series.max() <= limit < np.inf:
        return series
    return np.clip(np.nan_to_num(series), -limit, limit)


def best_fits(cohort: Cohort, rng: np.random.Generator) -> tuple[Cohort, Floats]:
    """Each series' scores, as if no parameter were shared, and the white noise that they leave.

    A series that fell into a wrong mode gets a second start, from the best of the others' fits.
    """
    dimensions = len(cohort.problem.initial)
    free = np.ones(dimensions, bool)
    scores = descend(cohort, best_of(cohort, rng.standard_normal((POOL, dimensions))), free).scores
    cohort = _with_fitted_noise(cohort, scores, rng)

    sites = descend(cohort, scores, free)
    restarts = best_of(cohort, rng.permutation(sites.scores))
    is_new = (restarts != sites.scores).any(axis=1)
    if is_new.any():
        second = descend(cohort.of_series(is_new), restarts[is_new], free)
        is_better = second.log_density > sites.log_density[is_new] + SAME_MODE
        sites.put(np.flatnonzero(is_new)[is_better], second, is_better)
    return _with_fitted_noise(cohort, sites.scores, rng), sites.scores


def _with_fitted_noise(cohort: Cohort, scores: Floats, rng: np.random.Generator) -> Cohort:
    """From the series that fit. A best fit takes up some of the noise, which is given back."""
    problem = cohort.problem
    predicted = cohort.corrected(*cohort.predict(scores), rng)
    fitting = ~is_outlying(problem, predicted)
    observations = problem.observations.of_series(fitting)
    if not observations.has_every_channel:
        return cohort
    white_model = replace(problem.without_discrepancy(), observations=observations).noise_model()
    noise = white_model.draw(predicted[None, fitting[problem.observations.series]], rng).typical()
    if isinstance(problem.errors, Counts):
        return cohort.with_noise(noise)
    freedom = 1 - scores[fitting].size / len(observations)
    white = noise.white / np.sqrt(max(freedom, 0.25))
    if freedom < 0.25:
        white = np.maximum(white, first_noise(problem).white)
    return cohort.with_noise(replace(noise, white=np.maximum(white, problem.stated_noise)))


def misfits(problem: Problem, predicted: Floats) -> Floats:
    """Each series' mean square residual, with each channel in units of its observations' spread."""
    observations = problem.observations
    stabilised = problem.errors.stabilised(observations.value)
    spreads = np.ones(len(observations.outputs))
    for channel, values in enumerate(observations.channel_slices):
        if values.stop > values.start:
            some = stabilised[values][at_most(np.arange(values.stop - values.start), SPREAD_VALUES)]
            spreads[channel] = np.ptp(np.quantile(some, [0.16, 0.84])) / 2 or stabilised[values].std() or 1
    with np.errstate(all="ignore"):
        residuals = (stabilised - problem.errors.stabilised(predicted)) / observations.by_value(spreads)
        squares = observations.sum_by_series(residuals**2) / observations.counts
    return np.where(np.isfinite(squares), squares, np.inf)


def is_outlying(problem: Problem, predicted: Floats) -> Mask:
    """Which series the model can't fit, as it fits the others."""
    squares = misfits(problem, predicted)
    if problem.keep:
        return np.isinf(squares)
    counts = problem.observations.counts
    # A series with few more values than parameters may fit far better, or worse, than the noise by chance.
    spare = counts - len(problem.initial)
    is_judged = np.isfinite(squares) & (spare >= 2)
    if not is_judged.any():
        return np.isinf(squares)
    variances = squares * counts / np.maximum(spare, 1)
    limits = OUTLYING * np.median(variances[is_judged]) * (1 + 10 / np.maximum(spare, 1))
    return (variances > limits) & (squares > OUTLYING_SHARE**2)
