"""A motion in which each quarter of a cell becomes a Gaussian blob, and its gradient.

A blob fills a few of its row's allowed moves, so each evaluation first picks those. The kernels' indices are unsigned,
for the reason in `support`. A symmetric 2 by 2 matrix for each state has shape (3, state), in the order YY, XX, XY.
"""

from dataclasses import dataclass

import numpy as np

from hpcluq.numerics.arrays import Ints
from hpcluq.numerics.compiled import kernel
from hpcluq.transfer.maths.grid import X, Y
from hpcluq.transfer.maths.quarters import QUARTERS, Quarters
from hpcluq.transfer.maths.support import LOWEST_LOGIT, Singles, States

YY, XX, XY = range(3)
FURTHEST = np.float32(20)  # At this squared Mahalanobis distance a blob has 5e-5 of its top, and is cut off.
# A quarter has a third of the variance that the four quarters' centres have, and a smooth flow keeps that ratio.
OWN_SHARE = 1 / 3


@dataclass(frozen=True)
class Gradient:
    ends: Singles  # (axis, quarter, state)
    diffusion: Singles  # (3, state)
    own_logits: Singles  # (tile,)


class Blobs:
    """Each quarter's centre goes to its place in `ends`, shape (axis, quarter, state), measured from the cell's centre.

    A blob's covariance has three parts: the quarter as the flow stretches it, `diffusion`, and the target cell's own
    size. `own_logits`, shape (tile,), is each move's independent part.
    """

    def __init__(self, quarters: Quarters, ends: Singles, diffusion: Singles, own_logits: Singles) -> None:
        self._quarters = quarters
        self._ends = ends
        self._own_logits = own_logits
        self._centres = ends.sum(axis=1) / QUARTERS
        self._deviations = ends - self._centres[:, None]
        scatter = (self._deviations[[Y, X, Y]] * self._deviations[[Y, X, X]]).sum(axis=1) / QUARTERS
        covariance = diffusion + OWN_SHARE * scatter
        covariance[:XY] += quarters.cell_variance
        self._precision = _inverse(covariance)
        self._row_precision = _inverse(covariance + scatter)  # Of the four blobs as one.

        support = quarters.support
        self._starts = np.zeros(support.states + 1, np.int64)
        chosen = np.empty(support.size + 1, np.uint32)
        self._distances = np.empty(support.size, np.float32)
        _measure(support.starts, quarters.moves, self._centres, self._row_precision, self._distances)
        nearest = np.minimum.reduceat(self._distances, support.starts[:-1])
        _choose(support.starts, self._distances, nearest + FURTHEST, self._starts, chosen)
        self._chosen = chosen[: self._starts[-1]]
        self._moves = quarters.moves.take(self._chosen, axis=1)
        self._tiles = quarters.tiles.take(self._chosen)
        self._targets = support.targets.take(self._chosen)

        self._shares = np.empty((QUARTERS, len(self._chosen)), np.float32)  # of each quarter's mass
        _logits(self._starts, self._moves, ends, self._precision, own_logits.take(self._tiles), self._shares)
        np.exp(self._shares, out=self._shares)
        _normalise(self._starts, self._shares)

    def entries(self) -> Singles:
        """The transition matrix, shape (entry,): what becomes of mass that fills its cell evenly."""
        entries = np.zeros(self._quarters.support.size, np.float32)
        entries[self._chosen] = self._shares.mean(axis=0)
        return entries

    def logits(self) -> Singles:
        """Of one blob for each row, with the mean and covariance of its four. Shape (entry,)."""
        return self._own_logits.take(self._quarters.tiles) - self._distances / np.float32(2)

    def push(self, sources: Singles) -> Singles:
        """From shape (state, quarter, frame) to the next frames, shape (state, frame)."""
        pushed = np.zeros((len(sources), sources.shape[2]), np.float32)
        _push(self._starts, self._targets, self._shares, sources, pushed)
        return pushed

    def pull(self, sources: Singles, by_frames: Singles) -> Gradient:
        """The gradient of ⟨by_frames, push(sources)⟩."""
        by_shares = np.empty_like(self._shares)
        _pull(self._starts, self._targets, sources, by_frames, by_shares)
        first = np.empty_like(self._ends)
        second = np.empty_like(self._precision)
        by_tile = np.zeros_like(self._own_logits)
        _moments(self._starts, self._moves, self._tiles, self._ends, self._shares, by_shares, first, second, by_tile)

        by_covariance = _sandwich(self._precision, second) / np.float32(2)
        by_ends = _times(self._precision, first) + 2 * OWN_SHARE / QUARTERS * _times(by_covariance, self._deviations)
        by_covariance[XY] *= 2  # It stands twice in the matrix.
        return Gradient(by_ends, by_covariance, by_tile)


def _inverse(matrices: Singles) -> Singles:
    yy, xx, xy = matrices
    return np.array([xx, yy, -xy]) / (yy * xx - xy * xy)


def _times(matrices: Singles, vectors: Singles) -> Singles:
    """For vectors of shape (axis, quarter, state)."""
    return matrices[:XY, None] * vectors + matrices[XY] * vectors[::-1]


def _sandwich(outer: Singles, inner: Singles) -> Singles:
    """outer·inner·outer."""
    square = [[YY, XY], [XY, XX]]
    columns = _times(outer, _times(inner, outer[square]))
    return columns[[Y, X, Y], [Y, X, X]]


