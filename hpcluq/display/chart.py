"""A figure of the report, and the drawing that several subjects share.

Matplotlib is imported only when something is drawn, as a run without a report should not wait for it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TYPE_CHECKING

import numpy as np

from hpcluq.display.table import Table, are_dates
from hpcluq.numerics.arrays import Floats, Mask

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

INITIAL = "#8a94a0"
UPDATED = "#1565c0"
TRUE = "#2e8b57"
OBSERVED = "#d9480f"
BACKGROUND = "#c5cbd3"

MOST_CHANNELS = 3  # As many panels as fit across the page.
MOST_POINTS = 1000  # A line with more points than the page has pixels looks no better.


@dataclass(frozen=True)
class Chart:
    """One section of the report: a figure, with the table that goes under it."""

    title: str
    caption: str
    figure: "Figure"
    table: Table | None = None

    def __post_init__(self) -> None:
        for axes in self.figure.axes:
            if axes.get_xlabel() == "time" and are_dates(*axes.get_xlim()):
                _label_dates(axes)


def _label_dates(axes: "Axes") -> None:
    """The x axis is in Unix seconds."""
    from matplotlib import dates

    locator = dates.AutoDateLocator(minticks=3, maxticks=6)
    ends = [datetime.fromtimestamp(time, UTC) for time in axes.get_xlim()]
    days = [day for day in locator.tick_values(*ends) if ends[0] <= dates.num2date(day) <= ends[1]]  # type: ignore[arg-type]
    formatter = dates.ConciseDateFormatter(locator)
    axes.set_xticks([dates.num2date(day).timestamp() for day in days], formatter.format_ticks(days))
    axes.set_xlabel(f"UTC, from {dates.num2date(days[0]):%Y-%m-%d}")


def panels(count: int, columns: int = 3, height: float = 2.7) -> tuple["Figure", list["Axes"]]:
    """A figure as wide as the page, with `count` panels in reading order. `height` is a row's, in inches."""
    from matplotlib.figure import Figure

    columns = min(columns, count)
    rows = math.ceil(count / columns)
    width = 10 if columns > 1 else 7
    figure = Figure((width, height * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def draw_series(
    axes: "Axes", times: Floats, series: Floats, colour: str, alpha: float, label: str | None = None
) -> None:
    """Many series, shape (member, time), under one entry in the legend."""
    from matplotlib.collections import LineCollection

    step = math.ceil(len(times) / MOST_POINTS)
    paths = [np.column_stack([times[::step], row[::step]]) for row in series]
    axes.add_collection(LineCollection(paths, colors=colour, alpha=alpha, linewidths=0.7))
    axes.autoscale_view()
    axes.plot([], [], color=colour, label=label)


def draw_members(
    axes: "Axes", names: Sequence[str], parameters: Floats, marked: Mask, colour: str = UPDATED, size: int = 4
) -> None:
    """Members, shape (member, parameter), along the two parameters that best tell the marked ones from the rest."""
    if len(names) == 1:
        axes.hist([parameters[marked, 0], parameters[~marked, 0]], 40, stacked=True, color=[colour, BACKGROUND])
        axes.set(xlabel=names[0], ylabel="members")
        return
    contrast = np.abs((marked - marked.mean()) @ parameters) / np.maximum(parameters.std(axis=0), 1e-300)
    x, y = sorted(np.argsort(-contrast, kind="stable")[:2])
    axes.scatter(parameters[:, x], parameters[:, y], size, np.where(marked, colour, BACKGROUND), linewidths=0)
    axes.set(xlabel=names[x], ylabel=names[y])


def use_log_scale(axes: "Axes", direction: str) -> None:
    """Along "x" or "y". Matplotlib's own labels would need mathtext, which is off so that users' names stay text."""
    axes.set(**{f"{direction}scale": "log"})
    axis = axes.xaxis if direction == "x" else axes.yaxis
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter("")
