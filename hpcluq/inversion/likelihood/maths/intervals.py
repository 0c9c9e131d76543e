"""Each series' standard deviation and 95% interval, from a chain that may be short.

A short chain has not been everywhere, so its own spread and quantiles are too narrow: 16 draws that are worth 5 hold
the truth three times in four. How much they are worth is found from all the chains together, as in an autoregressive
process.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from hpcluq.inversion.likelihood.maths.scores import NormalScores
from hpcluq.numerics.arrays import Floats

LEVELS = np.array([0.025, 0.975])
AMPLE = 60  # The quantiles of draws that are worth this many need no help.
MEMORIES = np.linspace(0, 0.95, 96)  # The correlations of one draw with the next that are tried.


@dataclass(frozen=True)
class Spread:
    """Each array is (series, parameter)."""

    std: Floats
    lower: Floats
    upper: Floats

    @classmethod
    def of_chains(cls, draws: Floats, initial: NormalScores) -> "Spread":
        """`draws` is (series, draw, parameter). Few of them give Student's prediction interval, in normal scores."""
        count = draws.shape[1]
        scores = initial.scores(draws.reshape(-1, len(initial))).reshape(draws.shape)
        memory = _memory(scores)
        worth = _worth(memory, count)
        unseen = np.sqrt((1 - 1 / count) / (1 - 1 / worth))
        freedom = np.maximum(_worth(memory**2, count) - 1, 1)
        reach = stdtrit(freedom, LEVELS[1]) * np.sqrt(1 + 1 / worth) * unseen * scores.std(axis=1, ddof=1)

        # With these plotting positions, a further draw falls between the quantiles as often as it should.
        lower, upper = np.quantile(draws, LEVELS, axis=1, method="weibull")
        is_short = worth < AMPLE
        centre = scores.mean(axis=1)
        return cls(
            std=unseen * draws.std(axis=1, ddof=1),
            lower=np.where(is_short, initial.parameters(centre - reach), lower),
            upper=np.where(is_short, initial.parameters(centre + reach), upper),
        )


def _worth(memory: Floats, count: int) -> Floats:
    """How many independent draws would give as good a mean."""
    lags = np.arange(1, count)
    return count / (1 + 2 * (memory[:, None] ** lags) @ (1 - lags / count))


def _memory(scores: Floats) -> Floats:
    """Shape (parameter,): that at which the variance within a chain is as many times its mean square step as here."""
    count = scores.shape[1]
    steps = 0.5 * np.square(np.diff(scores, axis=1)).mean(axis=(0, 1))
    found = scores.var(axis=1).mean(axis=0) / np.maximum(steps, np.finfo(float).tiny)
    return np.interp(found, (1 - 1 / _worth(MEMORIES, count)) / (1 - MEMORIES), MEMORIES)
