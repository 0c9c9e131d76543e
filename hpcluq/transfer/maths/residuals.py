"""What a fit leaves unresolved: the part of its residuals' variance that is not counting noise.

That part is taken to be a share of the frame's contrast, since an error of place shows most where a frame is steep.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar

from hpcluq.numerics.arrays import Floats, Mask
from hpcluq.transfer.maths.posterior import Errors, Posterior
from hpcluq.transfer.maths.support import Singles

SHARE_BOUNDS = (1e-6, 10.0)
FEWEST_PARTICLES = 3  # Where a forecast has fewer, Anscombe's transform does not even out the counting noise.
LEAST_COUNTING = 0.25  # Of a Poisson count's variance. Where little moves, what does move is as noisy as ever.
POOLED_WEIGHT = 3  # A state's own share leans on the whole movie's as on this many more data.


@dataclass(frozen=True)
class Residuals:
    """The mode's. All but `entries` have shape (state, pair)."""

    posterior: Posterior
    entries: Singles  # the mode's matrix
    roots: Singles  # the mode's forecasts
    squares: Floats
    counting: Floats  # the variance of counting noise
    contrast: Floats
    is_filled: Mask

    @classmethod
    def at(cls, posterior: Posterior, mode: Singles) -> "Residuals":
        pairs = posterior.pairs
        motion = posterior.prior.motion(mode)
        entries = motion.entries()
        roots = posterior.forecast_roots(motion)[:, : pairs.count]
        return cls(
            posterior,
            entries,
            roots,
            squares=(roots - posterior.data.roots[:, : pairs.count]).astype(np.float64) ** 2,
            counting=pairs.multinomial_variance(posterior.prior.support, entries),
            contrast=posterior.data.contrast[:, : pairs.count].astype(np.float64),
            is_filled=roots**2 > FEWEST_PARTICLES / pairs.particles,
        )

    def errors(self, member: Singles) -> Errors:
        """`member` is one of RML."""
        if not self.is_filled.any():
            return Errors(counting=1.0, unresolved=SHARE_BOUNDS[0])
        # The fit knows already that each forecast sums to 1, which lowers a count's variance by this factor.
        independent = self.posterior.pairs.counting_variance * np.maximum(1 - self.roots**2, LEAST_COUNTING)
        counting = self.counting[self.is_filled].sum() / independent[self.is_filled].sum()
        return Errors(float(np.clip(counting, LEAST_COUNTING, 1)), self._share(member))

    def _share(self, member: Singles) -> float:
        """The likeliest share in the whole movie, by restricted maximum likelihood.

        A datum counts less by its leverage, which is seen in how far a `member` of RML has moved its forecast.
        """
        posterior = self.posterior
        unpadded = np.s_[:, : posterior.pairs.count]
        moved = posterior.forecast_roots(posterior.prior.motion(member))[unpadded] - self.roots
        leverage = np.minimum((moved * posterior.data.weight[unpadded]) ** 2, 1)
        freedom, squares, counting, contrast = (
            values[self.is_filled] for values in (1 - leverage, self.squares, self.counting, self.contrast)
        )

        def cost(logarithm: float) -> float:
            variance = counting + np.exp(logarithm) * contrast
            return float((freedom * np.log(variance) + squares / variance).sum())

        return float(np.exp(minimize_scalar(cost, bounds=np.log(SHARE_BOUNDS), options={"xatol": 0.02}).x))

    def share_by_state(self) -> Floats:
        """The share where each state's mass lands, by one step of Fisher's scoring from the whole movie's."""
        pooled = self.posterior.errors.unresolved
        weight = self.is_filled * self.contrast / (self.counting + pooled * self.contrast) ** 2
        excess = np.maximum((weight * (self.squares - self.counting)).sum(axis=1), 0)
        information = (weight * self.contrast).sum(axis=1)
        by_target = (excess + POOLED_WEIGHT / pooled) / (information + POOLED_WEIGHT / pooled**2)
        support = self.posterior.prior.support
        return support.row_sums(self.entries * by_target[support.targets])
