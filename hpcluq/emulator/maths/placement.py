"""Where new runs teach an emulator most: greedy reduction of its integrated variance (Cohn's active learning, 1996)."""

import numpy as np

from hpcluq.emulator.maths.emulation import Emulator
from hpcluq.numerics.arrays import Floats, Ints


def place_runs(emulator: Emulator, targets: Floats, candidates: Floats, count: int, planned: Floats) -> Ints:
    """The `count` candidates that together remove most of the emulator's variance at the targets, best first.

    All three arrays have shape (point, parameter). `planned` are runs that the emulator has not seen, but which need
    no repeating: those already chosen for this round, and those that failed. No candidate is chosen twice.
    """
    options = np.vstack([planned, candidates])
    among = emulator.covariance(options, options)
    with_targets = emulator.covariance(options, targets)
    nugget = float(emulator.nugget)

    def observe(index: int) -> None:
        """Condition on a run there. The variance that it leaves does not depend on its outputs."""
        gain = among[index] / (max(among[index, index], 0.0) + nugget)
        np.subtract(with_targets, np.outer(gain, with_targets[index]), out=with_targets)
        np.subtract(among, np.outer(gain, among[index]), out=among)

    taken = list(range(len(planned)))
    for index in taken:
        observe(index)
    for _ in range(min(count, len(candidates))):
        removed = (with_targets**2).sum(axis=1) / (np.maximum(np.diag(among), 0.0) + nugget)
        removed[taken] = -np.inf
        taken.append(int(removed.argmax()))
        observe(taken[-1])
    return np.array(taken[len(planned) :], int) - len(planned)
