"""Which stable states the network reaches from θ = 0, as c falls.

One with long, loose loops may slip by a turn past a fold, and lock again in a twisted state. And a state may be stable
though θ = 0 leads elsewhere. So each branch is checked by running the dynamics: to its end, and on from there.
"""

from hpcluq.design.maths.locking.continuation import NO_CONTROL, STRONG, follow
from hpcluq.design.maths.locking.dynamics import ARRIVES, RESTS, run, vicinity
from hpcluq.design.maths.locking.equations import Ends, Workspace
from hpcluq.design.maths.locking.vectors import add, copy, dot, fill, total
from hpcluq.numerics.arrays import Floats
from hpcluq.numerics.compiled import part, passage

FIRST, LAST = range(2)  # The rows of a network's `Ends`: the branch of a strong control, and the last that it reaches.
BEYOND = 1.0 - 1e-4  # The share of a fold's c at which the dynamics are run on.
TOLERANCES = (4e-2, 1e-3)  # Radians a step. The first shows that the first fold is the cost, as it mostly is.
SAME_END = 1e-6  # Two states are on one branch if the c of their ends differs by less than this.
BISECTIONS = 16  # They find the edge of a basin more closely than the dynamics are known.
BRANCHES_PER_OSCILLATOR = 4  # A bound on how often a network can slip and lock again.


@part
def is_dense(a: Floats) -> bool:
    """Whether every oscillator is tied about evenly to most others, which leaves no room for a twisted state.

    (Σa)²/Σa², over an oscillator's couplings, is the effective number of its neighbours.
    """
    for i in range(len(a)):  # noqa: SIM110
        if total(a[i]) ** 2 <= 0.5 * (len(a) - 1) * dot(a[i], a[i]):
            return False
    return True


@part
def record(c: float, work: Workspace, ends: Ends, row: int) -> None:
    ends.c[row] = c
    copy(work.theta, ends.theta[row])
    copy(work.null, ends.null[row])


@passage
def _highest_miss(omega: Floats, a: Floats, reached: float, ends: Ends, tolerance: float, work: Workspace) -> float:
    """The c below which θ = 0 no longer leads to the last branch, as it does at `reached`; 0 if it does to the end."""
    end = ends.c[LAST]
    missed = 0.0
    c = max(end, NO_CONTROL)
    for _ in range(1 + BISECTIONS):
        fill(0.0, work.theta)
        outcome = run(omega, a, c, ends.theta[LAST], ends.null[LAST], tolerance, work)
        if outcome == RESTS and abs(follow(omega, a, c, work) - end) <= SAME_END:
            outcome = ARRIVES
        if outcome != ARRIVES:
            missed = c
        elif missed == 0.0:
            break
        else:
            reached = c
        c = 0.5 * (missed + reached)
    return missed


@passage
def _descend(omega: Floats, a: Floats, ends: Ends, tolerance: float, work: Workspace) -> float:
    """Go down from the first branch, and from each that follows it, with the one in hand in LAST."""
    ends.c[LAST] = ends.c[FIRST]
    copy(ends.theta[FIRST], ends.theta[LAST])
    copy(ends.null[FIRST], ends.null[LAST])
    reached = STRONG
    for _ in range(BRANCHES_PER_OSCILLATOR * len(omega)):
        lowest = _highest_miss(omega, a, reached, ends, tolerance, work)
        if lowest > 0.0:
            reached = lowest
            fill(0.0, work.theta)
        elif ends.c[LAST] > 0.0:
            lowest = ends.c[LAST]
            reached = lowest * BEYOND
            copy(ends.theta[LAST], work.theta)
            add(vicinity(tolerance), ends.null[LAST], work.theta)  # This skips the slow passage past the fold.
        else:
            return 0.0
        if run(omega, a, reached, ends.theta[LAST], ends.null[LAST], tolerance, work) != RESTS:
            return lowest
        record(follow(omega, a, reached, work), work, ends, LAST)
    return reached


@passage
def lowest_reached(omega: Floats, a: Floats, ends: Ends, work: Workspace) -> float:
    """The c below which θ = 0 first leads to no locked state, from the end of the FIRST branch."""
    for tolerance in TOLERANCES:
        c = _descend(omega, a, ends, tolerance, work)
        if c == ends.c[FIRST]:
            break
    return c
