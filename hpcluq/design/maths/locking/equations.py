"""The locking equations F = 0: their linearisation, and its solution."""

import math
from typing import NamedTuple

import numpy as np

from hpcluq.numerics.arrays import Floats
from hpcluq.numerics.compiled import part

SPARE_VECTORS = 4  # A step of the dynamics needs the most.


class Workspace(NamedTuple):
    """Working arrays that all samples share, as kernels can't allocate. A vector has shape (oscillator,)."""

    theta: Floats
    null: Floats  # a unit guess at L's null vector, which points the way that the phases move as c falls
    sin: Floats
    cos: Floats
    force: Floats  # F
    diagonal: Floats  # of L
    factors: Floats  # (oscillator, oscillator): of L, below the diagonal and on it
    spare: Floats  # (SPARE_VECTORS, oscillator): for use within one step of any method
    kept: Floats  # phases to go back to, if a step fails


def workspace(n: int) -> Workspace:
    return Workspace(
        theta=np.zeros(n),
        null=np.zeros(n),
        sin=np.zeros(n),
        cos=np.zeros(n),
        force=np.zeros(n),
        diagonal=np.zeros(n),
        factors=np.zeros((n, n)),
        spare=np.zeros((SPARE_VECTORS, n)),
        kept=np.zeros(n),
    )


class Ends(NamedTuple):
    """Where some branches of stable states end as c falls: in a fold or, with c and the null vector 0, not at all."""

    c: Floats  # (branch,)
    theta: Floats  # (branch, oscillator)
    null: Floats  # (branch, oscillator)


def blank_ends(branches: int, n: int) -> Ends:
    return Ends(c=np.zeros(branches), theta=np.zeros((branches, n)), null=np.zeros((branches, n)))


@part
def forces(omega: Floats, a: Floats, c: float, work: Workspace) -> None:
    """F, and the diagonal of L, at the current phases. The difference formulas spare a sine for each pair.

    A pair's pull is computed once for both, so that it cancels in ΣF even when the couplings dwarf the control.
    """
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
            force += pull
            work.force[j] -= pull
        for j in range(len(omega)):
            diagonal += a[i, j] * (cos[j] * cos[i] + sin[j] * sin[i])
        work.force[i] = force
        work.diagonal[i] = diagonal


@part
def factorise(a: Floats, shift: float, lift: float, work: Workspace) -> bool:
    """After `forces`, factorise L + shift·I + lift·vvᵀ, where v is `null`. False if it is not positive definite.

    This is symmetric Gaussian elimination from the last row up, so that every inner loop runs along the start of a row.
    Zeros are skipped, which makes a sparse network quick. The diagonal is left with the pivots' reciprocals.
    """
    matrix = work.factors
    n = len(a)
    for i in range(n):
        sin = work.sin[i]
        cos = work.cos[i]
        lifted = lift * work.null[i]
        for j in range(i):
            matrix[i, j] = lifted * work.null[j] - a[i, j] * (cos * work.cos[j] + sin * work.sin[j])
        matrix[i, i] = work.diagonal[i] + shift + lifted * work.null[i]
    for k in range(n - 1, -1, -1):
        pivot_row = matrix[k]
        if not pivot_row[k] > 0.0:
            return False
        reciprocal = 1.0 / pivot_row[k]
        pivot_row[k] = reciprocal
        for i in range(k):
            if pivot_row[i] != 0.0:
                multiple = pivot_row[i] * reciprocal
                for j in range(i + 1):
                    matrix[i, j] -= multiple * pivot_row[j]
    return True


@part
def solve(factors: Floats, x: Floats) -> None:
    """Overwrite x with the inverse of the factorised matrix times x."""
    for k in range(len(x) - 1, -1, -1):
        row = factors[k]
        multiple = x[k] * row[k]
        for j in range(k):
            x[j] -= multiple * row[j]
    for k in range(len(x)):
        rest = x[k]
        for j in range(k):
            rest -= factors[k, j] * x[j]
        x[k] = rest * factors[k, k]
