"""What a method of inversion answers with."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from hpcluq.display.finding import Finding
from hpcluq.inversion.maths.bootstrap import Replicates
from hpcluq.inversion.maths.resolution import Resolution
from hpcluq.numerics.arrays import Floats, Ints, Mask
from hpcluq.store.group import Variables

__all__ = ["Estimate", "Replicates", "Resolution", "Sample"]


@dataclass(frozen=True)
class Sample:
    """The updated distribution, as points: a sampler's draws, or weighted members."""

    parameters: Floats  # (point, parameter)
    weight: Floats  # (point,), summing to 1
    replicates: Replicates
    cluster: Ints | None = None  # (point,); each cluster's density gets its own bandwidth


@dataclass(frozen=True)
class Estimate:
    sample: Sample
    findings: Sequence[Finding]
    weight: Floats  # (member,), on the predicted members
    used: Mask  # (observation,)
    resolution: Resolution
    variables: Variables = field(default_factory=dict)  # More for the `inversion` group.
    attributes: Mapping[str, Any] = field(default_factory=dict)
