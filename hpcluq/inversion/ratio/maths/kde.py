"""Gaussian kernel density estimates: exact, in logarithms so that they never underflow, or binned."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from hpcluq.numerics.arrays import Floats
from hpcluq.numerics.pairwise import tiles

SPACING, REACH, MOST_NODES = 0.2, 5.5, 12_000_000  # A binned KDE's grid. The first two are in bandwidths.


def whitener(bandwidth: Floats) -> Floats:
    """A matrix W such that, for points @ W, a kernel with this covariance has the identity."""
    return np.linalg.inv(np.linalg.cholesky(bandwidth)).T


@dataclass(frozen=True)
class Kde:
    """The mean of Gaussians at `centres`, shape (centre, dimension), each with covariance `bandwidth`."""

    centres: Floats
    bandwidth: Floats

    @property
    def log_of_one(self) -> float:
        """The log density that one centre adds at its own place."""
        return -0.5 * np.linalg.slogdet(2 * np.pi * self.bandwidth)[1] - np.log(len(self.centres))

    def _kernels(self, points: Floats) -> Iterator[tuple[slice, Floats, Floats]]:
        """For runs of points: the kernel at each centre over its largest value, and the logarithm of that."""
        middle, whiten = self.centres.mean(axis=0), whitener(self.bandwidth)
        x, c = (points - middle) @ whiten, (self.centres - middle) @ whiten
        # -|x - c|²/2 = (x, 1)·(c, -|c|²/2) - |x|²/2
        left, right = np.column_stack([x, np.ones(len(x))]), np.vstack([c.T, -0.5 * (c * c).sum(axis=1)])
        for rows in tiles(len(x), len(c)):
            exponents = left[rows] @ right
            largest = exponents.max(axis=1)
            exponents -= largest[:, None]
            np.maximum(exponents, -100.0, out=exponents)  # exp() is slow where it underflows.
            yield rows, np.exp(exponents, out=exponents), largest - 0.5 * (x[rows] ** 2).sum(axis=1)

    def log_density(self, points: Floats) -> Floats:
        """At each row of `points`. The time is the product of the two counts; the memory is bounded."""
        out = np.empty(len(points))
        for rows, kernels, largest in self._kernels(points):
            out[rows] = largest + np.log(kernels.sum(axis=1))
        return out + self.log_of_one

    def sums(self, points: Floats, weights: Floats) -> Floats:
        """In proportion to the density, for several weightings (centre, weighting) of the centres at once."""
        out = np.empty((len(points), weights.shape[1]))
        for rows, kernels, largest in self._kernels(points):
            out[rows] = np.exp(np.maximum(largest, -300))[:, None] * (kernels @ weights)
        return out


@dataclass(frozen=True)
class BinnedKde:
    """A KDE on a grid, for points whitened so that the bandwidth is the identity. Up to three dimensions.

    Points are shared linearly among their nodes, and so are look-ups. Both blur a little, so the kernel is narrowed to
    match. The error is under 1% wherever the density is over a hundredth of its peak.
    """

    whiten: Floats
    corner: Floats
    nodes: Floats  # counts at first; densities once smoothed

    @classmethod
    def covering(cls, bandwidth: Floats, blocks: Iterable[Floats]) -> "BinnedKde | None":
        """An empty grid for these blocks of points, or None if it would be too large."""
        whiten = whitener(bandwidth)
        ends = np.concatenate(
            [[white.min(axis=0), white.max(axis=0)] for block in blocks if len(white := block @ whiten)]
        )
        shape = np.ceil((np.ptp(ends, axis=0) + 2 * REACH) / SPACING) + 2
        if len(shape) > 3 or shape.prod() > MOST_NODES:
            return None
        return cls(whiten, ends.min(axis=0) - REACH, np.zeros(shape.astype(int)))

    def _places(self, points: Floats) -> Floats:
        return ((points @ self.whiten - self.corner) / SPACING).T

    def add(self, points: Floats) -> None:
        places, flat = self._places(points), self.nodes.reshape(-1)
        below = places.astype(np.int64)
        index, shares = np.ravel_multi_index(tuple(below), self.nodes.shape), places - below
        for corner in np.ndindex(*[2] * len(places)):
            weight = np.prod(
                [share if upper else 1 - share for share, upper in zip(shares, corner, strict=True)], axis=0
            )
            np.add.at(flat, index + np.ravel_multi_index(corner, self.nodes.shape), weight)

    def smoothed(self) -> "BinnedKde":
        from scipy.ndimage import gaussian_filter

        blurred = gaussian_filter(self.nodes, np.sqrt(SPACING**-2 - 1 / 3), mode="constant", truncate=REACH)
        volume = SPACING**self.nodes.ndim / abs(np.linalg.det(self.whiten))
        return replace(self, nodes=(blurred / (self.nodes.sum() * volume)).astype(np.float32))

    def log_density(self, points: Floats) -> Floats:
        from scipy.ndimage import map_coordinates

        return np.log(np.maximum(map_coordinates(self.nodes, self._places(points), float, order=1), 1e-300))
