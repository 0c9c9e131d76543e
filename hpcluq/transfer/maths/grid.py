"""Where a movie's states are, and how far apart."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hpcluq.numerics.arrays import Ints
from hpcluq.transfer.maths.support import Singles

Y, X = range(2)
WEAKEST_MODE = 1e-3  # A covariance's modes with less than this share of the strongest's variance are dropped.


@dataclass(frozen=True)
class Grid:
    """Lengths are in units of a cell's mean side."""

    shape: tuple[int, int]  # (rows, columns)
    cell: tuple[float, float]  # (height, width)
    periodic: tuple[bool, bool]
    water: Ints  # each state's cell, row by row

    def offsets(self, axis: int, sources: NDArray[np.integer], targets: NDArray[np.integer]) -> Singles:
        """From the centres of these states to those of those, along Y or X. A periodic axis takes the shorter way."""
        places = np.divmod(self.water.astype(np.int32), self.shape[X])[axis]
        steps = places[targets] - places[sources]
        if self.periodic[axis]:
            length = self.shape[axis]
            steps = (steps + length // 2) % length - length // 2
        return np.float32(self.cell[axis]) * steps.astype(np.float32)

    def distances(self, sources: NDArray[np.integer], targets: NDArray[np.integer]) -> Singles:
        return np.hypot(self.offsets(Y, sources, targets), self.offsets(X, sources, targets))

    def basis(self, axis: int, length: float) -> Singles:
        """The Karhunen-Loève basis B, shape (place, mode): B·Bᵀ is a Gaussian covariance of this correlation length."""
        places = np.arange(self.shape[axis]) * self.cell[axis]
        apart = places - places[:, None]
        if self.periodic[axis]:  # Chords of a circle, which keep the covariance positive definite.
            period = self.shape[axis] * self.cell[axis]
            apart = np.sin(np.pi * apart / period) * period / np.pi
        variances, modes = np.linalg.eigh(np.exp(-0.5 * (apart / length) ** 2))
        kept = variances > WEAKEST_MODE * variances[-1]
        return (modes[:, kept] * np.sqrt(variances[kept])).astype(np.float32)
