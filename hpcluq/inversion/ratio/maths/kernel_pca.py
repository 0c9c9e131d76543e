"""Kernel principal components (Schölkopf, Smola and Müller, 1998), from the leading eigenpairs alone."""

from dataclasses import dataclass, replace

import numpy as np

from hpcluq.inversion.ratio.maths.kernels import Kernel, unit_rows
from hpcluq.numerics.arrays import Floats, at_most
from hpcluq.numerics.pairwise import tiles

NEGLIGIBLE = 1e-10  # A component with a smaller share of the variance is rounding error.
LEAST_EIGENVALUE = 1e-20  # So is a smaller one, even if there is no other.
SAMPLE = 256  # A matrix up to this size is solved in full.
LANCZOS_TOLERANCE = 1e-10


@dataclass(frozen=True)
class Components:
    """The map x -> Σⱼ k(x, centres[j])·weights[j] - offset."""

    kernel: Kernel
    centres: Floats  # (centre, feature)
    weights: Floats  # (centre, component)
    offset: Floats  # (component,)
    spectrum: Floats  # the leading components' shares of the variance, kept or not

    def __call__(self, features: Floats) -> Floats:
        """From (member, feature) to (member, component)."""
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
    if kernel.name in ("linear", "cosine"):
        components, scores = _in_feature_space(features, kernel, most)
    else:
        components, scores = _in_member_space(features, kernel, most)
    signs = _signs_of_largest(scores)
    return replace(components, weights=components.weights * signs, offset=components.offset * signs), scores * signs


def _signs_of_largest(columns: Floats) -> Floats:
    return np.sign(columns[np.abs(columns).argmax(axis=0), np.arange(columns.shape[1])])


def _leading(matrix: Floats, most: int, definite: bool = True) -> tuple[Floats, Floats, Floats]:
    """A symmetric matrix's largest positive eigenvalues, their vectors, and their shares of all the positive ones.

    Those sum to the trace if the matrix is `definite`. If a large one is not, as the sigmoid kernel's is not, the sum
    of its smaller positive eigenvalues is estimated from a sample of its rows.
    """
    if len(matrix) <= SAMPLE or not matrix.any():
        values, vectors = np.linalg.eigh(matrix)
        total = values[values > 0].sum()
    else:
        from scipy.sparse.linalg import eigsh

        start = np.random.default_rng(0).normal(size=len(matrix))
        # They come by size, so up to half of them may be negative.
        values, vectors = eigsh(matrix, 2 * most, v0=start, tol=LANCZOS_TOLERANCE)
        total = np.trace(matrix)
        if not definite:
            some = at_most(np.arange(len(matrix)), SAMPLE)
            rest = np.linalg.eigvalsh(matrix[np.ix_(some, some)] - vectors[some] * values @ vectors[some].T)
            total = values[values > 0].sum() + rest[rest > 0].sum() * len(matrix) / SAMPLE
    rank = (values > NEGLIGIBLE * total + LEAST_EIGENVALUE).sum()
    keep = np.argsort(-values)[: min(most, rank)]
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
    """By the eigenvectors of the doubly centred kernel matrix. The members serve as centres."""
    gram = np.empty((len(features), len(features)))
    for rows in tiles(*gram.shape):
        gram[rows] = kernel(features[rows], features)
    means = gram.mean(axis=0)
    gram -= means
    gram -= (means - means.mean())[:, None]
    definite = kernel.name != "sigmoid" and kernel.coef0 >= 0
    values, vectors, shares = _leading(gram, most, definite)
    weights = (vectors - vectors.mean(axis=0)) / np.sqrt(values)
    return Components(kernel, features, weights, means @ weights, shares), vectors * np.sqrt(values)


def linear_from_moments(kernel: Kernel, covariance: Floats, count: int, most: int) -> Components:
    """Ordinary PCA of centred features, from their covariance alone. An axis's largest entry is positive."""
    _, axes, shares = _leading(covariance, most)
    axes = axes * _signs_of_largest(axes)
    return Components(kernel, axes.T, np.eye(len(shares)), np.zeros(len(shares)), shares).first(count)
