"""From filtered values, shape (member, point, channel), to feature vectors that don't depend on the data's units."""

from dataclasses import dataclass

import numpy as np

from hpcluq.numerics.arrays import Floats

SPREAD_FLOOR = 0.1  # of a channel's largest spread; chosen on the LUQ paper's three studies
ROUNDING = 1e-11  # A spread below this share of the values is rounding error.


@dataclass(frozen=True)
class Scaling:
    mean: Floats  # (feature,)
    gain: Floats  # (feature,); zero where the ensemble does not vary

    def __call__(self, values: Floats) -> Floats:
        """Features, shape (member, feature)."""
        return (values.reshape(len(values), len(self.mean)) - self.mean) * self.gain


def by_channel(values: Floats) -> Scaling:
    """Centre each column, and give each channel unit mean variance. Distances within a channel keep their shape."""
    return _scaling(values.mean(axis=0), np.sqrt(values.var(axis=0).mean(axis=0)))


def by_column(values: Floats) -> Scaling:
    """Standardise each column, as the paper does, but treat no spread as less than a share of its channel's largest.

    Without that floor, a time at which the members hardly differ would be blown up, and only noise is there.
    """
    return standardising(values.mean(axis=0), values.std(axis=0))


def standardising(mean: Floats, spread: Floats) -> Scaling:
    """`by_column`, from each column's mean and standard deviation, shape (point, channel)."""
    return _scaling(mean, np.maximum(spread, SPREAD_FLOOR * spread.max(axis=0)))


def _scaling(mean: Floats, spread: Floats) -> Scaling:
    varies = spread > ROUNDING * np.abs(mean).max(axis=0)
    gain = np.divide(1.0, spread, out=np.zeros_like(mean), where=varies)
    return Scaling(mean.ravel(), gain.ravel())
