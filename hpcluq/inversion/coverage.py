"""Moved to ratio/coverage.py."""

from hpcluq.analysis import Results
from hpcluq.inversion.ratio import coverage
from hpcluq.numerics.arrays import Mask
from hpcluq.store.store import Store


def used_observations(store: Store, keep: bool) -> Mask:
    return coverage.used_observations(Results.of(store), keep)
