"""What the report and the terminal show of the members themselves, whatever is then learned from them."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from hpcluq.analysis import Results
from hpcluq.display.chart import MOST_CHANNELS, OBSERVED, UPDATED, Chart, draw_members, draw_series, panels
from hpcluq.display.table import Table
from hpcluq.ensemble.members import DONE, FAILED, Members, planned_members
from hpcluq.numerics.arrays import at_most
from hpcluq.store.store import Store

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SAMPLE = 2000  # A figure chooses among this many members, so that it reads few chunks.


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


def _channel_titles(members: Members) -> list[str]:
    return members.group.read("channel").tolist() if "channel" in members.group else [""]


def _series(results: Results) -> "Figure":
    shown = _channel_titles(results.predicted)[:MOST_CHANNELS]
    figure, plots = panels(len(shown), height=3.2)
    for members, colour, alpha, count in (results.predicted, UPDATED, 0.25, 100), (results.observed, OBSERVED, 0.8, 5):
        if not members.count_done():
            continue
        series = members.series(at_most(members.done()[:SAMPLE], count))
        channels = _channel_titles(members)
        for axes, channel in zip(plots, shown, strict=True):
            if channel in channels:
                draw_series(axes, members.times, series[..., channels.index(channel)], colour, alpha, members.name)
                axes.set(xlabel="time", title=channel)
    plots[0].legend()
    return figure
