"""Transition matrices that are sparse on a support: a matrix is a vector with one entry for each allowed move.

A fit spends nearly all its time in the kernels here. Their indices are unsigned, which spares Numba the test for a
negative one, and so lets the loops vectorise.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from hpcluq.numerics.arrays import Floats, Ints, Mask
from hpcluq.numerics.compiled import kernel

Singles = NDArray[np.float32]  # Fits use these, as their speed is that of memory.
Reals = TypeVar("Reals", Singles, Floats)
States = NDArray[np.uint32]

VECTOR = 16  # float32 lanes in the widest SIMD vector
LOWEST_LOGIT = np.float32(-40)  # Products of smaller probabilities would become denormal, and slow.


@dataclass(frozen=True)
class Support:
    """Compressed sparse rows. Every row holds its own diagonal. `entries` always has shape (..., entry)."""

    starts: Ints  # (state + 1,)
    targets: States  # (entry,)

    @classmethod
    def of(cls, allowed: Mask) -> "Support":
        """From shape (source, target)."""
        allowed = allowed | np.eye(len(allowed), dtype=bool)
        starts = np.append(0, allowed.sum(axis=1).cumsum())
        _, targets = np.nonzero(allowed)
        return cls(starts, targets.astype(np.uint32))

    @property
    def states(self) -> int:
        return len(self.starts) - 1

    @property
    def size(self) -> int:
        """The number of entries."""
        return len(self.targets)

    @cached_property
    def sources(self) -> States:
        return np.repeat(np.arange(self.states, dtype=np.uint32), np.diff(self.starts))

    @property
    def row_lengths(self) -> Ints:
        """For each entry, how many its row has."""
        return np.diff(self.starts)[self.sources]

    def dense(self, entries: Floats) -> Floats:
        matrix = np.zeros((self.states, self.states))
        matrix[self.sources, self.targets] = entries
        return matrix

    def sparse(self, entries: Floats) -> csr_array:
        rows = (entries, self.targets.astype(np.int32), self.starts.astype(np.int32))
        return csr_array(rows, shape=(self.states, self.states))

    def row_sums(self, entries: Reals) -> Reals:
        """Shape (..., state)."""
        return np.add.reduceat(entries, self.starts[:-1], axis=-1)

    def normalised(self, entries: Floats) -> Floats:
        """With each row scaled to sum to 1."""
        return entries / self.row_sums(entries)[..., self.sources]

    def softmax(self, logits: Singles) -> Singles:
        """Overwrites the logits with their rows' probabilities."""
        _lower_rows(self.starts, logits)
        np.exp(logits, out=logits)  # NumPy's is vectorised, and Numba's is not.
        _normalise_rows(self.starts, logits)
        return logits

    def through_softmax(self, entries: Singles, gradient: Singles) -> Singles:
        """Overwrites a gradient by the probabilities with that by their logits."""
        _through_softmax(self.starts, entries, gradient)
        return gradient

    def push(self, entries: Reals, x: Reals) -> Reals:
        """(X·P)ᵀ, for frames held as columns: `x` and the result have shape (state, frame)."""
        pushed = np.zeros_like(x)
        _push(self.starts, self.targets, entries, x, pushed)
        return pushed

    def pull(self, x: Reals, residual: Reals) -> Reals:
        """The entries of Xᵀ·R, which is the gradient of ⟨R, X·P⟩. Both arguments have shape (state, frame)."""
        entries = np.empty(self.size, x.dtype)
        _pull(self.starts, self.targets, x, residual, entries)
        return entries


def padded(columns: Floats) -> Floats:
    """Shape (state, frame), with frames of zeros added up to a whole number of SIMD vectors."""
    return np.ascontiguousarray(np.pad(columns, [(0, 0), (0, -columns.shape[1] % VECTOR)]))


@kernel
def _lower_rows(starts: Ints, logits: Singles) -> None:
    """Take each row's largest logit from the row, so that no exponential overflows."""
    for state in range(len(starts) - 1):
        row = logits[starts[state] : starts[state + 1]]
        top = row[0]
        for entry in range(len(row)):
            if row[entry] > top:
                top = row[entry]
        for entry in range(len(row)):
            row[entry] = max(row[entry] - top, LOWEST_LOGIT)


@kernel
def _normalise_rows(starts: Ints, entries: Singles) -> None:
    for state in range(len(starts) - 1):
        row = entries[starts[state] : starts[state + 1]]
        total = np.float32(0)
        for entry in range(len(row)):
            total += row[entry]
        scale = np.float32(1) / total
        for entry in range(len(row)):
            row[entry] *= scale


@kernel
def _through_softmax(starts: Ints, entries: Singles, gradient: Singles) -> None:
    for state in range(len(starts) - 1):
        row = entries[starts[state] : starts[state + 1]]
        slopes = gradient[starts[state] : starts[state + 1]]
        mean_slope = np.float32(0)
        for entry in range(len(row)):
            mean_slope += row[entry] * slopes[entry]
        for entry in range(len(row)):
            slopes[entry] = row[entry] * (slopes[entry] - mean_slope)


@kernel
def _push(starts: Ints, targets: States, entries: Reals, x: Reals, out: Reals) -> None:
    for source in range(len(starts) - 1):
        for entry in range(np.uint64(starts[source]), np.uint64(starts[source + 1])):
            target = targets[entry]
            probability = entries[entry]
            for frame in range(x.shape[1]):
                out[target, frame] += probability * x[source, frame]


@kernel
def _pull(starts: Ints, targets: States, x: Reals, residual: Reals, out: Reals) -> None:
    for source in range(len(starts) - 1):
        for entry in range(np.uint64(starts[source]), np.uint64(starts[source + 1])):
            target = targets[entry]
            total = np.float32(0)
            for frame in range(x.shape[1]):
                total += x[source, frame] * residual[target, frame]
            out[entry] = total
