"""How far a series is from the observations. It ranks and places runs; the likelihood alone gives the answer."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hpcluq.inversion.likelihood.maths.observations import Observations
from hpcluq.numerics.arrays import Floats

CLOSE_SHARE = 0.25  # This share of the runs, those that fit best, have no slack.
ALWAYS_CLOSE = 0.05  # Else, beside a run that fits almost exactly, all the others would count for nothing.


@dataclass(frozen=True)
class Misfit:
    """The RMS distance to the nearest observed series."""

    observed: Floats  # (series, time, channel), on the model's times; NaN where there is no value
    scale: Floats  # (channel,): the distance that counts as 1
    offsets: bool  # Whether a constant in each channel is forgiven.

    def __call__(self, series: Floats) -> Floats:
        """From shape (run, time, channel) to (run,). It is infinite for a run with no value that was observed."""
        squares = np.zeros((len(series), len(self.observed)))
        counts = np.zeros_like(squares)
        for channel, (centre, data, data_known) in enumerate(self._by_channel):
            runs, run_known = _known((series[..., channel] - centre) / self.scale[channel])
            shared = run_known @ data_known.T
            squares += runs**2 @ data_known.T - 2 * runs @ data.T + run_known @ (data**2).T
            if self.offsets:
                squares -= (runs @ data_known.T - run_known @ data.T) ** 2 / np.maximum(shared, 1)
            counts += shared
        mean_squares = np.where(counts > 0, np.abs(squares) / np.maximum(counts, 1), np.inf)
        return np.sqrt(mean_squares.min(axis=1))

    @cached_property
    def _by_channel(self) -> list[tuple[Floats, Floats, Floats]]:
        """The observations' mean at each time, their scaled differences from it, and where those are known."""
        centres = np.ma.masked_invalid(self.observed).mean(axis=0).filled(0.0)  # Squares about 0 would lose digits.
        differences = (self.observed - centres) / self.scale
        return [(centres[:, channel], *_known(differences[..., channel])) for channel in range(len(self.scale))]


def _known(values: Floats) -> tuple[Floats, Floats]:
    """With zeros in the gaps, and ones where there are none. If there are no gaps, one row of ones stands for all."""
    known = np.isfinite(values)
    if known.all():
        return values, np.ones((1, values.shape[1]))
    return np.where(known, values, 0.0), known.astype(float)


def on_grid(observations: Observations, times: Floats, channels: int) -> Floats:
    """The values, averaged at the nearest of the model's times. Shape (series that has any, time, model's channel)."""
    nearest = np.searchsorted((times[1:] + times[:-1]) / 2, observations.time)
    _, owners = np.unique(observations.series, return_inverse=True)
    shape = owners.max() + 1, len(times), channels
    places = owners, nearest, observations.outputs[observations.channel]
    totals = np.zeros(shape)
    counts = np.zeros(shape)
    np.add.at(totals, places, observations.value)
    np.add.at(counts, places, 1)
    return np.where(counts > 0, totals / np.maximum(counts, 1), np.nan)


def close_misfit(misfits: Floats) -> float:
    """The misfit up to which a run counts as close to the observations."""
    return float(max(np.quantile(misfits, CLOSE_SHARE, method="lower"), ALWAYS_CLOSE))


def slack(misfits: Floats) -> Floats:
    """How loosely an emulator may follow each run: by how much its squared misfit exceeds that of the close ones.

    This is the noise shaping of Acerbi (2020), applied to the outputs and not to the log likelihood.
    """
    finite = np.isfinite(misfits)
    if not finite.any():
        return np.zeros(len(misfits))
    misfits = np.minimum(misfits, misfits[finite].max())
    return np.maximum((misfits / close_misfit(misfits)) ** 2 - 1, 0.0)
