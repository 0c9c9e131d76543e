"""Means and covariances that add up over blocks."""

from dataclasses import dataclass

import numpy as np

from hpcluq.numerics.arrays import Floats


@dataclass(frozen=True)
class Moments:
    """Of some points. Those of several blocks add up."""

    count: int
    mean: Floats
    squares: Floats  # about the mean
    low: Floats
    high: Floats

    @classmethod
    def of(cls, points: Floats) -> "Moments":
        mean = points.sum(axis=0) / max(len(points), 1)
        bounds = points.min(axis=0, initial=np.inf), points.max(axis=0, initial=-np.inf)
        return cls(len(points), mean, (points - mean).T @ (points - mean), *bounds)

    def __add__(self, other: "Moments") -> "Moments":
        count, apart = self.count + other.count, other.mean - self.mean
        share = other.count / max(count, 1)
        squares = self.squares + other.squares + self.count * share * np.outer(apart, apart)
        return Moments(
            count,
            self.mean + share * apart,
            squares,
            np.minimum(self.low, other.low),
            np.maximum(self.high, other.high),
        )

    @property
    def covariance(self) -> Floats:
        return self.squares / max(self.count - 1, 1)
