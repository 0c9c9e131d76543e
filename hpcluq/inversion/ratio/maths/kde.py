"""Gaussian kernel density estimates: exact, in logarithms so that they never underflow, or binned."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from hpcluq.numerics.arrays import Floats
from hpcluq.numerics.pairwise import LEAST_EXPONENT, tiles

# A binned KDE's grid.
SPACING = 0.2  # bandwidths; fine enough for an error under 1%
REACH = 5.5  # bandwidths; the kernel is cut off here
MOST_NODES = 12_000_000  # about 100 MB
MOST_BINNED_DIMENSIONS = 3
BINNING_VARIANCE = 1 / 3  # in nodes squared: a sixth from sharing out the points, and a sixth from looking up
LEAST_DENSITY = 1e-300
LEAST_LOG_SUM = -300.0  # A ratio of two such sums is still in range.


def whitener(bandwidth: Floats) -> Floats:
    """A matrix W such that, for points @ W, a kernel with this covariance has the identity."""
    return np.linalg.inv(np.linalg.cholesky(bandwidth)).T


@dataclass(frozen=True)
class Kde:
    """The mean of Gaussians at `centres`, shape (centre, dimension), each with covariance `bandwidth`."""

    centres: Floats
    bandwidth: Floats
    weight: Floats | None = None  # (centre,), if they are not equal

    @property
    def log_of_one(self) -> float:
        """The log density that a centre of average weight adds at its own place."""
        return -0.5 * np.linalg.slogdet(2 * np.pi * self.bandwidth)[1] - np.log(len(self.centres))

    def _kernels(self, points: Floats) -> Iterator[tuple[slice, Floats, Floats]]:
        """For runs of points: the kernels (point, centre) over each point's largest, and the logarithm of that."""
        middle = self.centres.mean(axis=0)
        whiten = whitener(self.bandwidth)
        x = (points - middle) @ whiten
        c = (self.centres - middle) @ whiten
        # -|x - c|²/2 = (x, 1)·(c, -|c|²/2) - |x|²/2
        left = np.column_stack([x, np.ones(len(x))])
        right = np.vstack([c.T, -0.5 * (c * c).sum(axis=1)])
        for rows in tiles(len(x), len(c)):
            exponents = left[rows] @ right
            largest = exponents.max(axis=1)
            exponents -= largest[:, None]
            np.maximum(exponents, LEAST_EXPONENT, out=exponents)
            yield rows, np.exp(exponents, out=exponents), largest - 0.5 * (x[rows] ** 2).sum(axis=1)

    def log_density(self, points: Floats) -> Floats:
        """At each row of `points`. The time is the product of the two counts; the memory is bounded."""
        weight = np.ones(len(self.centres))
        if self.weight is not None:
            weight = self.weight / self.weight.mean()
        logs = np.empty(len(points))
        for rows, kernels, log_largest in self._kernels(points):
            logs[rows] = log_largest + np.log(kernels @ weight)
        return logs + self.log_of_one

    def sums(self, points: Floats, weights: Floats) -> Floats:
        """In proportion to the density, shape (point, weighting), for `weights` (centre, weighting) of the centres."""
        sums = np.empty((len(points), weights.shape[1]))
        for rows, kernels, log_largest in self._kernels(points):
            sums[rows] = np.exp(np.maximum(log_largest, LEAST_LOG_SUM))[:, None] * (kernels @ weights)
        return sums


@dataclass(frozen=True)
class BinnedKde:
    """A KDE by linear binning (Wand, 1994), for points whitened so that the bandwidth is the identity.

    Points are shared linearly among their nodes, and so are look-ups. Both blur a little, so the kernel is narrowed to
    match. The error is under 1% wherever the density is over a hundredth of its peak.
    """

    whiten: Floats  # (dimension, dimension)
    corner: Floats  # (dimension,): the first node
    nodes: Floats  # weights at first; densities once smoothed

    @classmethod
    def covering(cls, bandwidth: Floats, blocks: Iterable[Floats]) -> "BinnedKde | None":
        """An empty grid for these blocks of points (point, dimension), or None if it would be too large."""
        whiten = whitener(bandwidth)
        lowest = np.full(len(whiten), np.inf)
        highest = np.full(len(whiten), -np.inf)
        for block in blocks:
            whitened = block @ whiten
            lowest = np.minimum(lowest, whitened.min(axis=0, initial=np.inf))
            highest = np.maximum(highest, whitened.max(axis=0, initial=-np.inf))
        shape = np.ceil((highest - lowest + 2 * REACH) / SPACING) + 2
        if len(shape) > MOST_BINNED_DIMENSIONS or shape.prod() > MOST_NODES:
            return None
        return cls(whiten, lowest - REACH, np.zeros(shape.astype(int)))

    def _places(self, points: Floats) -> Floats:
        """Shape (dimension, point), counted in nodes."""
        return ((points @ self.whiten - self.corner) / SPACING).T

    def add(self, points: Floats, weight: Floats | float = 1.0) -> None:
        """Share each point's weight among the corners of its cell."""
        places = self._places(points)
        below = places.astype(np.int64)
        along = places - below
        first_node = np.ravel_multi_index(tuple(below), self.nodes.shape)
        for corner in np.ndindex(*[2] * len(places)):
            is_upper = np.array(corner, bool)[:, None]
            share = np.where(is_upper, along, 1 - along).prod(axis=0)
            node = first_node + np.ravel_multi_index(corner, self.nodes.shape)
            np.add.at(self.nodes.reshape(-1), node, share * weight)

    def smoothed(self) -> "BinnedKde":
        from scipy.ndimage import gaussian_filter

        blurred = gaussian_filter(self.nodes, np.sqrt(SPACING**-2 - BINNING_VARIANCE), mode="constant", truncate=REACH)
        cell_volume = SPACING**self.nodes.ndim / abs(np.linalg.det(self.whiten))
        return replace(self, nodes=(blurred / (self.nodes.sum() * cell_volume)).astype(np.float32))

    def log_density(self, points: Floats) -> Floats:
        from scipy.ndimage import map_coordinates

        density = map_coordinates(self.nodes, self._places(points), float, order=1)
        return np.log(np.maximum(density, LEAST_DENSITY))
