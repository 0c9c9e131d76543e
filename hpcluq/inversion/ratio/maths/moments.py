"""Means and covariances that add up over blocks, by the update of Chan, Golub and LeVeque (1979)."""

from dataclasses import dataclass

import numpy as np

from hpcluq.numerics.arrays import Floats


@dataclass(frozen=True)
class Moments:
    count: int
    mean: Floats  # (dimension,)
    squares: Floats  # (dimension, dimension): summed products about the mean

    @classmethod
    def of(cls, points: Floats) -> "Moments":
        """`points` has shape (point, dimension), and may be empty."""
        mean = points.sum(axis=0) / max(len(points), 1)
        centred = points - mean
        return cls(len(points), mean, centred.T @ centred)

    def __add__(self, other: "Moments") -> "Moments":
        count = self.count + other.count
        apart = other.mean - self.mean
        share = other.count / max(count, 1)
        between = self.count * share * np.outer(apart, apart)
        return Moments(count, self.mean + share * apart, self.squares + other.squares + between)

    @property
    def covariance(self) -> Floats:
        return self.squares / max(self.count - 1, 1)
