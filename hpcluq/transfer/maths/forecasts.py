"""Carry frames forward by a motion, and allow for its error. Frames have shape (state, frame), and each sums to 1."""

from dataclasses import dataclass

import numpy as np

from hpcluq.numerics.arrays import Floats, Mask, at_most
from hpcluq.transfer.maths.pairs import ANSCOMBE, ROOT_VARIANCE
from hpcluq.transfer.maths.priors import Independent, Motion
from hpcluq.transfer.maths.residuals import FEWEST_PARTICLES

HINDCASTS = 64  # The most frames of the movie from which forecasts are tried.
LEVEL = 0.9  # That of the bands, which a normal variable meets within this many standard deviations:
DEVIATIONS = 1.645
LEAST_CONTRAST = 1e-12


def forecast(prior: Independent, motion: Motion, frames: Floats, shift: Floats) -> Floats:
    """The frames that follow these. `shift`, Anscombe's, has shape (frame,)."""
    sources = prior.sources(np.ascontiguousarray(frames, np.float32), shift[None].astype(np.float32))
    following = motion.push(sources).astype(np.float64)
    return following / following.sum(axis=0)


def behind_counts(frames: Floats, particles: Floats, rng: np.random.Generator) -> Floats:
    """Densities that might have given these frames, by the Bayesian bootstrap. `particles` has shape (frame,)."""
    drawn = rng.gamma(frames * particles)
    return drawn / drawn.sum(axis=0)


@dataclass(frozen=True)
class LeadErrors:
    """What a motion misses at each lead. Structure within the cells builds up, so that grows from frame to frame."""

    prior: Independent
    shares: Floats  # (lead,): the variance of the error in a frame's roots, as a share of its contrast

    @classmethod
    def from_hindcasts(
        cls, prior: Independent, motion: Motion, frames: Floats, is_last: Mask, particles: Floats, leads: int
    ) -> "LeadErrors":
        """The shares at which bands hold the movie's own later frames. Past the longest release, the last one stands.

        `is_last`, which marks the frame that ends a release, and `particles` have shape (frame,).
        """
        shares = np.zeros(leads)
        reached = at_most(np.flatnonzero(~is_last), HINDCASTS)
        hindcasts = frames[:, reached]
        for lead in range(leads):
            goes_on = ~is_last[reached]
            if not goes_on.any():
                break
            reached = reached[goes_on] + 1
            hindcasts = forecast(prior, motion, hindcasts[:, goes_on], ANSCOMBE / particles[reached - 1])
            shares[lead:] = _share(prior, hindcasts, frames[:, reached], particles[reached])
        return cls(prior, shares)

    def added(self, forecasts: Floats, rng: np.random.Generator) -> Floats:
        """`forecasts`, of shape (lead, state, frame), each with a random error."""
        roots = np.sqrt(forecasts)
        contrast = np.array([self.prior.contrast(at_lead) for at_lead in roots.astype(np.float32)])
        drawn = rng.normal(roots, np.sqrt(self.shares[:, None, None] * contrast)) ** 2
        return drawn / drawn.sum(axis=1, keepdims=True)


def _share(prior: Independent, hindcasts: Floats, frames: Floats, particles: Floats) -> float:
    is_filled = hindcasts * particles > FEWEST_PARTICLES
    if not is_filled.any():
        return 0.0
    roots = np.sqrt(hindcasts)
    excess = ((roots - np.sqrt(frames)) / DEVIATIONS) ** 2 - ROOT_VARIANCE / particles
    needed = excess / np.maximum(prior.contrast(roots.astype(np.float32)), LEAST_CONTRAST)
    return max(0.0, float(np.quantile(needed[is_filled], LEVEL)))
