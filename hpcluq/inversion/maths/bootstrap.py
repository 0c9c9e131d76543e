"""The Bayesian bootstrap (Rubin, 1981): resampling by random Gamma weights, so that no point is ever dropped."""

from dataclasses import dataclass

import numpy as np

from hpcluq.numerics.arrays import Floats, Ints

REPLICATES = 60  # Enough to know a standard error to a tenth.
# The replicates use at most this many of each, so that their cost does not grow with the study.
MOST_MEMBERS = 3000
MOST_OBSERVATIONS = 1000


@dataclass(frozen=True)
class Replicates:
    """The weights that some points of a sample would have had under resampled data."""

    rows: Ints  # (row,), into the sample
    weights: Floats  # (row, 1 + replicate); the first column is not resampled
    # (row,): the weights that the method would give if the first column were the truth. The change is its bias.
    echo: Floats | None = None


def gamma_weights(stands_for: Floats, rng: np.random.Generator) -> Floats:
    """Shape (point, 1 + replicate), for points that each stand for so many independent ones.

    The first column is `stands_for`. The others vary about it as the sum of that many resampled points would.
    """
    return np.column_stack([stands_for, rng.gamma(stands_for[:, None], size=(len(stands_for), REPLICATES))])


def resampled_shares(count: int, whole: float, rng: np.random.Generator) -> Floats:
    """`gamma_weights` for `count` points that stand equally for `whole`. Each column sums to 1."""
    weights = gamma_weights(np.full(count, whole / count), rng)
    return weights / weights.sum(axis=0)


def thin(importance: Floats, most: int, rng: np.random.Generator) -> tuple[Ints, Floats]:
    """At most so many of the points, and how many each stands for, by priority sampling (Duffield et al., 2007).

    A point's chance follows its `importance`, so a narrow result among a million members keeps those that matter.
    """
    rows = np.flatnonzero(importance)
    if len(rows) <= most:
        return rows, np.ones(len(rows))
    priority = importance / (1 - rng.random(len(importance)))
    threshold = np.partition(priority, -most - 1)[-most - 1]
    rows = np.flatnonzero(priority > threshold)
    return rows, np.maximum(threshold / importance[rows], 1.0)


def resample_points(shares: Floats, independence: float, rng: np.random.Generator) -> Replicates:
    """The Monte Carlo error of a sample whose points, shape (point,), are each worth `independence` of a draw."""
    rows, stands_for = thin(shares, MOST_MEMBERS, rng)
    weights = shares[rows, None] * gamma_weights(independence * stands_for, rng)
    return Replicates(rows, weights / weights.sum(axis=0))


def resample_sources(shares: Floats, source: Ints, rng: np.random.Generator) -> Replicates:
    """The sampling error of a population, whose points are resampled together if they share a `source`."""
    rows, stands_for = thin(shares, MOST_MEMBERS, rng)
    kept_sources, places = np.unique(source[rows], return_inverse=True)
    source_shares = resampled_shares(len(kept_sources), len(np.unique(source)), rng)
    weights = (shares[rows] * stands_for)[:, None] * source_shares[places]
    return Replicates(rows, weights / weights.sum(axis=0))
