"""How a fold's c responds when one coupling changes, for every coupling at once, by perturbation theory.

A fold is the least c subject to F = 0. So c is a stationary value of the Lagrangian c + λ·F, whose multipliers λ are
the null vector over v·sin θ. Raising aᵢⱼ by δ adds -δ y sin x to that, where x = θᵢ - θⱼ and y = λᵢ - λⱼ, which is
the change in c to first order. But a coupling's range may be wide, and c may fall over it and then rise. One step of
Newton's method shows that, and Woodbury's identity gives each pair's step from one inverse of the Hessian.
"""

from functools import cache

import numpy as np

from hpcluq.numerics.arrays import Floats, Ints


@cache
def pairs(n: int) -> tuple[Ints, Ints]:
    """The two oscillators of each coupling above the diagonal, row by row."""
    first, second = np.triu_indices(n, 1)
    return first, second


def response(a: Floats, c: float, theta: Floats, null: Floats, pair: Ints, change: Floats) -> tuple[Floats, Floats]:
    """The first-order change in c, and Newton's correction to it, when each `pair`'s coupling alone has its `change`.

    These two and the results have shape (move,). A fold that is not simple raises `LinAlgError`.
    """
    n = len(theta)
    multipliers = null / (null @ np.sin(theta))
    inverse = np.asarray(np.linalg.inv(_hessian(a, c, theta, multipliers)), float)
    i = pairs(n)[0][pair]
    j = pairs(n)[1][pair]

    def across(block: Floats) -> Floats:
        return block[i, i] + block[j, j] - block[i, j] - block[j, i]

    # The inverse, as it acts on x and y.
    xx = across(inverse[:n, :n])
    xy = across(inverse[:n, n:-1])
    yy = across(inverse[n:-1, n:-1])

    # The added term's derivatives. That by y twice is zero.
    x = theta[i] - theta[j]
    y = multipliers[i] - multipliers[j]
    by_y = -change * np.sin(x)
    by_xy = -change * np.cos(x)
    by_x = y * by_xy
    by_xx = -y * by_y

    # With S the inverse, and g and H the derivatives, the correction is -gᵀ(S⁻¹ + H)⁻¹g / 2.
    determinant = xx * yy - xy**2
    plain = xx * by_x**2 + 2 * xy * by_x * by_y + yy * by_y**2
    crossed = by_xx * by_y**2 - 2 * by_xy * by_x * by_y
    stiffening = 1 + xx * by_xx + 2 * xy * by_xy - determinant * by_xy**2
    return y * by_y, -0.5 * (plain + determinant * crossed) / stiffening


def _hessian(a: Floats, c: float, theta: Floats, multipliers: Floats) -> Floats:
    """The Lagrangian's, by θ, λ and c in that order. Shape (2n + 1, 2n + 1)."""
    n = len(theta)
    sin = np.sin(theta)
    cos = np.cos(theta)
    springs = a * (cos[:, None] * cos + sin[:, None] * sin)
    bends = a * (sin[:, None] * cos - cos[:, None] * sin) * (multipliers[:, None] - multipliers)
    hessian = np.zeros((2 * n + 1, 2 * n + 1))
    hessian[:n, :n] = np.diag(bends.sum(axis=1) + c * multipliers * sin) - bends
    hessian[:n, n:-1] = hessian[n:-1, :n] = springs - np.diag(springs.sum(axis=1) + c * cos)
    hessian[-1, :n] = hessian[:n, -1] = -multipliers * cos
    hessian[-1, n:-1] = hessian[n:-1, -1] = -sin
    return hessian
