"""Least-squares linear splines with free knots: equation 3.1 and Algorithm 1 of the LUQ paper, compiled.

With running sums of t, t², y and t·y, any segment's moments are two look-ups. The best values for given knots are then
a tridiagonal solve, whose cost does not depend on the series' length. The knots move by Gauss-Newton steps: fit a free
line to each segment, and move each knot toward the point where its two lines cross.

Time runs from 0 to 1 here. Every segment holds at least two samples, so its line is always determined.
"""

import math
from typing import NamedTuple

import numpy as np

from hpcluq.numerics.arrays import Floats, Ints
from hpcluq.numerics.compiled import kernel, part

CONVERGED = 1e-4  # Knots stop moving when a step gains less than this share of the residual.
MOST_STEPS = 30
MOST_HALVINGS = 4
REACH = 0.4  # A knot covers at most this share of the way to a neighbour in one step, so knots never cross.
JUMP_ODDS = 0.12  # A jump is tried if it promises this share of what it gives up: descent wins much of that back.
JUMP_GAIN = 0.02  # It must also promise this share of the residual, which noise alone seldom does.
CELLS_PER_SAMPLE = 2


class Samples(NamedTuple):
    """One series without its gaps, prepared for constant-time segment moments."""

    t: Floats  # (sample + 1,), closed by infinity
    y: Floats  # (sample,)
    sums: Floats  # (sample + 1, 4): of t, t², y and t·y over the earlier samples, with y centred
    first: Ints  # (cell + 1,): the first sample in or after each equal cell of [0, 1]


class Fit(NamedTuple):
    """Working space for one spline. Every array is indexed by knot."""

    knots: Floats
    values: Floats
    trial: Floats
    step: Floats
    edges: Ints  # the first sample at or after each knot
    factors: Floats  # (knot, 2): the eliminated tridiagonal system
    best: Floats  # (2, knot): the best knots and values so far


def workspace(samples: int, knots: int) -> tuple[Samples, Fit]:
    """Scratch arrays for `filter_rows`."""
    cells = np.zeros(CELLS_PER_SAMPLE * samples + 1, np.int64)
    places, values, trial, step = np.zeros((4, knots))
    return (
        Samples(np.zeros(samples + 1), np.zeros(samples), np.zeros((samples + 1, 4)), cells),
        Fit(places, values, trial, step, np.zeros(knots, np.int64), np.zeros((knots, 2)), np.zeros((2, knots))),
    )


@part
def _index_times(data: Samples, n: int) -> None:
    """Build the sums and the look-up table that depend on the times alone."""
    data.t[n] = math.inf
    st = stt = 0.0
    for j in range(n):
        st += data.t[j]
        stt += data.t[j] ** 2
        data.sums[j + 1, 0], data.sums[j + 1, 1] = st, stt
    cells = len(data.first) - 1
    j = 0
    for cell in range(cells + 1):
        while data.t[j] * cells < cell:
            j += 1
        data.first[cell] = j


@part
def _drop_gaps(data: Samples, t: Floats, y: Floats) -> int:
    """Load the finite samples, and count them."""
    n = 0
    for j in range(len(y)):
        if math.isfinite(y[j]):
            data.t[n], data.y[n] = t[j], y[j]
            n += 1
    _index_times(data, n)
    return n


@part
def _totals(y: Floats, n: int) -> tuple[float, float]:
    """Sums of y and of |y|."""
    plain = absolute = 0.0
    for j in range(n):
        plain += y[j]
        absolute += abs(y[j])
    return plain, absolute


@part
def _sum_values(data: Samples, y: Floats, n: int, mean: float) -> float:
    """Build the sums that depend on y, and return its centred sum of squares."""
    sy = sty = syy = 0.0
    for j in range(n):
        centred = y[j] - mean
        sy += centred
        sty += data.t[j] * centred
        syy += centred * centred
        data.sums[j + 1, 2], data.sums[j + 1, 3] = sy, sty
    return syy


@part
def _locate(data: Samples, time: float) -> int:
    """The first sample at or after `time`."""
    j = np.uint64(data.first[np.uint64(time * (len(data.first) - 1))])
    j += np.uint64(data.t[j] < time)  # Without a branch: on even times, a cell holds at most one sample.
    while data.t[j] < time:
        j += np.uint64(1)
    return np.int64(j)  # type: ignore[return-value]


