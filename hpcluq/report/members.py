"""What the report and the terminal show of the members themselves, whatever is then learned from them."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from hpcluq.analysis import Results
from hpcluq.display.chart import MOST_CHANNELS, MOST_POINTS, OBSERVED, UPDATED, Chart, draw_members, draw_series, panels
from hpcluq.display.table import Table
from hpcluq.ensemble.members import DONE, FAILED, Members, planned_members
from hpcluq.numerics.arrays import Floats, at_most
from hpcluq.readers.names import named_after
from hpcluq.store.store import Store

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

SAMPLE = 2000  # A figure chooses among this many members, so that it reads few chunks.
MOST_PREDICTED = 100  # series in a panel, beyond which none can be told from the rest
MOST_OBSERVED = 5


def members_table(store: Store) -> Table:
    rows = [
        [members.name, f"{members.count:,}", f"{members.count_done():,}", f"{len(members.failures()):,}"]
        for members in planned_members(store)
    ]
    return Table("Ensembles", ["ensemble", "members", "done", "failed"], rows)


def member_charts(results: Results) -> Iterator[Chart]:
    if results.predicted.failures():
        caption = "Failed members in red, and finished ones in grey."
        yield Chart("Failed members", caption, _failed(results.predicted))
    if results.predicted.count_done():
        yield Chart("Series", "A sample of the members.", _series(results), members_table(results.store))


def _failed(members: Members) -> "Figure":
    status = members.status()
    rows = np.union1d(*(at_most(np.flatnonzero(status == outcome), SAMPLE) for outcome in (DONE, FAILED)))
    figure, (axes,) = panels(1, height=3.6)
    draw_members(axes, members.parameter_names, members.parameters(rows), status[rows] == FAILED, OBSERVED, 12)
    return figure


def _series(results: Results) -> "Figure":
    predicted = results.predicted
    observed = results.observed
    series = predicted.series(at_most(predicted.done()[:SAMPLE], MOST_PREDICTED))
    figure, plots = panels(min(series.shape[2], MOST_CHANNELS), height=3.2)
    for channel, axes in enumerate(plots):
        draw_series(axes, predicted.times, series[..., channel], UPDATED, 0.25, predicted.name)
        axes.set(xlabel="time", title=predicted.channels[channel] if predicted.channels else "")
    if observed.count_done():
        samples = observed.samples(at_most(observed.done()[:SAMPLE], MOST_OBSERVED))
        for channel, axes in enumerate(plots):
            for own in _observed_channels(results, channel, series.shape[2], samples.values.shape[1]):
                _draw_values(axes, samples.time, samples.values[:, own], observed.name)
    plots[0].legend()
    return figure


def _observed_channels(results: Results, channel: int, predicted_count: int, observed_count: int) -> list[int]:
    """Those that go with a predicted one: by name where there are several with names, and otherwise by place."""
    predicted_names = results.predicted.channels
    observed_names = results.observed.channels
    if predicted_names and observed_names and max(predicted_count, observed_count) > 1:
        return named_after([predicted_names[channel]], observed_names)
    return [channel] if predicted_count == observed_count else []


def _draw_values(axes: "Axes", times: Floats, values: Floats, label: str) -> None:
    """As points, since a line would not show a value that has a gap on either side."""
    shown = at_most(np.flatnonzero(np.isfinite(values)), MOST_POINTS)
    axes.plot(times[shown], values[shown], ".", color=OBSERVED, markersize=4, label=label)
