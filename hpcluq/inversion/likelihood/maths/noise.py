"""One definite description of the residuals, and the map that turns them into independent standard normals."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hpcluq.inversion.likelihood.maths.observations import Observations
from hpcluq.numerics.arrays import Floats


@dataclass(frozen=True)
class Noise:
    """A residual is an offset, plus a part that is correlated in time, plus white noise.

    Each field has shape (channel,), or (draw, channel). Sizes are standard deviations, on the residuals' scale.
    """

    white: Floats
    correlated: Floats
    memory: Floats  # The time over which the correlation falls by a factor of e.
    offset: Floats
    offset_size: Floats  # of the distribution that the offset is taken to come from
    dispersion: Floats  # of counts

    @classmethod
    def of_white(cls, white: Floats, dispersion: Floats) -> "Noise":
        zeros = np.zeros_like(white)
        return cls(white, zeros, zeros, zeros, zeros, dispersion)

    @classmethod
    def stack(cls, noises: list["Noise"], axis: int = 0) -> "Noise":
        return cls(*np.stack([noise.as_array() for noise in noises], axis=axis + 1))

    def as_array(self) -> Floats:
        """Shape (field, ...)."""
        return np.array([self.white, self.correlated, self.memory, self.offset, self.offset_size, self.dispersion])

    def typical(self) -> "Noise":
        """The draw that has the median total size, in each channel. Medians of each field would not fit together."""
        order = np.argsort(np.hypot(self.white, self.correlated), axis=0)
        fields = self.as_array()[:, order[len(order) // 2], np.arange(order.shape[1])]
        white, correlated, memory, _, _, dispersion = fields
        offset = np.median(self.offset, axis=0)
        return Noise(white, correlated, memory, offset, np.median(self.offset_size, axis=0), dispersion)


@dataclass(frozen=True)
class Whitener:
    """Multiplies by C^(-1/2), where C is the covariance of the white and the correlated part."""

    observations: Observations
    noise: Noise

    def __call__(self, rows: Floats) -> Floats:
        """Shape (..., value)."""
        if not self.noise.correlated.any():
            return rows * self._scales
        from hpcluq.inversion.likelihood.maths.kalman import keep_surprises

        surprises = np.array(rows, order="C", ndmin=2)
        keep_surprises(surprises, self._decays, self._gains)
        surprises *= self._scales
        return surprises.reshape(rows.shape)

    def squares_by_series(self, residuals: Floats) -> Floats:
        """Each series' sum of squares of `self(residuals - offset)`, in one pass. Shape (value,) to (series,)."""
        from hpcluq.inversion.likelihood.maths.kalman import sum_squared_surprises

        observations = self.observations
        starts = observations.stretch_starts
        channels = observations.channel[starts[:-1]]
        decays = gains = np.empty(0)
        if self.noise.correlated.any():
            decays = self._decays
            gains = self._gains
        totals = np.empty(len(channels))
        sum_squared_surprises(residuals, starts, self.noise.offset[channels], decays, gains, totals)
        return observations.sum_stretches(totals / self.noise.white[channels] ** 2)

    def with_unknown_offsets(self, rows: Floats) -> Floats:
        """The same, where C also has each channel's offset, with a standard deviation of `offset_size`."""
        whitened = self(rows)
        for values, size in zip(self.observations.channel_slices, self.noise.offset_size, strict=True):
            if size > 0:
                ones = self._ones[values]
                length = ones @ ones
                shrinkage = 1 - 1 / np.sqrt(1 + size**2 * length)
                whitened[..., values] -= np.multiply.outer(whitened[..., values] @ ones, shrinkage / length * ones)
        return whitened

    @cached_property
    def _ones(self) -> Floats:
        return self(np.ones(len(self.observations)))

    @cached_property
    def _decays(self) -> Floats:
        with np.errstate(divide="ignore", invalid="ignore"):
            decays = np.exp(self.observations.intervals * self.observations.by_value(-1 / self.noise.memory))
        return np.fmax(decays, 0)  # With no memory, an interval of zero gives NaN.

    @cached_property
    def _gains(self) -> Floats:
        from hpcluq.inversion.likelihood.maths.kalman import fill_gains

        gains = np.empty(len(self.observations))
        powers = np.square(self.noise.correlated / self.noise.white)
        fill_gains(self._decays, self.observations.by_value(powers), gains)
        return gains

    @cached_property
    def _scales(self) -> Floats:
        scales = self.observations.by_value(1 / self.noise.white)
        if self.noise.correlated.any():
            scales *= np.sqrt(1 - self._gains)
        return scales
