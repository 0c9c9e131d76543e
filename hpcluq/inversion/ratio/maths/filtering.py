"""Turn noisy series into a few filtered values each."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from hpcluq.errors import InputError
from hpcluq.numerics.arrays import Floats, within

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
    from hpcluq.inversion.ratio.maths import splines

    t, y = np.asarray(times, float), np.asarray(series, float)
    _check_series(t, y)
    check_settings(points, tolerance, knots)
    start, stop = window or (t[0], t[-1])
    inside = within(t, (start, stop))
    if inside.stop - inside.start < 2:
        raise InputError(f"The window [{start}, {stop}] holds fewer than two of the times, {t[0]} to {t[-1]}.")
    scaled = np.clip((t[inside] - start) / (stop - start), 0.0, 1.0)
    rows = np.ascontiguousarray(np.moveaxis(y[:, inside], 1, -1)).reshape(-1, len(scaled))

    least, most = knots
    outputs = [np.full((len(rows), *shape), np.nan) for shape in ((points,), (most,), (most,), ())]
    splines.filter_rows(scaled, rows, float(tolerance), int(least), *splines.workspace(len(scaled), most), *outputs)
    if y.ndim == 3:
        outputs = [np.moveaxis(out.reshape(len(y), y.shape[2], *out.shape[1:]), 1, -1) for out in outputs]
    values, knot_times, knot_values, residual = outputs
    return Filtered(
        np.linspace(start, stop, points), values, start + (stop - start) * knot_times, knot_values, residual
    )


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
