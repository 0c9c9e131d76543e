"""How far a series' filtered values can be trusted."""

import math

import numpy as np

from hpcluq.numerics.arrays import Floats, Ints
from hpcluq.numerics.compiled import kernel


def filter_quality(
    times: Floats, series: Floats, window: tuple[float, float], residual: Floats, knots: Ints
) -> tuple[Floats, Floats]:
    """For series (member, time, channel): the filtered values' likely error, and the longest gap's share of the window.

    White noise, measured by second differences, averages out over the samples. The rest of the spline's residual,
    which is its own bias or correlated noise, counts in full.
    """
    rows = np.ascontiguousarray(series.transpose(0, 2, 1)).reshape(-1, len(times))
    _survey((times - window[0]) / (window[1] - window[0]), rows, found := np.empty((3, len(rows))))
    samples, white, gap = found.reshape(3, *residual.shape)
    white = np.minimum(white, residual**2)
    fitted = np.minimum((2 * knots - 2) / np.maximum(samples, 1), 0.5)  # The share of the noise that the spline takes.
    return np.sqrt(white * fitted / (1 - fitted) + residual**2 - white), gap


@kernel
def _survey(t: Floats, rows: Floats, out: Floats) -> None:
    """Each row's samples, white variance and longest gap."""
    widest = max(t[0], 1.0 - t[-1])
    for j in range(1, len(t)):
        widest = max(widest, t[j] - t[j - 1])
    for row in range(len(rows)):
        y, bends, count = rows[row], 0.0, 0
        for j in range(len(y) - 2):
            bend = (y[j] - 2.0 * y[j + 1] + y[j + 2]) ** 2
            bends, count = bends + (bend if bend < math.inf else 0.0), count + (bend < math.inf)
        samples, gap, last = len(y), widest, 0.0
        if count < max(len(y) - 2, 1):
            for j in range(len(y)):
                if math.isfinite(y[j]):
                    gap, last = max(gap, t[j] - last), t[j]
                else:
                    samples -= 1
            gap = max(gap, 1.0 - last)
        out[0, row], out[1, row], out[2, row] = samples, bends / (6 * max(count, 1)), gap
