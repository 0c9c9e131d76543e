"""How far a series' filtered values can be trusted."""

import math

import numpy as np

from hpcluq.inversion.maths.noise import white_variance
from hpcluq.numerics.arrays import Floats, Ints
from hpcluq.numerics.compiled import kernel

MOST_FITTED = 0.5  # A spline with nearly as many unknowns as samples leaves a residual that says little.


def filter_quality(
    times: Floats, series: Floats, window: tuple[float, float], residual: Floats, knots: Ints
) -> tuple[Floats, Floats]:
    """The filtered values' likely error, and the longest gap's share of the window.

    `series` is (member, time, channel). The splines' `residual`, their numbers of `knots` and both results are
    (member, channel). White noise averages out over the samples. The rest of the residual, which is the spline's own
    bias or correlated noise, counts in full.
    """
    rows = np.ascontiguousarray(series.transpose(0, 2, 1)).reshape(-1, len(times))
    samples = np.empty(residual.shape)
    gap = np.empty(residual.shape)
    _survey_gaps((times - window[0]) / (window[1] - window[0]), rows, samples.reshape(-1), gap.reshape(-1))

    white = np.minimum(white_variance(series), residual**2)
    unknowns = 2 * knots - 2  # A value at every knot, and a time for each inner one.
    fitted = np.minimum(unknowns / np.maximum(samples, 1), MOST_FITTED)  # The share of the noise that the spline takes.
    return np.sqrt(white * fitted / (1 - fitted) + residual**2 - white), gap


@kernel
def _survey_gaps(t: Floats, rows: Floats, samples: Floats, gaps: Floats) -> None:
    """Write each row's number of finite samples, and its longest stretch of [0, 1] without one."""
    widest_step = max(t[0], 1.0 - t[-1])
    for j in range(1, len(t)):
        widest_step = max(widest_step, t[j] - t[j - 1])
    for row in range(len(rows)):
        y = rows[row]
        count = 0
        for j in range(len(y)):
            count += abs(y[j]) < math.inf
        samples[row] = count
        gaps[row] = widest_step
        if count == len(y):  # Most rows are whole, and the count above takes a fraction of the time of the search.
            continue
        last_seen = 0.0
        for j in range(len(y)):
            if math.isfinite(y[j]):
                gaps[row] = max(gaps[row], t[j] - last_seen)
                last_seen = t[j]
        gaps[row] = max(gaps[row], 1.0 - last_seen)
