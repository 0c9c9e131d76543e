"""The similarity kernels that the classifier and the QoI maps share. They are defined as in scikit-learn."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from hpcluq.numerics.arrays import Floats
from hpcluq.numerics.pairwise import squared_distances, tiles

KernelName = Literal["linear", "rbf", "sigmoid", "poly", "cosine"]


def unit_rows(x: Floats) -> Floats:
    """Each row over its length. A row of zeros stays as it is."""
    lengths = np.linalg.norm(x, axis=1, keepdims=True)
    return x / np.where(lengths > 0, lengths, 1.0)


@dataclass(frozen=True)
class Kernel:
    """The fields have scikit-learn's names, as they do in a study file."""

    name: KernelName
    gamma: float
    degree: int
    coef0: float

    def __call__(self, x: Floats, y: Floats) -> Floats:
        """The matrix k(x[i], y[j]), for points of shape (point, feature)."""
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
        sums = np.empty((len(x), weights.shape[1]))
        for rows in tiles(len(x), len(centres)):
            sums[rows] = self(x[rows], centres) @ weights
        return sums
