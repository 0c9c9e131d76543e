"""Natural-parameter continuation: follow the locked state down from a strong control. It is slow, but sure."""

from hpcluq.design.maths.locking.equations import Workspace
from hpcluq.design.maths.locking.newton import NEAR, find_fold, settle
from hpcluq.design.maths.locking.vectors import copy, distance, fill
from hpcluq.numerics.arrays import Floats
from hpcluq.numerics.compiled import subroutine

STRONG = 4.0  # With |ω| at most 1, this control holds every phase near 0.
NO_CONTROL = 1e-9  # A smaller c counts as none.

# A step lowers c by a share of itself, which grows after a success and shrinks after a failure.
FIRST_SHARE = 0.5
LARGEST_SHARE = 0.9
SMALLEST_SHARE = 1e-10
# Once it is this small the fold is close, and Newton's method is given one try at it.
POLISH_SHARE = 2e-3
POLISH_LOWEST = 0.98  # The fold must then be above this share of c,
POLISH_DISTANCE = 0.3  # and within this many radians.


@subroutine
def follow(omega: Floats, a: Floats, c: float, work: Workspace) -> float:
    """Lower c from the stable state in `theta` until that state ends. Returns that c, and leaves the last state."""
    copy(work.theta, work.kept)
    share = FIRST_SHARE
    polished = False
    while share > SMALLEST_SHARE and c > NO_CONTROL:
        lowered = c * (1.0 - share)
        if settle(omega, a, lowered, work) and distance(work.theta, work.kept) < NEAR:
            c = lowered
            share = min(1.5 * share, LARGEST_SHARE)
            copy(work.theta, work.kept)
            continue
        share *= 0.25
        copy(work.kept, work.theta)
        if share < POLISH_SHARE and not polished and settle(omega, a, c, work):
            polished = True
            fold = find_fold(omega, a, c, work)
            if POLISH_LOWEST * c < fold <= c and distance(work.theta, work.kept) < POLISH_DISTANCE:
                return fold
            copy(work.kept, work.theta)
    if c > NO_CONTROL:
        return c
    fill(0.0, work.null)
    return 0.0
