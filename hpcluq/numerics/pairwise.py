"""Matrices with an entry for each pair of points, computed a tile at a time."""

import numpy as np

from hpcluq.numerics.arrays import Floats, blocks

TILE = 2**17  # Entries to hold at once: 1 MiB stays in cache.
FEWEST_ROWS = 4  # A matrix product with fewer is no quicker.
LEAST_EXPONENT = -100.0  # exp() is slow where it underflows, so kernels are cut off here.


def tiles(rows: int, columns: int) -> list[slice]:
    """Runs of rows, such that each run's part of a (rows, columns) matrix is small."""
    return blocks(rows, max(FEWEST_ROWS, TILE // max(columns, 1)))


def squared_distances(x: Floats, y: Floats) -> Floats:
    """Between points (x, dimension) and (y, dimension), shape (x, y), by one matrix product.

    Centre the points first: a large offset cancels badly.
    """
    left = np.column_stack([-2.0 * x, (x * x).sum(axis=1), np.ones(len(x))])
    right = np.vstack([y.T, np.ones(len(y)), (y * y).sum(axis=1)])
    return left @ right
