"""The filter, the clusters and the QoI, drawn as the LUQ paper draws them. Each reads a bounded sample of the store."""

from typing import TYPE_CHECKING

import numpy as np

from hpcluq.analysis import Results
from hpcluq.display.chart import (
    BACKGROUND,
    INITIAL,
    MOST_CHANNELS,
    OBSERVED,
    UPDATED,
    draw_members,
    draw_series,
    panels,
)
from hpcluq.inversion.ratio.dynamics import cluster_count
from hpcluq.inversion.ratio.filter import selected_series, stored_selection
from hpcluq.inversion.ratio.qoi import map_records
from hpcluq.numerics.arrays import at_most
from hpcluq.store.store import Store

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# More of any of these would only hide the others.
SPLINES = 3
MOST_CLUSTERS = 8
MOST_DOTS = 3000
MOST_PREDICTED_LINES = 150
MOST_OBSERVED_LINES = 25


def splines(results: Results) -> "Figure":
    """A few observed series, or else predicted ones, with their knots on the left and filtered values on the right."""
    members = results.observed if results.store["filter/observed"].attributes else results.predicted
    filtered = results.store[f"filter/{members.name}"]
    selection = stored_selection(results.store, members)
    rows = at_most(np.flatnonzero(filtered.read("usable")), SPLINES)
    times, series = selected_series(members, selection, rows)
    values = filtered.read("filtered", rows)
    knot_times = filtered.read("knot_time", rows)
    knot_values = filtered.read("knot_value", rows)

    names = selection.names[:MOST_CHANNELS]
    figure, plots = panels(2 * len(names), columns=2, height=3.0)
    for channel, name in enumerate(names):
        left, right = plots[2 * channel : 2 * channel + 2]
        for row in range(len(rows)):
            for axes in left, right:
                axes.plot(times, series[row, :, channel], ".", color=f"C{row}", markersize=2.5, alpha=0.35)
            left.plot(knot_times[row, :, channel], knot_values[row, :, channel], "ko--", markersize=4, linewidth=1)
            right.plot(filtered.read("time"), values[row, :, channel], "ks", markersize=3)
        left.set(title="Splines and their knots", xlabel="time", ylabel=name)
        right.set(title="Filtered values", xlabel="time")
    return figure


def clusters(results: Results) -> "Figure":
    """Each cluster's first channel in time, and its members in parameter space."""
    store = results.store
    filtered = store["filter/predicted"]
    labels = store["dynamics/predicted"].read("cluster")
    shown = at_most(np.flatnonzero(labels >= 0), MOST_DOTS)
    parameters = results.predicted.parameters(shown)
    times = filtered.read("time")
    values = filtered.read("filtered", shown)[..., 0]

    count = min(cluster_count(store), MOST_CLUSTERS)
    figure, plots = panels(2 * count, columns=2)
    for label in range(count):
        left, right = plots[2 * label : 2 * label + 2]
        own = labels[shown] == label
        outside = at_most(np.flatnonzero(~own), MOST_PREDICTED_LINES)
        inside = at_most(np.flatnonzero(own), MOST_PREDICTED_LINES)
        draw_series(left, times, values[outside], BACKGROUND, 0.5, "other clusters")
        draw_series(left, times, values[inside], UPDATED, 0.35, "predicted")
        if store["dynamics/observed"].attributes:
            rows = at_most(np.flatnonzero(store["dynamics/observed"].read("cluster") == label), MOST_OBSERVED_LINES)
            draw_series(left, times, store["filter/observed"].read("filtered", rows)[..., 0], OBSERVED, 0.6, "observed")
        left.set(title=f"Cluster {label} in time", xlabel="time", ylabel=filtered.read("channel")[0])
        draw_members(right, results.predicted.parameter_names, parameters, own)
        right.set_title(f"Cluster {label} in parameter space")
    plots[0].legend()
    return figure


def spectra(store: Store) -> "Figure":
    """Each cluster's leading eigenvalues, on a logarithmic axis."""
    records = map_records(store)[:MOST_CLUSTERS]
    figure, plots = panels(len(records))
    for label, (axes, record) in enumerate(zip(plots, records, strict=True)):
        percentages = 100 * np.array(record.spectrum)
        numbers = np.arange(1, len(percentages) + 1)
        axes.scatter(numbers, np.log10(percentages), 30, np.where(numbers <= record.count, UPDATED, INITIAL).tolist())
        axes.yaxis.set_major_formatter(lambda power, _: f"{10**power:.3g}")
        axes.locator_params(integer=True)
        title = f"Cluster {label}: {record.kernel.name}, {record.explained:.1%} kept"
        axes.set(title=title, xlabel="component", ylabel="variance, %")
    return figure
