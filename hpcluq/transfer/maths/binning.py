"""Put frames, or particles, on a grid."""

import numpy as np

from hpcluq.numerics.arrays import Floats


def coarsen(frames: Floats, shape: tuple[int, int]) -> Floats:
    """Sum the last two dimensions into this many rows and columns. A pixel on an edge is shared by area."""

    def shares(old: int, new: int) -> Floats:
        return np.diff(np.clip(np.arange(new + 1)[:, None] * old / new - np.arange(old), 0, 1), axis=0)

    return shares(frames.shape[-2], shape[0]) @ frames @ shares(frames.shape[-1], shape[1]).T


def count_particles(xy: Floats, shape: tuple[int, int], x: tuple[float, float], y: tuple[float, float]) -> Floats:
    """`xy` has shape (particle, 2). Row 0 has the least y."""
    return np.histogram2d(xy[:, 1], xy[:, 0], shape, (y, x))[0]


def particles_behind(frame: Floats) -> float:
    """A frame's count, if its values are whole multiples of the least. Otherwise, one that adds little noise."""
    for multiples in frame, frame / frame[frame > 0].min():
        if np.allclose(multiples, multiples.round(), atol=1e-3, rtol=0) and multiples.sum() >= 1:
            return float(multiples.sum())
    return 1000.0 * frame.size
