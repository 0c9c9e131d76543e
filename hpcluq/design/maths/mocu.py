"""The mean objective cost of uncertainty, for any cost over a box of independent, uniform parameters.

The robust cost ξ* is the largest in the box, and MOCU = E[ξ* - ξ]. An experiment tells on which side of a threshold a
parameter lies. Since E[ξ] averages out over its outcomes, the MOCU that it is expected to remove is ξ* less the mean of
the outcomes' robust costs. So experiments are ranked by searches alone, free of sampling error.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from hpcluq.numerics.arrays import Floats

Cost = Callable[[Floats], Floats]  # (sample, parameter) -> (sample,)
STRIDES = np.array([1, 1 / 4, 1 / 32, 1 / 512])  # The search's moves, as shares of a parameter's range.
TRIM = 0.005


@dataclass(frozen=True)
class Experiment:
    """Its outcome is true if the parameter is at least the threshold."""

    name: str
    parameter: int
    threshold: float


@dataclass(frozen=True)
class Box:
    lower: Floats
    upper: Floats

    def at(self, unit: Floats) -> Floats:
        return self.lower + unit * (self.upper - self.lower)

    def holds(self, point: Floats) -> bool:
        return bool(((self.lower <= point) & (point <= self.upper)).all())

    def chance(self, experiment: Experiment) -> float:
        """That the outcome is true."""
        low, high = self.lower[experiment.parameter], self.upper[experiment.parameter]
        if high == low:
            return float(low >= experiment.threshold)
        return float(np.clip((high - experiment.threshold) / (high - low), 0.0, 1.0))

    def is_open(self, experiment: Experiment) -> bool:
        return 0.0 < self.chance(experiment) < 1.0

    def after(self, experiment: Experiment, outcome: bool) -> "Box":
        lower, upper, index = self.lower.copy(), self.upper.copy(), experiment.parameter
        (lower if outcome else upper)[index] = np.clip(experiment.threshold, lower[index], upper[index])
        return Box(lower, upper)


@dataclass(frozen=True)
class Worst:
    cost: float
    point: Floats


def worst_case(cost: Cost, box: Box, starts: Sequence[Floats], resolution: float) -> Worst:
    """Climb from each start, moved into the box. Gains under `resolution`, relative to the cost, are noise."""
    points = np.unique(np.clip(starts, box.lower, box.upper), axis=0)
    climbs = (
        _climb(cost, box, Worst(value, point), resolution) for value, point in zip(cost(points), points, strict=True)
    )
    return max(climbs, key=lambda worst: worst.cost)


def _climb(cost: Cost, box: Box, best: Worst, resolution: float) -> Worst:
    """Try each parameter alone at several strides. Then take the best move, or all the good ones together."""
    each = np.arange(len(box.lower))
    for _ in range(100):
        moves = np.append(STRIDES, -STRIDES)[:, None] * (box.upper - box.lower)
        values = np.clip(best.point + moves, box.lower, box.upper)
        stride, parameter = np.nonzero(values != best.point)
        trials = np.tile(best.point, (len(stride), 1))
        trials[np.arange(len(stride)), parameter] = values[stride, parameter]
        costs = np.full(values.shape, -np.inf)
        costs[stride, parameter] = cost(trials) if len(trials) else []
        helps = costs.max(axis=0) > best.cost + resolution * abs(best.cost)
        if not helps.any():
            break
        together = np.where(helps, values[costs.argmax(axis=0), each], best.point)
        alone = int(costs[stride, parameter].argmax())
        options = Worst(float(costs.max()), trials[alone]), Worst(float(cost(together[None])[0]), together)
        best = max(options, key=lambda worst: worst.cost)
    return best


def outcome_worst(
    cost: Cost, box: Box, worst: Worst, experiment: Experiment, resolution: float, seeds: Sequence[Floats] = ()
) -> tuple[Worst, Worst]:
    """The worst cases after a false and a true outcome. The side that holds the box's own needs no search."""
    sides = box.after(experiment, False), box.after(experiment, True)
    low, high = (
        worst if side.holds(worst.point) else worst_case(cost, side, [worst.point, side.lower, *seeds], resolution)
        for side in sides
    )
    return low, high


def reduction(box: Box, robust: float, experiment: Experiment, outcomes: tuple[Worst, Worst]) -> float:
    """The MOCU that the experiment is expected to remove."""
    chance = box.chance(experiment)
    return max(0.0, (1 - chance) * (robust - outcomes[0].cost) + chance * (robust - outcomes[1].cost))


def trimmed(costs: Floats) -> tuple[float, float]:
    """The paper's authors' estimates of the robust cost and of MOCU: from the samples, less 0.5% at each end."""
    cut = int(TRIM * len(costs))
    kept = np.sort(costs)[cut : len(costs) - cut]
    return float(kept[-1]), float(kept[-1] - kept.mean())
