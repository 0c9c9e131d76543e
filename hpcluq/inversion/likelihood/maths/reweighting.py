"""Weights from a noise model: w[i] <- w[i] · mean over observations j of L[j, i] / (L·w)[j], a few times from equal.

Series are compared in the few directions in which the members differ, where noise of one standard deviation has
length 1. An observation's log likelihood is then quadratic in a member's coordinates z: b·z - zᵀ·G·z/2, where G is the
identity unless the observation has gaps.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from hpcluq.numerics.arrays import Floats, Ints
from hpcluq.numerics.kernels import tiles

Weights = TypeVar("Weights")

PASSES = 3
MOST_DIRECTIONS, PROBES = 24, 8


def interpolate(times: Floats, series: Floats, wanted: Floats) -> Floats:
    """Series (member, time, channel), linearly, at other times. Their own gaps are bridged."""
    if np.isnan(series).any():
        series = series.copy()
        for member, channel in np.argwhere(np.isnan(series).any(axis=1) & np.isfinite(series).any(axis=1)):
            seen = np.isfinite(values := series[member, :, channel])
            values[:] = np.interp(times, times[seen], values[seen])
    place = np.interp(wanted, times, np.arange(len(times)))
    if np.allclose(place, place.round(), rtol=0, atol=1e-9):
        return series[:, place.round().astype(int)]
    below = np.minimum(place.astype(int), len(times) - 2)
    share = (place - below)[:, None]
    return (1 - share) * series[:, below] + share * series[:, below + 1]


@dataclass(frozen=True)
class Frame:
    """Orthonormal directions in series that have been centred, and divided by their channels' noise.

    The first `rank` are those in which members differ. The rest are smooth probes: a residual there shows how much
    noise is slow enough to pass for signal.
    """

    mean: Floats  # (time, channel)
    noise: Floats  # (channel,)
    axes: Floats  # (time·channel, direction)
    rank: int

    @classmethod
    def fit(cls, series: Floats, noise: Floats) -> "Frame":
        mean = series.mean(axis=0)
        x = ((series - mean) / noise).reshape(len(series), -1)
        values, vectors = np.linalg.eigh(x.T @ x if x.shape[1] <= len(x) else x @ x.T)
        values, vectors = values[::-1] / len(x), vectors[:, ::-1]
        # Noise in the predictions spreads over all directions. Most have nothing else, if there are many.
        floor = 8 * np.median(values) if len(values) >= 4 * MOST_DIRECTIONS else 0.0
        rank = min(int((values > max(0.02, floor, 1e-13 * values[0])).sum()), MOST_DIRECTIONS)
        signal = vectors[:, :rank] if x.shape[1] <= len(x) else x.T @ vectors[:, :rank]
        waves = np.cos(np.pi * np.outer(np.arange(len(mean)) + 0.5, np.arange(PROBES + rank)) / len(mean))
        axes = np.linalg.qr(np.hstack([signal, np.kron(waves, np.eye(len(noise)))]))[0]
        return cls(mean, noise, axes[:, : rank + PROBES], rank)

    def _scaled(self, series: Floats) -> Floats:
        return ((series - self.mean) / self.noise).reshape(len(series), len(self.axes))

    def members(self, series: Floats) -> Floats:
        return self._scaled(series) @ self.axes

    def observations(self, series: Floats) -> tuple[Floats, Floats]:
        """b, shape (observation, direction), and G, shape (observation, direction, rank)."""
        x, signal = self._scaled(series), self.axes[:, : self.rank]
        gram = np.tile(np.eye(self.axes.shape[1], self.rank), (len(x), 1, 1))
        for row in np.flatnonzero(np.isnan(x).any(axis=1)):
            gaps = np.isnan(x[row])
            gram[row] -= self.axes[gaps].T @ signal[gaps]
        return np.nan_to_num(x) @ self.axes, gram


@dataclass(frozen=True)
class Evidence:
    """The observations, ready to be compared with any members."""

    b: Floats  # (observation, rank)
    gram: Floats | None  # (observation, rank, rank); None without gaps
    best: Floats  # (observation,): about each one's highest log likelihood, which keeps the exponentials in range
    variance: float = 1.0

    def log_likelihoods(self, z: Floats) -> Iterator[tuple[slice, Floats]]:
        """For runs of members, shape (member, observation)."""
        z = z[:, : self.b.shape[1]]
        if self.gram is None:
            left, right = (
                np.column_stack([z, (z * z).sum(axis=1)]),
                np.column_stack([self.b, np.full(len(self.b), -0.5)]),
            )
        else:
            i, k = np.triu_indices(z.shape[1])
            left, right = (
                np.hstack([z, z[:, i] * z[:, k]]),
                np.hstack([self.b, np.where(i == k, -0.5, -1) * self.gram[:, i, k]]),
            )
        left, right = np.column_stack([left, np.ones(len(z))]), np.column_stack([right, -self.best]).T / self.variance
        for rows in tiles(len(z), len(self.b)):
            yield rows, left[rows] @ right

    def nearest(self, z: Floats) -> tuple[Ints, Floats]:
        """Each observation's likeliest member, and its log likelihood there."""
        index, best = np.zeros(len(self.b), np.int64), np.full(len(self.b), -np.inf)
        for rows, logs in self.log_likelihoods(z):
            better = logs.max(axis=0) > best
            index[better], best[better] = rows.start + logs[:, better].argmax(axis=0), logs[:, better].max(axis=0)
        return index, best

    def sweep(self, z: Floats, weights: Floats, gains: Floats | None) -> tuple[Floats, Floats]:
        """One pass over these members. Returns their new weights, and their part of the next L·w.

        `weights` is (member, replicate), and `gains` (observation, replicate) is each one's share over its L·w.
        """
        weights, totals = weights.copy(), np.zeros((len(self.b), weights.shape[1]))
        for rows, logs in self.log_likelihoods(z):
            likelihood = np.exp(np.clip(logs, -200, 200, out=logs), out=logs)
            if gains is not None:
                weights[rows] *= likelihood @ gains
            totals += likelihood.T @ weights[rows]
        return weights, totals


