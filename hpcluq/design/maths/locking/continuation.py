"""Natural-parameter continuation: follow the locked state down from a strong control. It is slow, but sure."""

import math

from hpcluq.design.maths.locking.equations import Workspace
from hpcluq.design.maths.locking.newton import NEAR, find_fold, settle
from hpcluq.design.maths.locking.slips import BEYOND, locks_again
from hpcluq.design.maths.locking.vectors import copy, distance
from hpcluq.numerics.arrays import Floats
from hpcluq.numerics.compiled import kernel, subroutine

STRONG = 4.0  # With |ω| at most 1, this control holds every phase near 0.
NO_CONTROL = 1e-9  # A smaller c counts as none.
BRANCHES_PER_OSCILLATOR = 4  # A bound on how often a network can slip and lock again.

# A step lowers c by a share of itself, which grows after a success and shrinks after a failure.
FIRST_SHARE = 0.5
LARGEST_SHARE = 0.9
SMALLEST_SHARE = 1e-10
# Once it is this small the fold is close, and Newton's method is given one try at it.
POLISH_SHARE = 2e-3
POLISH_LOWEST = 0.98  # The fold must then be above this share of c,
POLISH_DISTANCE = 0.3  # and within this many radians.


@subroutine
def _follow(omega: Floats, a: Floats, c: float, work: Workspace) -> float:
    """Lower c from the stable state in `theta` until that state ends. Returns that c, and leaves the last state."""
    copy(work.theta, work.stable)
    share = FIRST_SHARE
    polished = False
    while share > SMALLEST_SHARE and c > NO_CONTROL:
        lowered = c * (1.0 - share)
        if settle(omega, a, lowered, work) and distance(work.theta, work.stable) < NEAR:
            c = lowered
            share = min(1.5 * share, LARGEST_SHARE)
            copy(work.theta, work.stable)
            continue
        share *= 0.25
        copy(work.stable, work.theta)
        if share < POLISH_SHARE and not polished and settle(omega, a, c, work):
            polished = True
            fold = find_fold(omega, a, c, work)
            if POLISH_LOWEST * c < fold <= c and distance(work.theta, work.stable) < POLISH_DISTANCE:
                return fold
            copy(work.stable, work.theta)
    if c > NO_CONTROL:
        return c
    return 0.0


@subroutine
def cost_by_continuation(omega: Floats, a: Floats, work: Workspace) -> tuple[float, bool]:
    """The cost, and whether one branch of states was all that it took."""
    for i in range(len(omega)):
        work.theta[i] = 0.0
    settle(omega, a, STRONG, work)
    c = _follow(omega, a, STRONG, work)
    for branches in range(1, BRANCHES_PER_OSCILLATOR * len(omega)):
        if not locks_again(omega, a, c, work):
            return c, branches == 1
        c = _follow(omega, a, c * BEYOND, work)
    return c, False


@kernel
def plain_fold(omega: Floats, a: Floats, work: Workspace) -> float:
    """The c of the fold, whose phases and null vector are left in `work`. NaN unless the first branch ends in one."""
    c, one_branch = cost_by_continuation(omega, a, work)
    if one_branch and c > 0.0:
        return find_fold(omega, a, c, work)
    return math.nan
