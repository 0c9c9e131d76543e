"""The likelihood of every observed series under every one of many runs."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hpcluq.inversion.likelihood.maths.errors import Errors
from hpcluq.inversion.likelihood.maths.noise import Noise, Whitener
from hpcluq.inversion.likelihood.maths.observations import Interpolation, Observations
from hpcluq.numerics.arrays import Floats, blocks

MOST_COMPONENTS = 32
NOISE_EDGE = 8.0  # Noise in the runs spreads over all components. One that is signal has this many times their median.
TILE = 2**21  # Numbers that are held at once.


@dataclass(frozen=True)
class Frame:
    """The principal components of some runs' outputs, on the scale where the noise is even.

    In their coordinates a series' log likelihood is a quadratic, so all pairs cost one product of matrices. Projecting
    on them also takes most of any noise out of the runs themselves.
    """

    errors: Errors
    mean: Floats  # (time, channel)
    scale: Floats  # (channel,) or (time, channel); zero where nothing is observed
    axes: Floats  # (component, time, channel): orthonormal, in outputs times `scale`

    @classmethod
    def fit(cls, series: Floats, errors: Errors, scale: Floats, least_variance: float = 0.0) -> "Frame":
        """`series` is (run, time, channel). Components with under `least_variance` between the runs are left out."""
        stabilised = _stabilised(errors, series)
        mean = stabilised.mean(axis=0)
        rows = ((stabilised - mean) * scale).reshape(len(series), -1)
        is_wide = rows.shape[1] > len(rows)
        variances, vectors = np.linalg.eigh(rows @ rows.T if is_wide else rows.T @ rows)
        least = max(1e-13 * variances[-1], least_variance * len(rows))
        if len(variances) >= 3 * MOST_COMPONENTS:
            least = max(least, NOISE_EDGE * np.median(variances))
        count = int(np.clip((variances > least).sum(), 1, MOST_COMPONENTS))
        vectors = vectors[:, -count:]
        if is_wide:
            vectors = np.linalg.qr(rows.T @ vectors)[0]
        return cls(errors, mean, scale, vectors.T.reshape(count, *mean.shape))

    def coordinates(self, series: Floats) -> Floats:
        """(run, time, channel) to (run, component)."""
        rows = _stabilised(self.errors, series).reshape(len(series), -1)
        return rows @ self._directions.T - self._directions @ self.mean.ravel()

    @cached_property
    def _directions(self) -> Floats:
        return (self.axes * self.scale).reshape(len(self.axes), -1)

    def smoothed(self, series: Floats) -> Floats:
        """Only their part along the components."""
        return self.errors.restored(self.mean + np.tensordot(self.coordinates(series), self.shapes, 1))

    @property
    def shapes(self) -> Floats:
        """The components as changes of the stabilised outputs."""
        return self.axes / np.where(self.scale > 0, self.scale, np.inf)


def _stabilised(errors: Errors, series: Floats) -> Floats:
    """An output of zero has no logarithm, though it may lie at a time that nobody observed."""
    stabilised = errors.stabilised(series)
    if errors.relative:
        return np.where(np.isfinite(stabilised), stabilised, np.log(1e-30))
    return stabilised


@dataclass(frozen=True)
class Quadratics:
    """Each series' log likelihood at a `Frame`'s coordinates z: pull·z - zᵀ·gram·z / 2, up to its own constant."""

    pull: Floats  # (series, component)
    gram: Floats  # (series, component, component)

    @classmethod
    def of(cls, frame: Frame, times: Floats, observations: Observations, noise: Noise) -> "Quadratics":
        """Exact for errors that are additive, and a guide for the others."""
        pull = np.zeros((observations.series_count, len(frame.axes)))
        gram = np.zeros((*pull.shape, len(frame.axes)))
        outputs = np.concatenate([frame.mean[None], frame.shapes])
        by_channel = np.ascontiguousarray(outputs.transpose(0, 2, 1)).transpose(0, 2, 1)  # As `of_each` reads it.
        for values in observations.stretches_in_runs(TILE // len(outputs)):
            part = observations.of_values(values)
            rows = Interpolation.to(part, times).of_each(by_channel)
            rows[0] = frame.errors.stabilised(part.value) - rows[0] - part.by_value(noise.offset)
            rows = Whitener(part, noise)(rows)
            products = part.products_by_series(rows[1:], rows)
            pull += products[..., 0]
            gram += products[..., 1:]
        return cls(pull, gram)

    def log_likelihoods(self, coordinates: Floats) -> Floats:
        """(run, component) to (series, run)."""
        linear = self.pull @ coordinates.T
        if self._is_alike:
            linear -= 0.5 * np.einsum("rk,rk->r", coordinates @ self.gram[0], coordinates)
            return linear
        first, second = np.triu_indices(coordinates.shape[1])
        factors = np.where(first == second, 0.5, 1.0) * self.gram[:, first, second]
        for runs in blocks(len(coordinates), TILE // len(first)):
            linear[:, runs] -= factors @ (coordinates[runs, first] * coordinates[runs, second]).T
        return linear

    @cached_property
    def _is_alike(self) -> bool:
        """Whether all series have the same times."""
        return bool((self.gram == self.gram[0]).all())


def exact_log_likelihoods(
    series: Floats, times: Floats, observations: Observations, errors: Errors, noise: Noise
) -> Iterator[Floats]:
    """For each observed series in turn, its log likelihood under each run of `series` (run, time, channel)."""
    interpolation = Interpolation.to(observations, times, errors.positive)
    by_channel = np.ascontiguousarray(series.transpose(0, 2, 1)).transpose(0, 2, 1)  # As `of_each` reads it.
    for values in observations.values_by_series():
        own = observations.of_values(values)
        predicted = interpolation.of_values(values).of_each(by_channel)
        dispersion = noise.dispersion[own.channel]
        with np.errstate(all="ignore"):
            residuals, log_factors = errors.compare(own.value, predicted, dispersion)
            total = -0.5 * np.square(Whitener(own, noise)(residuals - noise.offset[own.channel])).sum(axis=1)
            if log_factors is not None:
                total += log_factors.sum(axis=-1)
        yield np.where(np.isfinite(total), total, -np.inf)
