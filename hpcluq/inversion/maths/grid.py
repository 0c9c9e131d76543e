"""Where to evaluate a parameter's densities, so that a few points show both its whole range and a narrow result."""

import numpy as np

from hpcluq.numerics.arrays import Floats

POINTS = 201
COARSEST = 1 / 25  # of the range: no scale is longer, so the initial density stays smooth
GROWTH = 1.5  # between the trial points that lead away from an anchor


def graded_grid(span: tuple[float, float], anchors: Floats, scales: Floats) -> Floats:
    """POINTS increasing values from one end of `span` to the other.

    Near each of the `anchors`, the density changes over that one of the `scales`. The grid is even if that resolves
    them all. Otherwise its steps are in proportion to the least, over the anchors, of scale plus distance.
    """
    low, high = span
    even = np.linspace(low, high, POINTS)
    if not len(scales) or scales.min() >= even[1] - even[0]:
        return even

    rungs = GROWTH ** np.arange(np.log((high - low) / scales.min()) / np.log(GROWTH))
    ladders = anchors[:, None] + scales[:, None] * np.concatenate([-rungs, [0], rungs])
    trials = np.unique(np.clip(np.concatenate([even, ladders.ravel()]), low, high))
    at_trials = np.full(len(trials), COARSEST * (high - low))
    np.minimum.at(at_trials, np.searchsorted(trials, np.clip(anchors, low, high)), scales)
    from_left = np.minimum.accumulate(at_trials - trials) + trials
    from_right = np.minimum.accumulate((at_trials + trials)[::-1])[::-1] - trials
    local_scale = np.minimum(from_left, from_right)

    lengths = np.diff(trials) / (0.5 * (local_scale[1:] + local_scale[:-1]))
    travelled = np.concatenate([[0], np.cumsum(lengths)])
    return np.interp(np.linspace(0, travelled[-1], POINTS), travelled, trials)
