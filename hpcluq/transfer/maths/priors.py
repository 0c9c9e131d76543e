"""Priors on transition matrices. Each maps independent standard normals θ to logits, whose rows' softmax is the matrix.

θ has shape (unknown,), and its first unknowns are always one for each entry. Scales are pure numbers, so that the
data's units don't matter.
"""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from hpcluq.numerics.arrays import Floats
from hpcluq.transfer.maths.support import Singles, Support

Scales = dict[str, float]  # By the name of a prior's field. Their search treats them all alike.

# The logarithm of a user's matrix needs its zeros softened: by a share of the mean matrix, and of a uniform row.
MEAN_SHARE = 0.1
UNIFORM_SHARE = 1e-3


@dataclass(frozen=True)
class Independent:
    """Every logit alone. The other priors add to this one."""

    support: Support
    roughness: float  # each logit's own standard deviation

    SCALE_NAMES: ClassVar[tuple[str, ...]] = ("roughness",)

    @property
    def scales(self) -> Scales:
        return {name: getattr(self, name) for name in self.SCALE_NAMES}

    def with_scales(self, scales: Scales) -> Self:
        return replace(self, **scales)  # type: ignore[arg-type]

    @property
    def size(self) -> int:
        """The number of unknowns."""
        return self.support.size

    def logits(self, theta: Singles) -> Singles:
        """Shape (entry,)."""
        return np.float32(self.roughness) * theta[: self.support.size]

    def pull_back(self, theta: Singles, gradient: Singles) -> Singles:
        """From the gradient by the logits to that by θ."""
        return np.float32(self.roughness) * gradient

    def stiffness(self, theta: Singles, entries: Singles, curvature: Singles) -> Singles:
        """From the misfit's curvature along each logit to, roughly, that along each unknown."""
        return np.float32(self.roughness**2) * curvature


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

    @property
    def size(self) -> int:
        return self.support.size + len(self.modes)

    def logits(self, theta: Singles) -> Singles:
        return super().logits(theta) + self.mean + theta[self.support.size :] @ self.modes

    def pull_back(self, theta: Singles, gradient: Singles) -> Singles:
        return np.concatenate([super().pull_back(theta, gradient), self.modes @ gradient])

    def stiffness(self, theta: Singles, entries: Singles, curvature: Singles) -> Singles:
        """The softmax ignores what a mode adds to a whole row."""
        centred = self.modes - self.support.row_sums(self.modes * entries)[:, self.support.sources]
        return np.concatenate([super().stiffness(theta, entries, curvature), centred**2 @ curvature])
