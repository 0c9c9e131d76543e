"""What a transition matrix says: its almost-invariant sets, and its stationary density."""

from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.optimize import linear_sum_assignment
from scipy.sparse.linalg import eigsh

from hpcluq.numerics.arrays import Floats, Ints
from hpcluq.numerics.kernels import squared_distances


def spectrum(matrix: Any, count: int) -> tuple[Floats, Floats]:
    """The leading solutions of W·v = λ·diag(W·1)·v, where W = (P + Pᵀ)/2. Values near 1 mark sets that seldom mix."""
    symmetric = (matrix + matrix.T) / 2
    scale = sparse.diags_array(symmetric.sum(axis=1) ** -0.5)
    normalised, states = scale @ symmetric @ scale, matrix.shape[0]
    if states <= 300:
        values, vectors = linalg.eigh(normalised.toarray(), subset_by_index=(max(states - count, 0), states - 1))
    else:
        values, vectors = eigsh(normalised, count, which="LA", v0=np.random.default_rng(0).random(states), tol=1e-6)
    return values[::-1], (scale @ vectors)[:, ::-1]


def almost_invariant_sets(matrix: Any, count: int) -> Ints:
    """Each state's set, by k-means on the leading vectors, from the states that pivoted QR picks."""
    points = spectrum(matrix, count)[1]
    centres, labels = points[linalg.qr(points.T, mode="r", pivoting=True)[1][:count]], np.zeros(0, int)
    for _ in range(100):
        before, labels = labels, squared_distances(points, centres).argmin(axis=1)
        if np.array_equal(before, labels):
            break
        centres = np.array(
            [points[labels == k].mean(axis=0) if (labels == k).any() else centres[k] for k in range(count)]
        )
    return labels


def aligned(labels: Ints, reference: Ints, count: int) -> Ints:
    """The same sets, numbered to agree best with the reference."""
    overlap = np.bincount(labels * count + reference, minlength=count**2).reshape(count, count)
    return linear_sum_assignment(overlap, maximize=True)[1][labels]


def stationary(matrix: Floats) -> Floats:
    """π = π·P, for a dense matrix. A trace of uniform restarts makes it unique even if some sets never mix."""
    restart = 1e-12
    density = np.abs(
        linalg.lu_solve(linalg.lu_factor(np.eye(len(matrix)) - (1 - restart) * matrix.T), np.ones(len(matrix)))
    )
    return density / density.sum()


def stranded_share(matrix: Any, before: Floats, after: Floats) -> float:
    """The share of the mass that no flow along the matrix's entries can carry from one frame to the next."""
    from scipy.sparse.csgraph import maximum_flow

    unit, sources, targets = 2**24, np.flatnonzero(before), np.flatnonzero(after)
    moves, supply, demand = (
        matrix[sources][:, targets].tocoo(),
        np.ceil(unit * before[sources]),
        np.ceil(unit * after[targets]),
    )
    left, right = 2 + np.arange(len(sources)), 2 + len(sources) + np.arange(len(targets))
    tails, heads = (
        np.r_[np.zeros_like(left), left[moves.row], right],
        np.r_[left, right[moves.col], np.ones_like(right)],
    )
    capacity = np.r_[supply, np.full(moves.nnz, unit), demand].astype(np.int32)
    network = sparse.csr_array((capacity, (tails.astype(np.int32), heads.astype(np.int32))), (right[-1] + 1,) * 2)
    return max(0.0, 1 - maximum_flow(network, 0, 1).flow_value / unit)
