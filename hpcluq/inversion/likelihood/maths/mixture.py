"""Gaussian mixtures, which serve as the sampler's proposals and as populations."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hpcluq.inversion.likelihood.maths.discrepancy import log_sum_exp
from hpcluq.numerics.arrays import Floats, Ints


@dataclass(frozen=True)
class Mixture:
    """Its log densities leave out the constant -log(2π)/2 for each dimension."""

    weights: Floats  # (component,)
    means: Floats  # (component, dimension)
    covariances: Floats  # (component, dimension, dimension)

    @classmethod
    def standard(cls, dimensions: int) -> "Mixture":
        return cls(np.ones(1), np.zeros((1, dimensions)), np.eye(dimensions)[None])

    def __len__(self) -> int:
        return len(self.weights)

    @property
    def mean(self) -> Floats:
        return self.weights @ self.means

    @cached_property
    def factors(self) -> Floats:
        """The covariances' lower Cholesky factors."""
        return np.asarray(np.linalg.cholesky(self.covariances), float)

    @cached_property
    def precisions(self) -> Floats:
        return self._inverse_factors.transpose(0, 2, 1) @ self._inverse_factors

    @cached_property
    def _inverse_factors(self) -> Floats:
        return np.asarray(np.linalg.inv(self.factors), float)

    @cached_property
    def _log_heights(self) -> Floats:
        return np.log(self.weights) - np.log(np.diagonal(self.factors, axis1=1, axis2=2)).sum(axis=1)

    def shifted(self, shift: Floats) -> "Mixture":
        return replace(self, means=self.means + shift)

    def log_components(self, points: Floats) -> Floats:
        """Log of weight times density: (point, dimension) to (component, point)."""
        standard = self._inverse_factors @ (np.ascontiguousarray(points.T) - self.means[:, :, None])
        return self._log_heights[:, None] - 0.5 * np.einsum("kdn,kdn->kn", standard, standard)

    def log_density(self, points: Floats) -> Floats:
        return log_sum_exp(self.log_components(points))

    def deviations(self, components: Ints, rng: np.random.Generator) -> Floats:
        """A draw from each of these components, less its mean."""
        normals = rng.standard_normal((len(components), self.means.shape[1]))
        return np.einsum("nij,nj->ni", self.factors[components], normals)

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        components = rng.choice(len(self), count, p=self.weights)
        return self.means[components] + self.deviations(components, rng)


def moments(points: Floats, shares: Floats) -> tuple[Floats, Floats, Floats]:
    """Each component's total share, mean and scatter matrix, from its `shares` (component, point) of the points."""
    totals = shares.sum(axis=1)
    means = shares @ points / np.maximum(totals, 1e-300)[:, None]
    centred = np.ascontiguousarray(points.T) - means[:, :, None]
    return totals, means, (centred * shares[:, None]) @ centred.transpose(0, 2, 1)


def choose(log_weights: Floats, rng: np.random.Generator) -> Ints:
    """For each column of (option, point), one option, drawn by its weight."""
    totals = np.cumsum(np.exp(np.maximum(log_weights - log_weights.max(axis=0), -700)), axis=0)
    return (totals < rng.random(totals.shape[1]) * totals[-1]).sum(axis=0)


def resample(weights: Floats, count: int, rng: np.random.Generator) -> Ints:
    """Systematic resampling: indices, in order, each as often as its weight asks to within one."""
    totals = np.cumsum(weights)
    return np.searchsorted(totals, (np.arange(count) + rng.random()) / count * totals[-1], side="right")


def normalised(log_weights: Floats) -> Floats:
    """Weights that sum to 1 along the last axis."""
    weights = np.exp(log_weights - log_weights.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def effective_size(weights: Floats) -> float:
    """Kish's, of weights that sum to 1."""
    return float(1 / (weights @ weights))
