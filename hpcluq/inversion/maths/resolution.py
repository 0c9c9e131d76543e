"""How finely a method can tell the members' parameters apart."""

import numpy as np

from hpcluq.numerics.arrays import Floats
from hpcluq.numerics.kernels import squared_distances, tiles

STRETCHES = 10
FLAT = 0.2


def guessed(points: Floats, truth: Floats) -> Floats:
    """Each member's row of `truth`, predicted from the others', under a unit Gaussian kernel on the points."""
    if points.shape[1] == 0 or len(points) < 2:
        return np.tile(truth.mean(axis=0), (len(truth), 1))
    points, out = points - points.mean(axis=0), np.empty_like(truth)
    for rows in tiles(len(points), len(points)):
        distances = squared_distances(points[rows], points)
        np.fill_diagonal(distances[:, rows], np.inf)
        weights = np.exp(np.maximum(-0.5 * (distances - distances.min(axis=1, keepdims=True)), -100))
        out[rows] = weights @ truth / weights.sum(axis=1, keepdims=True)
    return out


def explained(truth: Floats, guess: Floats) -> Floats:
    """For each column, the share of its variance that the guesses explain."""
    return 1.0 - ((truth - guess) ** 2).mean(axis=0) / np.maximum(truth.var(axis=0), 1e-12)


def blind_stretch(rank: Floats, guess: Floats) -> tuple[float, float] | None:
    """The longest run of a parameter's ranks, a fifth or more, over which the guesses hardly follow them."""
    for width in range(STRETCHES, 1, -1):
        for start in range(STRETCHES - width + 1):
            edges = np.arange(start, start + width + 1) / STRETCHES
            pairs = [(low <= rank) & (rank <= high) for low, high in zip(edges, edges[2:], strict=False)]
            if all(inside.sum() >= 30 and _slope(rank[inside], guess[inside]) < FLAT for inside in pairs):
                return edges[0], edges[-1]
    return None


def _slope(x: Floats, y: Floats) -> float:
    return float((x - x.mean()) @ y / max(len(x) * x.var(), 1e-12))
