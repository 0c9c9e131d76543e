"""Greedy choice of the measurements that together remove the most variance."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hpcluq.monitoring.maths.information import Measurement, Samples, variance_removed
from hpcluq.numerics.arrays import Floats

SCREENING_TRIALS = 128  # Candidates share their trials, so these few order them well enough to find the leaders.
SHORTLIST = 32  # The leaders, which then get all the trials.


@dataclass(frozen=True)
class Choice:
    alone: Floats  # (candidate, parameter): the share of the variance that each removes by itself
    chosen: list[int]  # best first
    together: Floats  # (choice, parameter): the share that each removes with those before it


def choose(candidates: Sequence[Measurement], samples: Samples, count: int) -> Choice:
    """Each is picked for the mean share over the parameters, given those picked before."""
    alone = np.array([variance_removed(candidate, samples) for candidate in candidates])
    chosen = [int(alone.mean(axis=1).argmax())]
    together = [alone[chosen[0]]]
    known = candidates[chosen[0]]
    while len(chosen) < min(count, len(candidates)):
        remaining = [index for index in range(len(candidates)) if index not in chosen]
        if len(remaining) > SHORTLIST:
            rough = [variance_removed(known + candidates[index], samples, SCREENING_TRIALS) for index in remaining]
            leaders = np.argsort(-np.mean(rough, axis=1), kind="stable")[:SHORTLIST]
            remaining = [remaining[place] for place in sorted(leaders)]
        shares = np.array([variance_removed(known + candidates[index], samples) for index in remaining])
        best = int(shares.mean(axis=1).argmax())
        chosen.append(remaining[best])
        together.append(shares[best])
        known += candidates[chosen[-1]]
    # More data never tell less, so an estimate that falls is raised to the one before it.
    return Choice(alone, chosen, np.maximum.accumulate(together))
