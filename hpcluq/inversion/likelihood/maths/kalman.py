"""Kalman filters for white noise of variance 1 plus an Ornstein-Uhlenbeck process, on any times.

The process has variance `power`, and correlation exp(-interval / memory). Filtering costs time in proportion to the
number of values, where the covariance matrix would cost their cube.
"""

import math

import numpy as np

from hpcluq.numerics.arrays import Floats, Ints
from hpcluq.numerics.compiled import kernel, part, subroutine

LARGE = 1e100  # A product is turned into a logarithm only when it passes this, as logarithms are slow.
SAME_INTERVAL = 1e-9  # Intervals this close share one exponential.


def quadratic_forms(
    residuals: Floats, intervals: Floats, powers: Floats, memories: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    """For each covariance C and each row r of `residuals` (point, value), with 1 a row of ones:

    rᵀC⁻¹r and 1ᵀC⁻¹r, shape (covariance, point); then 1ᵀC⁻¹1 and log det C, shape (covariance,).
    """
    squares = np.empty((len(powers), len(residuals)))
    sums = np.empty_like(squares)
    constants = np.empty((len(powers), 2))
    by_time = np.ascontiguousarray(residuals.T)  # The points then run side by side, in SIMD lanes.
    _quadratic_forms(by_time, intervals, powers, memories, np.empty(len(residuals)), squares, sums, constants)
    return squares, sums, constants[:, 0], constants[:, 1]


@part
def _decay(interval: float, memory: float) -> float:
    return math.exp(-interval / memory) if memory > 0.0 else 0.0


@kernel
def _quadratic_forms(
    residuals: Floats,
    intervals: Floats,
    powers: Floats,
    memories: Floats,
    states: Floats,
    squares: Floats,
    sums: Floats,
    constants: Floats,
) -> None:
    for shape in range(len(powers)):
        ones, log_determinant = filter_points(
            residuals, intervals, powers[shape], memories[shape], states, squares[shape], sums[shape]
        )
        constants[shape, 0] = ones
        constants[shape, 1] = log_determinant


@subroutine
def filter_points(
    residuals: Floats, intervals: Floats, power: float, memory: float, states: Floats, squares: Floats, sums: Floats
) -> tuple[float, float]:
    """`quadratic_forms` for one covariance, and `residuals` (value, point). The last three arrays are (point,)."""
    for point in range(len(states)):
        states[point] = 0.0
        squares[point] = 0.0
        sums[point] = 0.0
    state_of_ones = 0.0
    ones = 0.0
    variance = power
    determinant = 1.0
    log_determinant = 0.0
    last_interval = -1.0
    decay = 0.0
    for index in range(len(intervals)):
        if not abs(intervals[index] / last_interval - 1.0) < SAME_INTERVAL:
            last_interval = intervals[index]
            decay = _decay(last_interval, memory)
        variance = power + decay * decay * (variance - power)
        precision = 1.0 / (1.0 + variance)
        gain = variance * precision
        surprise_of_ones = 1.0 - decay * state_of_ones
        state_of_ones = decay * state_of_ones + gain * surprise_of_ones
        weight = precision * surprise_of_ones

        row = residuals[index]
        for point in range(len(states)):
            expected = decay * states[point]
            surprise = row[point] - expected
            states[point] = expected + gain * surprise
            squares[point] += precision * surprise * surprise
            sums[point] += weight * surprise

        ones += weight * surprise_of_ones
        determinant *= 1.0 + variance
        if determinant > LARGE:
            log_determinant += math.log(determinant)
            determinant = 1.0
        variance = gain
    return ones, log_determinant + math.log(determinant)


@kernel
def fill_gains(decays: Floats, powers: Floats, gains: Floats) -> None:
    """The filter's gain at each value. A surprise there has variance 1 / (1 - gain)."""
    variance = 0.0
    for index in range(len(gains)):
        variance = powers[index] + decays[index] ** 2 * (variance - powers[index])
        variance = variance / (1.0 + variance)
        gains[index] = variance


@kernel
def keep_surprises(rows: Floats, decays: Floats, gains: Floats) -> None:
    """In place, take from each value of `rows` (row, value) what the values before it foretold."""
    for row in range(len(rows)):
        state = 0.0
        for index in range(len(gains)):
            expected = decays[index] * state if decays[index] > 0.0 else 0.0  # A NaN stays in its own series.
            rows[row, index] -= expected
            state = expected + gains[index] * rows[row, index]


@kernel
def sum_squared_surprises(
    residuals: Floats, starts: Ints, offsets: Floats, decays: Floats, gains: Floats, totals: Floats
) -> None:
    """Write rᵀC⁻¹r for each stretch of values, less its offset. Without any `gains`, the noise is white."""
    for stretch in range(len(totals)):
        start = starts[stretch]
        own = residuals[start : starts[stretch + 1]]
        offset = offsets[stretch]
        total = 0.0
        if len(gains):
            state = 0.0
            for index in range(len(own)):
                gain = gains[start + index]
                expected = decays[start + index] * state
                surprise = own[index] - offset - expected
                state = expected + gain * surprise
                total += (1.0 - gain) * surprise * surprise
        else:
            for index in range(len(own)):
                total += (own[index] - offset) ** 2
        totals[stretch] = total


@kernel
def add_combinations(amplitudes: Floats, rows: Floats, starts: Ints, owners: Ints, totals: Floats) -> None:
    """To each stretch of `totals`, add the `rows` (row, value) in its owner's `amplitudes` (owner, row)."""
    for stretch in range(len(owners)):
        total = totals[starts[stretch] : starts[stretch + 1]]
        for row in range(len(rows)):
            amplitude = amplitudes[owners[stretch], row]
            values = rows[row, starts[stretch] : starts[stretch + 1]]
            for index in range(len(total)):
                total[index] += amplitude * values[index]


@kernel
def add_products(left: Floats, right: Floats, starts: Ints, owners: Ints, products: Floats) -> None:
    """To `products[owner, i, j]`, add `left[i] · right[j]` over each stretch of values, from one start to the next."""
    for stretch in range(len(owners)):
        for i in range(len(left)):
            first = left[i, starts[stretch] : starts[stretch + 1]]
            for j in range(len(right)):
                second = right[j, starts[stretch] : starts[stretch + 1]]
                total = 0.0
                for index in range(len(first)):
                    total += first[index] * second[index]
                products[owners[stretch], i, j] += total
