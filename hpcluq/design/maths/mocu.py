"""The mean objective cost of uncertainty, for any cost over a box of independent, uniform parameters.

The robust cost ξ* is the largest in the box, and MOCU = E[ξ* - ξ]. An experiment tells on which side of a threshold a
parameter lies. Since E[ξ] averages out over its outcomes, the MOCU that it is expected to remove is ξ* less the mean of
the outcomes' robust costs. So experiments are ranked by searches alone, free of sampling error.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hpcluq.numerics.arrays import Floats

Cost = Callable[[Floats], Floats]  # (sample, parameter) -> (sample,)
TRIM = 0.005  # The share of the samples that the paper's authors drop from each end.


@dataclass(frozen=True)
class Experiment:
    """Its outcome is true if the parameter is at least the threshold."""

    name: str
    parameter: int
    threshold: float

    def outcome(self, point: Floats) -> bool:
        return bool(point[self.parameter] >= self.threshold)


@dataclass(frozen=True)
class Box:
    """The bounds of the parameters, each of shape (parameter,)."""

    lower: Floats
    upper: Floats

    @property
    def widths(self) -> Floats:
        return self.upper - self.lower

    def at(self, unit: Floats) -> Floats:
        """Points of the unit cube, shape (..., parameter), as points of the box."""
        return self.lower + unit * self.widths

    def holds(self, point: Floats) -> bool:
        return bool(((self.lower <= point) & (point <= self.upper)).all())

    def chance(self, experiment: Experiment) -> float:
        """That the outcome is true."""
        low = self.lower[experiment.parameter]
        high = self.upper[experiment.parameter]
        if high == low:
            return float(low >= experiment.threshold)
        return float(np.clip((high - experiment.threshold) / (high - low), 0.0, 1.0))

    def is_open(self, experiment: Experiment) -> bool:
        return 0.0 < self.chance(experiment) < 1.0

    def after(self, experiment: Experiment, outcome: bool) -> "Box":
        """The part of the box that agrees with the outcome."""
        lower = self.lower.copy()
        upper = self.upper.copy()
        index = experiment.parameter
        cut = np.clip(experiment.threshold, lower[index], upper[index])
        if outcome:
            lower[index] = cut
        else:
            upper[index] = cut
        return Box(lower, upper)


@dataclass(frozen=True)
class Worst:
    """The costliest point that a search has found."""

    cost: float
    point: Floats  # (parameter,)


class Outcomes(NamedTuple):
    """The worst case on each side of an experiment's threshold."""

    below: Worst
    above: Worst


@dataclass(frozen=True)
class Trimmed:
    robust_cost: float
    mocu: float


def highest(cases: Iterable[Worst]) -> Worst:
    """Of equals, the first."""
    return max(cases, key=lambda case: case.cost)


def reduction(box: Box, robust_cost: float, experiment: Experiment, outcomes: Outcomes) -> float:
    """The MOCU that the experiment is expected to remove."""
    chance = box.chance(experiment)
    saved_below = robust_cost - outcomes.below.cost
    saved_above = robust_cost - outcomes.above.cost
    return max(0.0, (1 - chance) * saved_below + chance * saved_above)


def trimmed(costs: Floats) -> Trimmed:
    """The paper's authors' estimates, from sampled costs of shape (sample,) less both tails."""
    cut = int(TRIM * len(costs))
    kept = np.sort(costs)[cut : len(costs) - cut]
    return Trimmed(robust_cost=float(kept[-1]), mocu=float(kept[-1] - kept.mean()))
