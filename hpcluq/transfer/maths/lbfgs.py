"""L-BFGS in float32, with its history in one matrix so that a step is two matrix-vector products.

SciPy's holds float64 and bounds, and on a million unknowns spends far longer on itself than on the function.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg.lapack import dtrtrs

MEMORY = 6

Objective = Callable[[Any], tuple[float, Any]]


def minimise(objective: Objective, x: Any, scale: Any, iterations: int, tolerance: float) -> Any:
    """Stops once ten steps have gained less than `tolerance`. `scale` is each unknown's likely step."""
    value, gradient = objective(x)
    gradient *= scale
    history = np.zeros((2 * MEMORY, len(x)), np.float32)  # Steps s, and then changes of gradient y, in rings.
    products, projections = np.zeros((2 * MEMORY, MEMORY)), np.zeros(2 * MEMORY)  # history·y, and history·gradient
    order: list[int] = []
    values = [value]
    while len(values) <= iterations and not (len(values) > 10 and values[-11] - value < tolerance):
        direction = _direction(history, products, projections, order, gradient)
        slope, length = float(direction @ gradient), 1.0
        for _ in range(20):
            trial = x + direction * (scale * np.float32(length) if length < 1 else scale)
            new_value, new_gradient = objective(trial)
            if new_value <= value + 1e-4 * length * slope:
                break
            length *= 0.3
        else:
            return x
        new_gradient *= scale
        slot = order.pop(0) if len(order) == MEMORY else min(set(range(MEMORY)) - set(order))
        np.multiply(direction, length, out=history[slot])
        np.subtract(new_gradient, gradient, out=history[MEMORY + slot])
        new_projections = history @ new_gradient
        products[:, slot] = new_projections - projections
        for row in slot, MEMORY + slot:
            products[row, slot] = history[row] @ history[MEMORY + slot]
        if products[slot, slot] > 1e-10 * products[MEMORY + slot, slot]:
            order.append(slot)
        x, value, gradient, projections = trial, new_value, new_gradient, new_projections
        values.append(value)
    return x


def _direction(history: Any, products: Any, projections: Any, order: list[int], gradient: Any) -> Any:
    """Byrd, Nocedal and Schnabel's compact form of -H·gradient. Only older·newer products are kept up to date."""
    if not order:
        return -gradient / np.float32(max(1.0, np.abs(gradient).max()))
    slots = np.array(order)
    sy, yy = products[slots[:, None], slots], np.triu(products[MEMORY + slots[:, None], slots])
    gamma = sy[-1, -1] / yy[-1, -1]
    inner = dtrtrs(sy, projections[slots])[0]
    curvature = sy.diagonal() * inner + gamma * (yy @ inner + inner @ yy - yy.diagonal() * inner)
    weights = np.zeros(2 * MEMORY, np.float32)
    weights[slots] = -dtrtrs(sy, curvature - gamma * projections[MEMORY + slots], trans=1)[0]
    weights[MEMORY + slots] = gamma * inner
    direction = weights @ history
    direction -= np.float32(gamma) * gradient
    return direction
