"""What every reader of series returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from hpcluq.numerics.arrays import Floats
from hpcluq.readers.samples import Samples
from hpcluq.readers.units import Unit

SMALL_GRID = 250_000  # A grid of so few (member, time) places costs little, however empty it is.
PLACES_PER_SAMPLE = 4  # A larger grid is kept only if it is about as small as the list of its samples.


@dataclass(frozen=True)
class Note:
    """Something that was left out, or taken for a gap."""

    text: str
    warns: bool = False  # Whether it was the reader's judgement, and so is told on every run.

    def about(self, subject: str) -> "Note":
        return Note(f"{subject}: {self.text}", self.warns)


@dataclass(frozen=True)
class Origin:
    """How the series were read, for the user to check."""

    time: str = ""  # the column or variable that gave the times, and their zone
    dated: bool = False  # Whether the times are Unix seconds, from dates.
    notes: tuple[Note, ...] = ()
    unit: Unit | None = None  # of the times, if the file shows it


@dataclass(frozen=True)
class Recording:
    """Series from a user's files."""

    times: Floats  # every time that any series has, in order
    values: Floats | Samples  # (member, time, channel) with NaN in the gaps, unless that would be nearly all gaps
    channels: list[str] | None = None
    labels: list[str] | None = None  # the members' names
    parameters: Mapping[str, Floats] = field(default_factory=dict)
    covariates: Mapping[str, Floats] = field(default_factory=dict)
    origin: Origin = Origin()

    @property
    def members(self) -> int:
        if isinstance(self.values, Samples):
            return self.values.members
        return len(self.values)

    @property
    def channel_count(self) -> int:
        if isinstance(self.values, Samples):
            return self.values.values.shape[1]
        return self.values.shape[2]

    @property
    def series(self) -> Floats:
        """Shape (member, time, channel)."""
        if isinstance(self.values, Samples):
            return self.values.on_grid(self.times)
        return self.values

    @property
    def by_channel(self) -> Floats:
        """All the values that it holds, in whatever shape, with the channel first. A view, which may be written to."""
        values = self.values.values if isinstance(self.values, Samples) else self.values
        return np.moveaxis(values, -1, 0)

    @property
    def samples(self) -> Samples:
        if isinstance(self.values, Samples):
            return self.values
        return Samples.from_grid(self.times, self.values)


def compact(times: Floats, samples: Samples) -> Floats | Samples:
    """The samples on a grid of (member, time, channel), unless the grid would be large and nearly empty."""
    if samples.members * len(times) <= max(SMALL_GRID, PLACES_PER_SAMPLE * len(samples.time)):
        return samples.on_grid(times)
    return samples
