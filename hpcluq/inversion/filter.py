"""Filter each series of an ensemble down to a few values on a spline."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from pydantic import Field, model_validator

from hpcluq.engine.job import Job, block_size
from hpcluq.engine.stage import Stage
from hpcluq.ensemble.ensemble import Ensemble
from hpcluq.ensemble.members import Members
from hpcluq.errors import RunError
from hpcluq.inversion.maths.filtering import check_settings, filter_series
from hpcluq.numerics.arrays import Floats, Ints, at_most, within
from hpcluq.section import Section, Time
from hpcluq.store.group import Arrays, Column, Group, Layout
from hpcluq.store.store import Store

LONGEST_GAP = 0.4  # A series that lacks more of the window than this, in one stretch, is not used.


class FilterSection(Section):
    window: tuple[Time, Time] | None = None
    channels: list[str] | None = Field(default=None, min_length=1)
    points: int = Field(default=20, le=10_000)
    tolerance: float = 0.01
    knots: tuple[int, int] = (3, 12)

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if self.window and not self.window[0] < self.window[1]:
            raise ValueError("window must be [start, stop], with start before stop")
        check_settings(self.points, self.tolerance, self.knots)
        return self


@dataclass(frozen=True)
class Selection:
    """The part of an ensemble's series that is filtered."""

    window: tuple[float, float]
    names: list[str]
    channels: list[int]


def run_filter(job: Job, ensemble: Ensemble, section: FilterSection, selection: Selection) -> None:
    settings = section.model_dump() | {"window": selection.window, "channels": selection.channels}
    channel = {"channel": len(selection.channels)}
    knots = {"knot": section.knots[1], **channel}
    source = job.store[ensemble.name]
    source_block = source.attributes["block"]
    row_bytes = max(ensemble.row_bytes, 8 * section.points * len(selection.channels))
    layout = Layout(
        variables={
            "time": (("time",), np.linspace(*selection.window, section.points)),
            "channel": (("channel",), selection.names),
        },
        columns={
            "filtered": Column({"time": section.points, **channel}),
            "knot_time": Column(knots),
            "knot_value": Column(knots),
            "error": Column(channel),
            "usable": Column(fill=np.False_),
        },
        members=ensemble.members,
        block=source_block * max(1, block_size(ensemble.members, row_bytes) // source_block),
    )
    stage = Stage(f"filter/{ensemble.name}", settings, [ensemble.name])
    if not sum(job.by_blocks(stage, layout, partial(_filter_block, source, section, selection))):
        raise RunError(
            f"No {ensemble.name} series covers the window {list(selection.window)}: each lacks over {LONGEST_GAP:.0%} "
            "of it in one stretch. Choose a window that the data cover."
        )


def _filter_block(source: Group, section: FilterSection, selection: Selection, rows: slice) -> tuple[Arrays, int]:
    from hpcluq.inversion.maths.quality import filter_quality

    times = source.read("time")
    inside = within(times, selection.window)
    times, series = times[inside], Members(source).series(rows)[:, inside]
    series = series if series.shape[2] == 1 else series[..., selection.channels]
    result = filter_series(
        times, series, points=section.points, tolerance=section.tolerance, knots=section.knots, window=selection.window
    )
    allowed = max(LONGEST_GAP, 1.001 * np.diff(times).max() / (selection.window[1] - selection.window[0]))
    error, gap = filter_quality(
        times, series, selection.window, result.residual, np.isfinite(result.knot_times).sum(axis=1)
    )
    usable: Any = ((gap <= allowed) & np.isfinite(result.residual)).all(axis=1)
    return {
        "filtered": np.where(usable[:, None, None], result.values, np.nan),
        "knot_time": result.knot_times,
        "knot_value": result.knot_values,
        "error": error,
        "usable": usable,
    }, int(usable.sum())


def sample(store: Store, count: int, among: Any = None) -> tuple[Ints, Floats]:
    """Up to `count` usable predicted members, and their filtered values. `among` is a mask that narrows the choice."""
    group = store["filter/predicted"]
    rows = at_most(np.flatnonzero(group.read("usable") if among is None else among), count)
    return rows, group.read("filtered", rows)


def per_member(store: Store, ensemble: str, columns: dict[str, Column], most: int = 2**16) -> Layout:
    """The layout of a stage that reads an ensemble's filtered values."""
    group = store[f"filter/{ensemble}"]
    members, settings = group.attributes["members"], group.attributes["settings"]
    block = block_size(members, 8 * settings["points"] * len(settings["channels"]), most)
    return Layout(columns=columns, members=members, block=block)
