"""A change of variables in which a posterior is nearly round, so that L-BFGS needs few steps."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from hpcluq.numerics.arrays import Floats, Ints
from hpcluq.transfer.maths.support import Singles

LEAST_CURVATURE = 1e-3  # Of the unit diagonal. Finite differences in float32 can't resolve less.


@dataclass(frozen=True)
class Whitening:
    """Each unknown is scaled by its `spread`, but for the `stiff` ones, whose correlations are undone too."""

    spread: Singles  # (unknown,): each one's standard deviation, given the others
    stiff: Ints  # (stiff,)
    factor: Singles  # (stiff, stiff): times its transpose, their covariance

    @classmethod
    def diagonal(cls, spread: Singles) -> "Whitening":
        return cls(spread, np.empty(0, np.int64), np.empty((0, 0), np.float32))

    @classmethod
    def with_block(cls, spread: Singles, stiff: Ints, precision: Floats) -> "Whitening":
        """`precision` has shape (stiff, stiff), and need be symmetric only roughly."""
        scales = spread[stiff, None]
        curvatures, directions = linalg.eigh(scales * (precision + precision.T) / 2 * scales.T)
        factor = scales * directions / np.sqrt(np.maximum(curvatures, LEAST_CURVATURE))
        return cls(spread, stiff, np.ascontiguousarray(factor, np.float32))

    def step(self, white: Singles) -> Singles:
        """From a white step to one in the unknowns."""
        step = white * self.spread
        step[self.stiff] = self.factor @ white[self.stiff]
        return step

    def gradient(self, by_unknowns: Singles) -> Singles:
        """The transpose of `step`."""
        by_white = by_unknowns * self.spread
        by_white[self.stiff] = by_unknowns[self.stiff] @ self.factor
        return by_white
