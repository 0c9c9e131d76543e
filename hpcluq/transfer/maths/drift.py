"""The drift prior: each row of the matrix is a Gaussian blob, whose drift and shape vary smoothly over the grid.

For a move d, the logit is -|B·(d - u)|²/2, with B = [[a, 0], [shear·b, b]], plus the independent part. There are five
Gaussian fields: the drift u, the shear, and the logarithms of a and b, which also share one unknown constant.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from hpcluq.numerics.arrays import Ints
from hpcluq.numerics.compiled import kernel
from hpcluq.transfer.maths.grid import Grid, X, Y
from hpcluq.transfer.maths.priors import Independent
from hpcluq.transfer.maths.support import Singles, Support

FIELDS = 5
DRIFT_Y, DRIFT_X, A, B, SHEAR = range(FIELDS)
SHARPNESS = slice(A, B + 1)

# Standard deviations of a blob's log widths from place to place, of its shear, and of the log width that all share.
SHAPE_SPREAD = 0.15
SHEAR_SPREAD = 0.3
WIDTH_SPREAD = 0.05
WIDEST_LOG = 5  # A wild trial step must not overflow.

# The search for scales starts from these shares of the longest move and of the domain's side, which suit a gyre.
FIRST_SPEED = 0.35
FIRST_LENGTH = 0.21
SIDES_PER_WIDTH = 35
LEAST_WIDTH = 0.5  # Binning alone spreads a blob over about half a cell.


class Bases(NamedTuple):
    """The fields' covariance is a product of one along y and one along x, so each needs only small matrices."""

    rows: Singles  # (row, mode along y)
    columns: Singles  # (column, mode along x)
    amplitudes: Singles  # (field, 1)
    shared_amplitude: np.float32

    def squared(self) -> "Bases":
        return Bases(self.rows**2, self.columns**2, self.amplitudes**2, np.float32(WIDTH_SPREAD**2))


@dataclass(frozen=True)
class Drift(Independent):
    """θ holds the entries' own unknowns, then each field's modes, then the shared log width."""

    grid: Grid
    speed: float  # the drift's standard deviation
    length: float  # the fields' correlation length
    width: float  # a typical blob's

    SCALE_NAMES: ClassVar[tuple[str, ...]] = ("roughness", "speed", "length", "width")

    @cached_property
    def _moves(self) -> tuple[Singles, Singles]:
        """Each entry's, along y and along x."""
        ends = (self.support.sources, self.support.targets)
        return self.grid.offsets(Y, *ends), self.grid.offsets(X, *ends)

    @cached_property
    def _bases(self) -> Bases:
        amplitudes = np.array([self.speed, self.speed, SHAPE_SPREAD, SHAPE_SPREAD, SHEAR_SPREAD], np.float32)
        rows = self.grid.basis(Y, self.length)
        columns = self.grid.basis(X, self.length)
        return Bases(rows, columns, amplitudes[:, None], np.float32(WIDTH_SPREAD))

    @property
    def size(self) -> int:
        modes = self._bases.rows.shape[1] * self._bases.columns.shape[1]
        return self.support.size + FIELDS * modes + 1

    def _fields(self, theta: Singles) -> Singles:
        """Shape (field, state)."""
        bases = self._bases
        modes = theta[self.support.size : -1].reshape(FIELDS, bases.rows.shape[1], -1)
        by_cell = (bases.rows @ modes @ bases.columns.T).reshape(FIELDS, -1)
        fields = by_cell.take(self.grid.water, axis=1) * bases.amplitudes
        logarithms = np.clip(fields[SHARPNESS] + bases.shared_amplitude * theta[-1], -WIDEST_LOG, WIDEST_LOG)
        fields[SHARPNESS] = np.exp(logarithms) / np.float32(self.width)
        return fields

    def _to_unknowns(self, by_field: Singles, bases: Bases) -> Singles:
        """The transpose of the fields' linear part: from shape (field, state) to the unknowns after the entries'."""
        by_cell = np.zeros((FIELDS, len(bases.rows) * len(bases.columns)), np.float32)
        by_cell[:, self.grid.water] = by_field * bases.amplitudes
        modes = bases.rows.T @ by_cell.reshape(FIELDS, len(bases.rows), -1) @ bases.columns
        shared = bases.shared_amplitude * by_field[SHARPNESS].sum()
        return np.concatenate([modes.ravel(), [shared]])

    def logits(self, theta: Singles) -> Singles:
        logits = super().logits(theta)
        _add_blobs(self.support.starts, *self._moves, self._fields(theta), logits)
        return logits

    def pull_back(self, theta: Singles, gradient: Singles) -> Singles:
        by_field = np.empty((FIELDS, self.support.states), np.float32)
        _blob_gradient(self.support.starts, *self._moves, self._fields(theta), gradient, by_field)
        return np.concatenate([super().pull_back(theta, gradient), self._to_unknowns(by_field, self._bases)])

    def stiffness(self, theta: Singles, entries: Singles, curvature: Singles) -> Singles:
        """Within a blob, each of its two standardised coordinates is about 1."""
        squared_slopes = np.ones((FIELDS, self.support.states), np.float32)
        squared_slopes[[DRIFT_Y, DRIFT_X]] = self._fields(theta)[SHARPNESS] ** 2
        by_field = squared_slopes * (2 * self.support.row_sums(curvature))
        of_fields = self._to_unknowns(by_field, self._bases.squared())
        return np.concatenate([super().stiffness(theta, entries, curvature), of_fields])


