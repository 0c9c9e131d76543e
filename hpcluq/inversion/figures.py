"""An inversion's figures, of the kinds that the LUQ paper shows. Each reads a bounded sample of the store."""

from typing import TYPE_CHECKING

import numpy as np

from hpcluq.display.chart import (
    INITIAL,
    OBSERVED,
    TRUE,
    UPDATED,
    panels,
    use_log_scale,
)
from hpcluq.inversion.maths.weights import effective_size, scott_factor
from hpcluq.numerics.arrays import Floats, Ints, at_most
from hpcluq.store.store import Store

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_PARAMETERS = 24
MOST_JOINT = 5


def densities(store: Store) -> "Figure":
    summary = store["summary"]
    names = summary.read("parameter")[:MOST_PARAMETERS]
    figure, plots = panels(len(names), height=3.2)
    grids, logarithmic = summary.read("grid"), summary.read("logarithmic")
    lower, upper = summary.read("updated_density_lower"), summary.read("updated_density_upper")
    curves = {kind: summary.read(f"{kind}_density") for kind in ("initial", "updated", "true")}
    for index, (axes, name) in enumerate(zip(plots, names, strict=True)):
        grid = grids[index]
        scale = np.log(10) * grid if logarithmic[index] else 1.0
        axes.fill_between(grid, lower[index] * scale, upper[index] * scale, color=UPDATED, alpha=0.2, linewidth=0)
        for (kind, curve), colour, style in zip(curves.items(), (INITIAL, UPDATED, TRUE), ("-", "-", ":"), strict=True):
            if np.isfinite(curve[index]).all():
                axes.plot(grid, curve[index] * scale, style, color=colour, label=kind, linewidth=2)
        axes.set(xlabel=name, ylabel="density a decade" if logarithmic[index] else "density", ylim=(0, None))
        if logarithmic[index]:
            use_log_scale(axes, "x")
    plots[0].legend()
    return figure


def joint(store: Store) -> "Figure":
    summary, weight = store["summary"], store["inversion"].read("weight")
    names, logarithmic = summary.read("parameter")[:MOST_JOINT], summary.read("logarithmic")
    values, grids, truth = (
        store["predicted"].read("parameters"),
        summary.read("grid"),
        store["observed"].read("parameters"),
    )
    pairs = [(x, y) for y in range(len(names)) for x in range(y)]
    figure, plots = panels(len(pairs), height=5.0 if len(pairs) == 1 else 3.0)
    shown: Ints = at_most(np.arange(len(truth)), 500)
    for axes, (x, y) in zip(plots, pairs, strict=True):
        edges = grids[x][::2], grids[y][::2]
        mass = np.histogram2d(values[:, x], values[:, y], edges, weights=weight)[0]
        centres = [(edge[1:] + edge[:-1]) / 2 for edge in edges]
        axes.contourf(*centres, _smoothed(mass, effective_size(weight)).T, 9, cmap="Blues")
        if np.isfinite(truth[:, [x, y]]).all():
            axes.plot(truth[shown, x], truth[shown, y], ".", color=OBSERVED, markersize=2.5, label="true parameters")
            axes.legend()
        axes.set(xlabel=names[x], ylabel=names[y])
        for index, direction in (x, "x"), (y, "y"):
            if logarithmic[index]:
                use_log_scale(axes, direction)
    return figure


def _smoothed(mass: Floats, size: float) -> Floats:
    """A binned KDE with Scott's bandwidth along each axis."""
    from scipy.ndimage import gaussian_filter

    cells, widths = np.arange(len(mass)), []
    for share in mass.sum(axis=1), mass.sum(axis=0):
        widths.append(max(np.sqrt(share @ (cells - share @ cells) ** 2) * scott_factor(size, 2), 1.0))
    return gaussian_filter(mass, widths)
