"""Following a state that sinks below the absolute tolerance and grows back, as a population that crashes does.

Down there the state has lost its relative accuracy, and growth multiplies the error back up. So the member is solved
again with a lower tolerance for that state, and again until the tolerance lies below the trough. If the first lowering
changes nothing, as when a dose refills an empty compartment, the first answer stands.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hpcluq.models.batch import Batch
from hpcluq.numerics.arrays import Floats, Ints, Mask

REGROWTH = 100.0  # A trough counts once the state has grown to this many times its size there,
ABOVE_NOISE = 1000.0  # and to this many times the first `atol`, about which a vanished state hovers.
EMERGING = 0.01  # of the span. For this long after a state was exactly zero, it is small only because it is new.
ALLOWED_LOSS = 100.0  # times rtol: the relative error that a step in a trough may have
PROBE = 1e-3  # The first lowering is slight, as most members then prove right, and rounding limits some.
MARGIN = 1e-3  # Later ones allow for a trough this much deeper than the one that was seen.
LEAST_ATOL = 1e-300
SAME_VALUES = 1000.0  # times the tolerance at a channel's largest value
SAME_RETURNS = 1e-3  # of the span
WRONG = 0.01  # of a channel's largest value. An answer that changed so much can't stand until it is confirmed.


class Attempt(NamedTuple):
    batch: Batch
    troughs: Floats  # (member, state): the least size from which it grew back; infinity for none, and 0 if unknown
    returns: Floats  # (member, state): the sum of the times at which it did, as fractions of the span
    gave_up: Mask  # (member,): whether it failed for want of steps


def follow_troughs(solve: Callable[[Ints, Floats], Attempt], first_atol: Floats, rtol: float) -> Batch:
    """`solve(rows, atol)` solves some of the members, with a tolerance for each (row, state)."""
    rows = np.arange(len(first_atol))
    batch, troughs, returns, _ = solve(rows, first_atol)
    atol = first_atol.copy()
    is_doubted = np.zeros(len(atol), bool)
    while True:
        is_lost = atol > ALLOWED_LOSS * rtol * troughs
        rows = rows[is_lost[rows].any(axis=1)]
        is_hopeless = (is_lost[rows] & (atol[rows] <= LEAST_ATOL)).any(axis=1)
        _give_up(batch, rows[is_hopeless])
        rows = rows[~is_hopeless]
        if len(rows) == 0:
            return batch
        atol[rows] = np.where(is_lost[rows], _lowered(atol[rows], first_atol[rows], troughs[rows], rtol), atol[rows])
        finer = solve(rows, atol[rows])

        noise = SAME_VALUES * first_atol[rows].max(axis=1)
        change = _relative_change(batch.series[rows], finer.batch.series, noise)
        counts = is_doubted[rows] | ~finer.gave_up
        has_changed = counts & (change > SAME_VALUES * rtol)
        # Sparse output times may all miss a return that came too soon.
        has_shifted = counts & (is_lost[rows] & (np.abs(finer.returns - returns[rows]) > SAME_RETURNS)).any(axis=1)
        is_held_down = counts & (finer.troughs == 0).any(axis=1)
        _replace(batch, rows[has_changed], finer.batch.take(np.flatnonzero(has_changed)))
        is_doubted[rows] |= change > WRONG
        troughs[rows] = finer.troughs
        returns[rows] = finer.returns
        rows = rows[has_changed | has_shifted | is_held_down]


def _lowered(atol: Floats, first_atol: Floats, troughs: Floats, rtol: float) -> Floats:
    """The next tolerances. After the probe, each round goes twice as many decades deep."""
    is_probe = (atol == first_atol) & (troughs > 0)
    deeper = MARGIN * rtol * troughs * (atol / first_atol)
    return np.maximum(np.where(is_probe, PROBE * atol, deeper), LEAST_ATOL)


def _relative_change(coarse: Floats, finer: Floats, noise: Floats) -> Floats:
    """Beyond its `noise`, for each member of two sets of series (member, time, channel). A failure's is infinite."""
    excess = np.abs(finer - coarse).max(axis=1) - noise[:, None]
    size = np.abs(finer).max(axis=1) + noise[:, None]
    with np.errstate(over="ignore"):
        return np.nan_to_num((excess / size).max(axis=1), nan=np.inf)


def _replace(batch: Batch, rows: Ints, finer: Batch) -> None:
    batch.series[rows] = finer.series
    for row in rows.tolist():
        batch.failures.pop(row, None)
    for place, reason in finer.failures.items():
        batch.failures[int(rows[place])] = reason


def _give_up(batch: Batch, rows: Ints) -> None:
    batch.series[rows] = np.nan
    for row in rows.tolist():
        batch.failures[row] = "a state grows back from too near zero to be followed; solve for its logarithm"


def troughs_among(states: Floats, atol: Floats) -> Floats:
    """The troughs (state,) that show in a member's `states` (time, state), for a solver that hides its steps."""
    sizes = np.abs(states)
    sizes = np.maximum(sizes[1:], sizes[:-1])  # A state that only crosses zero is not small at both ends of a step.
    lowest = np.minimum.accumulate(np.where(sizes > 0, sizes, np.inf))
    has_regrown = (sizes > REGROWTH * lowest) & (sizes > ABOVE_NOISE * atol)
    return np.where(has_regrown, lowest, np.inf).min(axis=0, initial=np.inf)
