"""The network's motion at a fixed c, by the Rosenbrock pair of Shampine and Reichelt (1997), known as ode23s.

The control oscillator is pulled too, at the rate -ΣF. So phases that are taken from its own obey dθ/dt = F + ΣF, which
is M dθ/dt = F with M = I - 11ᵀ/(n + 1). An implicit method is not slowed by strong couplings, or by a long wait.
"""

import math

from hpcluq.design.maths.locking.equations import Workspace, factorise, forces, solve
from hpcluq.design.maths.locking.newton import settle
from hpcluq.design.maths.locking.vectors import add, copy, distance, fill, max_norm, scale, total
from hpcluq.numerics.arrays import Floats
from hpcluq.numerics.compiled import part, passage, subroutine

RESTS, ARRIVES, DRIFTS = range(3)  # How a run can end.

# The method's constants.
GAMMA = 1.0 / (2.0 + math.sqrt(2.0))
E32 = 6.0 + math.sqrt(2.0)

# Lengths are in radians, in the maximum norm.
LONGEST_STEP = 1.0  # Over a longer one, the error of a periodic force could be missed.
STILL = 1e-4  # After a step this short, Newton's method is tried.

FIRST_DURATION = 0.3  # No phase starts faster than 2.
MOST_GROWTH = 4.0  # of the duration, from one step to the next
SAFETY = 0.85  # The next step aims this far short of the tolerance.
MOST_STEPS = 5000
# A network is taken to drift for ever once a phase has slipped this many turns, and those that a ring could take up.
SPARE_TURNS = 4.0
TURNS_PER_OSCILLATOR = 0.25


@part
def _rates(omega: Floats, a: Floats, c: float, work: Workspace) -> None:
    """Leave dθ/dt in `force`."""
    forces(omega, a, c, work)
    pull_on_control = total(work.force)
    for i in range(len(omega)):
        work.force[i] += pull_on_control


@part
def _damp(factors: Floats, shift: float, correction: Floats, x: Floats) -> None:
    """Overwrite x with (M + L/shift)⁻¹Mx, from the factors of L + shift·I and a Sherman-Morrison correction."""
    share = total(x) / (len(x) + 1)
    for i in range(len(x)):
        x[i] = shift * (x[i] - share)
    solve(factors, x)
    add(total(x), correction, x)


@passage
def _step(omega: Floats, a: Floats, c: float, duration: float, work: Workspace) -> float:
    """Move the phases on from `kept`, where `_rates` was last called.

    Returns the step's error, which is infinite if an unstable mode grows too much in that time.
    """
    correction = work.spare[0]
    k1 = work.spare[1]
    k2 = work.spare[2]
    k3 = work.spare[3]
    rates = work.force

    shift = 1.0 / (GAMMA * duration)
    if not factorise(a, shift, 0.0, work):
        return math.inf
    fill(shift / (len(omega) + 1), correction)
    solve(work.factors, correction)
    pivot = 1.0 - total(correction)
    if not pivot > 0.0:
        return math.inf
    scale(1.0 / pivot, correction)

    copy(rates, k1)
    _damp(work.factors, shift, correction, k1)
    for i in range(len(omega)):
        k3[i] = 2.0 * (rates[i] - k1[i])
        work.theta[i] += 0.5 * duration * k1[i]

    _rates(omega, a, c, work)
    for i in range(len(omega)):
        k2[i] = rates[i] - k1[i]
    _damp(work.factors, shift, correction, k2)
    for i in range(len(omega)):
        k2[i] += k1[i]
        k3[i] += E32 * (rates[i] - k2[i])
        work.theta[i] = work.kept[i] + duration * k2[i]

    _rates(omega, a, c, work)
    add(1.0, rates, k3)
    _damp(work.factors, shift, correction, k3)
    for i in range(len(omega)):
        k3[i] += k1[i] - 2.0 * k2[i]
    return duration / 6.0 * max_norm(k3)


@part
def vicinity(tolerance: float) -> float:
    """Within this of a fold, the path through it follows the null vector to about the tolerance."""
    return math.sqrt(tolerance)


@part
def _has_arrived(theta: Floats, target: Floats, null: Floats, tolerance: float) -> bool:
    """Whether the phases are near the target's, but for whole turns, and not past it along its null vector."""
    past = 0.0
    for i in range(len(theta)):
        gap = (theta[i] - target[i] + math.pi) % math.tau - math.pi
        if abs(gap) > vicinity(tolerance):
            return False
        past += gap * null[i]
    return past <= 0.0


@subroutine
def run(omega: Floats, a: Floats, c: float, target: Floats, null: Floats, tolerance: float, work: Workspace) -> int:
    """Move the phases until they arrive at the end of a branch, rest in another stable state, or drift away.

    `tolerance` bounds the error of a step.
    """
    most_slip = math.tau * (SPARE_TURNS + TURNS_PER_OSCILLATOR * len(omega))
    duration = FIRST_DURATION
    copy(work.theta, work.kept)
    _rates(omega, a, c, work)
    for _ in range(MOST_STEPS):
        error = _step(omega, a, c, duration, work)
        moved = distance(work.theta, work.kept)
        excess = max((error / tolerance) ** (1 / 3), moved / LONGEST_STEP)
        duration *= min(MOST_GROWTH, max(SAFETY / excess, 1.0 / MOST_GROWTH))
        if excess <= 1.0:
            copy(work.theta, work.kept)
            if _has_arrived(work.theta, target, null, tolerance):
                return ARRIVES
            if max_norm(work.theta) > most_slip:
                break
            if moved > STILL:
                continue
            if settle(omega, a, c, work):
                return RESTS
        copy(work.kept, work.theta)
        _rates(omega, a, c, work)
    return DRIFTS
