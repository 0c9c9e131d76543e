"""Algorithm 1 of the LUQ paper: add knots until the spline's values settle."""

import math

import numpy as np

from hpcluq.inversion.ratio.maths.splines.knots import fit_knots
from hpcluq.inversion.ratio.maths.splines.samples import Samples, load_finite, sum_values, totals
from hpcluq.inversion.ratio.maths.splines.values import Fit
from hpcluq.numerics.arrays import Floats
from hpcluq.numerics.compiled import kernel, part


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
    """Filter each row of `series`, shape (row, time), with from `least` knots to as many as `fit` has room for.

    The last four arrays receive the results, and must come filled with NaN: `values` is (row, point), the knots' are
    (row, knot), and `residual` is (row,). A row with n samples gets at most n/2 + 1 knots; one with fewer than two
    samples is left alone.
    """
    n = 0
    for row in range(len(series)):
        y = series[row]
        plain, absolute = totals(y, len(y))
        if n < len(t) or not math.isfinite(absolute):  # This row has gaps, or the tables are for one that had.
            n = load_finite(data, t, y)
            y = data.y
            plain, absolute = totals(y, n)
        if n < 2:
            continue
        mean = plain / n
        total = sum_values(data, y, n, mean)
        most = min(len(fit.knots), n // 2 + 1)
        used = 0
        for m in range(min(least, most), most + 1):
            squares = fit_knots(data, n, fit, m, total)
            if math.isnan(squares):
                break
            used = m
            residual[row] = math.sqrt(squares / n)
            change = _resample(fit, m, mean, values[row])
            if change <= tolerance * absolute / n:
                break
        for k in range(used):
            knot_times[row, k] = fit.best_knots[k]
            knot_values[row, k] = mean + fit.best_values[k]


@part
def _resample(fit: Fit, m: int, mean: float, values: Floats) -> float:
    """Overwrite `values` with the spline at equal steps from 0 to 1. Returns the mean absolute change."""
    last = len(values) - 1
    change = 0.0
    start = 0
    for k in range(m - 1):
        stop = int(fit.knots[k + 1] * last) + 1
        slope = (fit.values[k + 1] - fit.values[k]) / (fit.knots[k + 1] - fit.knots[k])
        level = mean + fit.values[k] - slope * fit.knots[k]
        rise = slope / last
        for j in range(np.uint64(start), np.uint64(stop)):
            value = level + rise * np.int32(j)  # SIMD converts 32-bit integers to floats, but not 64-bit ones.
            change += abs(value - values[j])
            values[j] = value
        start = stop
    return change / len(values)
