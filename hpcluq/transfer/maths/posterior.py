"""The posterior of a transition matrix, and randomised maximum likelihood (RML) on it.

Frames are compared on a square-root scale, where counting noise is even: D = √(Y + c) against G(θ) = √(X·P + c), with
c = 3/(8n) for n particles. Errors there are taken as independent, with standard deviation τ.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from hpcluq.numerics.arrays import Floats
from hpcluq.transfer.maths.lbfgs import minimise
from hpcluq.transfer.maths.priors import Independent
from hpcluq.transfer.maths.transition import Pairs, padded

f32 = np.float32


@dataclass(frozen=True)
class Posterior:
    prior: Independent
    pairs: Pairs
    excess: float  # the part of τ that counting does not explain

    @cached_property
    def _data(self) -> tuple[Any, Any, Any, Any]:
        """X, c, D and 1/τ, padded with pairs that have no weight."""
        n = self.pairs.particles
        x, y, shift = (padded(part, f32) for part in (self.pairs.x, self.pairs.y, 3 / (8 * n[None])))
        shift[shift == 0] = 1
        return x, shift, np.sqrt(y + shift), padded(1 / np.sqrt(0.25 / n[None] + self.excess**2), f32)

    def matrix(self, theta: Any) -> Any:
        return self.prior.support.softmax(self.prior.logits(theta))

    def misfit(self, entries: Any) -> Floats:
        """(G - D)/τ, shape (state, pair)."""
        x, shift, data, weight = self._data
        return ((np.sqrt(self.prior.support.push(entries, x) + shift) - data) * weight)[:, : len(self.pairs.particles)]

    def mode(self, iterations: int) -> Any:
        """Found through falling error levels. The early, loose ones keep it out of local minima."""
        theta, counting = np.zeros(self.prior.size, f32), np.mean(0.25 / self.pairs.particles)
        for factor in 6.0, 2.4, 1.0:
            excess = np.sqrt(factor**2 * (counting + self.excess**2) - counting + 1e-18)
            theta = replace(self, excess=excess).fit(theta, iterations)
        return theta

    def fit(self, start: Any, iterations: int, rng: np.random.Generator | None = None) -> Any:
        """The mode. With `rng`, one RML member: the mode for perturbed data and a perturbed prior mean."""
        support, (x, shift, data, weight) = self.prior.support, self._data
        target, centre = data * weight, np.zeros(len(start), f32)
        if rng:
            target, centre = (
                target + rng.standard_normal(data.shape, f32) * (weight > 0),
                rng.standard_normal(len(start), f32),
            )

        def objective(theta: Any) -> tuple[float, Any]:
            entries = self.matrix(theta)
            root = np.sqrt(support.push(entries, x) + shift)
            residual, away = root * weight - target, theta - centre
            value = 0.5 * (_squares(residual.ravel()) + _squares(away))
            residual *= f32(0.5) * weight / root
            gradient = self.prior.pull_back(theta, support.through_softmax(entries, support.pull(x, residual)))
            gradient += away
            return value, gradient

        scale = self._scale(start)
        # Unknowns that the data hardly touch go straight to their new prior mean.
        return minimise(objective, start + centre * scale**2, scale, iterations, 2e-5 * (len(start) + data.size))

    def _scale(self, theta: Any) -> Any:
        """Each unknown's posterior standard deviation, by the diagonal of the Gauss-Newton matrix."""
        support, entries, (x, shift, _, weight) = self.prior.support, self.matrix(theta), self._data
        curvature = entries**2 * support.pull(x * x, f32(0.25) * weight**2 / (support.push(entries, x) + shift))
        return 1 / np.sqrt(1 + self.prior.stiffness(theta, entries, curvature))


def _squares(values: Any) -> float:
    """Summed in pieces, as float32 alone would lose a long vector's last digits."""
    return sum(float((piece := values[start : start + 16384]) @ piece) for start in range(0, len(values), 16384))
