"""Gaussian kernel density estimates, evaluated in logarithms so that they never underflow."""

from dataclasses import dataclass

import numpy as np

from hpcluq.numerics.arrays import Floats
from hpcluq.numerics.kernels import tiles


def scott_factor(points: float, dimension: int) -> float:
    """Scott's bandwidth, in standard deviations of the data."""
    return points ** (-1.0 / (dimension + 4))


def covariance(points: Floats) -> Floats:
    centred = points - points.mean(axis=0)
    return centred.T @ centred / max(len(points) - 1, 1)


def whitener(points: Floats) -> Floats:
    """A matrix W such that points @ W has the identity as its covariance. The points must have full rank."""
    return np.linalg.inv(np.linalg.cholesky(covariance(points))).T


@dataclass(frozen=True)
class Kde:
    """The mean of Gaussians at `centres`, shape (centre, dimension), each with covariance `bandwidth`."""

    centres: Floats
    bandwidth: Floats

    def log_density(self, points: Floats) -> Floats:
        """At each row of `points`. The time is the product of the two counts; the memory is bounded."""
        root = np.linalg.cholesky(self.bandwidth)
        middle, whiten = self.centres.mean(axis=0), np.linalg.inv(root).T
        x, c = (points - middle) @ whiten, (self.centres - middle) @ whiten
        # -|x - c|²/2 = (x, 1)·(c, -|c|²/2) - |x|²/2
        left, right = np.column_stack([x, np.ones(len(x))]), np.vstack([c.T, -0.5 * (c * c).sum(axis=1)])
        out = np.empty(len(x))
        for rows in tiles(len(x), len(c)):
            exponents = left[rows] @ right
            largest = exponents.max(axis=1)
            exponents -= largest[:, None]
            np.maximum(exponents, -100.0, out=exponents)  # exp() is slow where it underflows.
            out[rows] = largest + np.log(np.exp(exponents, out=exponents).sum(axis=1))
        volume = np.log(np.diag(root)).sum() + 0.5 * len(root) * np.log(2 * np.pi)
        return out - 0.5 * (x * x).sum(axis=1) - volume - np.log(len(c))
