"""The share of each parameter's variance that some measurements are expected to remove.

This is a preposterior analysis. Some samples, with noise added, stand in for observations, and their parameters are
estimated from the other samples. The mean squared error of any estimator bounds the expected posterior variance from
above, so three are tried, and each parameter keeps its best:

- linear regression, which is exact for a linear-Gaussian model however many parameters it has;
- the likelihood-weighted mean of the samples, which is exact for any model if the samples are dense;
- that mean, corrected by the regression for the gap between the observation and the samples that it weighs (the
  regression adjustment of approximate Bayesian computation), which holds up where they are not.
"""

from dataclasses import dataclass

import numpy as np

from hpcluq.numerics.arrays import Floats, Ints, blocks

FAINTEST = 0.003  # A direction in which samples differ by less, in variances of the noise, tells nothing.
MOST_DIRECTIONS = 32  # Smooth outputs of a few parameters need far fewer.
TRIALS = 1024  # Samples that stand in for observations. A share is then good to about 0.02.
TILE = 32  # Trials whose weights are held at once, so that they stay in the cache.
MOST_SINGLE = 1e5  # Log-likelihoods up to this size are good to 0.01 in single precision, which is twice as quick.
LEAST_LOG = -80.0  # to base 2. Underflow is slow.


@dataclass(frozen=True)
class Measurement:
    """What one or more gauges would record, in directions in which the noise has variance 1."""

    signal: Floats  # (sample, direction), centred
    noise: Floats  # (trial, direction): that of the first samples, which stand in for observations

    @classmethod
    def of(cls, outputs: Floats, rng: np.random.Generator) -> "Measurement":
        """`outputs` has shape (sample, time), in standard deviations of the noise."""
        centred = outputs - outputs.mean(axis=0)
        signal = centred @ _principal_axes(centred)
        return cls(signal, rng.standard_normal((min(TRIALS, len(signal)), signal.shape[1])))

    def __add__(self, other: "Measurement") -> "Measurement":
        """Both together. Their noises are independent."""
        signal = np.hstack([self.signal, other.signal])
        axes = _principal_axes(signal)
        return Measurement(signal @ axes, np.hstack([self.noise, other.noise]) @ axes)


def _principal_axes(centred: Floats) -> Floats:
    """Orthonormal columns, shape (value, direction), for the directions in which the samples differ."""
    from scipy.linalg import svd

    if centred.shape[1] <= len(centred):
        variances, axes = np.linalg.eigh(centred.T @ centred / len(centred))
        return axes[:, variances > FAINTEST][:, -MOST_DIRECTIONS:]
    _, lengths, axes = svd(centred, full_matrices=False)
    return axes[lengths**2 > FAINTEST * len(centred)][:MOST_DIRECTIONS].T


@dataclass(frozen=True)
class Samples:
    """Equally weighted draws of the parameters, whose first stand in for the truth in the trials."""

    scores: Floats  # (sample, parameter), standardised
    twins: list[
        tuple[Ints, Ints]
    ]  # For each tile of trials: the (trial, sample) places that hold one and the same draw.

    @classmethod
    def of(cls, parameters: Floats) -> "Samples":
        spread = parameters.std(axis=0)
        scores = (parameters - parameters.mean(axis=0)) / np.where(spread > 0, spread, np.inf)
        draw = np.unique(parameters, axis=0, return_inverse=True)[1]
        tiles = blocks(min(TRIALS, len(draw)), TILE)
        return cls(scores, [np.divmod(np.flatnonzero(draw[rows, None] == draw), len(draw)) for rows in tiles])


def variance_removed(measurement: Measurement, samples: Samples, trials: int = TRIALS) -> Floats:
    """From 0 to 1, shape (parameter,). `trials` is a multiple of TILE."""
    signal = measurement.signal
    scores = samples.scores
    if signal.shape[1] == 0:
        return np.zeros(scores.shape[1])
    covariance = signal.T @ scores / len(signal)
    slopes = np.linalg.solve(signal.T @ signal / len(signal) + np.eye(signal.shape[1]), covariance)
    linear_share = (covariance * slopes).sum(axis=0)  # In closed form, so that it has no sampling noise of its own.

    observed = signal[:trials] + measurement.noise[:trials]
    weighted, weighted_signal = _weighted_means(observed, signal, samples)
    guesses = observed @ slopes, weighted, weighted + (observed - weighted_signal) @ slopes
    errors = [((guess - scores[: len(observed)]) ** 2).mean(axis=0) for guess in guesses]
    # As a ratio to the regression's error on the same trials, which cancels most of their luck.
    gain = np.min(errors, axis=0) / np.maximum(errors[0], np.finfo(float).tiny)
    return np.where(scores.any(axis=0), np.clip(1 - (1 - linear_share) * gain, 0, 1), 0.0)


def _weighted_means(observed: Floats, signal: Floats, samples: Samples) -> list[Floats]:
    """The means of the scores and of the signal, under each observation's likelihood.

    Observation j came from sample j. That is left out, with any copies of it.
    """
    half_squares = 0.5 * np.einsum("sd,sd->s", signal, signal)
    precision = np.float32 if half_squares.max() < MOST_SINGLE else np.float64
    terms = (np.vstack([signal.T, -half_squares]) / np.log(2)).astype(precision)  # Powers of 2 are the quickest.
    factors = np.column_stack([observed, np.ones(len(observed))]).astype(precision)
    values = np.vstack([samples.scores.T, signal.T, np.ones(len(signal))], dtype=precision)
    sums = np.empty((len(observed), len(values)))
    for rows, twins in zip(blocks(len(observed), TILE), samples.twins, strict=False):
        logs = factors[rows] @ terms
        logs[twins] = np.finfo(np.float32).min
        logs -= logs.max(axis=1, keepdims=True)
        logs.clip(LEAST_LOG, 0.0, out=logs)
        sums[rows] = (values @ np.exp2(logs, out=logs).T).T
    return np.hsplit(sums[:, :-1] / sums[:, -1:], [samples.scores.shape[1]])
