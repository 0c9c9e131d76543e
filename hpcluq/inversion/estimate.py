"""What a method of inversion answers with."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hpcluq.display.finding import Finding
from hpcluq.inversion.maths.bootstrap import Replicates
from hpcluq.inversion.maths.resolution import Resolution
from hpcluq.inversion.maths.weights import effective_size
from hpcluq.numerics.arrays import Floats, Ints, Mask
from hpcluq.store.group import Variables

__all__ = ["Estimate", "Replicates", "Resolution", "Sample"]


@dataclass(frozen=True)
class Sample:
    """The updated distribution, as points: a sampler's draws, or weighted members."""

    parameters: Floats  # (point, parameter)
    weight: Floats | None = None  # (point,); None if they are equal
    effective_size: float | None = None  # How many independent draws they are worth; by default, Kish's figure.
    # The n of Scott's rule for their density; by default the effective size. A population's is its number of series.
    smoothing_size: float | None = None
    cluster: Ints | None = None  # (point,); each cluster's density gets its own bandwidth
    source: Ints | None = None  # (point,): the observed series that each belongs to, if the bands should resample those
    replicates: Replicates | None = None  # The method's own bootstrap, for the bands.

    @property
    def shares(self) -> Floats:
        """The weights, summing to 1."""
        if self.weight is None:
            return np.full(len(self.parameters), 1 / len(self.parameters))
        return self.weight / self.weight.sum()

    @property
    def worth(self) -> float:
        """The effective size, stated or not."""
        if self.effective_size is None:
            return effective_size(self.shares)
        return self.effective_size


@dataclass(frozen=True)
class Estimate:
    """Without a `sample` it is withheld, and an unsound finding says why and what would help."""

    sample: Sample | None
    findings: Sequence[Finding] = ()
    weight: Floats | None = None  # (member,), on the predicted members; by default each point's goes to the nearest
    used: Mask | None = None  # (observation,); by default all that have a series
    resolution: Resolution | None = None  # By default, what one record shows: how far each parameter has narrowed.
    variables: Variables = field(default_factory=dict)  # More for the `inversion` group.
    attributes: Mapping[str, Any] = field(default_factory=dict)
