"""What is true of any weighted sample."""

import numpy as np

from hpcluq.numerics.arrays import Floats, Mask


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
