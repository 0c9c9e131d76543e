"""The figures of Sobol indices."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from hpcluq.display.chart import INITIAL, MOST_POINTS, UPDATED, Chart, panels
from hpcluq.display.maps import Canvas
from hpcluq.ensemble.fields import field_names, stored_mesh
from hpcluq.numerics.arrays import Ints
from hpcluq.store.group import Group
from hpcluq.store.store import Store

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_PANELS = 9
MOST_PARAMETERS = 9  # Each has a colour of its own.


def _leading(group: Group) -> Ints:
    """The parameters that matter most in any channel, in the study's order."""
    greatest = np.nan_to_num(group.read("total")).max(axis=1)
    return np.sort(np.argsort(-greatest, kind="stable")[:MOST_PARAMETERS])


def whole(group: Group) -> "Figure":
    rows = _leading(group)
    channels = group.read("channel")[:MOST_PANELS]
    figure, plots = panels(len(channels), height=1.2 + 0.35 * len(rows))
    places = np.arange(len(rows))
    for order, label, colour, shift in ("first", "alone", UPDATED, -0.2), ("total", "in all", INITIAL, 0.2):
        value, lower, upper = (group.read(order + bound, rows) for bound in ("", "_lower", "_upper"))
        for column, axes in enumerate(plots):
            axes.barh(places + shift, value[:, column], 0.4, color=colour, label=label)
            axes.hlines(places + shift, lower[:, column], upper[:, column], color="black", linewidth=1)
    for axes, channel in zip(plots, channels, strict=True):
        axes.set_yticks(places, group.read("parameter", rows).tolist())
        axes.set(title=channel, xlim=(0, 1), ylim=(len(rows) - 0.5, -0.5))
    plots[0].legend()
    return figure


def by_time(group: Group) -> "Figure":
    rows = _leading(group)
    channels = group.read("channel")[:MOST_PANELS]
    shown = slice(None, None, max(len(group.read("time")) // MOST_POINTS, 1))
    times = group.read("time")[shown]
    value, lower, upper = (group.read(f"total_by_time{bound}", rows)[:, shown] for bound in ("", "_lower", "_upper"))
    figure, plots = panels(len(channels))
    for column, (axes, channel) in enumerate(zip(plots, channels, strict=True)):
        for row, name in enumerate(group.read("parameter", rows)):
            axes.plot(times, value[row, :, column], color=f"C{row}", label=name, linewidth=1.2)
            axes.fill_between(times, lower[row, :, column], upper[row, :, column], color=f"C{row}", alpha=0.15, lw=0)
        axes.set(title=channel, xlabel="time", ylim=(0, 1))
    plots[0].set_ylabel("total index")
    plots[0].legend()
    return figure


def maps(store: Store, group: Group) -> Iterator[Chart]:
    names = field_names(store)
    if not names:
        return
    canvas = Canvas(stored_mesh(store))
    rows = _leading(group)
    for name in names:
        figure, plots = panels(len(rows), height=3.0)
        for axes, row, parameter in zip(plots, rows, group.read("parameter", rows), strict=True):
            canvas.draw(axes, group.read(f"{name}_total", slice(row, row + 1))[0], parameter, "viridis", (0.0, 1.0))
        yield Chart(f"Sensitivity of {name}", "Total indices. Nodes that never vary are grey.", figure)
