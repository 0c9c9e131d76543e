"""Gaussian process regression of many outputs under one kernel, with its leave-one-out errors.

The kernel is expanded about centres that a pivoted Cholesky factorisation picks from the points. With few points this
is exact. With thousands it is the projected process (Rasmussen and Williams, section 8.3.4): every point informs the
fit, while a prediction costs no more than with a few hundred.
"""

from dataclasses import dataclass

import numpy as np

from hpcluq.emulator.maths.kernel import Kernel
from hpcluq.numerics.arrays import Floats, Ints

MOST_CENTRES = 600
NEGLIGIBLE_PIVOT = 1e-11  # well under the least nugget
NUGGET_FACTORS = 10.0 ** np.arange(-2, 0.5, 0.5)


@dataclass(frozen=True)
class Regression:
    """With k = kernel(x, centres), the mean at x is k @ weights, and its variance is 1 - |k @ explainer|²."""

    centres: Ints  # indices of points
    weights: Floats  # (centre, output)
    explainer: Floats  # (centre, centre)
    held_out_errors: Floats  # (point, output): each point's value, less what the other points predict
    held_out_variances: Floats  # (point,): what the process expects of their squares, for an amplitude of 1


def regress(kernel: Kernel, points: Floats, values: Floats, slack: Floats) -> Regression:
    """`points` has shape (point, dimension), and `values` (point, output).

    Each output gets its own fraction of the kernel's nugget, so that those which stand far above the noise are followed
    closely. None gets more: that would shrink the minor outputs, which carry the weaker parameters' effects.
    """
    from scipy.linalg import solve_triangular

    centres, features = _pivoted_cholesky(kernel, points)
    nuggets = kernel.nuggets(slack)
    spreads = np.sqrt(nuggets)[:, None]
    left, singular, right = np.linalg.svd(features / spreads, full_matrices=False)
    signal = singular[:, None] ** 2
    inside = left.T @ (values / spreads)
    outside = values / spreads - left @ inside
    factors = _likeliest_factors(signal, inside, outside)

    unfitted = factors / (signal + factors)
    beyond = np.maximum(1 - (left**2).sum(axis=1, keepdims=True), 0.0)
    residuals = spreads * (outside + left @ (unfitted * inside))
    errors = residuals / (beyond + left**2 @ unfitted)
    variances = nuggets / (beyond + left**2 @ (1 / (signal + 1)))[:, 0]

    to_directions = solve_triangular(features[centres], right.T, lower=True, trans="T")
    weights = to_directions @ (singular[:, None] / (signal + factors) * inside)
    explainer = to_directions * np.sqrt(signal / (signal + 1)).T
    return Regression(centres, weights, explainer, errors, variances)


def _pivoted_cholesky(kernel: Kernel, points: Floats) -> tuple[Ints, Floats]:
    """The pivots, and features of shape (point, pivot) whose products are the kernel's correlations."""
    unexplained = np.ones(len(points))
    features = np.zeros((min(len(points), MOST_CENTRES), len(points)))
    pivots: list[int] = []
    for step, feature in enumerate(features):
        pivot = int(unexplained.argmax())
        if unexplained[pivot] < NEGLIGIBLE_PIVOT:
            break
        offsets = points - points[pivot]  # Distances from the origin lose no digits.
        column = kernel(offsets[[pivot]], offsets)[0] - features[:step, pivot] @ features[:step]
        feature[:] = column / np.sqrt(unexplained[pivot])
        unexplained -= feature**2
        pivots.append(pivot)
    return np.array(pivots), features[: len(pivots)].T


def _likeliest_factors(signal: Floats, inside: Floats, outside: Floats) -> Floats:
    """For each output, the nugget's fraction with the greatest marginal likelihood, the amplitude profiled out."""
    count = len(outside)
    totals = signal + NUGGET_FACTORS
    misfits = (inside**2).T @ (1 / totals) + (outside**2).sum(axis=0)[:, None] / NUGGET_FACTORS
    log_determinants = np.log(totals).sum(axis=0) + (count - len(signal)) * np.log(NUGGET_FACTORS)
    costs = count * np.log(misfits + np.finfo(float).tiny) + log_determinants
    return NUGGET_FACTORS[costs.argmin(axis=1)]
