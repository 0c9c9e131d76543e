"""Array types, and small helpers that need only NumPy."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]


def blocks(count: int, size: int) -> list[slice]:
    """Consecutive runs of at most `size` that cover range(count)."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def at_most(indices: Ints, count: int, seed: int = 0) -> Ints:
    """All the indices if there are few enough, else a repeatable random subset, in order."""
    if len(indices) <= count:
        return indices
    return np.sort(np.random.default_rng(seed).choice(indices, count, replace=False))


def ranks(values: Floats) -> Floats:
    """Each value's place in its column, from 0 to 1. Equal values share a place."""
    columns = [(np.sort(column), column) for column in values.T]
    places = [np.searchsorted(s, c) + np.searchsorted(s, c, "right") for s, c in columns]
    return np.transpose(places) / (2 * len(values))


def within(times: Floats, window: tuple[float, float]) -> slice:
    """The run of sorted `times` inside the window, whose ends count to within rounding."""
    slack = 1e-9 * (window[1] - window[0])
    start, stop = np.searchsorted(times, window[0] - slack), np.searchsorted(times, window[1] + slack, "right")
    return slice(int(start), int(stop))
