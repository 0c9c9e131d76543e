"""Iterative ensemble Kalman estimates of a transition matrix, on rows in additive-log-ratio (ALR) coordinates."""

import numpy as np
from scipy.linalg import solve

from hpcluq.numerics.arrays import Floats
from hpcluq.transfer.maths.pairs import Pairs
from hpcluq.transfer.maths.support import Singles, Support

WELL_FILLED = 0.2  # A pair informs a row if the row's state holds over this share of the most that it ever does.


def inflation(step: int, passes: int, tempered: bool) -> float:
    """Of the error variance in a pass. Tempered, it halves each time and the reciprocals sum to 1, as in ES-MDA.

    Then the data count once in all.
    """
    if not tempered:
        return 1.0
    return (2**passes - 1) / 2**step


def to_alr(support: Support, logits: Singles) -> Singles:
    """Shape (..., entry), less each row's diagonal. Drawing logits first keeps the diagonal from being special."""
    diagonal = logits[..., support.sources == support.targets]
    return logits - diagonal[..., support.sources]


def update(states: Singles, misfits: Floats, innovations: Floats, alpha: float) -> Floats:
    """Cov(z, G)·(Cov(G) + alpha·I)⁻¹ times each innovation, solved in the smaller of ensemble space and data space.

    `states` (member, unknown) and `misfits` (member, ...) are the whole ensemble's, with misfits in units of τ.
    `innovations` (updated member, ...) are those of the members to update. Returns (updated member, unknown).
    """
    misfits = misfits.reshape(len(misfits), -1)
    innovations = innovations.reshape(len(innovations), -1)
    members, data = misfits.shape
    z = states - states.mean(axis=0)
    g = misfits - misfits.mean(axis=0)
    ridge = alpha * (members - 1)
    if members <= data:
        return solve(g @ g.T + ridge * np.eye(members), g @ innovations.T, assume_a="pos").T @ z
    return innovations @ solve(g.T @ g + ridge * np.eye(data), g.T @ z, assume_a="pos")


def localised_update(
    support: Support, pairs: Pairs, states: Singles, misfits: Floats, innovations: Floats, alpha: float
) -> Floats:
    """As `update`, but each row sees only its own targets, in the pairs where its state is well filled.

    Here `misfits` and `innovations` have shape (member, state, pair).
    """
    change = np.zeros((len(innovations), states.shape[1]))
    for row in np.flatnonzero(pairs.x.any(axis=1)):
        entries = slice(support.starts[row], support.starts[row + 1])
        well_filled = pairs.x[row] > WELL_FILLED * pairs.x[row].max()
        targets, seen_pairs = np.ix_(support.targets[entries], well_filled)
        local_misfits = misfits[:, targets, seen_pairs]
        local_innovations = innovations[:, targets, seen_pairs]
        change[:, entries] = update(states[:, entries], local_misfits, local_innovations, alpha)
    return change
