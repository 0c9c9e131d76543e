"""Gaussian elimination with threshold pivoting, for one matrix in each lane."""

from typing import NamedTuple

import numpy as np

from hpcluq.models.ode import LANES
from hpcluq.models.ode.simd import lane_zeros, read, write
from hpcluq.numerics.arrays import Floats, Ints, Mask
from hpcluq.numerics.compiled import part

LEAST_PIVOT = 0.01  # of the column's largest entry. Swaps are made lane by lane, so they are kept rare.


class System(NamedTuple):
    matrix: Floats  # (row, column, lane). It is overwritten by L and U, with U's diagonal inverted.
    swapped_with: Ints  # (row, lane)
    is_swapped: Mask  # (row,): in any lane


def empty_system(size: int) -> System:
    return System(lane_zeros(size, size), np.zeros((size, LANES), np.int64), np.zeros(size, bool))


@part
def _swap(rows: Floats, first: int, second: int, lane: int) -> None:
    kept = rows[first, lane]
    rows[first, lane] = rows[second, lane]
    rows[second, lane] = kept


@part
def _has_small_pivot(matrix: Floats, column: int) -> bool:
    """In any lane."""
    larger = 0
    for row in range(column + 1, len(matrix)):
        for lane in range(LANES):
            larger += LEAST_PIVOT * abs(matrix[row, column, lane]) > abs(matrix[column, column, lane])
    return larger > 0


@part
def _pivot(matrix: Floats, column: int, lane: int) -> int:
    """If the diagonal entry is too small, bring up the largest from below it. Returns the row that it came from."""
    best = column
    for row in range(column + 1, len(matrix)):
        if abs(matrix[row, column, lane]) > abs(matrix[best, column, lane]):
            best = row
    if LEAST_PIVOT * abs(matrix[best, column, lane]) <= abs(matrix[column, column, lane]):
        return column
    for j in range(len(matrix)):
        _swap(matrix[:, j], column, best, lane)
    return best


@part
def _is_zero(entry: Floats) -> bool:
    """In every lane."""
    nonzero = 0
    for lane in range(LANES):
        nonzero += entry[lane] != 0.0
    return nonzero == 0


@part
def factorise(system: System) -> None:
    """A singular matrix leaves infinities or NaN."""
    matrix = system.matrix
    size = len(matrix)
    for column in range(size):
        system.is_swapped[column] = _has_small_pivot(matrix, column)
        if system.is_swapped[column]:
            for lane in range(LANES):
                system.swapped_with[column, lane] = _pivot(matrix, column, lane)
        inverse = 1.0 / read(matrix[column, column])
        write(matrix[column, column], inverse)
        for row in range(column + 1, size):
            if _is_zero(matrix[row, column]):  # Most are, in a network of reactions or on a grid.
                continue
            multiple = read(matrix[row, column]) * inverse
            write(matrix[row, column], multiple)
            for j in range(column + 1, size):
                write(matrix[row, j], read(matrix[row, j]) - multiple * read(matrix[column, j]))


@part
def solve(system: System, x: Floats) -> None:
    """Overwrite the right-hand sides `x` (row, lane) of a factorised system with its solutions."""
    factors = system.matrix
    size = len(x)
    for row in range(size):
        if system.is_swapped[row]:
            for lane in range(LANES):
                _swap(x, row, system.swapped_with[row, lane], lane)
    for row in range(1, size):
        rest = read(x[row])
        for j in range(row):
            rest = rest - read(factors[row, j]) * read(x[j])
        write(x[row], rest)
    for row in range(size - 1, -1, -1):
        rest = read(x[row])
        for j in range(row + 1, size):
            rest = rest - read(factors[row, j]) * read(x[j])
        write(x[row], rest * read(factors[row, row]))
