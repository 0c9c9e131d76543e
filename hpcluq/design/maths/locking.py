"""The least control strength c at which a Kuramoto network has a stable phase-locked state.

With the control oscillator's phase pinned at 0, and frequencies ω taken about the mean of all, a locked state solves

    Fᵢ = ωᵢ + Σⱼ aᵢⱼ sin(θⱼ - θᵢ) - c sin θᵢ = 0,

and is stable where L = -∂F/∂θ is positive definite. As c falls, the state ends in a fold, where L has a null vector.
Newton's method finds the fold from a neighbour's in a few steps. A root that can't be verified is found again by
following the state down from a large c.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from hpcluq.numerics.arrays import Floats
from hpcluq.numerics.compiled import kernel, part, subroutine

ZERO = 1e-9  # A smaller c counts as none. The rates are scaled to be about 1.
NEAR = 0.7  # A root further than this many radians from its start may be on another branch.
BEYOND = 1.0 - 1e-4
FLOW_STEPS, STRIDE = 1000, 0.3


class Space(NamedTuple):
    """Working vectors, by oscillator."""

    theta: Floats
    null: Floats  # a unit guess at L's null vector
    sin: Floats
    cos: Floats
    force: Floats  # F
    factor: Floats  # L, and then its LDLᵀ factors
    sides: Floats  # (3, oscillator): right-hand sides, and then solutions
    stable: Floats  # the phases of the last stable state
    fold: Floats  # the phases of the last fold


class Folds(NamedTuple):
    c: Floats  # NaN where a network has no plain fold
    theta: Floats  # (fold, oscillator)
    null: Floats


def locked_cost(frequencies: Floats, couplings: Floats, control_frequency: float, typical: Floats) -> Floats:
    """For `couplings` of shape (sample, n, n). The search starts from the fold of each `typical` matrix in turn."""
    omega = frequencies - (frequencies.sum() + control_frequency) / (len(frequencies) + 1)
    scale, out = float(np.abs(omega).max()), np.zeros(len(couplings))
    if scale > 1e-14 * abs(control_frequency):
        starts = _typical_folds((omega / scale).tobytes(), (typical / scale).tobytes())
        _costs(omega / scale, couplings / scale, starts, _space(len(omega)), out)
    return scale * out


def _space(n: int) -> Space:
    return Space._make(np.zeros(shape) for shape in [n, n, n, n, n, (n, n), (3, n), n, n])


@lru_cache(16)
def _typical_folds(omega: bytes, typical: bytes) -> Folds:
    frequencies, folds = np.frombuffer(omega).copy(), []
    for a in np.frombuffer(typical).reshape(-1, len(frequencies), len(frequencies)).copy():
        space = _space(len(frequencies))
        folds.append((_plain_fold(frequencies, a, space), space.theta, space.null))
    return Folds._make(map(np.array, zip(*folds, strict=True)))


@part
def _copy(source: Floats, target: Floats) -> None:
    for i in range(len(source)):
        target[i] = source[i]


@part
def _dot(x: Floats, y: Floats) -> float:
    total = 0.0
    for i in range(len(x)):
        total += x[i] * y[i]
    return total


@part
def _total(x: Floats) -> float:
    total = 0.0
    for value in x:
        total += value
    return total


@part
def _longest(x: Floats) -> float:
    largest = 0.0
    for value in x:
        largest = max(largest, abs(value))
    return largest


@part
def _distance(x: Floats, y: Floats) -> float:
    largest = 0.0
    for i in range(len(x)):
        largest = max(largest, abs(x[i] - y[i]))
    return largest


@subroutine
def _linearise(omega: Floats, a: Floats, c: float, s: Space) -> None:
    """F, and the lower triangle of L, at the current phases."""
    for i in range(len(omega)):
        s.sin[i], s.cos[i] = math.sin(s.theta[i]), math.cos(s.theta[i])
    for i in range(len(omega)):
        force, diagonal = omega[i] - c * s.sin[i], c * s.cos[i]
        for j in range(i):
            pull = a[i, j] * (s.sin[j] * s.cos[i] - s.cos[j] * s.sin[i])
            spring = a[i, j] * (s.cos[j] * s.cos[i] + s.sin[j] * s.sin[i])
            force, diagonal = force + pull, diagonal + spring
            s.force[j] -= pull
            s.factor[j, j] += spring
            s.factor[i, j] = -spring
        s.force[i], s.factor[i, i] = force, diagonal


@subroutine
def _solve(s: Space, lift: float) -> bool:
    """Overwrite the sides with (L + lift·vvᵀ)⁻¹ times them, where v is `null`. False if it is not definite."""
    m, b, n = s.factor, s.sides, len(s.theta)
    for i in range(n):  # The factor's rows go above the diagonal; below it they are kept times their pivots.
        for j in range(i + 1):
            entry = m[i, j] + lift * s.null[i] * s.null[j]
            for k in range(j):
                entry -= m[i, k] * m[k, j]
            m[j, i], m[i, j] = entry * m[j, j], entry
        if not m[i, i] > 0.0:
            return False
        m[i, i] = 1.0 / m[i, i]
        for k in range(i):
            for side in range(3):
                b[side, i] -= m[k, i] * b[side, k]
    for i in range(n - 1, -1, -1):
        for side in range(3):
            b[side, i] *= m[i, i]
        for k in range(i + 1, n):
            for side in range(3):
                b[side, i] -= m[i, k] * b[side, k]
    return True


@subroutine
def _fold(omega: Floats, a: Floats, c: float, s: Space) -> float:
    """Newton's method on the phases and c together. Returns the fold's c, or NaN.

    With M = L + vvᵀ and w = M⁻¹v, the number g = 1 - v·w is zero just where L is singular, and dg = wᵀ dL w. That M is
    positive definite verifies that every other mode is stable. The last sign verifies that the stable side is above.
    """
    p, q, w = s.sides[0], s.sides[1], s.sides[2]
    for _ in range(12):
        _linearise(omega, a, c, s)
        _copy(s.force, p)
        _copy(s.sin, q)
        _copy(s.null, w)
        if not _solve(s, 1.0):
            break
        gp = gq = gw = gc = 0.0  # The gradient of g along p, q, w and c.
        for i in range(len(w)):
            slope = -c * s.sin[i] * w[i] ** 2
            gp, gq, gw, gc = gp + slope * p[i], gq + slope * q[i], gw + slope * w[i], gc + s.cos[i] * w[i] ** 2
            for j in range(i):
                slope = a[i, j] * (s.sin[j] * s.cos[i] - s.cos[j] * s.sin[i]) * (w[i] - w[j]) ** 2
                gp, gq, gw = gp + slope * (p[i] - p[j]), gq + slope * (q[i] - q[j]), gw + slope * (w[i] - w[j])
        # The step in θ is p - q·dc + w·along. It must be consistent with along = v·step, and bring g to zero.
        g, vp, vq = 1.0 - _dot(s.null, w), _dot(s.null, p), _dot(s.null, q)
        determinant = vq * gw - g * (gc - gq)
        dc, along = (vp * gw + g * (g + gp)) / determinant, -(vq * (g + gp) + vp * (gc - gq)) / determinant
        per_length, moved = 1.0 / math.sqrt(_dot(w, w)), 0.0
        for i in range(len(w)):
            step = p[i] - q[i] * dc + w[i] * along
            s.theta[i], s.null[i], moved = s.theta[i] + step, w[i] * per_length, max(moved, abs(step))
        c += dc
        if not (moved < 1.0 and c > 0.0):
            break
        if moved < 1e-5 and abs(dc) < 1e-5 * c:  # The error is now about the square of these.
            return c if vq * gw < 0.0 else math.nan
    return math.nan


@subroutine
def _settle(omega: Floats, a: Floats, c: float, s: Space) -> bool:
    """Newton's method on the phases alone. True if it finds a stable state nearby; `null` is then its drift."""
    for _ in range(12):
        _linearise(omega, a, c, s)
        _copy(s.force, s.sides[0])
        _copy(s.sin, s.sides[1])
        if not (_solve(s, 0.0) and _dot(s.sides[0], s.sides[0]) < 0.5):
            return False
        for i in range(len(omega)):
            s.theta[i] += s.sides[0, i]
        if _dot(s.force, s.force) < 1e-20 * min(c * c, 1.0) + 1e-28:
            length = math.sqrt(_dot(s.sides[1], s.sides[1]))
            for i in range(len(omega)):
                s.null[i] = s.sides[1, i] / length
            return True
    return False


