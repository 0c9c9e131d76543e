"""Turn noisy series into a few filtered values each."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from hpcluq.errors import InputError
from hpcluq.numerics.arrays import Floats, within

# Both are far above any use, and keep a mistyped setting from taking hours.
MOST_KNOTS = 1000
MOST_POINTS = 100_000


@dataclass(frozen=True)
class Filtered:
    """Splines and their samples. With several channels, every array but `times` ends in a `channel` dimension."""

    times: Floats  # (point,)
    values: Floats  # (member, point)
    knot_times: Floats  # (member, knot), padded with NaN
    knot_values: Floats  # (member, knot), padded with NaN
    residual: Floats  # (member,): the root mean square of the data about the spline


def filter_series(
    times: ArrayLike,
    series: ArrayLike,
    *,
    points: int,
    tolerance: float,
    knots: tuple[int, int] = (3, 12),
    window: tuple[float, float] | None = None,
) -> Filtered:
    """Fit a linear spline with free knots to each series, and sample it at `points` equal steps across the window.

    This is Algorithm 1 of the LUQ paper, as its results use it: knots are added, from `knots[0]` up to `knots[1]`,
    until the mean absolute change of the filtered values is at most `tolerance` times the data's mean absolute value.

    `times` has shape (time,) and increases. `series` has shape (member, time) or (member, time, channel); NaN marks a
    gap. `window` defaults to all the times. A series with fewer than two samples in the window gives NaN.
    """
    times = np.asarray(times, float)
    series = np.asarray(series, float)
    _check_series(times, series)
    check_settings(points, tolerance, knots)
    start, stop = window or (times[0], times[-1])
    inside = within(times, (start, stop))
    if inside.stop - inside.start < 2:
        raise InputError(f"The window [{start}, {stop}] holds fewer than two of the times, {times[0]} to {times[-1]}.")
    unit_times = np.clip((times[inside] - start) / (stop - start), 0.0, 1.0)
    rows = np.ascontiguousarray(np.moveaxis(series[:, inside], 1, -1)).reshape(-1, len(unit_times))

    outputs = _filter_rows(unit_times, rows, points, tolerance, knots)
    if series.ndim == 3:
        members, _, channels = series.shape
        outputs = [np.moveaxis(output.reshape(members, channels, *output.shape[1:]), 1, -1) for output in outputs]
    values, unit_knots, knot_values, residual = outputs
    knot_times = start + (stop - start) * unit_knots
    return Filtered(np.linspace(start, stop, points), values, knot_times, knot_values, residual)


def _filter_rows(times: Floats, rows: Floats, points: int, tolerance: float, knots: tuple[int, int]) -> list[Floats]:
    """The values, knot times, knot values and residual of each row (row, time). Times run from 0 to 1."""
    from hpcluq.inversion.ratio.maths.splines.adaptive import filter_rows
    from hpcluq.inversion.ratio.maths.splines.samples import empty_samples
    from hpcluq.inversion.ratio.maths.splines.values import empty_fit

    least, most = knots
    outputs = [np.full((len(rows), *shape), np.nan) for shape in ((points,), (most,), (most,), ())]
    filter_rows(times, rows, float(tolerance), int(least), empty_samples(len(times)), empty_fit(most), *outputs)
    return outputs


def _check_series(times: Floats, series: Floats) -> None:
    if times.ndim != 1 or len(times) < 2 or not (np.isfinite(times).all() and (np.diff(times) > 0).all()):
        raise InputError("times must be a vector of two or more finite values that strictly increase.")
    if series.ndim not in (2, 3) or series.shape[1] != len(times):
        raise InputError(
            f"series must have shape (member, {len(times)}) or (member, {len(times)}, channel), not {series.shape}."
        )


def check_settings(points: int, tolerance: float, knots: tuple[int, int]) -> None:
    if not 2 <= points <= MOST_POINTS:
        raise InputError(f"points must be from 2 to {MOST_POINTS:,}, not {points}.")
    if not tolerance >= 0:
        raise InputError(f"tolerance must not be negative, but is {tolerance}.")
    if not 2 <= knots[0] <= knots[1] <= MOST_KNOTS:
        raise InputError(f"knots must be (least, most) with 2 <= least <= most <= {MOST_KNOTS}, not {knots}.")
