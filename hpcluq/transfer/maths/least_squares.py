"""The classical baseline: minimise ½‖X·P - Y‖² over row-stochastic P on a support."""

from typing import Any

import numpy as np

from hpcluq.numerics.arrays import Floats, Ints
from hpcluq.numerics.compiled import kernel
from hpcluq.transfer.maths.transition import Pairs, Support, padded


def least_squares(support: Support, pairs: Pairs, iterations: int = 20_000, tolerance: float = 1e-8) -> Floats:
    """Restarted FISTA from uniform rows, until the Frank-Wolfe gap is `tolerance` times ½‖Y‖².

    The optimum need not be unique. Rows that the data never visit stay uniform.
    """
    x, y = padded(pairs.x, float), padded(pairs.y, float)
    # Row i's step is one over the sum of row i of XᵀX, counted only over states that share a target with it.
    load = support.pull(x, support.push(np.ones(len(support.targets)), x))
    steps = 1 / np.maximum(np.maximum.reduceat(load, support.starts[:-1]), 1e-300)
    entries = ahead = 1 / np.diff(support.starts)[support.sources]
    momentum, enough = 1.0, 0.5 * tolerance * float((y * y).sum())

    def gradient(at: Floats) -> Floats:
        return support.pull(x, support.push(at, x) - y)

    for iteration in range(iterations):
        slope = gradient(ahead)
        _project(support.starts, ahead, slope, steps, new := np.empty(len(entries)))
        change = new - entries
        last, momentum = (
            momentum,
            1.0 if slope @ change > 0 and iteration % 10 == 0 else 0.5 + np.sqrt(0.25 + momentum**2),
        )
        entries, ahead = new, new + ((last - 1) / momentum if momentum > 1 else 0.0) * change
        if iteration % 25 == 24:
            slope = gradient(entries)
            if slope @ entries - np.minimum.reduceat(slope, support.starts[:-1]).sum() <= enough:
                break
    return entries


@kernel
def _project(starts: Ints, entries: Floats, slope: Floats, steps: Floats, out: Any) -> None:
    """A gradient step, and each row's nearest point on the simplex, by Michelot's iteration on the threshold."""
    for i in range(len(steps)):
        first, stop = np.uint64(starts[i]), np.uint64(starts[i + 1])
        top = -np.inf
        for e in range(first, stop):
            out[e] = entries[e] - steps[i] * slope[e]
            top = out[e] if out[e] > top else top
        threshold, before = top - 1.0, -1
        while True:
            total, count = 0.0, 0
            for e in range(first, stop):
                total += out[e] if out[e] > threshold else 0.0
                count += out[e] > threshold
            if count == before:
                break
            threshold, before = max(threshold, (total - 1.0) / count), count
        for e in range(first, stop):
            out[e] = max(out[e] - threshold, 0.0)