@subroutine
def _follow(omega: Floats, a: Floats, c: float, s: Space) -> float:
    """Lower c from the stable state in `theta` until that state ends. Returns that c, and leaves the last state."""
    _copy(s.theta, s.stable)
    share, polished = 0.5, False
    while share > 1e-10 and c > ZERO:
        if _settle(omega, a, c * (1.0 - share), s) and _distance(s.theta, s.stable) < NEAR:
            c, share = c * (1.0 - share), min(1.5 * share, 0.9)
            _copy(s.theta, s.stable)
            continue
        share *= 0.25
        _copy(s.stable, s.theta)
        if share < 2e-3 and not polished and _settle(omega, a, c, s):
            fold, polished = _fold(omega, a, c, s), True
            if 0.98 * c < fold <= c and _distance(s.theta, s.stable) < 0.3:
                return fold
            _copy(s.stable, s.theta)
    return c if c > ZERO else 0.0


@part
def _distance_on_circle(x: Floats, y: Floats) -> float:
    largest = 0.0
    for i in range(len(x)):
        largest = max(largest, abs((x[i] - y[i] + math.pi) % math.tau - math.pi))
    return largest


@subroutine
def _flow(omega: Floats, a: Floats, c: float, rate: float, s: Space) -> float:
    """One linearly implicit Euler step, of at most 1 / `rate` in time and STRIDE in phase. Returns the next rate."""
    while rate < math.inf:
        _linearise(omega, a, c, s)
        _copy(s.force, s.sides[0])
        for i in range(len(omega)):
            s.factor[i, i] += rate
        moved = _longest(s.sides[0]) if _solve(s, 0.0) else 4.0 * STRIDE
        if moved <= STRIDE:
            for i in range(len(omega)):
                s.theta[i] += s.sides[0, i]
            return rate * max(1.3 * moved / STRIDE, 0.5)
        rate *= 2.0
    return rate


