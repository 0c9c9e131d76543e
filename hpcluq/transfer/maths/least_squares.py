"""The classical baseline: minimise ½‖X·P - Y‖² over row-stochastic P on a support."""

import numpy as np

from hpcluq.numerics.arrays import Floats, Ints
from hpcluq.numerics.compiled import kernel
from hpcluq.transfer.maths.pairs import Pairs
from hpcluq.transfer.maths.support import Support, padded

# Each of these tests costs a good part of an iteration, so it is made only so often.
RESTART_INTERVAL = 10
GAP_INTERVAL = 25


def least_squares(support: Support, pairs: Pairs, iterations: int = 20_000, tolerance: float = 1e-8) -> Floats:
    """Restarted FISTA from uniform rows, until the Frank-Wolfe gap is `tolerance` times ½‖Y‖². Shape (entry,).

    The optimum need not be unique. Rows that the data never visit stay uniform.
    """
    x = padded(pairs.x)
    y = padded(pairs.y)
    steps = _step_lengths(support, x)
    small_gap = 0.5 * tolerance * float((y * y).sum())

    def gradient(at: Floats) -> Floats:
        return support.pull(x, support.push(at, x) - y)

    entries = 1 / support.row_lengths
    ahead = entries
    momentum = 1.0
    for iteration in range(iterations):
        slope = gradient(ahead)
        stepped = np.empty(support.size)
        _projected_step(support.starts, ahead, slope, steps, stepped)
        change = stepped - entries
        entries = stepped
        if iteration % RESTART_INTERVAL == 0 and slope @ change > 0:  # The momentum is carrying it uphill.
            momentum = 1.0
            ahead = entries
        else:
            next_momentum = 0.5 + np.sqrt(0.25 + momentum**2)
            ahead = entries + (momentum - 1) / next_momentum * change
            momentum = next_momentum
        if (iteration + 1) % GAP_INTERVAL == 0 and _frank_wolfe_gap(support, entries, gradient(entries)) <= small_gap:
            break
    return entries


def _step_lengths(support: Support, x: Floats) -> Floats:
    """Row i's step is one over the sum of row i of XᵀX, counted only over states that share a target with it."""
    load = support.pull(x, support.push(np.ones(support.size), x))
    heaviest = np.maximum.reduceat(load, support.starts[:-1])
    return 1 / np.maximum(heaviest, 1e-300)


def _frank_wolfe_gap(support: Support, entries: Floats, gradient: Floats) -> float:
    """A bound on how far the objective is above its least."""
    return float(gradient @ entries - np.minimum.reduceat(gradient, support.starts[:-1]).sum())


@kernel
def _projected_step(starts: Ints, entries: Floats, slope: Floats, steps: Floats, out: Floats) -> None:
    """A gradient step, and each row's nearest point on the simplex, by Michelot's iteration on the threshold."""
    for state in range(len(steps)):
        first = np.uint64(starts[state])
        stop = np.uint64(starts[state + 1])
        top = -np.inf
        for entry in range(first, stop):
            out[entry] = entries[entry] - steps[state] * slope[entry]
            if out[entry] > top:
                top = out[entry]
        threshold = top - 1.0
        last_count = -1
        while True:
            total = 0.0
            count = 0
            for entry in range(first, stop):  # Without a branch, this loop vectorises.
                above = out[entry] > threshold
                total += out[entry] if above else 0.0
                count += above
            if count == last_count:
                break
            threshold = max(threshold, (total - 1.0) / count)
            last_count = count
        for entry in range(first, stop):
            out[entry] = max(out[entry] - threshold, 0.0)
