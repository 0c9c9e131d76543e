"""Priors on transition matrices. Each maps independent standard normals θ, shape (unknown,), to a motion.

Here the motion is the matrix itself, whose rows are the softmax of logits. Scales are pure numbers, so that the data's
units don't matter.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Protocol, Self

import numpy as np

from hpcluq.numerics.arrays import Floats
from hpcluq.transfer.maths.support import Singles, Support

Scales = dict[str, float]  # By the name of a prior's field.

# The logarithm of a user's matrix needs its zeros softened: by a share of the mean matrix, and of a uniform row.
MEAN_SHARE = 0.1
UNIFORM_SHARE = 1e-3


class Motion(Protocol):
    """What carries one frame to the next. `sources` are frames as the prior's method of that name gives them."""

    def entries(self) -> Singles:
        """Its transition matrix, shape (entry,)."""

    def push(self, sources: Singles) -> Singles:
        """The next frames, shape (state, frame)."""

    def pull(self, sources: Singles, by_frames: Singles) -> Singles:
        """The gradient of ⟨by_frames, push(sources)⟩ by θ."""


@dataclass(frozen=True)
class Independent:
    """Every logit alone. The other priors add to this one."""

    support: Support
    roughness: float  # each logit's own standard deviation

    SCALE_NAMES: ClassVar[tuple[str, ...]] = ("roughness",)
    AMPLITUDE_NAMES: ClassVar[tuple[str, ...]] = ("roughness",)  # The scales that set the amplitudes.
    # Errors beyond counting are correlated between cells and frames, so a fit takes their variance this many times.
    ALLOWANCE: ClassVar[float] = 9.0
    FIRST_UNRESOLVED: ClassVar[float] = 5e-4  # A chain should fit closely.

    @property
    def scales(self) -> Scales:
        return {name: getattr(self, name) for name in self.SCALE_NAMES}

    def with_scales(self, scales: Scales) -> Self:
        return replace(self, **scales)  # type: ignore[arg-type]

    @cached_property
    def amplitudes(self) -> Singles:
        """What each unknown is multiplied by."""
        return np.full(self.support.size, self.roughness, np.float32)

    @property
    def size(self) -> int:
        """The number of unknowns."""
        return len(self.amplitudes)

    def logits(self, theta: Singles) -> Singles:
        """Shape (entry,)."""
        return np.float32(self.roughness) * theta[: self.support.size]

    def pull_back(self, by_logits: Singles) -> Singles:
        """From the gradient by the logits to that by θ."""
        return np.float32(self.roughness) * by_logits

    def motion(self, theta: Singles) -> Motion:
        return _Matrix(self, self.support.softmax(self.logits(theta)))

    def member(self, theta: Singles, unresolved: Floats, rng: np.random.Generator) -> Motion:
        """A member's motion, from a fit that leaves these shares of the contrast `unresolved`, shape (state,)."""
        return self.motion(theta)

    def sources(self, frames: Singles, shift: Singles) -> Singles:
        """From shape (state, frame) to what its motions push. `shift`, shape (1, frame), is Anscombe's."""
        return frames

    def contrast(self, roots: Singles) -> Singles:
        """To what an error's variance is in proportion, beyond counting. Both have shape (state, frame)."""
        return np.full_like(roots, 1 / len(roots))

    def blurred(self, share: float) -> Self:
        """With wider rows, through which a fit can feel a distant optimum. `share` runs from 1 down to 0."""
        return self

    def recentred(self, theta: Singles) -> tuple[Self, Singles]:
        """The same motion, from a prior whose centre has moved towards it."""
        return self, theta


@dataclass(frozen=True)
class _Matrix:
    prior: Independent
    probabilities: Singles  # (entry,)

    def entries(self) -> Singles:
        return self.probabilities

    def push(self, sources: Singles) -> Singles:
        return self.prior.support.push(self.probabilities, sources)

    def pull(self, sources: Singles, by_frames: Singles) -> Singles:
        support = self.prior.support
        return self.prior.pull_back(support.through_softmax(self.probabilities, support.pull(sources, by_frames)))


@dataclass(frozen=True)
class FromEnsemble(Independent):
    """Logits with the mean and the covariance of a user's matrices', plus the independent part."""

    mean: Singles  # (entry,)
    modes: Singles  # (mode, entry)

    @classmethod
    def fit(cls, support: Support, roughness: float, matrices: Floats) -> "FromEnsemble":
        """`matrices` has shape (member, entry)."""
        softened = (1 - MEAN_SHARE) * matrices + MEAN_SHARE * matrices.mean(axis=0)
        logits = np.log(softened + UNIFORM_SHARE / support.row_lengths)
        mean = logits.mean(axis=0)
        modes = (logits - mean) / np.sqrt(max(len(logits) - 1, 1))
        return cls(support, roughness, mean.astype(np.float32), modes.astype(np.float32))

    @cached_property
    def amplitudes(self) -> Singles:
        return np.concatenate([np.full(self.support.size, self.roughness), np.ones(len(self.modes))], dtype=np.float32)

    def logits(self, theta: Singles) -> Singles:
        return super().logits(theta) + self.mean + theta[self.support.size :] @ self.modes

    def pull_back(self, by_logits: Singles) -> Singles:
        return np.concatenate([super().pull_back(by_logits), self.modes @ by_logits])
