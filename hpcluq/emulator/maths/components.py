"""Principal components of many members' outputs."""

from dataclasses import dataclass

import numpy as np

from hpcluq.numerics.arrays import Floats

MOST_COMPONENTS = 64
NEGLIGIBLE_VARIANCE = 1e-12  # as a share of the first component's; rounding in the Gram matrix is not far below


@dataclass(frozen=True)
class Components:
    """outputs ≈ mean + scores @ axes."""

    mean: Floats  # (output,)
    axes: Floats  # (component, output), orthonormal
    scores: Floats  # (member, component)
    leftover_variance: Floats  # (output,): what the components leave out


def principal_components(outputs: Floats, weights: Floats) -> Components:
    """Of `outputs`, shape (member, output). `weights`, shape (member,), sum to 1."""
    mean = weights @ outputs
    centred = outputs - mean

    root_weights = np.sqrt(weights)[:, None]
    centred *= root_weights
    axes = leading_axes(centred, MOST_COMPONENTS)
    weighted_scores = centred @ axes.T
    variance = np.einsum("mo,mo->o", centred, centred)
    explained = (weighted_scores**2).sum(axis=0) @ axes**2
    return Components(mean, axes, weighted_scores / root_weights, np.maximum(variance - explained, 0.0))


def leading_axes(rows: Floats, most: int) -> Floats:
    """The first right singular vectors of `rows`, shape (axis, column). There is always one, if only of zeros.

    They come from the smaller Gram matrix, so the time is linear in the longer side, which may be a mesh's nodes.
    """
    wide = rows.shape[1] > rows.shape[0]
    variances, vectors = np.linalg.eigh(rows @ rows.T if wide else rows.T @ rows)
    if variances[-1] <= 0:
        return np.zeros((1, rows.shape[1]))
    kept = np.flatnonzero(variances > NEGLIGIBLE_VARIANCE * variances[-1])[::-1][:most]
    if not wide:
        return vectors[:, kept].T
    return (vectors[:, kept] / np.sqrt(variances[kept])).T @ rows
