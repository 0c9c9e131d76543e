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


def resampled_shares(count: int, whole: int, rng: np.random.Generator) -> Floats:
    """Shape (count, 1 + replicate). Each column sums to 1, and the first is even.

    The `count` points stand for `whole`, so their weights vary only as much as makes a mean vary as the whole's would.
    """
    draws = np.column_stack([np.ones(count), rng.gamma(whole / count, size=(count, REPLICATES))])
    return draws / draws.sum(axis=0)
