"""Array types, and small helpers that need only NumPy."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]

WINDOW_ROUNDING = 1e-9  # of its length


def blocks(count: int, size: int) -> list[slice]:
    """Consecutive runs of at most `size` that cover range(count)."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def at_most(indices: Ints, count: int, seed: int = 0) -> Ints:
    """All the indices if there are few enough, else a repeatable random subset, in order."""
    if len(indices) <= count:
        return indices
    return np.sort(np.random.default_rng(seed).choice(indices, count, replace=False))


def ranks(values: Floats) -> Floats:
    """Each value's place in its column of (point, column), from 0 to 1. Equal values share a place."""
    places = np.empty(values.shape)
    for index, column in enumerate(values.T):
        ordered = np.sort(column)
        places[:, index] = np.searchsorted(ordered, column, "left") + np.searchsorted(ordered, column, "right")
    return places / (2 * len(values))


def within(times: Floats, window: tuple[float, float]) -> slice:
    """The run of sorted `times` inside the window, whose ends count to within rounding."""
    slack = WINDOW_ROUNDING * (window[1] - window[0])
    start = np.searchsorted(times, window[0] - slack)
    stop = np.searchsorted(times, window[1] + slack, "right")
    return slice(int(start), int(stop))