@part
def _moments(data: Samples, start: int, stop: int, origin: float) -> tuple[float, float, float, float, float]:
    """Sums of 1, u, u², y and u·y over a run of samples, where u = t - origin."""
    a, b, sums = np.uint64(start), np.uint64(stop), data.sums
    n = float(stop - start)
    st, sy = sums[b, 0] - sums[a, 0], sums[b, 2] - sums[a, 2]
    su = st - n * origin
    return n, su, sums[b, 1] - sums[a, 1] - origin * (st + su), sy, sums[b, 3] - sums[a, 3] - origin * sy


@part
def _explained(data: Samples, n: int, fit: Fit, m: int) -> float:
    """Eliminate the normal equations for the trial knots. Returns the explained sum of squares, or -1 if none."""
    knots = fit.trial
    explained = pivot = right = 0.0
    start = 0
    for k in range(m - 1):
        stop = n if k == m - 2 else _locate(data, knots[k + 1])
        if stop - start < 2:
            return -1.0
        count, su, suu, sy, suy = _moments(data, start, stop, knots[k])
        per_width = 1.0 / (knots[k + 1] - knots[k])
        su, suu, suy = su * per_width, suu * per_width * per_width, suy * per_width
        pivot += count - 2.0 * su + suu
        if not pivot > 1e-12:
            return -1.0
        right += sy - suy
        per_pivot = 1.0 / pivot
        value, coupling = right * per_pivot, (su - suu) * per_pivot
        fit.factors[k, 0], fit.factors[k, 1] = value, coupling
        fit.edges[k + 1] = stop
        explained += value * right
        pivot, right = suu - coupling * (su - suu), suy - coupling * right
        start = stop
    if not pivot > 1e-12:
        return -1.0
    fit.factors[m - 1, 0] = right / pivot
    return explained + right * right / pivot


@part
def _accept(fit: Fit, m: int) -> None:
    """Take the trial knots, and back-substitute for their values."""
    fit.knots[m - 1], fit.values[m - 1] = 1.0, fit.factors[m - 1, 0]
    for k in range(m - 2, -1, -1):
        fit.knots[k] = fit.trial[k]
        fit.values[k] = fit.factors[k, 0] - fit.factors[k, 1] * fit.values[k + 1]


@part
def _line(data: Samples, start: int, stop: int, origin: float) -> tuple[float, float]:
    """The least-squares line through a run of samples: its value at `origin`, and its slope."""
    count, su, suu, sy, suy = _moments(data, start, stop, origin)
    per_determinant = 1.0 / (count * suu - su * su)
    return (suu * sy - su * suy) * per_determinant, (count * suy - su * sy) * per_determinant


@part
def _plan_step(data: Samples, n: int, fit: Fit, m: int) -> None:
    """Aim each inner knot at the crossing of the free lines on its two sides."""
    # An end segment's samples must span as much as the gap that it extrapolates across.
    earliest, latest = 2.0 * data.t[0], 2.0 * data.t[n - 1] - 1.0
    left_end = left_slope = left_width = 0.0
    for k in range(m - 1):
        knot, width = fit.knots[k], fit.knots[k + 1] - fit.knots[k]
        level, slope = _line(data, fit.edges[k], fit.edges[k + 1], knot)
        step = (left_end - level) / (slope - left_slope)
        back = min(REACH * left_width, max(knot - earliest, 0.0))
        forward = min(REACH * width, max(latest - knot, 0.0))
        fit.step[k] = min(max(step, -back), forward) if math.isfinite(step) else 0.0
        left_end, left_slope, left_width = level + slope * width, slope, width


@part
def _descend(data: Samples, n: int, fit: Fit, m: int, total: float) -> float:
    """Gauss-Newton from the trial knots, with step halving. Returns what `_explained` does."""
    best = _explained(data, n, fit, m)
    if best < 0.0:
        return best
    _accept(fit, m)
    for _ in range(MOST_STEPS):
        _plan_step(data, n, fit, m)
        gain, length = 0.0, 1.0
        for _ in range(MOST_HALVINGS):
            for k in range(1, m - 1):
                fit.trial[k] = fit.knots[k] + length * fit.step[k]
            gain = _explained(data, n, fit, m) - best
            if gain > 0.0:
                best += gain
                _accept(fit, m)
                break
            length *= 0.5
        if gain <= CONVERGED * abs(total - best):
            break
    return best


