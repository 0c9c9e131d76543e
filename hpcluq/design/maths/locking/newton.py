"""Newton's method, for a locked state at a given c, and for the fold at which that state ends."""

import math

from hpcluq.design.maths.locking.equations import Workspace, linearise, solve
from hpcluq.design.maths.locking.vectors import copy, dot
from hpcluq.numerics.arrays import Floats
from hpcluq.numerics.compiled import part, subroutine

MOST_STEPS = 12  # From a good start it takes three or four.
NEAR = 0.7  # A root further than this many radians from its start may be on another branch.
# After a longer step the iteration is taken to diverge.
LONGEST_FOLD_STEP = 1.0  # in the maximum norm
LONGEST_SQUARED_STEP = 0.5
LAST_FOLD_STEP = 1e-5  # The error that is left is about the square of this.
# A state is locked when |F|² is below the first times min(c², 1), plus the second, which is rounding.
SQUARED_FORCE = 1e-20
SQUARED_ROUNDING = 1e-28


@subroutine
def settle(omega: Floats, a: Floats, c: float, work: Workspace) -> bool:
    """Newton's method on the phases alone. True if it finds a stable state nearby; `null` is then its drift with c."""
    step = work.sides[0]
    drift = work.sides[1]
    for _ in range(MOST_STEPS):
        linearise(omega, a, c, work)
        copy(work.force, step)
        copy(work.sin, drift)
        stable = solve(work, 0.0)
        if not (stable and dot(step, step) < LONGEST_SQUARED_STEP):
            return False
        for i in range(len(omega)):
            work.theta[i] += step[i]
        if dot(work.force, work.force) < SQUARED_FORCE * min(c * c, 1.0) + SQUARED_ROUNDING:
            length = math.sqrt(dot(drift, drift))
            for i in range(len(omega)):
                work.null[i] = drift[i] / length
            return True
    return False


@part
def _fold_gradient(a: Floats, c: float, work: Workspace) -> tuple[float, float, float, float]:
    """The derivatives of g, dg = wᵀ dL w, as the phases move along each of the solutions p, q and w, and by c."""
    p = work.sides[0]
    q = work.sides[1]
    w = work.sides[2]
    g_p = 0.0
    g_q = 0.0
    g_w = 0.0
    g_c = 0.0
    for i in range(len(w)):
        slope = -c * work.sin[i] * w[i] ** 2
        g_p += slope * p[i]
        g_q += slope * q[i]
        g_w += slope * w[i]
        g_c += work.cos[i] * w[i] ** 2
        for j in range(i):
            slope = a[i, j] * (work.sin[j] * work.cos[i] - work.cos[j] * work.sin[i]) * (w[i] - w[j]) ** 2
            g_p += slope * (p[i] - p[j])
            g_q += slope * (q[i] - q[j])
            g_w += slope * (w[i] - w[j])
    return g_p, g_q, g_w, g_c


@subroutine
def find_fold(omega: Floats, a: Floats, c: float, work: Workspace) -> float:
    """Newton's method on the phases and c together, with a minimally extended system. Returns the fold's c, or NaN.

    With v = `null`, M = L + vvᵀ and w = M⁻¹v, the number g = 1 - v·w is zero just where L is singular. That M is
    positive definite verifies that every other mode is stable.
    """
    p = work.sides[0]  # M⁻¹F
    q = work.sides[1]  # M⁻¹ sin θ
    w = work.sides[2]
    for _ in range(MOST_STEPS):
        linearise(omega, a, c, work)
        copy(work.force, p)
        copy(work.sin, q)
        copy(work.null, w)
        if not solve(work, 1.0):
            break
        g_p, g_q, g_w, g_c = _fold_gradient(a, c, work)
        g = 1.0 - dot(work.null, w)
        v_p = dot(work.null, p)
        v_q = dot(work.null, q)

        # The step in θ is p - q·dc + w·along. It must be consistent with along = v·step, and bring g to zero.
        determinant = v_q * g_w - g * (g_c - g_q)
        dc = (v_p * g_w + g * (g + g_p)) / determinant
        along = -(v_q * (g + g_p) + v_p * (g_c - g_q)) / determinant
        per_length = 1.0 / math.sqrt(dot(w, w))
        moved = 0.0
        for i in range(len(w)):
            step = p[i] - q[i] * dc + w[i] * along
            work.theta[i] += step
            work.null[i] = w[i] * per_length
            moved = max(moved, abs(step))
        c += dc

        if not (moved < LONGEST_FOLD_STEP and c > 0.0):
            break
        if moved < LAST_FOLD_STEP and abs(dc) < LAST_FOLD_STEP * c:
            if v_q * g_w < 0.0:  # The stable side of the fold is that of larger c.
                return c
            break
    return math.nan
