"""Sobol indices by pick-and-freeze, with the estimators of Saltelli et al. (2010) and Jansen (1999).

A and B are independent designs, and A_i is A with its column i taken from B. For a centred output f,

    the variance that parameter i explains alone    = E[f(B)·(f(A_i) - f(A))]
    the variance that it has any part in            = E[(f(A_i) - f(A))²] / 2
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from hpcluq.numerics.arrays import Floats

Product = Callable[[Floats, Floats], Floats]  # Two arrays (sample, output) to the sum over samples of their products.
LEVEL = 0.95


def by_output(first: Floats, second: Floats) -> Floats:
    """Shape (output,)."""
    return np.einsum("so,so->o", first, second)


def by_pair(first: Floats, second: Floats) -> Floats:
    """Shape (output, output). The variances of any linear combination of the outputs follow from these."""
    return first.T @ second


@dataclass(frozen=True)
class Variances:
    """Sums over samples, which add up over blocks. The trailing dimensions are a `Product`'s."""

    whole: Floats  # (...)
    first: Floats  # (parameter, ...)
    total: Floats  # (parameter, ...)
    samples: int

    def __add__(self, other: "Variances") -> "Variances":
        return Variances(
            self.whole + other.whole, self.first + other.first, self.total + other.total, self.samples + other.samples
        )

    def stacked(self) -> Floats:
        """The means, shape (1 + 2·parameter, ...): the whole variance, then the first-order ones, then the total."""
        return np.concatenate([self.whole[None], self.first, self.total]) / max(self.samples, 1)


def pick_and_freeze(function: Callable[[Floats], Floats], a: Floats, b: Floats, product: Product) -> Variances:
    """`function` maps (sample, parameter) to (sample, output). A sample for which any call is NaN is left out."""
    at_a = function(a)
    at_b = function(b)
    changes = []
    for column in range(a.shape[1]):
        mixed = a.copy()
        mixed[:, column] = b[:, column]
        changes.append(function(mixed) - at_a)
    usable = np.all([np.isfinite(outputs).all(axis=1) for outputs in (at_b, *changes)], axis=0)
    if not usable.all():
        at_a = at_a[usable]
        at_b = at_b[usable]
        changes = [change[usable] for change in changes]
    both = np.concatenate([at_a, at_b])
    both -= both.sum(axis=0) / max(len(both), 1)
    return Variances(
        whole=product(both, both) / 2,
        first=np.array([product(both[len(at_a) :], change) for change in changes]),
        total=np.array([product(change, change) / 2 for change in changes]),
        samples=len(at_a),
    )


@dataclass(frozen=True)
class Indices:
    """Each has shape (2, parameter, ...): first-order, then total. They are NaN where an output does not vary."""

    value: Floats
    lower: Floats
    upper: Floats


def indices(replicates: Floats, refits: Floats | None = None, unexplained: Floats | float = 0.0) -> Indices:
    """Indices and their 95% intervals, from `Variances.stacked` for each of several independent designs.

    Under an emulator, `refits` has the same for the emulator learned without one fold of its members, a fold to each
    design: the grouped jackknife. That misses the bias from whatever no fold resolves, so `unexplained`, the
    emulator's share of held-out variance, widens the interval too.
    """
    count = len(replicates)
    value = _shares(replicates.mean(axis=0))
    each = np.array([_shares(replicate) for replicate in replicates])
    variance = each.var(axis=0, ddof=1) / count
    if refits is not None:
        shifts = np.array([_shares(refit) for refit in refits]) - each
        variance += (count - 1) * shifts.var(axis=0)
    margin = stdtrit(count - 1, (1 + LEVEL) / 2) * np.sqrt(variance) + unexplained
    return Indices(*np.clip([value, value - margin, value + margin], 0, 1))


def _shares(stacked: Floats) -> Floats:
    whole = np.where(stacked[0] > 0, stacked[0], np.nan)
    return stacked[1:].reshape(2, -1, *whole.shape) / whole
