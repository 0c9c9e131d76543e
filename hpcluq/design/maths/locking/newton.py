"""Newton's method, for a locked state at a given c, and for the fold at which that state ends."""

import math

from hpcluq.design.maths.locking.equations import Workspace, factorise, forces, solve
from hpcluq.design.maths.locking.vectors import add, copy, dot, max_norm, scale
from hpcluq.numerics.arrays import Floats
from hpcluq.numerics.compiled import part, subroutine

MOST_STEPS = 12  # From a good start it takes three or four.
# Lengths are in radians, in the maximum norm.
NEAR = 0.7  # A root further than this from its start may be on another branch.
LONGEST_FOLD_STEP = 1.0  # After a longer one the iteration is taken to diverge.
LAST_STEP = 1e-5  # The error that is left is about the square of this.


@subroutine
def settle(omega: Floats, a: Floats, c: float, work: Workspace) -> bool:
    """Newton's method on the phases alone. True if it finds a stable state nearby; `null` is then its drift with c."""
    step = work.force
    for _ in range(MOST_STEPS):
        forces(omega, a, c, work)
        if not factorise(a, 0.0, 0.0, work):
            break
        solve(work.factors, step)
        moved = max_norm(step)
        if not moved < NEAR:
            break
        add(1.0, step, work.theta)
        if moved < LAST_STEP:
            for i in range(len(omega)):
                work.null[i] = math.sin(work.theta[i])
            solve(work.factors, work.null)
            scale(1.0 / math.sqrt(dot(work.null, work.null)), work.null)
            return True
    return False


@part
def _fold_gradient(a: Floats, c: float, work: Workspace) -> tuple[float, float, float, float]:
    """The derivatives of g, dg = wᵀ dL w, as the phases move along each of the solutions p, q and w, and by c."""
    p = work.spare[0]
    q = work.spare[1]
    w = work.spare[2]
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
    p = work.spare[0]  # M⁻¹F
    q = work.spare[1]  # M⁻¹ sin θ
    w = work.spare[2]
    for _ in range(MOST_STEPS):
        forces(omega, a, c, work)
        if not factorise(a, 0.0, 1.0, work):
            break
        copy(work.force, p)
        copy(work.sin, q)
        copy(work.null, w)
        solve(work.factors, p)
        solve(work.factors, q)
        solve(work.factors, w)
        g_p, g_q, g_w, g_c = _fold_gradient(a, c, work)
        g = 1.0 - dot(work.null, w)
        v_p = dot(work.null, p)
        v_q = dot(work.null, q)

        # The step in θ is p - q·dc + w·along. It must be consistent with along = v·step, and bring g to zero.
        determinant = v_q * g_w - g * (g_c - g_q)
        dc = (v_p * g_w + g * (g + g_p)) / determinant
        along = -(v_q * (g + g_p) + v_p * (g_c - g_q)) / determinant
        per_length = math.copysign(1.0, v_q) / math.sqrt(dot(w, w))
        moved = 0.0
        for i in range(len(w)):
            step = p[i] - q[i] * dc + w[i] * along
            work.theta[i] += step
            work.null[i] = w[i] * per_length
            moved = max(moved, abs(step))
        c += dc

        if not (moved < LONGEST_FOLD_STEP and c > 0.0):
            break
        if moved < LAST_STEP and abs(dc) < LAST_STEP * c:
            if v_q * g_w < 0.0:  # The stable side of the fold is that of larger c.
                return c
            break
    return math.nan
