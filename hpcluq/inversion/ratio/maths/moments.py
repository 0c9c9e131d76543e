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

    @classmethod
    def of(cls, points: Floats) -> "Moments":
        mean = points.sum(axis=0) / max(len(points), 1)
        return cls(len(points), mean, (points - mean).T @ (points - mean))

    def __add__(self, other: "Moments") -> "Moments":
        count, apart = self.count + other.count, other.mean - self.mean
        share = other.count / max(count, 1)
        return Moments(
            count, self.mean + share * apart, self.squares + other.squares + self.count * share * np.outer(apart, apart)
        )

    @property
    def covariance(self) -> Floats:
        return self.squares / max(self.count - 1, 1)
