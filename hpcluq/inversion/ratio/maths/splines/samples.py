"""One series, prepared so that the moments of any run of its samples take constant time."""

import math
from typing import NamedTuple

import numpy as np

from hpcluq.numerics.arrays import Floats, Ints
from hpcluq.numerics.compiled import part

CELLS_PER_SAMPLE = 2  # On even times, a cell of the look-up table then holds at most one sample.

# The columns of `Samples.sums`.
T = 0
TT = 1
Y = 2
TY = 3


class Samples(NamedTuple):
    """A series without its gaps."""

    t: Floats  # (sample + 1,), closed by infinity
    y: Floats  # (sample,)
    sums: Floats  # (sample + 1, 4): of t, t², y and t·y over the earlier samples, with y centred
    first: Ints  # (cell + 1,): the first sample in or after each equal cell of [0, 1]


def empty_samples(count: int) -> Samples:
    """Room for a series of up to so many."""
    cells = CELLS_PER_SAMPLE * count
    return Samples(np.zeros(count + 1), np.zeros(count), np.zeros((count + 1, 4)), np.zeros(cells + 1, np.int64))


@part
def load_finite(data: Samples, t: Floats, y: Floats) -> int:
    """Load the finite samples, and count them."""
    n = 0
    for j in range(len(y)):
        if math.isfinite(y[j]):
            data.t[n] = t[j]
            data.y[n] = y[j]
            n += 1
    _index_times(data, n)
    return n


@part
def _index_times(data: Samples, n: int) -> None:
    """Build the sums and the look-up table that depend on the times alone."""
    data.t[n] = math.inf
    sum_t = 0.0
    sum_tt = 0.0
    for j in range(n):
        sum_t += data.t[j]
        sum_tt += data.t[j] ** 2
        data.sums[j + 1, T] = sum_t
        data.sums[j + 1, TT] = sum_tt
    cells = len(data.first) - 1
    j = 0
    for cell in range(cells + 1):
        while data.t[j] * cells < cell:
            j += 1
        data.first[cell] = j


@part
def totals(y: Floats, n: int) -> tuple[float, float]:
    """Sums of y and of |y|."""
    plain = 0.0
    absolute = 0.0
    for j in range(n):
        plain += y[j]
        absolute += abs(y[j])
    return plain, absolute


@part
def sum_values(data: Samples, y: Floats, n: int, mean: float) -> float:
    """Build the sums that depend on y, and return its centred sum of squares."""
    sum_y = 0.0
    sum_ty = 0.0
    sum_yy = 0.0
    for j in range(n):
        centred = y[j] - mean
        sum_y += centred
        sum_ty += data.t[j] * centred
        sum_yy += centred * centred
        data.sums[j + 1, Y] = sum_y
        data.sums[j + 1, TY] = sum_ty
    return sum_yy


@part
def locate(data: Samples, time: float) -> int:
    """The first sample at or after `time`."""
    cell = np.uint64(time * (len(data.first) - 1))
    j = np.uint64(data.first[cell])
    j += np.uint64(data.t[j] < time)  # On even times this one step, which needs no branch, is enough.
    while data.t[j] < time:
        j += np.uint64(1)
    return np.int64(j)  # type: ignore[return-value]


@part
def moments(data: Samples, start: int, stop: int, origin: float) -> tuple[float, float, float, float, float]:
    """Sums of 1, u, u², y and u·y over a run of samples, where u = t - origin."""
    sums = data.sums
    before = np.uint64(start)
    after = np.uint64(stop)
    count = float(stop - start)
    sum_t = sums[after, T] - sums[before, T]
    sum_y = sums[after, Y] - sums[before, Y]
    sum_u = sum_t - count * origin
    sum_uu = sums[after, TT] - sums[before, TT] - origin * (sum_t + sum_u)
    sum_uy = sums[after, TY] - sums[before, TY] - origin * sum_y
    return count, sum_u, sum_uu, sum_y, sum_uy


@part
def line(data: Samples, start: int, stop: int, origin: float) -> tuple[float, float]:
    """The least-squares line through a run of samples: its value at `origin`, and its slope."""
    count, sum_u, sum_uu, sum_y, sum_uy = moments(data, start, stop, origin)
    per_determinant = 1.0 / (count * sum_uu - sum_u * sum_u)
    level = (sum_uu * sum_y - sum_u * sum_uy) * per_determinant
    slope = (count * sum_uy - sum_u * sum_y) * per_determinant
    return level, slope
