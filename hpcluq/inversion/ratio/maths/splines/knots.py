"""The best places for a given number of knots: Gauss-Newton descent, and jumps out of its local minima."""

import math

from hpcluq.inversion.ratio.maths.splines.samples import Samples, line
from hpcluq.inversion.ratio.maths.splines.values import INFEASIBLE, Fit, accept_trial, eliminate
from hpcluq.numerics.compiled import part

CONVERGED = 1e-4  # Knots stop moving when a step gains less than this share of the residual.
MOST_STEPS = 30
MOST_HALVINGS = 4
REACH = 0.4  # A knot covers at most this share of the way to a neighbour in one step, so knots never cross.
JUMP_ODDS = 0.12  # A jump is tried if it promises this share of what it gives up: descent wins much of that back.
JUMP_GAIN = 0.02  # It must also promise this share of the residual, which noise alone seldom does.


@part
def fit_knots(data: Samples, n: int, fit: Fit, m: int, total: float) -> float:
    """Fit m knots, from a start that shares the samples equally. Returns the sum of squared residuals, or NaN.

    `total` is the series' centred sum of squares.
    """
    fit.trial[0] = 0.0
    fit.trial[m - 1] = 1.0
    for k in range(1, m - 1):
        edge = k * n // (m - 1)
        fit.trial[k] = 0.5 * (data.t[edge - 1] + data.t[edge])
    best = INFEASIBLE
    for _ in range(m):
        explained = _descend(data, n, fit, m, total)
        if explained <= best:
            break
        best = explained
        for k in range(m):
            fit.best_knots[k] = fit.knots[k]
            fit.best_values[k] = fit.values[k]
        if not _plan_jump(data, fit, m, total - best):
            break
    if best < 0.0:
        return math.nan
    for k in range(m):
        fit.knots[k] = fit.best_knots[k]
        fit.values[k] = fit.best_values[k]
    return max(total - best, 0.0)


@part
def _descend(data: Samples, n: int, fit: Fit, m: int, total: float) -> float:
    """Gauss-Newton from the trial knots, with step halving. Returns the explained sum of squares, or INFEASIBLE."""
    best = eliminate(data, n, fit, m)
    if best < 0.0:
        return best
    accept_trial(fit, m)
    for _ in range(MOST_STEPS):
        _plan_step(data, n, fit, m)
        gain = 0.0
        length = 1.0
        for _ in range(MOST_HALVINGS):
            for k in range(1, m - 1):
                fit.trial[k] = fit.knots[k] + length * fit.step[k]
            gain = eliminate(data, n, fit, m) - best
            if gain > 0.0:
                best += gain
                accept_trial(fit, m)
                break
            length *= 0.5
        if gain <= CONVERGED * abs(total - best):
            break
    return best


@part
def _plan_step(data: Samples, n: int, fit: Fit, m: int) -> None:
    """Fit a free line to each segment, and aim each inner knot at the crossing of the lines on its two sides."""
    # An end segment's samples must span as much as the gap that it extrapolates across.
    earliest = 2.0 * data.t[0]
    latest = 2.0 * data.t[n - 1] - 1.0
    left_end = 0.0
    left_slope = 0.0
    left_width = 0.0
    for k in range(m - 1):
        knot = fit.knots[k]
        width = fit.knots[k + 1] - knot
        level, slope = line(data, fit.edges[k], fit.edges[k + 1], knot)
        to_crossing = (left_end - level) / (slope - left_slope)
        back = min(REACH * left_width, max(knot - earliest, 0.0))
        forward = min(REACH * width, max(latest - knot, 0.0))
        if math.isfinite(to_crossing):
            fit.step[k] = min(max(to_crossing, -back), forward)
        else:
            fit.step[k] = 0.0
        left_end = level + slope * width
        left_slope = slope
        left_width = width


@part
def _plan_jump(data: Samples, fit: Fit, m: int, residual: float) -> bool:
    """Set trial knots in which the idlest knot has moved to the most bent segment, if that promises a gain.

    Descent alone leaves knots stranded at inflections and on plateaus.
    """
    idle, loss = _idlest_knot(fit, m)
    bent, gain = _most_bent_segment(data, fit, m, idle)
    if gain <= max(JUMP_ODDS * loss, JUMP_GAIN * residual):
        return False
    # The knots between the two places shift along by one.
    for k in range(m):
        if idle <= k < bent:
            fit.trial[k] = fit.knots[k + 1]
        elif bent + 1 < k <= idle:
            fit.trial[k] = fit.knots[k - 1]
        else:
            fit.trial[k] = fit.knots[k]
    landing = bent if idle < bent else bent + 1
    middle = (fit.edges[bent] + fit.edges[bent + 1]) // 2
    fit.trial[landing] = 0.5 * (data.t[middle - 1] + data.t[middle])
    return True


@part
def _worth(samples: int, height: float) -> float:
    """About what a knot explains, if it stands this far off the chord between its neighbours, over so many samples."""
    return samples * height * height / 12.0


@part
def _idlest_knot(fit: Fit, m: int) -> tuple[int, float]:
    """The inner knot that explains least, and how much that is."""
    idle = 0
    least = math.inf
    for k in range(1, m - 1):
        share = (fit.knots[k] - fit.knots[k - 1]) / (fit.knots[k + 1] - fit.knots[k - 1])
        height = fit.values[k] - fit.values[k - 1] - share * (fit.values[k + 1] - fit.values[k - 1])
        worth = _worth(fit.edges[k + 1] - fit.edges[k - 1], height)
        if worth < least:
            idle = k
            least = worth
    return idle, least


@part
def _most_bent_segment(data: Samples, fit: Fit, m: int, idle: int) -> tuple[int, float]:
    """The segment, not beside the `idle` knot, in whose middle a knot would explain most, and how much that is."""
    bent = 0
    most = 0.0
    for k in range(m - 1):
        start = fit.edges[k]
        stop = fit.edges[k + 1]
        if stop - start < 4 or idle - 1 <= k <= idle:  # Each half needs two samples.
            continue
        middle = (start + stop) // 2
        turn = line(data, middle, stop, fit.knots[k])[1] - line(data, start, middle, fit.knots[k])[1]
        worth = _worth(stop - start, 0.25 * turn * (data.t[stop - 1] - data.t[start]))
        if worth > most:
            bent = k
            most = worth
    return bent, most
