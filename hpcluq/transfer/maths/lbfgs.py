"""L-BFGS in float32, with its history in one matrix so that a step is two matrix-vector products.

SciPy's holds float64 and bounds, and on a million unknowns spends far longer on itself than on the function.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.linalg.lapack import dtrtrs

from hpcluq.transfer.maths.support import Singles

MEMORY = 6  # steps
PATIENCE = 10  # The steps over which the gain is judged.
LEAST_CURVATURE = 1e-10  # A step with less s·y than this times y·y would spoil the inverse Hessian.
# Armijo's backtracking line search.
SUFFICIENT_DECREASE = 1e-4
BACKTRACK = 0.3
MOST_BACKTRACKS = 20

Objective = Callable[[Singles], tuple[float, Singles]]  # x -> (value, gradient)


def minimise(objective: Objective, x: Singles, iterations: int, tolerance: float) -> Singles:
    """Stops once PATIENCE steps have gained less than `tolerance`."""
    value, gradient = objective(x)
    history = _History(len(x))
    values = [value]
    for _ in range(iterations):
        if len(values) > PATIENCE and values[-1 - PATIENCE] - value < tolerance:
            break
        direction = history.direction(gradient)
        slope = float(direction @ gradient)
        length = 1.0
        for _ in range(MOST_BACKTRACKS):
            trial = x + direction * np.float32(length)
            trial_value, trial_gradient = objective(trial)
            if trial_value <= value + SUFFICIENT_DECREASE * length * slope:
                break
            length *= BACKTRACK
        else:
            return x
        history.add(direction, length, gradient, trial_gradient)
        x = trial
        value = trial_value
        gradient = trial_gradient
        values.append(value)
    return x


class _History:
    """The last steps s and changes of gradient y, with the inner products that the compact form needs."""

    def __init__(self, unknowns: int) -> None:
        self.vectors = np.zeros((2 * MEMORY, unknowns), np.float32)  # A slot's s, and MEMORY rows later its y.
        self.products = np.zeros((2 * MEMORY, MEMORY))  # vectors·y. Only older·newer ones are kept up to date.
        self.projections: NDArray[np.floating] = np.zeros(2 * MEMORY)  # vectors·gradient
        self.slots: list[int] = []  # those in use, oldest first

    def add(self, direction: Singles, length: float, old_gradient: Singles, gradient: Singles) -> None:
        if len(self.slots) == MEMORY:
            self.slots.pop(0)
        slot = min(set(range(MEMORY)) - set(self.slots))
        s = np.multiply(direction, length, out=self.vectors[slot])
        y = np.subtract(gradient, old_gradient, out=self.vectors[MEMORY + slot])
        # As y is a difference of gradients, its products with the older vectors need no pass of their own.
        projections = self.vectors @ gradient
        self.products[:, slot] = projections - self.projections
        self.products[slot, slot] = s @ y
        self.products[MEMORY + slot, slot] = y @ y
        self.projections = projections
        if self.products[slot, slot] > LEAST_CURVATURE * self.products[MEMORY + slot, slot]:
            self.slots.append(slot)

    def direction(self, gradient: Singles) -> Singles:
        """-H·gradient, in Byrd, Nocedal and Schnabel's compact form. LAPACK is called outright for its low overhead."""
        if not self.slots:
            return -gradient / np.float32(max(1.0, np.abs(gradient).max()))
        s_rows = np.array(self.slots)
        y_rows = MEMORY + s_rows
        sy = self.products[s_rows[:, None], s_rows]
        yy = np.triu(self.products[y_rows[:, None], s_rows])
        gamma = sy[-1, -1] / yy[-1, -1]  # The first guess at H is this multiple of the identity.
        inner, _ = dtrtrs(sy, self.projections[s_rows])
        curvature = sy.diagonal() * inner + gamma * (yy @ inner + inner @ yy - yy.diagonal() * inner)
        outer, _ = dtrtrs(sy, curvature - gamma * self.projections[y_rows], trans=1)
        weights = np.zeros(2 * MEMORY, np.float32)
        weights[s_rows] = -outer
        weights[y_rows] = gamma * inner
        direction = weights @ self.vectors
        direction -= np.float32(gamma) * gradient
        return direction
