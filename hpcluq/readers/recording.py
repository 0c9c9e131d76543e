"""What every reader of series returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from hpcluq.numerics.arrays import Floats

MOST_VALUES = 500_000_000  # Of series that are put on the union of their times.


@dataclass(frozen=True)
class Recording:
    times: Floats
    series: Floats  # (member, time, channel); NaN in gaps
    channels: list[str] | None = None
    labels: list[str] | None = None  # the members' names
    parameters: Mapping[str, Floats] = field(default_factory=dict)