def reweigh(
    sweep: Callable[[Weights, Floats | None], tuple[Weights, Floats]],
    weights: Weights,
    gains_of: Callable[[Floats], Floats],
) -> Weights:
    """The passes. `sweep` is `Evidence.sweep` over all members, and `gains_of` turns its totals into the next gains."""
    gains = None
    for _ in range(PASSES + 1):
        weights, totals = sweep(weights, gains)
        gains = gains_of(totals)
    return weights


@dataclass(frozen=True)
class Misfit:
    variance: float  # of the noise that can pass for signal, over that assumed
    bias: float  # the length of the residual that all observations share, in standard deviations of that noise
    bias_share: float  # that length, over the observations' own spread


def judge(residuals: Floats, fitted: Floats, parameters: int) -> Misfit:
    """From each observation's residual about its nearest member, and that member's coordinates.

    Whatever is left counts as noise, be it slow noise, noise in the predictions, or the gaps between members. If it
    gathers in one direction, beyond what chance explains, that direction sets the level.
    """
    count, directions = residuals.shape
    mean, free = residuals.mean(axis=0), directions - min(parameters, fitted.shape[1])
    if free < 1:
        return Misfit(1.0, 0.0, 0.0)
    second = residuals.T @ residuals / count
    even = np.trace(second) / free
    variance = max(even, np.linalg.eigvalsh(second)[-1] / (1.15 + np.sqrt(directions / count)) ** 2, 1e-12)
    scatter = np.trace(second) - mean @ mean
    bias = np.sqrt(max(mean @ mean - 4 * scatter / max(count - 1, 1), 0.0)) if count >= 5 else 0.0
    spreads = np.linalg.svd(fitted - fitted.mean(axis=0), compute_uv=False)[:parameters] / np.sqrt(count)
    unit = np.sqrt(max(scatter / free, 1e-12))
    # A shift matters most along the weakest direction that the data resolve.
    weakest = min(spreads[spreads > unit], default=unit)
    return Misfit(float(variance), float(bias / unit), float(bias / weakest))
