"""Summaries of one parameter under a weighted ensemble."""

import numpy as np

from hpcluq.inversion.maths.weights import effective_size, scott_factor
from hpcluq.numerics.arrays import Floats, Ints
from hpcluq.numerics.pairwise import tiles


def quantiles(values: Floats, weight: Floats, levels: list[float]) -> Floats:
    used = weight > 0
    return np.quantile(values[used], levels, weights=weight[used], method="inverted_cdf")


def density(grid: Floats, values: Floats, weight: Floats | None = None, widen: float = 1.0) -> Floats:
    """A weighted Scott's-rule KDE on an even grid, as SciPy defines it, but never narrower than the grid's step.

    `weight` may have a column for each of several weightings. They all use the first one's bandwidth. Over 10,000
    values are first gathered into bins of a twentieth of it.
    """
    shares = np.full(len(values), 1.0 / len(values)) if weight is None else weight / weight.sum(axis=0)
    share = shares.reshape(len(values), -1)[:, 0]
    size = effective_size(share)
    variance = share @ (values - share @ values) ** 2 * size / max(size - 1.0, 1e-6)
    width = widen * max(np.sqrt(variance) * scott_factor(size, 1), grid[1] - grid[0])
    if len(values) > 10_000 and shares.ndim == 1:
        bins = np.clip((values - grid[0]) * 20 / width + 200.5, 0, 20 * len(grid) + 400).astype(int)
        shares = np.bincount(bins, shares)
        values = grid[0] + (np.arange(len(shares)) - 200) * width / 20
    total = np.zeros((len(grid), *shares.shape[1:]))
    for rows in tiles(len(values), len(grid)):
        exponents = (grid[:, None] - values[rows]) ** 2 * (-0.5 / width**2)
        total += np.exp(np.maximum(exponents, -100.0)) @ shares[rows]
    return total / (width * np.sqrt(2 * np.pi))


def updated_density(grid: Floats, values: Floats, weight: Floats, labels: Ints, widen: float = 1.0) -> Floats:
    """The paper's marginal: one weighted KDE for each cluster, mixed by the clusters' weights."""
    clusters = [labels == label for label in np.unique(labels[weight.reshape(len(labels), -1)[:, 0] > 0])]
    return np.sum(
        [weight[rows].sum(axis=0) * density(grid, values[rows], weight[rows], widen) for rows in clusters], axis=0
    )


def with_sharpened(grid: Floats, values: Floats, weight: Floats, labels: Ints) -> Floats:
    """The updated density, and the same less the bias that smoothing gave it, along a new first axis.

    A kernel of twice the variance adds the KDE's bias once more. The weights were smoothed about as much again.
    """
    plain, wider = (updated_density(grid, values, weight, labels, widen) for widen in (1.0, np.sqrt(2)))
    return np.array([plain, plain - 2 * (wider - plain)])


def band(estimates: Floats, replicates: Floats) -> tuple[Floats, Floats]:
    """The span of several estimates' 95% intervals. Shapes are (estimate, point) and (estimate, point, replicate)."""
    margin = 1.96 * replicates.std(axis=2, ddof=1)
    return np.maximum((estimates - margin).min(axis=0), 0), (estimates + margin).max(axis=0)


def l1_distance(grid: Floats, first: Floats, second: Floats) -> float:
    """∫|p - q| over the grid, from 0 to 2. The paper's tables call this the TV distance, though that is half of it."""
    return float(np.trapezoid(np.abs(first - second), grid))
