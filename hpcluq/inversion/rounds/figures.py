"""The emulator's held-out error, where the runs went, and how the answer moved."""

from collections.abc import Iterator
from itertools import combinations, islice
from typing import TYPE_CHECKING

import numpy as np

from hpcluq.analysis import Results
from hpcluq.display.chart import BACKGROUND, INITIAL, OBSERVED, UPDATED, Chart, panels, use_log_scale
from hpcluq.inversion.rounds.groups import EMULATOR, HISTORY
from hpcluq.numerics.arrays import Floats, Ints, at_most
from hpcluq.store.group import Group
from hpcluq.store.store import Store

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_PANELS = 6
MOST_PARAMETERS = 12
SHOWN_DRAWS = 1000
LEAST_SHOWN = 1e-9  # on a log axis


def charts(results: Results) -> Iterator[Chart]:
    store = results.store
    if not store[EMULATOR].is_complete():
        return
    has_rounds = store[HISTORY].is_complete() and len(store[HISTORY].read("round")) > 1
    caption = (
        "The emulator's error at each run, when that run is left out. The runs on the left fit the observations best. "
        "Both axes are RMS values, as shares of the members' spread."
    )
    yield Chart("Held-out error", caption, _held_out(store, has_rounds))
    caption = "The runs that the emulator learned from, by round. Draws of the answer, if any, are in grey."
    yield Chart("Where the runs went", caption, _places(store))
    if has_rounds:
        caption = "The mean and two standard deviations, from a quick inference after each round."
        yield Chart("The answer by round", caption, _answers(store[HISTORY]))


def _held_out(store: Store, has_rounds: bool) -> "Figure":
    emulator = store[EMULATOR]
    figure, plots = panels(2 if has_rounds else 1, height=3.4)
    misfits = np.maximum(emulator.read("misfit"), LEAST_SHOWN)
    errors = np.maximum(emulator.read("held_out_error"), LEAST_SHOWN)
    _by_round(plots[0], misfits, errors, emulator.read("run_round"))
    plots[0].set(xlabel="distance from the observations", ylabel="held-out error")
    use_log_scale(plots[0], "y")
    if has_rounds:
        history = store[HISTORY]
        rounds = history.read("round")
        plots[1].plot(
            rounds, np.maximum(history.read("stated_error"), LEAST_SHOWN), "o-", color=INITIAL, label="stated"
        )
        plots[1].plot(rounds, np.maximum(history.read("test_error"), LEAST_SHOWN), "o-", color=OBSERVED, label="found")
        plots[1].set(xlabel="round", ylabel="error at its new runs", xlim=(0.5, rounds[-1] + 0.5))
        plots[1].locator_params("x", integer=True, min_n_ticks=1)
        plots[1].legend()
        if history.read("tests").any():
            use_log_scale(plots[1], "y")
            low, high = plots[1].get_ylim()
            plots[1].set_ylim(low / 3, high * 3)  # So that a few percent does not look like a gulf.
    return figure


def _places(store: Store) -> "Figure":
    emulator = store[EMULATOR]
    names = emulator.read("parameter").tolist()
    parameters = emulator.read("run_parameters")
    rounds = emulator.read("run_round")
    draws = np.empty((0, len(names)))
    if store["updated"].is_complete():
        draws = store["updated"].read("parameters")
        draws = draws[at_most(np.arange(len(draws)), SHOWN_DRAWS)]

    if len(names) == 1:
        figure, (axes,) = panels(1, height=3.0)
        axes.vlines(draws[:, 0], -0.5, rounds.max() + 0.5, BACKGROUND, linewidth=0.3, zorder=0)
        _by_round(axes, parameters[:, 0], rounds, rounds)
        axes.set(xlabel=names[0], ylabel="round")
        axes.locator_params("y", integer=True, min_n_ticks=1)
        return figure
    pairs = list(islice(combinations(range(len(names)), 2), MOST_PANELS))
    figure, plots = panels(len(pairs), height=3.6)
    for axes, (across, up) in zip(plots, pairs, strict=True):
        axes.scatter(draws[:, across], draws[:, up], 4, BACKGROUND, linewidths=0)
        _by_round(axes, parameters[:, across], parameters[:, up], rounds, legend=axes is plots[-1])
        axes.set(xlabel=names[across], ylabel=names[up])
    return figure


def _by_round(axes: "Axes", x: Floats, y: Floats, rounds: Ints, legend: bool = True) -> None:
    """The predicted members as rings, and added runs as dots coloured by their round."""
    added = rounds > 0
    axes.scatter(x[~added], y[~added], 22, facecolors="none", edgecolors=UPDATED)
    if not added.any():
        return
    from matplotlib import colormaps
    from matplotlib.colors import ListedColormap

    last = rounds.max()
    colours = ListedColormap(colormaps["autumn_r"](np.arange(1, last + 1) / last))
    dots = axes.scatter(x[added], y[added], 22, rounds[added], cmap=colours, vmin=0.5, vmax=last + 0.5)
    if legend:
        bar = axes.figure.colorbar(dots, ax=axes, label="round")
        bar.ax.locator_params("y", integer=True, min_n_ticks=1)


def _answers(history: Group) -> "Figure":
    names = history.read("parameter")[:MOST_PARAMETERS]
    runs = history.read("runs")
    figure, plots = panels(len(names))
    for axes, name, mean, std in zip(plots, names, history.read("mean").T, history.read("std").T, strict=False):
        axes.fill_between(runs, mean - 2 * std, mean + 2 * std, color=UPDATED, alpha=0.2, linewidth=0)
        axes.plot(runs, mean, "o-", color=UPDATED)
        axes.set(xlabel="runs", ylabel=name)
        axes.locator_params("x", integer=True)
    return figure
