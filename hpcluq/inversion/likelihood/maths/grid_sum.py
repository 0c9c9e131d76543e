"""The sum of prior times likelihood over each channel's grid of covariances, which is most of a sampler's work.

It is compiled, with the points side by side in SIMD lanes. The C library's exp and log would take the lanes one at a
time, so they are written out as polynomials.
"""

import math

import numpy as np

from hpcluq.inversion.likelihood.maths.kalman import filter_points
from hpcluq.numerics.arrays import Floats, Ints
from hpcluq.numerics.compiled import kernel, part

LEAST_EXPONENT = -40.0  # A term that is this far below the largest is lost in rounding.
HALVINGS = 6  # of an exponent, to bring it near zero
MANTISSA_BITS = 52
ROOT_HALF_BITS = 0x3FE6A09E667F3BCD
WORK_ROWS = 4  # that `sum_grids` needs beside one for each node of a grid


@kernel
def sum_grids(
    residuals: Floats,
    intervals: Floats,
    value_starts: Ints,
    shape_starts: Ints,
    powers: Floats,
    memories: Floats,
    offset_powers: Floats,
    log_priors: Floats,
    whites: Floats,
    least_whites: Floats,
    work: Floats,
    totals: Floats,
) -> None:
    """Write `totals` (channel, point): the log of the sum of `ChannelModel._log_terms`, less the errors' factors.

    `residuals` is (value, point), and `work` is (row, point). A channel that has no shapes is left as it is.
    """
    states, squares, sums, largest = work[0], work[1], work[2], work[3]
    points = len(states)
    for channel in range(len(totals)):
        if shape_starts[channel] == shape_starts[channel + 1]:
            continue
        values = slice(value_starts[channel], value_starts[channel + 1])
        count = values.stop - values.start
        white = whites[channel]
        floor = count * least_whites[channel] ** 2
        for point in range(points):
            largest[point] = -math.inf

        row = WORK_ROWS
        for shape in range(shape_starts[channel], shape_starts[channel + 1]):
            ones, log_determinant = filter_points(
                residuals[values], intervals[values], powers[shape], memories[shape], states, squares, sums
            )
            for column in range(offset_powers.shape[1]):
                widening = 1.0 + offset_powers[shape, column] * ones
                shrinkage = offset_powers[shape, column] / widening
                log_weight = log_priors[shape, column] - 0.5 * (log_determinant + math.log(widening))
                terms = work[row]
                row += 1
                if white > 0.0:
                    scale = 0.5 / white**2
                    for point in range(points):
                        terms[point] = log_weight - scale * (squares[point] - shrinkage * sums[point] ** 2)
                else:
                    for point in range(points):
                        square = _larger(squares[point] - shrinkage * sums[point] ** 2, 0.0) + floor
                        terms[point] = log_weight - 0.5 * count * _log(square)
                for point in range(points):
                    largest[point] = _larger(terms[point], largest[point])

        total = totals[channel]
        for point in range(points):
            total[point] = 0.0
        for node in range(WORK_ROWS, row):
            terms = work[node]
            for point in range(points):
                total[point] += _exp(_larger(terms[point] - largest[point], LEAST_EXPONENT))
        for point in range(points):
            is_possible = squares[point] < math.inf
            total[point] = largest[point] + math.log(total[point]) if is_possible else -math.inf


@part
def _larger(value: float, least: float) -> float:
    return value if value > least else least


@part
def _log(x: float) -> float:
    """Of a positive number, to about 1e-14. It is 2^exponent times a mantissa near 1, whose series is short."""
    bits = np.float64(x).view(np.int64)
    exponent = (bits - ROOT_HALF_BITS) >> MANTISSA_BITS
    mantissa = np.int64(bits - (exponent << MANTISSA_BITS)).view(np.float64)
    s = (mantissa - 1.0) / (mantissa + 1.0)
    series = 0.0
    for power in range(15, 0, -2):
        series = series * s * s + 2.0 / power
    return float(np.int32(exponent)) * math.log(2.0) + s * series


@part
def _exp(x: float) -> float:
    """From LEAST_EXPONENT to 0, to about 1e-14 of exp(0): a Taylor series of the halved exponent, squared again."""
    small = x / 2**HALVINGS
    series = 1.0
    for order in range(7, 0, -1):
        series = 1.0 + series * (small * (1.0 / order))
    for _ in range(HALVINGS):
        series *= series
    return series
