"""What a transition matrix says: its almost-invariant sets, and its stationary density."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse
from scipy.optimize import linear_sum_assignment
from scipy.sparse.linalg import eigsh

from hpcluq.numerics.arrays import Floats, Ints
from hpcluq.numerics.pairwise import squared_distances

DENSE_STATES = 300  # Up to this many, a dense eigensolver is quicker than Lanczos's method.
MOST_KMEANS_STEPS = 100
RESTART = 1e-12  # The chance of a uniform restart. It makes the stationary density unique even if some sets never mix.


@dataclass(frozen=True)
class Spectrum:
    values: Floats  # (mode,), largest first
    vectors: Floats  # (state, mode)


def spectrum(matrix: sparse.csr_array, count: int) -> Spectrum:
    """The leading solutions of W·v = λ·diag(W·1)·v, where W = (P + Pᵀ)/2. Values near 1 mark sets that seldom mix."""
    states = matrix.shape[0]
    symmetric = (matrix + matrix.T) / 2
    scale = sparse.diags_array(symmetric.sum(axis=1) ** -0.5)
    normalised = scale @ symmetric @ scale
    if states <= DENSE_STATES:
        values, vectors = linalg.eigh(normalised.toarray(), subset_by_index=(max(states - count, 0), states - 1))
    else:
        start = np.random.default_rng(0).random(states)  # ARPACK's own would not be repeatable.
        values, vectors = eigsh(normalised, count, which="LA", v0=start, tol=1e-6)
    return Spectrum(values[::-1], (scale @ vectors)[:, ::-1])


def almost_invariant_sets(matrix: sparse.csr_array, count: int) -> Ints:
    """Spectral clustering: each state's set."""
    return clusters(spectrum(matrix, count).vectors)


def clusters(points: Floats) -> Ints:
    """As many as `points`, shape (state, mode), has modes: by k-means, from states that pivoted QR picks."""
    count = points.shape[1]
    _, pivots = linalg.qr(points.T, mode="r", pivoting=True)
    centres = points[pivots[:count]]
    labels = np.full(len(points), -1)
    for _ in range(MOST_KMEANS_STEPS):
        nearest = squared_distances(points, centres).argmin(axis=1)
        if np.array_equal(nearest, labels):
            break
        labels = nearest
        for label in np.unique(labels):
            centres[label] = points[labels == label].mean(axis=0)
    return labels


def aligned(labels: Ints, reference: Ints, count: int) -> Ints:
    """The same sets, numbered by the Hungarian method to agree best with the reference. All have shape (state,)."""
    overlap = np.bincount(labels * count + reference, minlength=count**2).reshape(count, count)
    _, renumbered = linear_sum_assignment(overlap, maximize=True)
    return renumbered[labels]


def stationary(matrix: Floats) -> Floats:
    """The π with π = π·P, for a dense matrix. The system is nearly singular by design, of which `solve` would warn."""
    states = len(matrix)
    factors = linalg.lu_factor(np.eye(states) - (1 - RESTART) * matrix.T)
    density = np.abs(linalg.lu_solve(factors, np.ones(states)))
    return density / density.sum()
