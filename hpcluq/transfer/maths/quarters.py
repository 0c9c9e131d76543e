"""What a histogram hides: where in each cell its mass lies.

A transition matrix spreads a cell's mass evenly before it moves it, and a flow does not. So a matrix that is fitted to
the frames directly comes out too narrow. Here each cell has four quarters, which share its mass as the neighbouring
cells suggest.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hpcluq.numerics.arrays import Floats, Ints
from hpcluq.transfer.maths.grid import Grid, Waves, X, Y
from hpcluq.transfer.maths.support import Singles, States, Support

QUARTERS = 4
SIDES = np.array([[-1, -1, 1, 1], [-1, 1, -1, 1]])  # (axis, quarter): the side of the cell's centre on which each lies
# A density of slope g has its centre of mass g/12 from the cell's. Quarters with weights exp(±g/3) put it there.
TILT = 1 / 3
SHARPENING = 5 / 24  # Less this much of its second difference, a central difference is of fourth order for cell means.
TILE = 5  # Moves this many cells apart, and so seldom in one blob, share their independent part.
STAYS = (np.indices((TILE, TILE)) == 0).sum(axis=0, dtype=np.float32).ravel()  # The axes along which a tile is no move.


@dataclass(frozen=True)
class Quarters:
    """The geometry that every drift prior on one grid shares."""

    support: Support
    grid: Grid

    @cached_property
    def moves(self) -> Singles:
        """From centre to centre, shape (axis, entry)."""
        return np.array([self.grid.offsets(axis, self.support.sources, self.support.targets) for axis in (Y, X)])

    @cached_property
    def reach(self) -> float:
        """The longest move allowed, or the domain's mean side if that is less."""
        return float(min(np.hypot(*self.moves).max(), np.sqrt(self.support.states)))

    @cached_property
    def tiles(self) -> States:
        """Which of its row's TILE² independent parts each entry has, numbered through all the rows."""
        rows, columns = np.rint(self.moves / self._sides).astype(np.int32) % TILE
        return ((self.support.sources * TILE + rows) * TILE + columns).astype(np.uint32)

    @cached_property
    def _sides(self) -> Singles:
        """A cell's, shape (axis, 1)."""
        return np.array(self.grid.cell, np.float32)[:, None]

    @cached_property
    def centres(self) -> Singles:
        """From their cell's, shape (axis, quarter, 1)."""
        return (SIDES * self._sides / 4).astype(np.float32)[..., None]

    @cached_property
    def cell_variance(self) -> Singles:
        """Of a point that is uniform in a cell, shape (axis, 1)."""
        return np.asarray(self._sides**2 / 12, np.float32)

    @cached_property
    def waves(self) -> tuple[Waves, Waves]:
        return self.grid.waves(Y), self.grid.waves(X)

    @cached_property
    def wavenumbers(self) -> Floats:
        """Shape (mode along y, mode along x)."""
        along_y, along_x = self.waves
        return np.hypot(along_y.numbers[:, None], along_x.numbers)

    @cached_property
    def _places(self) -> Ints:
        """In the grid of half cells, row by row. Shape (quarter, state)."""
        rows, columns = np.divmod(self.grid.water, self.grid.shape[X])
        upper, right = SIDES[..., None] > 0
        return (2 * rows + upper) * 2 * self.grid.shape[X] + 2 * columns + right

    def fields(self, modes: Singles) -> Singles:
        """From shape (field, mode along y, mode along x) to (field, quarter, state)."""
        along_y, along_x = self.waves
        return (along_y.values @ modes @ along_x.values.T).reshape(len(modes), -1).take(self._places, axis=1)

    def to_modes(self, fields: Singles) -> Singles:
        """The transpose of `fields`."""
        along_y, along_x = self.waves
        everywhere = np.zeros((len(fields), len(along_y.values), len(along_x.values)), np.float32)
        everywhere.reshape(len(fields), -1)[:, self._places] = fields
        return along_y.values.T @ everywhere @ along_x.values

    @cached_property
    def _neighbours(self) -> Ints:
        """Shape (axis, before and after, state)."""
        return np.array([[self.grid.neighbours(axis, step) for step in (-1, 1)] for axis in (Y, X)])

    def split(self, frames: Singles, shift: Singles, memory: float) -> Singles:
        """From shape (state, frame) to (state, quarter, frame), by the slopes of log(frames + shift)."""
        logarithms = np.log(frames + shift)
        weights = np.ones((len(frames), QUARTERS, frames.shape[1]), np.float32)
        for sides, (before, after) in zip(SIDES, self._neighbours, strict=True):
            slope = (logarithms[after] - logarithms[before]) / 2
            slope -= SHARPENING * (slope[before] - 2 * slope + slope[after])
            weights *= np.exp((memory * TILT * sides[:, None]).astype(np.float32) * slope[:, None])
        weights *= (frames / weights.sum(axis=1))[:, None]
        return weights

    def contrast(self, values: Singles) -> Singles:
        """The mean squared difference from a neighbour, smoothed over the neighbours. Shape (state, frame)."""
        neighbours = self._neighbours.reshape(-1, len(values))
        squares = np.zeros_like(values)
        for beside in neighbours:
            squares += (values[beside] - values) ** 2 / len(neighbours)
        smoothed = squares / np.float32(3)
        for beside in neighbours:
            smoothed += squares[beside] / 6
        return smoothed
