"""The locking equations F = 0: their linearisation, and its solution."""

import math
from typing import NamedTuple

import numpy as np

from hpcluq.numerics.arrays import Floats
from hpcluq.numerics.compiled import subroutine

SIDES = 3  # A step towards a fold solves for this many right-hand sides. A fixed count lets the loops unroll.


class Workspace(NamedTuple):
    """Working arrays that all samples share, as kernels can't allocate. A vector has shape (oscillator,)."""

    theta: Floats
    null: Floats  # a unit guess at L's null vector
    sin: Floats
    cos: Floats
    force: Floats  # F
    matrix: Floats  # (oscillator, oscillator): L, and then its LDLᵀ factors
    sides: Floats  # (SIDES, oscillator): right-hand sides, and then solutions
    stable: Floats  # the phases of the last stable state
    fold: Floats  # the phases of the last fold


def workspace(n: int) -> Workspace:
    return Workspace(
        theta=np.zeros(n),
        null=np.zeros(n),
        sin=np.zeros(n),
        cos=np.zeros(n),
        force=np.zeros(n),
        matrix=np.zeros((n, n)),
        sides=np.zeros((SIDES, n)),
        stable=np.zeros(n),
        fold=np.zeros(n),
    )


@subroutine
def linearise(omega: Floats, a: Floats, c: float, work: Workspace) -> None:
    """F, and the lower triangle of L, at the current phases. The difference formulas spare a sine for each pair."""
    sin = work.sin
    cos = work.cos
    for i in range(len(omega)):
        phase = work.theta[i]
        sin[i] = math.sin(phase)
        cos[i] = math.cos(phase)
    for i in range(len(omega)):
        force = omega[i] - c * sin[i]
        diagonal = c * cos[i]
        for j in range(i):
            pull = a[i, j] * (sin[j] * cos[i] - cos[j] * sin[i])
            spring = a[i, j] * (cos[j] * cos[i] + sin[j] * sin[i])
            force += pull
            diagonal += spring
            work.force[j] -= pull
            work.matrix[j, j] += spring
            work.matrix[i, j] = -spring
        work.force[i] = force
        work.matrix[i, i] = diagonal


@subroutine
def solve(work: Workspace, lift: float) -> bool:
    """Overwrite the sides with (L + lift·vvᵀ)⁻¹ times them, where v is `null`. False if it is not positive definite.

    This is an LDLᵀ factorisation in place. The unit factor's rows go above the diagonal, and below it they are kept
    times their pivots. The diagonal gets the pivots' reciprocals.
    """
    matrix = work.matrix
    sides = work.sides
    n = len(work.theta)
    for i in range(n):
        for j in range(i + 1):
            entry = matrix[i, j] + lift * work.null[i] * work.null[j]
            for k in range(j):
                entry -= matrix[i, k] * matrix[k, j]
            matrix[j, i] = entry * matrix[j, j]
            matrix[i, j] = entry
        if not matrix[i, i] > 0.0:
            return False
        matrix[i, i] = 1.0 / matrix[i, i]
        for k in range(i):
            for side in range(SIDES):
                sides[side, i] -= matrix[k, i] * sides[side, k]
    for i in range(n - 1, -1, -1):
        for side in range(SIDES):
            sides[side, i] *= matrix[i, i]
        for k in range(i + 1, n):
            for side in range(SIDES):
                sides[side, i] -= matrix[i, k] * sides[side, k]
    return True
