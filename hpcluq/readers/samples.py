"""Series that each have their own times, as a list of samples."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hpcluq.numerics.arrays import Floats, Ints


@dataclass(frozen=True)
class Samples:
    """A ragged array, sorted by member and then by time. Its size follows the samples, however many times there are."""

    members: int
    member: Ints  # (sample,)
    time: Floats  # (sample,)
    values: Floats  # (sample, channel); NaN where that channel has a gap

    @staticmethod
    def from_grid(times: Floats, series: Floats) -> "Samples":
        """From series of shape (member, time, channel). A time with a gap in every channel is left out."""
        member, place = np.nonzero(~np.isnan(series).all(axis=2))
        return Samples(len(series), member, times[place], series[member, place])

    @cached_property
    def starts(self) -> Ints:
        """Shape (member + 1,). The samples of member i are those from starts[i] up to starts[i + 1]."""
        return np.searchsorted(self.member, np.arange(self.members + 1))

    def take(self, rows: slice | Ints) -> "Samples":
        """These members' samples, with the members counted afresh from 0."""
        chosen = np.arange(self.members)[rows]
        counts = self.starts[chosen + 1] - self.starts[chosen]
        member = np.repeat(np.arange(len(chosen)), counts)
        new_starts = np.cumsum(counts) - counts
        places = np.arange(len(member)) + (self.starts[chosen] - new_starts)[member]
        return Samples(len(chosen), member, self.time[places], self.values[places])

    def without_gaps(self) -> "Samples":
        """Less the samples that have a gap in every channel."""
        measured = ~np.isnan(self.values).all(axis=1)
        return Samples(self.members, self.member[measured], self.time[measured], self.values[measured])

    def on_grid(self, times: Floats) -> Floats:
        """Shape (member, time, channel), with NaN in the gaps. `times` is sorted, and holds every sample's time."""
        series = np.full((self.members, len(times), self.values.shape[1]), np.nan)
        series[self.member, np.searchsorted(times, self.time)] = self.values
        return series
