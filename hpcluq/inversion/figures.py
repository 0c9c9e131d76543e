"""An inversion's figures, of the kinds that the LUQ paper shows. Each reads a bounded sample of the store."""

from typing import TYPE_CHECKING

import numpy as np

from hpcluq.display.chart import (
    BACKGROUND,
    INITIAL,
    MOST_CHANNELS,
    OBSERVED,
    TRUE,
    UPDATED,
    draw_members,
    draw_series,
    panels,
    use_log_scale,
)
from hpcluq.ensemble.members import Members
from hpcluq.inversion.maths.kde import scott_factor
from hpcluq.inversion.ratio.maths.ratio import effective_size
from hpcluq.numerics.arrays import Floats, Ints, at_most, within
from hpcluq.store.store import Store

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_CLUSTERS = 8
MOST_PARAMETERS = 24
MOST_JOINT = 5


def splines(store: Store) -> "Figure":
    name = "observed" if store["filter/observed"].attributes else "predicted"
    filtered, times = store[f"filter/{name}"], store[name].read("time")
    settings, rows = filtered.attributes["settings"], at_most(np.flatnonzero(filtered.read("usable")), 3)
    inside = within(times, settings["window"])
    series = Members(store[name]).series(rows)[:, inside, settings["channels"]]
    values, knot_time, knot_value = (filtered.read(key, rows) for key in ("filtered", "knot_time", "knot_value"))
    channels = filtered.read("channel")[:MOST_CHANNELS]
    figure, plots = panels(2 * len(channels), columns=2, height=3.0)
    for c, channel in enumerate(channels):
        left, right = plots[2 * c : 2 * c + 2]
        for row in range(len(rows)):
            for axes in left, right:
                axes.plot(times[inside], series[row, :, c], ".", color=f"C{row}", markersize=2.5, alpha=0.35)
            left.plot(knot_time[row, :, c], knot_value[row, :, c], "o--", color="black", markersize=4, linewidth=1)
            right.plot(filtered.read("time"), values[row, :, c], "s", color="black", markersize=3)
        left.set(title="Splines and their knots", xlabel="time", ylabel=channel)
        right.set(title="Filtered values", xlabel="time")
    return figure


def clusters(store: Store) -> "Figure":
    count = min(store["dynamics"].attributes["clusters"], MOST_CLUSTERS)
    labels, times = store["dynamics/predicted"].read("cluster"), store["filter/predicted"].read("time")
    some = at_most(np.flatnonzero(labels >= 0), 3000)
    names, parameters = store["predicted"].read("parameter"), store["predicted"].read("parameters", some)
    values = store["filter/predicted"].read("filtered", some)[..., 0]
    figure, plots = panels(2 * count, columns=2)
    for label in range(count):
        (left, right), own = plots[2 * label : 2 * label + 2], labels[some] == label
        draw_series(left, times, values[at_most(np.flatnonzero(~own), 150)], BACKGROUND, 0.5, "other clusters")
        draw_series(left, times, values[at_most(np.flatnonzero(own), 150)], UPDATED, 0.35, "predicted")
        if store["dynamics/observed"].attributes:
            rows = at_most(np.flatnonzero(store["dynamics/observed"].read("cluster") == label), 25)
            draw_series(left, times, store["filter/observed"].read("filtered", rows)[..., 0], OBSERVED, 0.6, "observed")
        left.set(title=f"Cluster {label} in time", xlabel="time", ylabel=store["filter/predicted"].read("channel")[0])
        draw_members(right, names.tolist(), parameters, own)
        right.set_title(f"Cluster {label} in parameter space")
    plots[0].legend()
    return figure


def spectra(store: Store) -> "Figure":
    maps = store["qoi"].attributes["maps"][:MOST_CLUSTERS]
    figure, plots = panels(len(maps))
    for label, (axes, about) in enumerate(zip(plots, maps, strict=True)):
        shares = 100 * np.array(about["spectrum"])
        colours = [UPDATED if index < about["count"] else INITIAL for index in range(len(shares))]
        axes.scatter(np.arange(1, len(shares) + 1), np.log10(shares), 30, colours)
        axes.yaxis.set_major_formatter(lambda power, _: f"{10**power:.3g}")
        axes.locator_params(integer=True)
        title = f"Cluster {label}: {about['kernel']['name']}, {about['explained']:.1%} kept"
        axes.set(title=title, xlabel="component", ylabel="variance, %")
    return figure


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
