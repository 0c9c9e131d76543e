"""Observed values, drawn over any figure of the predicted channels."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from hpcluq.display.chart import MOST_POINTS, OBSERVED
from hpcluq.ensemble.members import Members
from hpcluq.numerics.arrays import Ints, at_most
from hpcluq.readers.names import named_after

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def draw_observed(plots: Sequence["Axes"], predicted: Members, observed: Members, rows: Ints) -> None:
    """These observed series, on a panel for each of the first predicted channels.

    They are points, since a line would not show a value that has a gap on either side.
    """
    samples = observed.samples(rows)
    for channel, axes in enumerate(plots):
        for own in _matching_channels(predicted, channel, observed, samples.values.shape[1]):
            values = samples.values[:, own]
            shown = at_most(np.flatnonzero(np.isfinite(values)), MOST_POINTS)
            axes.plot(samples.time[shown], values[shown], ".", color=OBSERVED, markersize=4, label=observed.name)


def _matching_channels(predicted: Members, channel: int, observed: Members, observed_count: int) -> list[int]:
    """Those that go with a predicted one: by name where there are several with names, and otherwise by place."""
    predicted_count = predicted.series(slice(1)).shape[2]
    if predicted.channels and observed.channels and max(predicted_count, observed_count) > 1:
        return named_after([predicted.channels[channel]], observed.channels)
    return [channel] if predicted_count == observed_count else []
