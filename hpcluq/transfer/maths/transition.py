"""Transition matrices that are sparse on a support: a matrix is a vector with one entry for each allowed move."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from hpcluq.numerics.arrays import Floats, Ints, Mask
from hpcluq.numerics.compiled import kernel


@dataclass(frozen=True)
class Support:
    """Compressed sparse rows. Every row holds its own diagonal."""

    starts: Ints  # (state + 1,)
    targets: Any  # (entry,), as uint32

    @classmethod
    def of(cls, allowed: Mask) -> "Support":
        allowed = allowed | np.eye(len(allowed), dtype=bool)
        return cls(np.append(0, allowed.sum(axis=1).cumsum()), np.nonzero(allowed)[1].astype(np.uint32))

    @property
    def states(self) -> int:
        return len(self.starts) - 1

    @cached_property
    def sources(self) -> Any:
        return np.repeat(np.arange(self.states, dtype=np.uint32), np.diff(self.starts))

    def dense(self, entries: Any) -> Floats:
        matrix = np.zeros((self.states, self.states))
        matrix[self.sources, self.targets] = entries
        return matrix

    def sparse(self, entries: Any) -> Any:
        from scipy.sparse import csr_array

        return csr_array((entries, self.targets.astype(np.int32), self.starts.astype(np.int32)), (self.states,) * 2)

    def row_sums(self, entries: Any) -> Any:
        return np.add.reduceat(entries, self.starts[:-1], axis=-1)

    def softmax(self, logits: Any) -> Any:
        """Overwrites the logits with their rows' probabilities."""
        _lower_rows(self.starts, logits)
        _normalise_rows(self.starts, np.exp(logits, out=logits))
        return logits

    def push(self, entries: Any, x: Any) -> Any:
        """(X·P)ᵀ, for frames held as columns: `x` has shape (state, frame)."""
        _push(self.starts, self.targets, entries, x, out := np.zeros_like(x))
        return out

    def pull(self, x: Any, residual: Any) -> Any:
        """The entries of Xᵀ·R, which is the gradient of ⟨R, X·P⟩. Both have shape (state, frame)."""
        _pull(self.starts, self.targets, x, residual, out := np.empty(len(self.targets), x.dtype))
        return out

    def through_softmax(self, entries: Any, gradient: Any) -> Any:
        """Overwrites a gradient by the probabilities with that by their logits."""
        _through_softmax(self.starts, entries, gradient)
        return gradient


@dataclass(frozen=True)
class Pairs:
    """Consecutive frames as columns, each summing to 1: Y ≈ X·P."""

    x: Any  # (state, pair)
    y: Any
    particles: Floats  # (pair,): the count behind each frame of y

    def take(self, chosen: Any) -> "Pairs":
        return Pairs(self.x[:, chosen], self.y[:, chosen], self.particles[chosen])

    def without(self, fold: Ints) -> "Pairs":
        return self.take(np.setdiff1d(np.arange(len(self.particles)), fold))

    def forecast_error(self, support: Support, entries: Any) -> Floats:
        return self.error(support.push(entries.astype(float), np.ascontiguousarray(self.x)))

    def error(self, forecast: Floats) -> Floats:
        """Each pair's Hellinger distance from a forecast of y."""
        return np.linalg.norm(np.sqrt(forecast) - np.sqrt(self.y), axis=0) / np.sqrt(2)


def padded(columns: Any, dtype: Any) -> Any:
    """With zero columns added up to a whole number of SIMD vectors."""
    return np.ascontiguousarray(np.pad(columns, [(0, 0), (0, -columns.shape[1] % 16)]), dtype)


@kernel
def _lower_rows(starts: Ints, logits: Any) -> None:
    for i in range(len(starts) - 1):
        row = logits[starts[i] : starts[i + 1]]
        top = row[0]
        for e in range(len(row)):
            top = row[e] if row[e] > top else top
        for e in range(len(row)):
            row[e] = max(row[e] - top, np.float32(-40))  # Smaller numbers would become denormal, and slow.


@kernel
def _normalise_rows(starts: Ints, entries: Any) -> None:
    for i in range(len(starts) - 1):
        row, total = entries[starts[i] : starts[i + 1]], np.float32(0)
        for e in range(len(row)):
            total += row[e]
        scale = np.float32(1) / total
        for e in range(len(row)):
            row[e] *= scale


@kernel
def _through_softmax(starts: Ints, entries: Any, gradient: Any) -> None:
    for i in range(len(starts) - 1):
        p, g, mean = entries[starts[i] : starts[i + 1]], gradient[starts[i] : starts[i + 1]], np.float32(0)
        for e in range(len(p)):
            mean += p[e] * g[e]
        for e in range(len(p)):
            g[e] = p[e] * (g[e] - mean)


@kernel
def _push(starts: Ints, targets: Any, entries: Any, x: Any, out: Any) -> None:
    for i in range(len(starts) - 1):
        for e in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            j, p = targets[e], entries[e]
            for t in range(x.shape[1]):
                out[j, t] += p * x[i, t]


@kernel
def _pull(starts: Ints, targets: Any, x: Any, residual: Any, out: Any) -> None:
    for i in range(len(starts) - 1):
        for e in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            j, total = targets[e], np.float32(0)
            for t in range(x.shape[1]):
                total += x[i, t] * residual[j, t]
            out[e] = total
