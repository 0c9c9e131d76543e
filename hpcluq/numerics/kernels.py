"""The similarity kernels that the classifier and the QoI maps share. They are defined as in scikit-learn."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from hpcluq.numerics.arrays import Floats, blocks

KernelName = Literal["linear", "rbf", "sigmoid", "poly", "cosine"]
TILE = 2**17  # Entries of a pairwise matrix to hold at once: 1 MiB stays in cache.


def tiles(rows: int, columns: int) -> list[slice]:
    """Runs of rows, such that each run's part of a (rows, columns) matrix is small."""
    return blocks(rows, max(4, TILE // max(columns, 1)))


def squared_distances(x: Floats, y: Floats) -> Floats:
    """Shape (len(x), len(y)), by one matrix product. Centre the points first: a large offset cancels badly."""
    left = np.column_stack([-2.0 * x, (x * x).sum(axis=1), np.ones(len(x))])
    return left @ np.vstack([y.T, np.ones(len(y)), (y * y).sum(axis=1)])


def unit_rows(x: Floats) -> Floats:
    lengths = np.linalg.norm(x, axis=1, keepdims=True)
    return x / np.where(lengths > 0, lengths, 1.0)


@dataclass(frozen=True)
class Kernel:
    name: KernelName
    gamma: float
    degree: int
    coef0: float

    def __call__(self, x: Floats, y: Floats) -> Floats:
        """The matrix k(x[i], y[j])."""
        match self.name:
            case "linear":
                return x @ y.T
            case "cosine":
                return unit_rows(x) @ unit_rows(y).T
            case "rbf":
                return np.exp(-self.gamma * squared_distances(x, y))
        inner = (self.gamma * x) @ y.T
        inner += self.coef0
        if self.name == "sigmoid":
            return np.tanh(inner, out=inner)
        power = inner.copy()
        for _ in range(self.degree - 1):  # Far quicker than pow().
            power *= inner
        return power

    def expand(self, x: Floats, centres: Floats, weights: Floats) -> Floats:
        """Σⱼ k(x, centres[j])·weights[j], shape (len(x), weights.shape[1]), in bounded memory."""
        out = np.empty((len(x), weights.shape[1]))
        for rows in tiles(len(x), len(centres)):
            out[rows] = self(x[rows], centres) @ weights
        return out
