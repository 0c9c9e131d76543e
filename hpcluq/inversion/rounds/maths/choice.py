"""The next round's parameters: most sharpen the emulator where the answer lies, and some explore."""

import numpy as np

from hpcluq.emulator.maths.emulation import Emulator
from hpcluq.emulator.maths.placement import place_runs
from hpcluq.numerics.arrays import Floats
from hpcluq.numerics.pairwise import squared_distances

EXPLORE_EVERY = 4  # Every fourth run explores.
NEIGHBOURS = 3
FAILING_NEIGHBOURS = (
    2  # A single failure may be a node's fault. With two of its nearest runs failed, a point is shunned.
)


def choose_runs(
    emulator: Emulator, *, answer: Floats, around: Floats, promising: Floats, done: Floats, failed: Floats, count: int
) -> Floats:
    """Up to `count` points, in an order such that the first few alone make a good round.

    Every array has shape (point, parameter). `answer` are draws of the updated distribution, and `around` of a wider
    one. `promising` are draws from the initial distribution that the emulator can't rule out. `done` and `failed` are
    the runs so far, none of which is chosen again.
    """
    near = _worth_trying(emulator, np.vstack([answer, around]), done, failed)
    sharpening = near[place_runs(emulator, answer, near, count, failed)]
    first = sharpening[: count - count // EXPLORE_EVERY]

    far = _worth_trying(emulator, promising, np.vstack([done, sharpening]), failed)
    exploring = far[place_runs(emulator, promising, far, count - len(first), np.vstack([failed, first]))]

    places = np.minimum((EXPLORE_EVERY - 1) * np.arange(1, len(exploring) + 1), len(sharpening))
    return np.insert(sharpening, places, exploring, axis=0)[:count]


def _worth_trying(emulator: Emulator, candidates: Floats, done: Floats, failed: Floats) -> Floats:
    """The distinct candidates that have not been run, and that don't lie among failures unless all of them do."""
    tried = np.vstack([done, failed])
    _, firsts = np.unique(np.vstack([tried, candidates]), axis=0, return_index=True)
    candidates = candidates[np.sort(firsts[firsts >= len(tried)]) - len(tried)]
    if not len(failed) or not len(candidates):
        return candidates

    tried_points = emulator.points(tried)
    widths = np.maximum(tried_points.std(axis=0), np.finfo(float).eps)
    distances = squared_distances(emulator.points(candidates) / widths, tried_points / widths)
    nearest = np.argsort(distances, axis=1, kind="stable")[:, :NEIGHBOURS]
    safe = (nearest >= len(done)).sum(axis=1) < FAILING_NEIGHBOURS
    return candidates[safe] if safe.any() else candidates
