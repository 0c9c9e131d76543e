"""Filter each series of an ensemble down to a few values on a spline."""

from dataclasses import asdict, dataclass
from functools import partial

import numpy as np

from hpcluq.engine.job import Job, block_size
from hpcluq.engine.stage import Stage
from hpcluq.ensemble.members import Members
from hpcluq.errors import RunError
from hpcluq.inversion.ratio.maths.filtering import Filtered, filter_series
from hpcluq.inversion.selection import Selection
from hpcluq.numerics.arrays import Floats, Ints, Mask, at_most, within
from hpcluq.store.group import Arrays, Column, Layout
from hpcluq.store.store import Store

LONGEST_GAP = 0.4  # A series that lacks more of the window than this, in one stretch, is not used.
ROUNDING = 1.001  # A step between two samples is never a gap, however its length was rounded.
SCATTER = 8  # A sample is drawn from about so many times its size in members, and so many blocks at the least.


@dataclass(frozen=True)
class Splines:
    """The settings of `filter_series`, which both ensembles share."""

    points: int
    tolerance: float
    knots: tuple[int, int]

    @classmethod
    def stored(cls, store: Store) -> "Splines":
        settings = store["filter/predicted"].attributes["settings"]
        return cls(settings["points"], settings["tolerance"], tuple(settings["knots"]))

    def fit(self, times: Floats, series: Floats, window: tuple[float, float]) -> Filtered:
        return filter_series(times, series, window=window, **asdict(self))


def stored_selection(store: Store, members: Members) -> Selection:
    """The part of these members' series that was filtered."""
    filtered = store[f"filter/{members.name}"]
    settings = filtered.attributes["settings"]
    return Selection(tuple(settings["window"]), filtered.read("channel").tolist(), settings["channels"])


def run_filter(job: Job, members: Members, splines: Splines, selection: Selection) -> None:
    settings = asdict(splines) | {"window": selection.window, "channels": selection.channels}
    stage = Stage(f"filter/{members.name}", settings, [members.name, "filter"])
    layout = _layout(members, splines, selection)
    usable_counts = job.by_blocks(stage, layout, partial(_filter_block, members, splines, selection))
    if not sum(usable_counts):
        raise RunError(
            f"No {members.name} series covers the window {list(selection.window)}: each lacks over {LONGEST_GAP:.0%} "
            "of it in one stretch. Choose a window that the data cover."
        )


def _layout(members: Members, splines: Splines, selection: Selection) -> Layout:
    """A block is a whole number of the ensemble's, so that no chunk of series is read twice."""
    channel = {"channel": len(selection.channels)}
    knots = {"knot": splines.knots[1], **channel}
    source_block = _chunk_rows(members)
    series_values = len(members.times) * max(len(members.channels), max(selection.channels) + 1)
    row_bytes = 8 * max(series_values, splines.points * len(selection.channels))
    return Layout(
        variables={
            "time": (("time",), np.linspace(*selection.window, splines.points)),
            "channel": (("channel",), selection.names),
        },
        columns={
            "filtered": Column({"time": splines.points, **channel}),
            "knot_time": Column(knots),
            "knot_value": Column(knots),
            "error": Column(channel),
            "usable": Column(fill=np.False_),
        },
        members=members.count,
        block=source_block * max(1, block_size(members.count, row_bytes) // source_block),
    )


def _chunk_rows(members: Members) -> int:
    """How many members' series share a chunk. Series that are stored as samples are not cut into chunks."""
    if "series" in members.group:
        return members.group.attributes["block"]
    return 1


def selected_series(members: Members, selection: Selection, rows: slice | Ints) -> tuple[Floats, Floats]:
    """The times in the window, and the series there, shape (member, time, channel)."""
    times = members.times
    inside = within(times, selection.window)
    series = members.series(rows)[:, inside]
    if series.shape[2] > 1:  # Picking channels makes a copy.
        series = series[..., selection.channels]
    return times[inside], series


def _filter_block(members: Members, splines: Splines, selection: Selection, rows: slice) -> tuple[Arrays, int]:
    """The partial result is how many of the series are usable."""
    from hpcluq.inversion.ratio.maths.quality import filter_quality

    window = selection.window
    times, series = selected_series(members, selection, rows)
    fitted = splines.fit(times, series, window)
    knot_counts = np.isfinite(fitted.knot_times).sum(axis=1)
    error, gap = filter_quality(times, series, window, fitted.residual, knot_counts)
    allowed_gap = max(LONGEST_GAP, ROUNDING * np.diff(times).max() / (window[1] - window[0]))
    usable = np.all((gap <= allowed_gap) & np.isfinite(fitted.residual), axis=1)
    arrays = {
        "filtered": np.where(usable[:, None, None], fitted.values, np.nan),
        "knot_time": fitted.knot_times,
        "knot_value": fitted.knot_values,
        "error": error,
        "usable": usable,
    }
    return arrays, int(usable.sum())


def in_every_nth_block(members: Members, rows: Ints, stride: int) -> Mask:
    return rows // _chunk_rows(members) % stride == 0


def scattered_rows(members: Members, rows: Ints, count: int) -> Ints:
    """At most `count` of these rows, from the whole ensemble but from few of its chunks, as each is read whole."""
    stride = len(rows) // (SCATTER * max(count, _chunk_rows(members)))
    pool = rows[in_every_nth_block(members, rows, max(stride, 1))]
    if len(pool) < count:
        pool = rows
    return at_most(pool, count)


def sample_filtered(store: Store, count: int, among: Mask | None = None) -> tuple[Ints, Floats]:
    """Up to `count` predicted members, and their filtered values. They are chosen `among` the usable, by default."""
    filtered = store["filter/predicted"]
    if among is None:
        among = filtered.read("usable")
    rows = at_most(np.flatnonzero(among), count)
    return rows, filtered.read("filtered", rows)


def per_member(store: Store, members: Members, columns: dict[str, Column], most: int = 2**16) -> Layout:
    """The layout of a stage that reads these members' filtered values, in blocks of at `most` so many."""
    filtered = store[f"filter/{members.name}"]
    row_bytes = 8 * len(filtered.read("time")) * len(filtered.read("channel"))
    return Layout(columns=columns, members=members.count, block=block_size(members.count, row_bytes, most))
