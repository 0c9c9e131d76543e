"""Kalman filters for white noise of variance 1 plus an Ornstein-Uhlenbeck process, on any times.

The process has variance `power`, and correlation exp(-interval / memory). Filtering costs time in proportion to the
number of values, where the covariance matrix would cost their cube.
"""

import math

import numpy as np

from hpcluq.numerics.arrays import Floats, Ints
from hpcluq.numerics.compiled import kernel, part

LARGE = 1e100  # A product is turned into a logarithm only when it passes this, as logarithms are slow.
SAME_INTERVAL = 1e-9  # Intervals this close share one exponential.


def quadratic_forms(
    residuals: Floats, intervals: Floats, powers: Floats, memories: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    """For each covariance C and each row r of `residuals` (point, value), with 1 a row of ones:

    rᵀC⁻¹r and 1ᵀC⁻¹r, shape (covariance, point); then 1ᵀC⁻¹1 and log det C, shape (covariance,).
    """
    squares = np.zeros((len(powers), len(residuals)))
    sums = np.zeros_like(squares)
    constants = np.zeros((len(powers), 2))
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
        power = powers[shape]
        square = squares[shape]
        total = sums[shape]
        for point in range(len(states)):
            states[point] = 0.0
        state_of_ones = 0.0
        variance = power
        determinant = 1.0
        last_interval = -1.0
        decay = 0.0
        for index in range(len(intervals)):
            if not abs(intervals[index] / last_interval - 1.0) < SAME_INTERVAL:
                last_interval = intervals[index]
                decay = _decay(last_interval, memories[shape])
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
                square[point] += precision * surprise * surprise
                total[point] += weight * surprise

            constants[shape, 0] += weight * surprise_of_ones
            determinant *= 1.0 + variance
            if determinant > LARGE:
                constants[shape, 1] += math.log(determinant)
                determinant = 1.0
            variance = gain
        constants[shape, 1] += math.log(determinant)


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
