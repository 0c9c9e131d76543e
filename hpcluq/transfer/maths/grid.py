"""Where a movie's states are, and how far apart."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hpcluq.numerics.arrays import Floats, Ints
from hpcluq.transfer.maths.support import Singles

Y, X = range(2)
MARGIN = 0.15  # Cosines are flat at their ends, so these lie beyond the walls by this share of the domain.


class Waves(NamedTuple):
    numbers: Floats  # (mode,)
    values: Singles  # (half cell, mode), each mode with a mean square of about 1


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

    def neighbours(self, axis: int, step: int) -> Ints:
        """The state that is `step` cells from each along Y or X. Where that is land or outside, the state itself."""
        states = np.arange(len(self.water))
        by_cell = np.full(self.shape, -1)
        by_cell.flat[self.water] = states
        places = np.arange(self.shape[axis]) + step
        mode: Literal["wrap", "clip"] = "wrap" if self.periodic[axis] else "clip"
        beside = by_cell.take(places, axis, mode=mode).flat[self.water]
        return np.where(beside < 0, states, beside)

    def waves(self, axis: int) -> Waves:
        """A Fourier basis down to a wavelength of two cells. Between walls, the cosines of a somewhat longer line."""
        count = self.shape[axis]
        length = count * self.cell[axis]
        places = (np.arange(2 * count)[:, None] + 0.5) * self.cell[axis] / 2
        if self.periodic[axis]:
            modes = np.arange(count | 1)  # A constant, and then a sine and a cosine of each wavenumber.
            numbers = 2 * np.pi * ((modes + 1) // 2) / length
            phases = numbers * places + np.pi / 2 * (modes % 2)
        else:
            stretch = 1 + 2 * MARGIN
            numbers = np.pi * np.arange(int(count * stretch) + 1) / (length * stretch)
            phases = numbers * (places + MARGIN * length)
        values = np.sqrt(2) * np.cos(phases)
        values[:, 0] = 1
        return Waves(numbers, values.astype(np.float32))
