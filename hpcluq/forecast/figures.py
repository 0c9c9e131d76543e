"""The figures of a forecast."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

import numpy as np

from hpcluq.analysis import Results
from hpcluq.display.chart import INITIAL, MOST_POINTS, OBSERVED, UPDATED, Chart, panels
from hpcluq.display.maps import Canvas, finite_range
from hpcluq.ensemble.fields import field_names, stored_mesh
from hpcluq.ensemble.figures import draw_observed
from hpcluq.numerics.arrays import Ints
from hpcluq.store.group import Group
from hpcluq.store.store import Store

if TYPE_CHECKING:
    from matplotlib.figure import Figure

COLOURS = {"initial": INITIAL, "updated": UPDATED}
MOST_PANELS = 9


def series(results: Results, groups: Mapping[str, Group]) -> "Figure":
    first = next(iter(groups.values()))
    channels = first.read("channel")[:MOST_PANELS]
    shown = slice(None, None, max(len(first.read("time")) // MOST_POINTS, 1))
    times = first.read("time")[shown]
    figure, plots = panels(len(channels), height=3.0)
    for distribution, group in groups.items():
        levels = group.read("quantile")
        values = group.read("series")[:, shown]
        middle = np.abs(levels - 0.5).argmin()
        label = f"{distribution}, {100 * levels.min():g}% to {100 * levels.max():g}%"
        for index, axes in enumerate(plots):
            lowest, highest = values[[levels.argmin(), levels.argmax()], :, index]
            axes.fill_between(times, lowest, highest, color=COLOURS[distribution], alpha=0.3, linewidth=0, label=label)
            axes.plot(times, values[middle, :, index], color=COLOURS[distribution], linewidth=1.2)
    if results.observed.count_done() == 1:  # The subjects of a population may each have covariates of their own.
        draw_observed(plots, results.predicted, results.observed, results.observed.done())
    for axes, channel in zip(plots, channels, strict=True):
        axes.set(xlabel="time", title=channel, ylim=axes.get_ylim())
        for threshold in first.read("threshold") if "threshold" in first else ():
            axes.axhline(threshold, color=OBSERVED, linewidth=0.7, linestyle=":")
    plots[0].legend()
    return figure


def maps(store: Store, groups: Mapping[str, Group]) -> Iterator[Chart]:
    names = field_names(store)
    if not names:
        return
    canvas = Canvas(stored_mesh(store))
    caption = "Quantiles, the chance of passing each threshold, and the emulator's error. Dry nodes are grey."
    for distribution, group in groups.items():
        for name in names:
            yield Chart(f"Maps of {name}: {distribution}", caption, _field(canvas, group, name))


def _three(levels: np.ndarray) -> Ints:
    """The places of the lowest, the middle and the highest."""
    return np.argsort(levels)[np.unique(np.linspace(0, len(levels) - 1, 3).round().astype(int))]


def _field(canvas: Canvas, group: Group, name: str) -> "Figure":
    levels = group.read("quantile")
    quantiles = group.read(name, _three(levels))
    limits = finite_range(quantiles)
    layers = [
        (values, f"{100 * level:g}%", "viridis", limits)
        for level, values in zip(levels[_three(levels)], quantiles, strict=True)
    ]
    if "threshold" in group:
        thresholds = group.read("threshold")
        chances = group.read(f"{name}_exceedance", _three(thresholds))
        for threshold, values in zip(thresholds[_three(thresholds)], chances, strict=True):
            layers.append((values, f"Chance over {threshold:g}", "YlOrRd", (0.0, 1.0)))
    error = group.read(f"{name}_error")
    layers.append((error, "The emulator's error", "Purples", (0.0, finite_range(error)[1])))
    figure, plots = panels(len(layers), height=3.0)
    for axes, layer in zip(plots, layers, strict=True):
        canvas.draw(axes, *layer)
    return figure
