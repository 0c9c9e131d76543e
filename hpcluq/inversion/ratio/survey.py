"""A bounded sample of both ensembles' unfiltered series, at the observed times, and the noise that it shows."""

from dataclasses import dataclass

import numpy as np

from hpcluq.analysis import Results
from hpcluq.inversion.ratio.filter import scattered_rows, selected_series, stored_selection
from hpcluq.inversion.ratio.maths.noise import SampleNoise
from hpcluq.inversion.ratio.maths.unfiltered import Candidates, at_times
from hpcluq.numerics.arrays import Floats, Ints, Mask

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

    @classmethod
    def of(cls, results: Results, among: Mask | None = None) -> "Survey":
        """The observations are chosen `among` the usable, by default."""
        store = results.store
        affordable = affordable_rows(results)
        if among is None:
            among = store["filter/observed"].read("usable")
        rows = scattered_rows(results.observed, np.flatnonzero(among), min(affordable, MOST_OBSERVATIONS))
        times, observed = observed_series(results, rows)
        usable = np.flatnonzero(store["filter/predicted"].read("usable"))
        rows = scattered_rows(results.predicted, usable, min(affordable, MOST_MEMBERS))
        own_times, series = predicted_series(results, rows)
        candidates = Candidates.of(at_times(own_times, series, times))
        return cls(times, candidates, observed, candidates.noise_variance(observed))

    def noise(self, directions: int) -> SampleNoise:
        """That between an observation and a member, which both blur the ratio. The members vary in these directions."""
        return SampleNoise.of(self.candidates.unexplained(self.observed, directions), self.residual_variance)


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
