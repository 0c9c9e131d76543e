"""Past a fold, a sparse network may slip by a turn and lock again in a twisted state. Its dynamics tell."""

import math

from hpcluq.design.maths.locking.equations import Workspace, linearise, solve
from hpcluq.design.maths.locking.newton import settle
from hpcluq.design.maths.locking.vectors import copy, distance, distance_on_circle, dot, max_norm, total
from hpcluq.numerics.arrays import Floats
from hpcluq.numerics.compiled import part, subroutine

BEYOND = 1.0 - 1e-4  # The share of a fold's c at which the dynamics are run.
NUDGE = 0.3  # Radians along the null vector, to skip the slow passage just past the fold.
STRIDE = 0.3  # The most that a phase may move in one step, in radians.
MOST_STEPS = 1000
MOST_SLIP = 3.0 * math.tau  # A network that has slipped so far is taken to drift for ever.
AT_REST = 1e-14  # |F|², below which Newton's method takes over


@part
def _is_dense(a: Floats) -> bool:
    """Whether every oscillator is tied about evenly to most others. Twisted states need long, loose loops.

    (Σa)²/Σa², over an oscillator's couplings, is the effective number of its neighbours.
    """
    for i in range(len(a)):
        strength = total(a[i]) - a[i, i]
        squares = dot(a[i], a[i]) - a[i, i] ** 2
        if strength**2 <= 0.5 * (len(a) - 1) * squares:
            return False
    return True


@subroutine
def _flow(omega: Floats, a: Floats, c: float, rate: float, work: Workspace) -> float:
    """One linearly implicit Euler step, of at most 1 / `rate` in time and STRIDE in phase. Returns the next rate."""
    step = work.sides[0]
    while rate < math.inf:
        linearise(omega, a, c, work)
        copy(work.force, step)
        for i in range(len(omega)):
            work.matrix[i, i] += rate
        if solve(work, 0.0) and max_norm(step) <= STRIDE:
            for i in range(len(omega)):
                work.theta[i] += step[i]
            return rate * max(1.3 * max_norm(step) / STRIDE, 0.5)  # Aim short of STRIDE, and at most double the step.
        rate *= 2.0
    return rate


@subroutine
def _comes_to_rest(omega: Floats, a: Floats, c: float, work: Workspace) -> bool:
    """Run the dynamics from the fold until they rest, come round to that fold again, or have slipped a few turns."""
    copy(work.theta, work.fold)
    for i in range(len(omega)):
        work.theta[i] += NUDGE * work.null[i]
    rate = 0.5
    for _ in range(MOST_STEPS):
        rate = _flow(omega, a, c * BEYOND, rate, work)
        slipped = distance(work.theta, work.fold)
        if slipped > MOST_SLIP:
            break
        if slipped > math.pi and distance_on_circle(work.theta, work.fold) < STRIDE:
            break
        if dot(work.force, work.force) < AT_REST and settle(omega, a, c * BEYOND, work):
            return True
    copy(work.fold, work.theta)
    return False


@part
def locks_again(omega: Floats, a: Floats, c: float, work: Workspace) -> bool:
    """Whether the network finds another stable state just below the fold at c, whose phases are in `theta`.

    If so `theta` becomes that state, and otherwise it stays. Dense networks, the usual kind, are spared the dynamics.
    """
    if not c > 0.0 or _is_dense(a):
        return False
    return _comes_to_rest(omega, a, c, work)
