"""A bounded sample of both ensembles' unfiltered series, at the observed times, and the noise that it shows."""

from dataclasses import dataclass

import numpy as np

from hpcluq.analysis import Results
from hpcluq.inversion.ratio.filter import scattered_rows, selected_series, stored_selection
from hpcluq.inversion.ratio.maths.unfiltered import Candidates, at_times
from hpcluq.numerics.arrays import Floats, Ints

MOST_MEMBERS = 2000
MOST_OBSERVATIONS = 200
FEWEST_SERIES = 20  # However long they are.
SAMPLE_VALUES = 2**21  # of each ensemble, which is 16 MiB


@dataclass(frozen=True)
class Survey:
    times: Floats  # the observed ones, in the window
    candidates: Candidates
    observed: Floats  # (observation, time, channel)
    residual_variance: Floats  # (channel,): of the white noise between an observation and a member
    member_variance: Floats  # (channel,): of the white noise in a member

    @classmethod
    def of(cls, results: Results) -> "Survey":
        from hpcluq.inversion.maths.noise import white_variance

        store = results.store
        affordable = affordable_rows(results)
        usable = np.flatnonzero(store["filter/observed"].read("usable"))
        rows = scattered_rows(results.observed, usable, min(affordable, MOST_OBSERVATIONS))
        times, observed = observed_series(results, rows)
        usable = np.flatnonzero(store["filter/predicted"].read("usable"))
        rows = scattered_rows(results.predicted, usable, min(affordable, MOST_MEMBERS))
        own_times, series = predicted_series(results, rows)
        candidates = Candidates.of(at_times(own_times, series, times))
        return cls(
            times, candidates, observed, candidates.noise_variance(observed), white_variance(series, pooled=True)
        )

    @property
    def extra_noise(self) -> Floats:
        """Shape (channel,): the standard deviation of the noise that makes a member as noisy as an observation."""
        return np.sqrt(np.maximum(self.residual_variance - 2 * self.member_variance, 0))


def affordable_rows(results: Results) -> int:
    """How many series of either ensemble may be held at once."""
    times = max(len(results.predicted.times), len(results.observed.times))
    channels = max(len(results.predicted.channels), len(results.store["filter/predicted"].read("channel")))
    return max(SAMPLE_VALUES // (times * channels), FEWEST_SERIES)


def observed_series(results: Results, rows: Ints) -> tuple[Floats, Floats]:
    """The times and the series (member, time, channel) that the filter took."""
    return selected_series(results.observed, stored_selection(results.store, results.observed), rows)


def predicted_series(results: Results, rows: Ints) -> tuple[Floats, Floats]:
    return selected_series(results.predicted, stored_selection(results.store, results.predicted), rows)
