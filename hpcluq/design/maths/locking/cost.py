"""The locked cost of many similar networks: Newton's method from a typical one's fold, or else continuation."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from hpcluq.design.maths.locking.continuation import cost_by_continuation, plain_fold
from hpcluq.design.maths.locking.equations import Workspace, workspace
from hpcluq.design.maths.locking.newton import NEAR, find_fold
from hpcluq.design.maths.locking.slips import locks_again
from hpcluq.design.maths.locking.vectors import copy, distance
from hpcluq.numerics.arrays import Floats
from hpcluq.numerics.compiled import kernel, part

ROUNDING = 1e-14  # Frequencies that differ by less than this share are equal, and need no control.


class Folds(NamedTuple):
    c: Floats  # (network,); NaN where one has no plain fold
    theta: Floats  # (network, oscillator)
    null: Floats  # (network, oscillator)


def locked_cost(frequencies: Floats, couplings: Floats, control_frequency: float, typical: Floats) -> Floats:
    """From `couplings` of shape (sample, n, n) to costs of shape (sample,).

    The search starts from the fold of each matrix of `typical`, shape (network, n, n), in turn.
    """
    omega = frequencies - (frequencies.sum() + control_frequency) / (len(frequencies) + 1)
    scale = float(np.abs(omega).max())
    costs = np.zeros(len(couplings))
    if scale > ROUNDING * abs(control_frequency):
        starts = _typical_folds((omega / scale).tobytes(), (typical / scale).tobytes())
        _costs(omega / scale, couplings / scale, starts, workspace(len(omega)), costs)
    return scale * costs


@lru_cache(16)  # A search asks for thousands of small batches of one class of networks. Bytes can be a key.
def _typical_folds(omega_bytes: bytes, typical_bytes: bytes) -> Folds:
    omega = np.frombuffer(omega_bytes).copy()
    n = len(omega)
    typical = np.frombuffer(typical_bytes).reshape(-1, n, n).copy()
    folds = Folds(c=np.empty(len(typical)), theta=np.empty((len(typical), n)), null=np.empty((len(typical), n)))
    for network, a in enumerate(typical):
        work = workspace(n)
        folds.c[network] = plain_fold(omega, a, work)
        folds.theta[network] = work.theta
        folds.null[network] = work.null
    return folds


@part
def _cost(omega: Floats, a: Floats, starts: Folds, work: Workspace) -> float:
    for start in range(len(starts.c)):
        if not starts.c[start] > 0.0:
            continue
        copy(starts.theta[start], work.theta)
        copy(starts.null[start], work.null)
        c = find_fold(omega, a, starts.c[start], work)
        on_the_same_branch = c > 0.0 and distance(work.theta, starts.theta[start]) < NEAR
        if on_the_same_branch and not locks_again(omega, a, c, work):
            return c
    c, _ = cost_by_continuation(omega, a, work)
    return c


@kernel
def _costs(omega: Floats, couplings: Floats, starts: Folds, work: Workspace, out: Floats) -> None:
    for sample in range(len(out)):
        out[sample] = _cost(omega, couplings[sample], starts, work)
