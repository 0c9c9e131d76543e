"""The size of white noise, from second differences (Gasser, Sroka and Jennen-Steinmetz, 1986).

A second difference, y[j] - 2·y[j + 1] + y[j + 2], all but cancels a smooth signal. Of white noise it leaves
1 + 4 + 1 times the variance. It is compiled because the filter takes it of every member.
"""

import math

import numpy as np

from hpcluq.numerics.arrays import Floats
from hpcluq.numerics.compiled import kernel

VARIANCE_GAIN = 6.0


def white_variance(series: Floats, *, pooled: bool = False) -> Floats:
    """For series (member, time, channel): shape (member, channel) or, `pooled` over the members, (channel,).

    Differences that span a gap are skipped. Where none is left, the variance is zero.
    """
    members, times, channels = series.shape
    rows = np.ascontiguousarray(series.transpose(0, 2, 1), float).reshape(members * channels, times)
    squares = np.empty((members, channels))
    counts = np.empty((members, channels))
    _sum_second_differences(rows, squares.reshape(-1), counts.reshape(-1))
    if pooled:
        squares = squares.sum(axis=0)
        counts = counts.sum(axis=0)
    return squares / (VARIANCE_GAIN * np.maximum(counts, 1))


@kernel
def _sum_second_differences(rows: Floats, squares: Floats, counts: Floats) -> None:
    """Write each row's sum of squared second differences, and how many are finite."""
    for row in range(len(rows)):
        y = rows[row]
        total = 0.0
        count = 0
        for j in range(len(y) - 2):
            square = (y[j] - 2.0 * y[j + 1] + y[j + 2]) ** 2
            finite = square < math.inf
            total += square if finite else 0.0
            count += finite
        squares[row] = total
        counts[row] = count
