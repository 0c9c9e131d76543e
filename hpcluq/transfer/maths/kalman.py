"""Iterative ensemble Kalman estimates of a transition matrix, on rows in additive-log-ratio (ALR) coordinates."""

from typing import Any

import numpy as np
from scipy.linalg import solve

from hpcluq.numerics.arrays import Floats
from hpcluq.transfer.maths.transition import Pairs, Support


def inflation(step: int, passes: int, tempered: bool) -> float:
    """Of the error variance in a pass. Tempered, the reciprocals sum to 1, so the data count once in all."""
    return (2**passes - 1) / 2**step if tempered else 1.0


def to_alr(support: Support, logits: Any) -> Any:
    """Less each row's diagonal. Drawing logits first keeps the diagonal from being special."""
    return logits - logits[..., support.sources == support.targets][..., support.sources]


def update(states: Any, misfits: Floats, innovations: Floats, alpha: float) -> Floats:
    """Cov(z, G)·(Cov(G) + alpha·I)⁻¹ times each innovation, solved in the smaller of ensemble space and data space.

    `states` (member, unknown) and `misfits` (member, datum) are the whole ensemble's, with misfits in units of τ.
    """
    z, g = states - states.mean(axis=0), misfits - misfits.mean(axis=0)
    ridge = alpha * (len(z) - 1)
    if len(g) <= g.shape[1]:
        return solve(g @ g.T + ridge * np.eye(len(g)), g @ innovations.T, assume_a="pos").T @ z
    return innovations @ solve(g.T @ g + ridge * np.eye(g.shape[1]), g.T @ z, assume_a="pos")


def localised_update(
    support: Support, pairs: Pairs, states: Any, misfits: Floats, innovations: Floats, alpha: float
) -> Floats:
    """Each row sees only its own targets, in the pairs where it holds over a fifth of its most mass.

    Here `misfits` and `innovations` have shape (member, state, pair).
    """
    change = np.zeros((len(innovations), states.shape[1]))
    for row in np.flatnonzero(pairs.x.any(axis=1)):
        own = slice(support.starts[row], support.starts[row + 1])
        seen: Any = np.ix_(support.targets[own], pairs.x[row] > 0.2 * pairs.x[row].max())
        local = [part[:, *seen].reshape(len(part), -1) for part in (misfits, innovations)]
        change[:, own] = update(states[:, own], local[0], local[1], alpha)
    return change
