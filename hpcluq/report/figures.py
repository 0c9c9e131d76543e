"""The report's figures, of the kinds that the LUQ paper shows. Each reads a bounded sample of the store."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from hpcluq.numerics.arrays import Floats, Ints, at_most, within
from hpcluq.numerics.kde import scott_factor
from hpcluq.numerics.ratio import effective_size
from hpcluq.stages.ensemble import DONE, FAILED, read_series
from hpcluq.store.store import Store

INITIAL, UPDATED, TRUE, OBSERVED = "#8a94a0", "#1565c0", "#2e8b57", "#d9480f"
MOST_CHANNELS, MOST_CLUSTERS, MOST_PARAMETERS, MOST_JOINT = 3, 8, 24, 5


def panels(count: int, columns: int = 3, height: float = 2.7) -> tuple[Figure, list[Any]]:
    columns = min(columns, count)
    rows = -(-count // columns)
    figure = Figure((10 if columns > 1 else 7, height * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def _lines(axes: Any, times: Floats, series: Floats, colour: str, alpha: float, label: str | None = None) -> None:
    step = -(-len(times) // 1000)
    paths = [np.column_stack([times[::step], row[::step]]) for row in series]
    axes.add_collection(LineCollection(paths, colors=colour, alpha=alpha, linewidths=0.7))
    axes.autoscale_view()
    axes.plot([], [], color=colour, label=label)


def ensemble(store: Store) -> Figure:
    source = store["predicted"]
    names = source.read("channel")[:MOST_CHANNELS] if "channel" in source else [""]
    figure, plots = panels(len(names), height=3.2)
    for name, colour, count in ("predicted", UPDATED, 100), ("observed", OBSERVED, 5):
        group = store[name]
        if group.attributes and len(rows := np.flatnonzero(group.peek("status") == DONE)[:2000]):
            series = read_series(group, at_most(rows, count))
            own = list(group.read("channel")) if "channel" in group else [""]
            for axes, channel in zip(plots, names, strict=True):
                if channel in own:
                    _lines(
                        axes,
                        group.read("time"),
                        series[..., own.index(channel)],
                        colour,
                        0.8 if name == "observed" else 0.25,
                        name,
                    )
                    axes.set(xlabel="time", title=channel)
    plots[0].legend()
    return figure


def failed(store: Store) -> Figure:
    group = store["predicted"]
    status = group.peek("status")
    some = np.union1d(*(at_most(np.flatnonzero(status == kind), 2000) for kind in (DONE, FAILED)))
    figure, (axes,) = panels(1, height=3.6)
    _members(axes, group.read("parameter"), group.read("parameters", some), status[some] == FAILED, OBSERVED, 12)
    return figure


def splines(store: Store) -> Figure:
    name = "observed" if store["filter/observed"].attributes else "predicted"
    filtered, times = store[f"filter/{name}"], store[name].read("time")
    settings, rows = filtered.attributes["settings"], at_most(np.flatnonzero(filtered.read("usable")), 3)
    inside = within(times, settings["window"])
    series = read_series(store[name], rows)[:, inside, settings["channels"]]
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


def clusters(store: Store) -> Figure:
    count = min(store["dynamics"].attributes["clusters"], MOST_CLUSTERS)
    labels, times = store["dynamics/predicted"].read("cluster"), store["filter/predicted"].read("time")
    some = at_most(np.flatnonzero(labels >= 0), 3000)
    names, parameters = store["predicted"].read("parameter"), store["predicted"].read("parameters", some)
    values = store["filter/predicted"].read("filtered", some)[..., 0]
    figure, plots = panels(2 * count, columns=2)
    for label in range(count):
        (left, right), own = plots[2 * label : 2 * label + 2], labels[some] == label
        _lines(left, times, values[at_most(np.flatnonzero(~own), 150)], "#c5cbd3", 0.5, "other clusters")
        _lines(left, times, values[at_most(np.flatnonzero(own), 150)], UPDATED, 0.35, "predicted")
        if store["dynamics/observed"].attributes:
            rows = at_most(np.flatnonzero(store["dynamics/observed"].read("cluster") == label), 25)
            _lines(left, times, store["filter/observed"].read("filtered", rows)[..., 0], OBSERVED, 0.6, "observed")
        left.set(title=f"Cluster {label} in time", xlabel="time", ylabel=store["filter/predicted"].read("channel")[0])
        _members(right, names, parameters, own)
        right.set_title(f"Cluster {label} in parameter space")
    plots[0].legend()
    return figure


def _members(
    axes: Any, names: Sequence[str] | Any, parameters: Floats, own: Any, colour: str = UPDATED, size: int = 4
) -> None:
    if len(names) == 1:
        axes.hist([parameters[own, 0], parameters[~own, 0]], 40, stacked=True, color=[colour, "#c5cbd3"])
        axes.set(xlabel=names[0], ylabel="members")
        return
    # Show the two parameters that tell these members from the rest best.
    apart = np.abs((own - own.mean()) @ parameters) / np.maximum(parameters.std(axis=0), 1e-300)
    x, y = sorted(np.argsort(-apart, kind="stable")[:2])
    axes.scatter(parameters[:, x], parameters[:, y], size, np.where(own, colour, "#c5cbd3"), linewidths=0)
    axes.set(xlabel=names[x], ylabel=names[y])


def spectra(store: Store) -> Figure:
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


def densities(store: Store) -> Figure:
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
            _log_axis(axes.xaxis, axes.set_xscale)
    plots[0].legend()
    return figure


def _log_axis(axis: Any, set_scale: Any) -> None:
    """Matplotlib's own labels for a log axis need mathtext, which is off so that users' names stay text."""
    set_scale("log")
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter("")


def joint(store: Store) -> Figure:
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
        for index, axis, set_scale in (x, axes.xaxis, axes.set_xscale), (y, axes.yaxis, axes.set_yscale):
            if logarithmic[index]:
                _log_axis(axis, set_scale)
    return figure


def _smoothed(mass: Floats, size: float) -> Floats:
    """A binned KDE with Scott's bandwidth along each axis."""
    from scipy.ndimage import gaussian_filter

    cells, widths = np.arange(len(mass)), []
    for share in mass.sum(axis=1), mass.sum(axis=0):
        widths.append(max(np.sqrt(share @ (cells - share @ cells) ** 2) * scott_factor(size, 2), 1.0))
    return gaussian_filter(mass, widths)