@subroutine
def _locks_again(omega: Floats, a: Floats, c: float, s: Space) -> bool:
    """Past a fold, a sparse network may slip by a turn and lock again. If it does not, `theta` is left at the fold.

    The dynamics are run until they come to rest, come round to the same fold, or have slipped a few turns.
    """
    _copy(s.theta, s.fold)
    for i in range(len(omega)):
        s.theta[i] += 0.3 * s.null[i]  # Past the slow passage.
    rate = 0.5
    for _ in range(FLOW_STEPS if c > 0.0 else 0):
        rate, slipped = _flow(omega, a, c * BEYOND, rate, s), _distance(s.theta, s.fold)
        if slipped > 3.0 * math.tau or (slipped > math.pi and _distance_on_circle(s.theta, s.fold) < STRIDE):
            break
        if _dot(s.force, s.force) < 1e-14 and _settle(omega, a, c * BEYOND, s):
            return True
    _copy(s.fold, s.theta)
    return False


@part
def _is_dense(a: Floats) -> bool:
    """Whether every oscillator is tied about evenly to most others. Twisted states need long, loose loops."""
    for i in range(len(a)):
        if (_total(a[i]) - a[i, i]) ** 2 <= 0.5 * (len(a) - 1) * (_dot(a[i], a[i]) - a[i, i] ** 2):
            return False
    return True


@subroutine
def _from_afar(omega: Floats, a: Floats, s: Space) -> tuple[float, bool]:
    """The cost by continuation from a large c, and whether one branch of states was all that it took."""
    for i in range(len(omega)):
        s.theta[i] = 0.0
    _settle(omega, a, 4.0, s)
    c = _follow(omega, a, 4.0, s)
    for branches in range(1, 4 * len(omega)):
        if _is_dense(a) or not _locks_again(omega, a, c, s):
            return c, branches == 1
        c = _follow(omega, a, c * BEYOND, s)
    return c, False


@kernel
def _plain_fold(omega: Floats, a: Floats, s: Space) -> float:
    c, simple = _from_afar(omega, a, s)
    return _fold(omega, a, c, s) if simple and c > 0.0 else math.nan


@part
def _cost(omega: Floats, a: Floats, starts: Folds, s: Space) -> float:
    for k in range(len(starts.c)):
        _copy(starts.theta[k], s.theta)
        _copy(starts.null[k], s.null)
        c = _fold(omega, a, starts.c[k], s) if starts.c[k] > 0.0 else math.nan
        if (
            c > 0.0
            and _distance(s.theta, starts.theta[k]) < NEAR
            and (_is_dense(a) or not _locks_again(omega, a, c, s))
        ):
            return c
    return _from_afar(omega, a, s)[0]


@kernel
def _costs(omega: Floats, couplings: Floats, starts: Folds, s: Space, out: Floats) -> None:
    for sample in range(len(out)):
        out[sample] = _cost(omega, couplings[sample], starts, s)
