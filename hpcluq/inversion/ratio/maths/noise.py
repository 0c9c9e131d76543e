"""The noise between observations and members, as white noise plus a first-order autoregressive process."""

from dataclasses import dataclass

import numpy as np

from hpcluq.numerics.arrays import Floats
from hpcluq.numerics.compiled import kernel

CLEAR = 4.0  # A correlation counts if it is this many standard errors.
LONGEST_MEMORY = 0.25  # of a series


@dataclass(frozen=True)
class SampleNoise:
    """Each field has shape (channel,)."""

    white_variance: Floats
    slow_variance: Floats
    memory: Floats  # the slow part's correlation from one sample to the next

    @classmethod
    def of(cls, residuals: Floats, white_variance: Floats) -> "SampleNoise":
        """From the autocovariances of `residuals` (series, time, channel), which are NaN in a gap.

        The slow part matches the first of them, and their sum. Without one, the noise is `white_variance`.
        """
        seen = np.isfinite(residuals)
        pairs = _lagged_products(seen.astype(float))
        covariances = _lagged_products(np.where(seen, residuals, 0.0)) / np.maximum(pairs, 1)
        total = covariances[0]
        lagged = covariances[1 : max(int(LONGEST_MEMORY * residuals.shape[1]), 3)]
        is_slow = lagged[0] * np.sqrt(np.abs(pairs[1])) > CLEAR * total
        first = np.where(is_slow, lagged[0], 0.0)

        summed = (lagged * np.logical_and.accumulate(lagged > 0)).sum(axis=0)
        with np.errstate(divide="ignore", invalid="ignore"):
            memory = np.where(is_slow, np.maximum(1 - first / summed, first / total), 0.0)
            slow = np.where(is_slow, first / memory, 0.0)
        return cls(np.where(is_slow, np.maximum(total - slow, 0), white_variance), slow, np.minimum(memory, 1))

    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
        """`shape` is (series, time, channel)."""
        noise = np.sqrt(self.white_variance) * rng.standard_normal(shape)
        if self.slow_variance.any():
            slow = rng.standard_normal((shape[1], shape[0], shape[2]))
            slow[1:] *= np.sqrt(1 - self.memory**2)
            _remember(self.memory, slow)
            noise += np.sqrt(self.slow_variance) * slow.transpose(1, 0, 2)
        return noise


@kernel
def _remember(memory: Floats, shocks: Floats) -> None:
    """Turn `shocks`, shape (time, series, channel), into the autoregressive process that they drive."""
    for sample in range(1, len(shocks)):
        for series in range(shocks.shape[1]):
            for channel in range(len(memory)):
                shocks[sample, series, channel] += memory[channel] * shocks[sample - 1, series, channel]


def _lagged_products(values: Floats) -> Floats:
    """Shape (series, time, channel) to (lag, channel): summed over the series and the times."""
    length = values.shape[1]
    power = np.square(np.abs(np.fft.rfft(values, 2 * length, axis=1))).sum(axis=0)
    return np.fft.irfft(power, axis=0)[:length]
