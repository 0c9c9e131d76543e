"""The posterior of a transition matrix, and randomised maximum likelihood (RML) on it.

Frames are compared by Anscombe's transform, which makes counting noise even: D = √(Y + c) against G(θ) = √(X·P + c),
with c = 3/(8n) for n particles. Errors there are taken as independent, with standard deviation τ.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hpcluq.numerics.arrays import Floats, blocks
from hpcluq.transfer.maths.lbfgs import minimise
from hpcluq.transfer.maths.pairs import Pairs
from hpcluq.transfer.maths.priors import Independent
from hpcluq.transfer.maths.support import Singles, padded

ANNEALING = (6.0, 2.4, 1.0)  # The multiples of τ through which the mode is found.
GAIN_PER_TERM = 2e-5  # A fit stops when ten steps gain less than this for each unknown and each datum.
SUMMED_AT_ONCE = 16384  # A longer sum in float32 would lose the digits that the line search needs.


@dataclass(frozen=True)
class _Data:
    """Padded with pairs that have no weight."""

    x: Singles  # (state, pair)
    shift: Singles  # (1, pair): c
    roots: Singles  # (state, pair): D
    weight: Singles  # (1, pair): 1/τ


@dataclass(frozen=True)
class Posterior:
    """θ has shape (unknown,), and a matrix's `entries` (entry,)."""

    prior: Independent
    pairs: Pairs
    excess: float  # the part of τ that counting does not explain

    @property
    def error_level(self) -> Floats:
        """τ, shape (pair,)."""
        return np.sqrt(self.pairs.counting_variance + self.excess**2)

    @cached_property
    def _data(self) -> _Data:
        shift = padded(3 / (8 * self.pairs.particles[None])).astype(np.float32)
        shift[shift == 0] = 1  # The gradient divides by a root, even in the padding.
        return _Data(
            x=padded(self.pairs.x).astype(np.float32),
            shift=shift,
            roots=np.sqrt(padded(self.pairs.y).astype(np.float32) + shift),
            weight=padded(1 / self.error_level[None]).astype(np.float32),
        )

    def matrix(self, theta: Singles) -> Singles:
        return self.prior.support.softmax(self.prior.logits(theta))

    def _shifted_forecast(self, entries: Singles) -> Singles:
        """X·P + c, shape (state, pair)."""
        return self.prior.support.push(entries, self._data.x) + self._data.shift

    def misfit(self, entries: Singles) -> Singles:
        """(G - D)/τ, shape (state, pair)."""
        misfit = (np.sqrt(self._shifted_forecast(entries)) - self._data.roots) * self._data.weight
        return misfit[:, : self.pairs.count]

    def mode(self, iterations: int) -> Singles:
        """Found through falling error levels. The early, loose ones keep it out of local minima."""
        theta = np.zeros(self.prior.size, np.float32)
        counting = np.mean(self.pairs.counting_variance)
        for factor in ANNEALING:
            variance = factor**2 * (counting + self.excess**2)
            excess = np.sqrt(variance - counting + 1e-18)  # Rounding must not make it negative.
            theta = replace(self, excess=excess).fit(theta, iterations)
        return theta

    def fit(self, start: Singles, iterations: int, rng: np.random.Generator | None = None) -> Singles:
        """The mode. With `rng`, one RML member: the mode for perturbed data and a perturbed prior mean."""
        data = self._data
        target = data.roots * data.weight
        prior_mean = np.zeros(len(start), np.float32)
        if rng:
            target += rng.standard_normal(target.shape, np.float32) * (data.weight > 0)
            prior_mean = rng.standard_normal(len(start), np.float32)
        spread = self._spread(start)
        # Unknowns that the data hardly touch go straight to their new prior mean.
        start = start + prior_mean * spread**2
        tolerance = GAIN_PER_TERM * (len(start) + target.size)
        return minimise(lambda theta: self._objective(theta, target, prior_mean), start, spread, iterations, tolerance)

    def _objective(self, theta: Singles, target: Singles, prior_mean: Singles) -> tuple[float, Singles]:
        """½|G(θ)/τ - target|² + ½|θ - prior mean|², and its gradient."""
        support = self.prior.support
        data = self._data
        entries = self.matrix(theta)
        roots = np.sqrt(self._shifted_forecast(entries))
        residual = roots * data.weight - target
        from_prior = theta - prior_mean
        value = 0.5 * (_sum_of_squares(residual.ravel()) + _sum_of_squares(from_prior))

        by_forecast = residual * (np.float32(0.5) * data.weight / roots)
        by_logits = support.through_softmax(entries, support.pull(data.x, by_forecast))
        gradient = self.prior.pull_back(theta, by_logits)
        gradient += from_prior
        return value, gradient

    def _spread(self, theta: Singles) -> Singles:
        """Each unknown's posterior standard deviation, by the diagonal of the Gauss-Newton matrix."""
        data = self._data
        entries = self.matrix(theta)
        by_forecast = np.float32(0.25) * data.weight**2 / self._shifted_forecast(entries)
        by_logits = entries**2 * self.prior.support.pull(data.x * data.x, by_forecast)
        precision = 1 + self.prior.stiffness(theta, entries, by_logits)
        return np.reciprocal(np.sqrt(precision))


def _sum_of_squares(values: Singles) -> float:
    return sum(float(values[piece] @ values[piece]) for piece in blocks(len(values), SUMMED_AT_ONCE))
