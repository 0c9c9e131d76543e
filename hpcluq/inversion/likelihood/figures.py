"""The fit against the data, and the residuals."""

from typing import TYPE_CHECKING

import numpy as np

from hpcluq.display.chart import INITIAL, OBSERVED, UPDATED, panels
from hpcluq.ensemble.members import Members
from hpcluq.numerics.arrays import Floats, Mask
from hpcluq.store.group import Group

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_PANELS = 9
MOST_ROWS = 5  # of residuals, a channel to each
TICKS = 4  # along the time, whose labels may be long
MOST_DOTS = 1500  # in a panel
_RESIDUAL_UNITS = {
    "normal": "",
    "lognormal": ", log ratio",
    "proportional": ", as a share",
    "counts": ",\nin standard deviations",
}


def fit(group: Group, observed: Members) -> "Figure":
    """A panel for each channel of the first few series."""
    names = group.read("channel").tolist()
    shown = group.read("shown")
    labels = observed.labels(shown)
    pairs = [(place, channel) for place in range(len(shown)) for channel in range(len(names))][:MOST_PANELS]
    figure, all_axes = panels(len(pairs), columns=2 if len(pairs) in (2, 4) else 3)
    times = group.read("time")
    curves = group.read("curve")
    series, channels, value_times, values = map(group.read, ["value_series", "value_channel", "value_time", "observed"])
    offsets = _likely_offsets(group)
    for axes, (place, channel) in zip(all_axes, pairs, strict=True):
        lower, median, upper = curves[place, :, :, channel]
        _dots(axes, value_times, values, (series == shown[place]) & (channels == channel), label="observed")
        axes.fill_between(times, lower, upper, color=UPDATED, alpha=0.25, linewidth=0)
        axes.plot(times, median, color=UPDATED, linewidth=1, label="model")
        if offsets[channel] and group.attributes["errors"] == "normal":
            axes.plot(times, median + offsets[channel], "--", color=INITIAL, linewidth=1, label="with its offset")
        axes.set(xlabel="time", ylabel=names[channel], title=f"series {labels[place]}" if observed.count > 1 else "")
    all_axes[0].legend()
    return figure


def residuals(group: Group) -> "Figure":
    """For each channel, against time and against the fitted value."""
    names = group.read("channel").tolist()[:MOST_ROWS]
    figure, all_axes = panels(2 * len(names), columns=2, height=2.2)
    channels = group.read("value_channel")
    values = group.read("residual")
    offsets = _likely_offsets(group)
    unit = _RESIDUAL_UNITS[group.attributes["errors"]]
    across = {"time": group.read("value_time"), "fitted value": group.read("fitted")}
    for channel, name in enumerate(names):
        for axes, (label, positions) in zip(all_axes[2 * channel :], across.items(), strict=False):
            _dots(axes, positions, values, channels == channel)
            axes.axhline(0, color=INITIAL, linewidth=0.8)
            if offsets[channel]:
                axes.axhline(offsets[channel], color=UPDATED, linewidth=0.8, linestyle="--")
            axes.set(xlabel=label, ylabel=name + unit)
    return figure


def windows(group: Group) -> "Figure":
    names = group.read("parameter").tolist()[:MOST_PANELS]
    figure, all_axes = panels(len(names))
    stops, means, lower, upper = map(group.read, ["window_stop", "mean", "lower", "upper"])
    for column, (axes, name) in enumerate(zip(all_axes, names, strict=True)):
        axes.fill_between(stops, lower[:, column], upper[:, column], color=UPDATED, alpha=0.25, linewidth=0)
        axes.plot(stops, means[:, column], ".-", color=UPDATED)
        axes.set(xlabel="time", ylabel=name)
        axes.locator_params("x", nbins=TICKS)
    return figure


def _likely_offsets(group: Group) -> Floats:
    return group.read("offset") * (group.read("offset_probability") > 0.5)


def _dots(axes: "Axes", x: Floats, y: Floats, chosen: Mask, label: str | None = None) -> None:
    places = np.flatnonzero(chosen)
    places = places[:: len(places) // MOST_DOTS + 1]
    axes.plot(x[places], y[places], ".", color=OBSERVED, markersize=6 if len(places) < 100 else 2, label=label)
    axes.locator_params("x", nbins=TICKS)