@part
def _plan_jump(data: Samples, fit: Fit, m: int, residual: float) -> bool:
    """Set trial knots in which the idlest knot has moved to the most bent segment, if that promises a gain.

    Descent alone leaves knots stranded at inflections and on plateaus. A knot that stands a height h off the chord
    between its neighbours, over c samples, explains about c·h²/12.
    """
    idle, loss = 0, math.inf
    for k in range(1, m - 1):
        share = (fit.knots[k] - fit.knots[k - 1]) / (fit.knots[k + 1] - fit.knots[k - 1])
        height = fit.values[k] - fit.values[k - 1] - share * (fit.values[k + 1] - fit.values[k - 1])
        worth = (fit.edges[k + 1] - fit.edges[k - 1]) * height * height / 12.0
        if worth < loss:
            idle, loss = k, worth
    bent, gain = 0, 0.0
    for k in range(m - 1):
        start, stop = fit.edges[k], fit.edges[k + 1]
        if stop - start >= 4 and not idle - 1 <= k <= idle:
            middle = (start + stop) // 2
            turn = _line(data, middle, stop, fit.knots[k])[1] - _line(data, start, middle, fit.knots[k])[1]
            worth = (stop - start) * (0.25 * turn * (data.t[stop - 1] - data.t[start])) ** 2 / 12.0
            if worth > gain:
                bent, gain = k, worth
    if gain <= max(JUMP_ODDS * loss, JUMP_GAIN * residual):
        return False
    for k in range(m):
        fit.trial[k] = fit.knots[k + 1 if idle <= k < bent else k - 1 if bent + 1 < k <= idle else k]
    middle = (fit.edges[bent] + fit.edges[bent + 1]) // 2
    fit.trial[bent if idle < bent else bent + 1] = 0.5 * (data.t[middle - 1] + data.t[middle])
    return True


@part
def _fit(data: Samples, n: int, fit: Fit, m: int, total: float) -> float:
    """Fit m knots, from a start that shares the samples equally. Returns the sum of squared residuals."""
    fit.trial[0], fit.trial[m - 1] = 0.0, 1.0
    for k in range(1, m - 1):
        edge = k * n // (m - 1)
        fit.trial[k] = 0.5 * (data.t[edge - 1] + data.t[edge])
    best = -1.0
    for _ in range(m):
        explained = _descend(data, n, fit, m, total)
        if explained <= best:
            break
        best = explained
        for k in range(m):
            fit.best[0, k], fit.best[1, k] = fit.knots[k], fit.values[k]
        if not _plan_jump(data, fit, m, total - best):
            break
    for k in range(m):
        fit.knots[k], fit.values[k] = fit.best[0, k], fit.best[1, k]
    return max(total - best, 0.0) if best >= 0.0 else math.nan


@part
def _resample(fit: Fit, m: int, mean: float, out: Floats) -> float:
    """Overwrite `out` with the spline at equal steps from 0 to 1. Returns the mean absolute change."""
    last = len(out) - 1
    change = 0.0
    start = 0
    for k in range(m - 1):
        stop = int(fit.knots[k + 1] * last) + 1
        slope = (fit.values[k + 1] - fit.values[k]) / (fit.knots[k + 1] - fit.knots[k])
        level, rise = mean + fit.values[k] - slope * fit.knots[k], slope / last
        for j in range(np.uint64(start), np.uint64(stop)):
            value = level + rise * np.int32(j)
            change += abs(value - out[j])
            out[j] = value
        start = stop
    return change / len(out)


@kernel
def filter_rows(
    t: Floats,
    series: Floats,
    tolerance: float,
    least: int,
    data: Samples,
    fit: Fit,
    values: Floats,
    knot_times: Floats,
    knot_values: Floats,
    residual: Floats,
) -> None:
    """Algorithm 1 on each row of `series`: add knots until the resampled values settle.

    The last four arrays receive the results, and must come filled with NaN. A row with n samples gets at most
    n/2 + 1 knots; one with fewer than two is left alone.
    """
    n = 0
    for row in range(len(series)):
        y = series[row]
        plain, absolute = _totals(y, len(y))
        if n < len(t) or not math.isfinite(absolute):  # This row has gaps, or the tables are for one that had.
            n = _drop_gaps(data, t, y)
            y = data.y
            plain, absolute = _totals(y, n)
        if n < 2:
            continue
        mean = plain / n
        total = _sum_values(data, y, n, mean)
        most = min(len(fit.knots), n // 2 + 1)
        used = 0
        for m in range(min(least, most), most + 1):
            squares = _fit(data, n, fit, m, total)
            if math.isnan(squares):
                break
            used, residual[row] = m, math.sqrt(squares / n)
            if _resample(fit, m, mean, values[row]) <= tolerance * absolute / n:
                break
        for k in range(used):
            knot_times[row, k], knot_values[row, k] = fit.knots[k], mean + fit.values[k]
