"""What the report and the terminal show of the members themselves, whatever is then learned from them."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from hpcluq.analysis import Results
from hpcluq.display.chart import MOST_CHANNELS, OBSERVED, UPDATED, Chart, draw_members, draw_series, panels
from hpcluq.display.table import Table
from hpcluq.ensemble.figures import draw_observed
from hpcluq.ensemble.members import DONE, FAILED, Members, planned_members
from hpcluq.numerics.arrays import at_most
from hpcluq.store.store import Store

if TYPE_CHECKING:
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
        draw_observed(plots, predicted, observed, at_most(observed.done()[:SAMPLE], MOST_OBSERVED))
    plots[0].legend()
    return figure
