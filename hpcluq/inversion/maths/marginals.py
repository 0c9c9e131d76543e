"""One parameter's density, from a weighted sample: a Gaussian kernel estimate that holds up to the bounds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from hpcluq.inversion.maths.bandwidth import scott_width, widest_allowed
from hpcluq.inversion.maths.bootstrap import Replicates
from hpcluq.inversion.maths.grid import graded_grid
from hpcluq.inversion.maths.weights import effective_size, quantiles
from hpcluq.numerics.arrays import Floats, Ints
from hpcluq.numerics.pairwise import LEAST_EXPONENT, tiles

Bounds = tuple[float, float]  # infinite where there is none

ANCHORS = 100  # quantiles that guide the grid; a mode is resolved if it holds two of them
TAILS = 3.0  # bandwidths; the grid reaches this far beyond a sample that no bound stops
MOST_UNBINNED = 2000  # More values are first gathered into bins,
BINS_PER_WIDTH = 20  # which add a 5,000th to the kernel's variance.
NORMAL_95 = 1.96
# Smoothing what is already smooth changes less, so an echo shows only part of the bias: on the oscillator, a third.
ECHO_GAIN = 3.0


@dataclass(frozen=True)
class Marginal:
    """Weighted values of one parameter. As in the LUQ paper, each cluster of them has its own bandwidth."""

    values: Floats  # (point,)
    shares: Floats  # (point,), summing to 1
    widths: Floats  # (point,): the bandwidth of its cluster; zero if that has no weight or no spread
    bounds: Bounds

    @classmethod
    def of(
        cls, values: Floats, shares: Floats, bounds: Bounds, cluster: Ints | None = None, size: float | None = None
    ) -> "Marginal":
        """`size` is the n of Scott's rule, and by default Kish's effective size. A bound that is passed is dropped."""
        weighted = shares > 0
        if cluster is None:
            cluster = np.zeros(len(values), np.int64)
        size = size or effective_size(shares)
        independence = size / effective_size(shares)
        slack = 1e-6 * np.abs(values[weighted]).max()  # A value on a bound may have been rounded past it.
        low = bounds[0] if values[weighted].min() + slack >= bounds[0] else -np.inf
        high = bounds[1] if values[weighted].max() - slack <= bounds[1] else np.inf
        widths = np.zeros(len(values))
        for label in np.unique(cluster[weighted]):
            own = weighted & (cluster == label)
            own_shares = shares[own] / shares[own].sum()
            own_size = independence * effective_size(own_shares)
            widths[cluster == label] = scott_width(values[own], own_shares, own_size)
        limit = widest_allowed(values[weighted], shares[weighted], size, (low, high))
        return cls(values, shares, np.minimum(widths, limit), (low, high))

    def unbounded(self) -> "Marginal":
        """With the plain estimate of the LUQ paper, which spills over the bounds."""
        return replace(self, bounds=(-np.inf, np.inf))

    def extent(self) -> Bounds:
        """Where the density is not negligible, were there no bounds."""
        weighted = self.shares > 0
        reach = TAILS * self.widths[weighted]
        return (self.values[weighted] - reach).min(), (self.values[weighted] + reach).max()

    def anchors(self) -> tuple[Floats, Floats]:
        """Some quantiles, and the length over which the density may change near each."""
        levels = (np.arange(ANCHORS) + 0.5) / ANCHORS
        places = quantiles(self.values, self.shares, levels)
        gaps = np.diff(places, prepend=-np.inf, append=np.inf)
        order = np.argsort(self.values)
        widths = self.widths[order[np.searchsorted(self.values, places, sorter=order)]]
        scales = np.maximum(widths, np.minimum(gaps[:-1], gaps[1:]))
        return places[scales > 0], scales[scales > 0]

    def density(self, grid: Floats, widen: float = 1.0) -> Floats:
        """At each point of an increasing grid, with the bandwidths times `widen`."""
        return self.reweighted(grid, np.arange(len(self.values)), self.shares[:, None], widen)[:, 0]

    def reweighted(self, grid: Floats, rows: Ints, weights: Floats, widen: float = 1.0) -> Floats:
        """The densities (grid, weighting) of these rows under other `weights` (row, weighting), at the same bandwidths.

        A kernel narrower than the grid's step where it lies would be missed, so its width is doubled until it is not.
        """
        weighted = weights.any(axis=1)
        rows = rows[weighted]
        weights = weights[weighted]
        values = self.values[rows]
        steps = np.diff(grid)
        local_step = steps[np.clip(np.searchsorted(grid, values) - 1, 0, len(steps) - 1)]
        widths = np.where(self.widths[rows] > 0, self.widths[rows], steps.min())
        widths = widths * 2.0 ** np.maximum(np.ceil(np.log2(local_step / widths) - 1e-9), 0)
        densities = np.zeros((len(grid), weights.shape[1]))
        for width in np.unique(widths):
            own = widths == width
            densities += _bounded_kde(grid, values[own], weights[own], widen * width, self.bounds)
        if np.isfinite(self.bounds).any():  # The correction at a bound does not keep the mass exactly.
            densities *= self._mass_on(grid, values, weights, widen * widths) / np.trapezoid(densities, grid, axis=0)
        return densities

    def _mass_on(self, grid: Floats, values: Floats, weights: Floats, widths: Floats) -> Floats:
        """Each weighting's total, less what its kernels spill over an end of the grid that is not a bound."""
        from scipy.special import ndtr

        kept = np.ones(len(values))
        if grid[0] > self.bounds[0]:
            kept -= ndtr((grid[0] - values) / widths)
        if grid[-1] < self.bounds[1]:
            kept -= ndtr((values - grid[-1]) / widths)
        return kept @ weights


