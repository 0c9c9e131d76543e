"""What is true of any weighted sample."""

import numpy as np

from hpcluq.numerics.arrays import Floats, Ints, Mask


def effective_size(weight: Floats) -> float:
    """Kish's effective sample size: as many equal points would estimate a mean as precisely."""
    if not weight.any():
        return 0.0
    return float(weight.sum() ** 2 / (weight @ weight))


def accept(weight: Floats, rng: np.random.Generator) -> Mask:
    """Accept-reject: each point is kept in proportion to its weight, so those kept are draws from the distribution."""
    return rng.random(len(weight)) * weight.max() < weight


def scott_factor(points: float, dimension: int) -> float:
    """The bandwidth of Scott's rule, in standard deviations of the data."""
    return points ** (-1.0 / (dimension + 4))


def resample(weight: Floats, count: int, rng: np.random.Generator) -> Ints:
    """The indices of equally weighted draws, by systematic resampling. They are shuffled, so any part is a sample."""
    cumulative = np.cumsum(weight)
    places = (np.arange(count) + rng.random()) * (cumulative[-1] / count)
    return rng.permutation(np.searchsorted(cumulative, places))


def quantiles(values: Floats, weight: Floats, levels: Floats) -> Floats:
    """Of weighted values, shape (point,). Each quantile is one of the values."""
    used = weight > 0
    return np.quantile(values[used], levels, weights=weight[used], method="inverted_cdf")


def onto_nearest(points: Floats, weight: Floats, members: Floats) -> Floats:
    """Give each point's weight to the nearest member, in standard deviations. Both have shape (any, parameter)."""
    from scipy.spatial import KDTree

    spread = members.std(axis=0)
    spread[spread == 0] = 1.0
    nearest = KDTree(members / spread).query(points / spread)[1]
    return np.bincount(nearest, weight, minlength=len(members)).astype(float)
