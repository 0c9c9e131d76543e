"""Kernel principal components, from the leading eigenpairs alone."""

from dataclasses import dataclass, replace

import numpy as np

from hpcluq.numerics.arrays import Floats
from hpcluq.numerics.kernels import Kernel, tiles, unit_rows

NEGLIGIBLE = 1e-10  # A component with a smaller share of the variance is rounding error.


@dataclass(frozen=True)
class Components:
    """The map x -> Σⱼ k(x, centres[j])·weights[j] - offset."""

    kernel: Kernel
    centres: Floats  # (centre, feature)
    weights: Floats  # (centre, component)
    offset: Floats  # (component,)
    spectrum: Floats  # the leading components' shares of the variance, kept or not

    def __call__(self, features: Floats) -> Floats:
        return self.kernel.expand(features, self.centres, self.weights) - self.offset

    @property
    def count(self) -> int:
        return len(self.offset)

    @property
    def explained(self) -> float:
        return float(self.spectrum[: self.count].sum())

    def first(self, count: int) -> "Components":
        return replace(self, weights=self.weights[:, :count], offset=self.offset[:count])


def kernel_pca(features: Floats, kernel: Kernel, most: int) -> tuple[Components, Floats]:
    """Up to `most` components that have variance, and the members' scores on them, shape (member, component).

    A component's sign makes its largest score positive.
    """
    solve = _in_feature_space if kernel.name in ("linear", "cosine") else _in_member_space
    components, scores = solve(features, kernel, most)
    signs = np.sign(scores[np.abs(scores).argmax(axis=0), np.arange(components.count)])
    return replace(components, weights=components.weights * signs, offset=components.offset * signs), scores * signs


def _leading(matrix: Floats, most: int) -> tuple[Floats, Floats, Floats]:
    """A symmetric matrix's largest positive eigenvalues, their vectors, and their shares of all the positive ones.

    The sigmoid kernel is indefinite. Its total is the trace less the negative eigenvalues; of a large matrix's, only
    those among the largest in magnitude are known, so its shares can come out slightly high.
    """
    if len(matrix) <= 8 * most + 100 or not matrix.any():
        values, vectors = np.linalg.eigh(matrix)
    else:
        from scipy.sparse.linalg import eigsh

        values, vectors = eigsh(matrix, 2 * most, v0=np.random.default_rng(0).normal(size=len(matrix)), tol=1e-10)
    total = max(np.trace(matrix) - values[values < 0].sum(), values[values > 0].sum())
    keep = np.argsort(-values)[: min(most, (values > NEGLIGIBLE * total + 1e-20).sum())]
    return values[keep], vectors[:, keep], values[keep] / total


def _in_feature_space(features: Floats, kernel: Kernel, most: int) -> tuple[Components, Floats]:
    """Ordinary PCA, whose cost is linear in the members. The axes themselves serve as centres."""
    points = unit_rows(features) if kernel.name == "cosine" else features
    mean = points.mean(axis=0)
    centred = points - mean
    if centred.shape[1] <= len(centred):
        _, axes, shares = _leading(centred.T @ centred, most)
    else:
        values, vectors, shares = _leading(centred @ centred.T, most)
        axes = centred.T @ vectors / np.sqrt(values)
    return Components(kernel, axes.T, np.eye(len(shares)), mean @ axes, shares), centred @ axes


def _in_member_space(features: Floats, kernel: Kernel, most: int) -> tuple[Components, Floats]:
    gram = np.empty((len(features), len(features)))
    for rows in tiles(*gram.shape):
        gram[rows] = kernel(features[rows], features)
    means = gram.mean(axis=0)
    gram -= means
    gram -= (means - means.mean())[:, None]
    values, vectors, shares = _leading(gram, most)
    weights = (vectors - vectors.mean(axis=0)) / np.sqrt(values)
    return Components(kernel, features, weights, means @ weights, shares), vectors * np.sqrt(values)