def first_drift(support: Support, grid: Grid) -> Drift:
    """Where the search starts: scales in proportion to the domain, and to the longest move allowed."""
    side = np.sqrt(support.states)
    reach = grid.distances(support.sources, support.targets).max()
    return Drift(
        support,
        roughness=1.0,
        grid=grid,
        speed=FIRST_SPEED * float(min(reach, side)),
        length=FIRST_LENGTH * float(side),
        width=float(np.hypot(LEAST_WIDTH, side / SIDES_PER_WIDTH)),
    )


@kernel
def _add_blobs(starts: Ints, dy: Singles, dx: Singles, fields: Singles, logits: Singles) -> None:
    """`first` and `second` are a move's standardised coordinates, B·(d - u)."""
    for state in range(len(starts) - 1):
        uy = fields[DRIFT_Y, state]
        ux = fields[DRIFT_X, state]
        a = fields[A, state]
        b = fields[B, state]
        shear = fields[SHEAR, state]
        for entry in range(np.uint64(starts[state]), np.uint64(starts[state + 1])):
            first = a * (dy[entry] - uy)
            second = b * (dx[entry] - ux + shear * (dy[entry] - uy))
            logits[entry] -= np.float32(0.5) * (first * first + second * second)


@kernel
def _blob_gradient(starts: Ints, dy: Singles, dx: Singles, fields: Singles, gradient: Singles, out: Singles) -> None:
    """From the gradient by the logits to that by the drift, log a, log b and the shear, shape (field, state).

    All five follow from the gradient's first and second moments in the standardised coordinates.
    """
    for state in range(len(starts) - 1):
        uy = fields[DRIFT_Y, state]
        ux = fields[DRIFT_X, state]
        a = fields[A, state]
        b = fields[B, state]
        shear = fields[SHEAR, state]
        moment_1 = np.float32(0)
        moment_2 = np.float32(0)
        moment_11 = np.float32(0)
        moment_22 = np.float32(0)
        moment_12 = np.float32(0)
        for entry in range(np.uint64(starts[state]), np.uint64(starts[state + 1])):
            first = a * (dy[entry] - uy)
            second = b * (dx[entry] - ux + shear * (dy[entry] - uy))
            slope = gradient[entry]
            moment_1 += slope * first
            moment_2 += slope * second
            moment_11 += slope * first * first
            moment_22 += slope * second * second
            moment_12 += slope * first * second
        out[DRIFT_Y, state] = a * moment_1 + b * shear * moment_2
        out[DRIFT_X, state] = b * moment_2
        out[A, state] = -moment_11
        out[B, state] = -moment_22
        out[SHEAR, state] = -moment_12 * b / a
