"""Put frames, or particles, on a grid."""

import numpy as np

from hpcluq.numerics.arrays import Floats

WHOLE = 1e-3  # A count may be this far from a whole number, as after it was saved as a rounded share.
SMOOTH_PARTICLES = 1000.0  # For each cell of a frame that is not made of counts. They add little noise.


def coarsen(frames: Floats, shape: tuple[int, int]) -> Floats:
    """Sum the last two dimensions into this many rows and columns. A pixel on an edge is shared by area."""
    return _shares(frames.shape[-2], shape[0]) @ frames @ _shares(frames.shape[-1], shape[1]).T


def _shares(pixels: int, cells: int) -> Floats:
    """How much of each pixel lies in each cell, shape (cell, pixel)."""
    edges = np.arange(cells + 1)[:, None] * pixels / cells
    before_edge = np.clip(edges - np.arange(pixels), 0, 1)
    return np.diff(before_edge, axis=0)


def count_particles(xy: Floats, shape: tuple[int, int], x: tuple[float, float], y: tuple[float, float]) -> Floats:
    """`xy` has shape (particle, 2). Row 0 has the least y."""
    counts, _, _ = np.histogram2d(xy[:, 1], xy[:, 0], shape, (y, x))
    return counts


def particles_behind(frame: Floats) -> float:
    """A frame's count, if its values are whole numbers, or whole multiples of the least."""
    least = frame[frame > 0].min()
    for counts in (frame, frame / least):
        if np.allclose(counts, counts.round(), atol=WHOLE, rtol=0) and counts.sum() >= 1:
            return float(counts.sum())
    return SMOOTH_PARTICLES * frame.size
