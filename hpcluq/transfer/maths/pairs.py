"""A movie as the data of a regression: each frame, and the one after it."""

from dataclasses import dataclass

import numpy as np

from hpcluq.numerics.arrays import Floats, Ints
from hpcluq.transfer.maths.support import Singles, Support

ANSCOMBE = 3 / 8  # Added to a count, this makes the variance of its square root nearly constant.
ROOT_VARIANCE = 1 / 4  # That constant.


@dataclass(frozen=True)
class Pairs:
    """Consecutive frames as columns, each summing to 1: Y ≈ X·P."""

    x: Floats  # (state, pair)
    y: Floats  # (state, pair)
    particles: Floats  # (pair,): the count behind each frame of y

    @property
    def count(self) -> int:
        return len(self.particles)

    @property
    def counting_variance(self) -> Floats:
        """Of the square root of a cell's share, shape (pair,). For n particles it is 1/(4n), whatever the share."""
        return ROOT_VARIANCE / self.particles

    @property
    def shift(self) -> Floats:
        """Anscombe's, shape (pair,)."""
        return ANSCOMBE / self.particles

    def multinomial_variance(self, support: Support, entries: Singles) -> Floats:
        """The counting variance given x, shape (state, pair). It is less, as a likely move is no matter of chance."""
        x = np.ascontiguousarray(self.x)
        probabilities = entries.astype(np.float64)
        by_chance = support.push(probabilities * (1 - probabilities), x)
        return self.counting_variance * (by_chance + self.shift) / (support.push(probabilities, x) + self.shift)

    def take(self, chosen: Ints) -> "Pairs":
        return Pairs(self.x[:, chosen], self.y[:, chosen], self.particles[chosen])

    def without(self, fold: Ints) -> "Pairs":
        return self.take(np.setdiff1d(np.arange(self.count), fold))

    def forecast_error(self, support: Support, entries: Floats | Singles) -> Floats:
        """Each pair's Hellinger distance from this matrix's forecast."""
        forecast = support.push(entries.astype(np.float64), np.ascontiguousarray(self.x))
        return self.error(forecast)

    def error(self, forecast: Floats) -> Floats:
        """Each pair's Hellinger distance from a forecast of y."""
        return np.linalg.norm(np.sqrt(forecast) - np.sqrt(self.y), axis=0) / np.sqrt(2)
