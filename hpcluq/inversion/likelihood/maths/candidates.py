"""Priority sampling (Duffield, Lund and Thorup 2007): a few weighted members that stand for all, for each series.

A member's priority is its weight over a uniform random number, and those of highest priority are kept. Heavy members
keep their weights exactly, and light ones are a fair sample. Parts can be sampled apart and then merged, so a million
members are read once.
"""

from dataclasses import dataclass

import numpy as np

from hpcluq.numerics.arrays import Floats, Ints


@dataclass(frozen=True)
class Candidates:
    """Each array has shape (series, candidate)."""

    members: Ints
    log_weights: Floats
    log_priorities: Floats
    threshold: Floats  # (series,): the highest log priority that was dropped

    @classmethod
    def of(cls, members: Ints, log_weights: Floats, rng: np.random.Generator) -> "Candidates":
        """`members` is (member,), and `log_weights` is (series, member)."""
        priorities = log_weights + rng.standard_exponential(log_weights.shape)
        return cls(
            np.broadcast_to(members, log_weights.shape), log_weights, priorities, np.full(len(priorities), -np.inf)
        )

    @classmethod
    def join(cls, parts: list["Candidates"]) -> "Candidates":
        return cls(
            np.hstack([part.members for part in parts]),
            np.hstack([part.log_weights for part in parts]),
            np.hstack([part.log_priorities for part in parts]),
            np.max([part.threshold for part in parts], axis=0),
        )

    def best(self, count: int) -> "Candidates":
        """In order of member, so that it does not matter how they were merged."""
        size = self.members.shape[1]
        if size <= count:
            return self
        order = np.argpartition(self.log_priorities, size - count - 1, axis=1)
        dropped = np.take_along_axis(self.log_priorities, order[:, [size - count - 1]], axis=1)[:, 0]
        kept = np.sort(order[:, size - count :], axis=1)
        return Candidates(
            np.take_along_axis(self.members, kept, axis=1),
            np.take_along_axis(self.log_weights, kept, axis=1),
            np.take_along_axis(self.log_priorities, kept, axis=1),
            np.maximum(self.threshold, dropped),
        )

    def fair_log_weights(self) -> Floats:
        """With these, a sum over the candidates estimates that over all members without bias."""
        return np.maximum(self.log_weights, self.threshold[:, None])
