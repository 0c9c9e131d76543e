"""The figure of what each channel tells in each window."""

from typing import TYPE_CHECKING

import numpy as np

from hpcluq.display.chart import OBSERVED, panels
from hpcluq.store.group import Group

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_PARAMETERS = 9  # that are shown; the export has them all
MOST_LABELS = 25  # channels that an axis has room to name


def information_figure(group: Group) -> "Figure":
    channels = group.read("channel").tolist()
    names = group.read("parameter")[:MOST_PARAMETERS]
    starts = group.read("window_start")
    stops = group.read("window_stop")
    edges = np.column_stack([starts, stops]).ravel()
    information = group.read("information").repeat(2, axis=1)[:, :-1]
    information[:, 1::2] = np.nan  # Between two windows, nothing is measured.
    chosen = list(zip(group.read("chosen_channel"), group.read("chosen_window"), strict=True))
    labelled = np.arange(len(channels))[:: 1 + (len(channels) - 1) // MOST_LABELS]
    figure, plots = panels(len(names), height=1.6 + 0.2 * min(len(channels), MOST_LABELS))
    for column, (axes, name) in enumerate(zip(plots, names, strict=True)):
        rows = np.arange(len(channels) + 1) - 0.5
        image = axes.pcolorfast(edges, rows, information[..., column], cmap="Blues", vmin=0, vmax=1)
        for rank, (channel, window) in enumerate(chosen, start=1):
            middle = (starts[window] + stops[window]) / 2
            axes.text(middle, channels.index(channel), str(rank), c=OBSERVED, ha="center", va="center", weight="bold")
        axes.set_yticks(labelled, [channels[row] for row in labelled])
        axes.set(title=name, xlabel="time")
        axes.invert_yaxis()
    figure.colorbar(image, ax=plots, shrink=0.8)
    return figure
