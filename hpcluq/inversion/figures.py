"""The updated distribution: each parameter's density, and the parameters in pairs."""

from typing import TYPE_CHECKING

import numpy as np

from hpcluq.analysis import Results
from hpcluq.display.chart import INITIAL, OBSERVED, TRUE, UPDATED, panels, use_log_scale
from hpcluq.inversion.densities import Axis
from hpcluq.inversion.maths.weights import resample, scott_factor
from hpcluq.numerics.arrays import Floats, at_most
from hpcluq.store.store import Store

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_PARAMETERS = 24
MOST_PAIRED = 6  # parameters, which make 15 panels
MOST_TRUE_DOTS = 500
DRAWS = 10_000  # for a store that has only weights
VISIBLE = 0.002  # of a density's peak; lower parts lie on the axis
NARROW = 0.2  # A result that fills less of the initial range is shown close up.
CELLS = 60  # along each side of a pair's panel
CURVES = (("initial", INITIAL, "-"), ("updated", UPDATED, "-"), ("true", TRUE, ":"))


def densities(store: Store) -> "Figure":
    summary = store["summary"]
    names = summary.read("parameter")[:MOST_PARAMETERS]
    grids = summary.read("grid")
    logarithmic = summary.read("logarithmic")
    lower = summary.read("updated_density_lower")
    upper = summary.read("updated_density_upper")
    curves = {kind: summary.read(f"{kind}_density") for kind, _, _ in CURVES}

    figure, plots = panels(len(names), height=3.2)
    for index, (axes, name) in enumerate(zip(plots, names, strict=True)):
        grid = grids[index]
        axis = Axis(bool(logarithmic[index]))
        heights = np.fmax(curves["updated"][index], curves["true"][index])
        shown = _shown(axis.place(grid), heights * axis.stretch(axis.place(grid)))
        scale = np.ones_like(grid)
        axes.set(xlabel=name, ylabel="density")
        if _spans_decades(axis, shown):
            scale = np.log(10) * grid
            axes.set_ylabel("density a decade")
        axes.fill_between(grid, lower[index] * scale, upper[index] * scale, color=UPDATED, alpha=0.2, linewidth=0)
        for kind, colour, style in CURVES:
            if np.isfinite(curves[kind][index]).all():
                axes.plot(grid, curves[kind][index] * scale, style, color=colour, label=kind, linewidth=2)
        axes.set_ylim(bottom=0)
        axes.set_xlim(*axis.value(shown))
        _scale(axes, "x", axis, shown)
    plots[0].legend()
    return figure


def _shown(places: Floats, heights: Floats) -> Floats:
    """The ends of the whole grid or, if the result would be a mere spike there, of its own neighbourhood."""
    start, stop = places[heights >= VISIBLE * heights.max()][[0, -1]]
    room = (stop - start) / 4
    if 0 < stop - start < NARROW * np.ptp(places):
        return np.clip([start - room, stop + room], places[0], places[-1])
    return places[[0, -1]]


def _spans_decades(axis: Axis, places: Floats) -> bool:
    """A logarithmic axis has labels only at the decades, so a shorter stretch is left linear."""
    return bool(axis.logarithmic and np.ptp(places) > np.log(10))


def _scale(axes: "Axes", direction: str, axis: Axis, places: Floats) -> None:
    if _spans_decades(axis, places):
        use_log_scale(axes, direction)
    else:
        axes.locator_params(axis=direction, nbins=4)  # type: ignore[arg-type]


def pairs(results: Results) -> "Figure":
    """The joint density of each pair of the best informed parameters."""
    summary = results.store["summary"]
    names = summary.read("parameter")
    shown = np.sort(np.argsort(-summary.read("information"), kind="stable")[:MOST_PAIRED])
    scales = [Axis(bool(logarithmic)) for logarithmic in summary.read("logarithmic")]
    draws = _stored_draws(results)
    size = float(results.store["inversion"].read("effective_sample_size"))
    if results.store["individual"].attributes:  # A population is smoothed as its marginals are.
        size = min(size, results.observed.count_done())
    truth = results.observed.parameters(at_most(np.arange(results.observed.count), MOST_TRUE_DOTS))

    columns = [(x, y) for y in shown for x in shown if x < y]
    figure, plots = panels(len(columns), height=5.0 if len(columns) == 1 else 2.6)
    for axes, (x, y) in zip(plots, columns, strict=True):
        mass, x_places, y_places = _joint_mass(scales[x].place(draws[:, x]), scales[y].place(draws[:, y]), size)
        axes.contourf(scales[x].value(x_places), scales[y].value(y_places), mass.T, 9, cmap="Blues")
        if np.isfinite(truth[:, [x, y]]).all():
            dot = 2.5 if len(truth) > 1 else 10
            axes.plot(truth[:, x], truth[:, y], ".", color=OBSERVED, markersize=dot, label="true parameters")
        axes.set(xlabel=names[x], ylabel=names[y])
        _scale(axes, "x", scales[x], x_places)
        _scale(axes, "y", scales[y], y_places)
    if plots[0].lines:
        plots[0].legend()
    return figure


def _stored_draws(results: Results) -> Floats:
    """Shape (draw, parameter). A store from before the group `updated` has weights alone."""
    store = results.store
    if store["updated"].attributes:
        return store["updated"].read("parameters")
    return results.predicted.parameters()[resample(store["inversion"].read("weight"), DRAWS, np.random.default_rng(0))]


def _joint_mass(x: Floats, y: Floats, size: float) -> tuple[Floats, Floats, Floats]:
    """A binned KDE of draws that are worth `size`, and the cells' centres along each axis.

    The kernel follows Scott's rule for the spread across a ridge, so that a strong correlation stays sharp.
    """
    from scipy.ndimage import gaussian_filter

    mass, x_edges, y_edges = np.histogram2d(x, y, CELLS)
    covariance = np.cov((x - x.mean()) / np.diff(x_edges)[0], (y - y.mean()) / np.diff(y_edges)[0])
    narrowest = np.sqrt(max(np.linalg.eigvalsh(covariance)[0], 0))
    smoothed = gaussian_filter(mass, max(narrowest * scott_factor(size, 2), 1.0))
    return smoothed, (x_edges[1:] + x_edges[:-1]) / 2, (y_edges[1:] + y_edges[:-1]) / 2