def grid_for(span: Bounds, marginals: Sequence[Marginal]) -> Floats:
    """Points across `span` that resolve all these densities."""
    places = [np.empty(0)]
    scales = [np.empty(0)]
    for marginal in marginals:
        own_places, own_scales = marginal.anchors()
        places.append(own_places)
        scales.append(own_scales)
    return graded_grid(span, np.concatenate(places), np.concatenate(scales))


def _bounded_kde(grid: Floats, values: Floats, weights: Floats, width: float, bounds: Bounds) -> Floats:
    """Shape (grid, weighting). A plain estimate would sag to half the density at a bound.

    This is the local linear estimate of Jones (1993), kept positive as Jones and Foster (1996) do. It is right where
    the density is level at a bound, and where it falls to zero. Far from the bounds it is the plain estimate.
    """
    from scipy.special import ndtr

    if len(values) > MOST_UNBINNED:
        values, weights = _binned(values, weights, width / BINS_PER_WIDTH)
    level = np.zeros((len(grid), weights.shape[1]))
    slope = np.zeros_like(level)
    for rows in tiles(len(values), len(grid)):
        z = (values[rows] - grid[:, None]) / width
        kernels = _normal_density(z)
        level += kernels @ weights[rows]
        slope += (z * kernels) @ weights[rows]

    # The moments of the part of the kernel that lies within the bounds.
    far = np.sqrt(-2 * LEAST_EXPONENT)
    below = np.maximum((bounds[0] - grid[:, None]) / width, -far)
    above = np.minimum((bounds[1] - grid[:, None]) / width, far)
    mass = ndtr(above) - ndtr(below)
    first = _normal_density(below) - _normal_density(above)
    second = mass + below * _normal_density(below) - above * _normal_density(above)

    constant = level / mass
    linear = (second * level - first * slope) / (mass * second - first**2)
    return constant * np.exp(linear / np.maximum(constant, np.finfo(float).tiny) - 1) / width


def _normal_density(z: Floats) -> Floats:
    return np.exp(np.maximum(-0.5 * z**2, LEAST_EXPONENT)) / np.sqrt(2 * np.pi)


def _binned(values: Floats, weights: Floats, step: float) -> tuple[Floats, Floats]:
    """The mean value in each bin that is not empty, and the bin's weights."""
    owner = np.unique(np.rint((values - values[0]) / step), return_inverse=True)[1]
    totals = np.column_stack([np.bincount(owner, column) for column in weights.T])
    return np.bincount(owner, values) / np.bincount(owner), totals.astype(float)


def band(marginal: Marginal, grid: Floats, replicates: Replicates) -> tuple[Floats, Floats]:
    """A pointwise 95% band: the span of the bootstrap intervals of the estimate, and of the estimate less its bias.

    A kernel of twice the variance adds the kernel's bias once more. The method's own bias shows in its echo. Without
    one, the method is taken to have smoothed about as much as the kernel does.
    """
    plain = marginal.density(grid)
    wider = marginal.density(grid, np.sqrt(2))
    plain_replicates = marginal.reweighted(grid, replicates.rows, replicates.weights)
    wider_replicates = marginal.reweighted(grid, replicates.rows, replicates.weights, np.sqrt(2))
    sharpened_replicates = plain_replicates - 2 * (wider_replicates - plain_replicates)
    if replicates.echo is None:
        sharpened = plain - 2 * (wider - plain)
    else:
        echo = marginal.reweighted(grid, replicates.rows, replicates.echo[:, None])[:, 0]
        sharpened = plain - (wider - plain) - ECHO_GAIN * (echo - plain_replicates[:, 0])

    plain_margin = NORMAL_95 * plain_replicates[:, 1:].std(axis=1, ddof=1)
    sharpened_margin = NORMAL_95 * sharpened_replicates[:, 1:].std(axis=1, ddof=1)
    lower = np.minimum(plain - plain_margin, sharpened - sharpened_margin)
    upper = np.maximum(plain + plain_margin, sharpened + sharpened_margin)
    return np.maximum(lower, 0), upper


def l1_distance(grid: Floats, first: Floats, second: Floats) -> float:
    """∫|p - q| over the grid, from 0 to 2. The paper's tables call this the TV distance, though that is half of it."""
    return float(np.trapezoid(np.abs(first - second), grid))