@kernel
def _measure(starts: Ints, moves: Singles, centres: Singles, precision: Singles, out: Singles) -> None:
    """Each move's squared Mahalanobis distance from its row's centre."""
    for state in range(len(starts) - 1):
        centre_y = centres[Y, state]
        centre_x = centres[X, state]
        yy = precision[YY, state]
        xx = precision[XX, state]
        xy = precision[XY, state] + precision[XY, state]
        for entry in range(np.uint64(starts[state]), np.uint64(starts[state + 1])):
            y = moves[Y, entry] - centre_y
            x = moves[X, entry] - centre_x
            out[entry] = yy * y * y + xx * x * x + xy * x * y


@kernel
def _choose(starts: Ints, distances: Singles, limits: Singles, new_starts: Ints, chosen: States) -> None:
    """Each entry is written, and kept by moving on. That spares a branch which could not be predicted."""
    count = np.uint64(0)
    for state in range(len(starts) - 1):
        limit = limits[state]
        for entry in range(np.uint64(starts[state]), np.uint64(starts[state + 1])):
            chosen[count] = entry
            count += np.uint64(distances[entry] <= limit)
        new_starts[state + 1] = count


@kernel
def _logits(starts: Ints, moves: Singles, ends: Singles, precision: Singles, own: Singles, out: Singles) -> None:
    """Shape (quarter, entry), less each blob's largest."""
    for state in range(len(starts) - 1):
        first = np.uint64(starts[state])
        stop = np.uint64(starts[state + 1])
        yy = precision[YY, state] / np.float32(2)
        xx = precision[XX, state] / np.float32(2)
        xy = precision[XY, state]
        for quarter in range(QUARTERS):
            end_y = ends[Y, quarter, state]
            end_x = ends[X, quarter, state]
            top = np.float32(-np.inf)
            for entry in range(first, stop):
                y = moves[Y, entry] - end_y
                x = moves[X, entry] - end_x
                logit = own[entry] - (yy * y * y + xx * x * x + xy * x * y)
                out[quarter, entry] = logit
                top = max(top, logit)
            for entry in range(first, stop):
                out[quarter, entry] = max(out[quarter, entry] - top, LOWEST_LOGIT)


@kernel
def _normalise(starts: Ints, shares: Singles) -> None:
    for state in range(len(starts) - 1):
        first = np.uint64(starts[state])
        stop = np.uint64(starts[state + 1])
        for quarter in range(QUARTERS):
            total = np.float32(0)
            for entry in range(first, stop):
                total += shares[quarter, entry]
            scale = np.float32(1) / total
            for entry in range(first, stop):
                shares[quarter, entry] *= scale


@kernel
def _push(starts: Ints, targets: States, shares: Singles, sources: Singles, out: Singles) -> None:
    """The four quarters are written out, so that they share one pass over the target's frames."""
    for state in range(len(starts) - 1):
        for entry in range(np.uint64(starts[state]), np.uint64(starts[state + 1])):
            target = targets[entry]
            share_0 = shares[0, entry]
            share_1 = shares[1, entry]
            share_2 = shares[2, entry]
            share_3 = shares[3, entry]
            for frame in range(sources.shape[2]):
                out[target, frame] += (
                    share_0 * sources[state, 0, frame]
                    + share_1 * sources[state, 1, frame]
                    + share_2 * sources[state, 2, frame]
                    + share_3 * sources[state, 3, frame]
                )


@kernel
def _pull(starts: Ints, targets: States, sources: Singles, by_frames: Singles, out: Singles) -> None:
    for state in range(len(starts) - 1):
        for entry in range(np.uint64(starts[state]), np.uint64(starts[state + 1])):
            target = targets[entry]
            total_0 = np.float32(0)
            total_1 = np.float32(0)
            total_2 = np.float32(0)
            total_3 = np.float32(0)
            for frame in range(sources.shape[2]):
                slope = by_frames[target, frame]
                total_0 += slope * sources[state, 0, frame]
                total_1 += slope * sources[state, 1, frame]
                total_2 += slope * sources[state, 2, frame]
                total_3 += slope * sources[state, 3, frame]
            out[0, entry] = total_0
            out[1, entry] = total_1
            out[2, entry] = total_2
            out[3, entry] = total_3


@kernel
def _moments(
    starts: Ints,
    moves: Singles,
    tiles: States,
    ends: Singles,
    shares: Singles,
    by_shares: Singles,
    first_moments: Singles,
    second_moments: Singles,
    by_tile: Singles,
) -> None:
    """The gradient by the logits: its moments about each blob's centre, and its sum for each tile."""
    for state in range(len(starts) - 1):
        first = np.uint64(starts[state])
        stop = np.uint64(starts[state + 1])
        yy = np.float32(0)
        xx = np.float32(0)
        xy = np.float32(0)
        for quarter in range(QUARTERS):
            mean_slope = np.float32(0)
            for entry in range(first, stop):
                mean_slope += shares[quarter, entry] * by_shares[quarter, entry]
            end_y = ends[Y, quarter, state]
            end_x = ends[X, quarter, state]
            along_y = np.float32(0)
            along_x = np.float32(0)
            for entry in range(first, stop):
                slope = shares[quarter, entry] * (by_shares[quarter, entry] - mean_slope)
                y = moves[Y, entry] - end_y
                x = moves[X, entry] - end_x
                by_tile[tiles[entry]] += slope
                along_y += slope * y
                along_x += slope * x
                yy += slope * y * y
                xx += slope * x * x
                xy += slope * x * y
            first_moments[Y, quarter, state] = along_y
            first_moments[X, quarter, state] = along_x
        second_moments[YY, state] = yy
        second_moments[XX, state] = xx
        second_moments[XY, state] = xy
