"""Cut a series' times into windows that share none."""

from itertools import pairwise

import numpy as np

from hpcluq.numerics.arrays import Floats, within


def equal_windows(times: Floats, count: int) -> list[tuple[float, float]]:
    edges = np.linspace(times[0], times[-1], count + 1).tolist()
    return list(pairwise(edges))


def window_slices(times: Floats, windows: list[tuple[float, float]]) -> list[slice]:
    """For windows in order. A time at which two meet belongs to the earlier one."""
    slices = []
    taken = 0
    for window in windows:
        inside = within(times, window)
        slices.append(slice(max(inside.start, taken), max(inside.stop, taken)))
        taken = slices[-1].stop
    return slices
