"""Simulated campaigns: how quickly each way of ordering the experiments lowers MOCU, when the truth is known."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from hpcluq.design.maths.mocu import Box, Cost, Experiment, Worst, reduction
from hpcluq.design.maths.search import outcome_worst, worst_case
from hpcluq.numerics.arrays import Floats

STRATEGIES = ("MOCU, re-ranked", "MOCU, ranked once", "entropy", "random")
DECIDED = -1.0  # The merit of an experiment whose outcome is known. It is below any reduction, so that comes last.


@dataclass
class Campaigns:
    """Every box is judged on the same `unit` samples, and on their mirror images, which cancels most of their error.

    Strategies and true systems pass through the same boxes again and again, so each box's results are kept.
    """

    cost: Cost
    box: Box
    worst: Worst
    experiments: Sequence[Experiment]
    unit: Floats  # (sample, parameter)
    resolution: float
    _known_worst: dict[bytes, Worst] = field(default_factory=dict)
    _known_mocu: dict[bytes, float] = field(default_factory=dict)
    _known_reductions: dict[bytes, Floats] = field(default_factory=dict)

    def curves(self, truth: Floats, updates: int, rng: np.random.Generator) -> Floats:
        """MOCU after each number of experiments on the true system, shape (strategy, updates + 1)."""
        first_reductions = self._reductions(self.box)
        widths = self.box.widths[[experiment.parameter for experiment in self.experiments]]
        lots = rng.random(len(self.experiments))
        return np.array(
            [
                self._curve(truth, updates, self._reductions),
                self._curve(truth, updates, lambda box: first_reductions),
                self._curve(truth, updates, lambda box: widths),
                self._curve(truth, updates, lambda box: lots),
            ]
        )

    def floor(self, truth: Floats) -> float:
        """The MOCU that is left after every experiment."""
        box = self.box
        for experiment in self.experiments:
            box = box.after(experiment, experiment.outcome(truth))
        return self._mocu(box)

    def _curve(self, truth: Floats, updates: int, merits: Callable[[Box], Floats]) -> list[float]:
        """Run the experiment of most merit, among those not yet run, `updates` times."""
        box = self.box
        unused = np.ones(len(self.experiments), bool)
        curve = [self._mocu(box)]
        for _ in range(updates):
            choice = int(np.where(unused, merits(box), -np.inf).argmax())
            unused[choice] = False
            experiment = self.experiments[choice]
            box = box.after(experiment, experiment.outcome(truth))
            curve.append(self._mocu(box))
        return curve

    def _mocu(self, box: Box) -> float:
        key = _key(box)
        if key not in self._known_mocu:
            costs = self.cost(box.at(np.vstack([self.unit, 1.0 - self.unit])))
            robust_cost = max(self._worst_in(box).cost, costs.max())
            self._known_mocu[key] = float(robust_cost - costs.mean())
        return self._known_mocu[key]

    def _worst_in(self, box: Box) -> Worst:
        if box.holds(self.worst.point):
            return self.worst
        key = _key(box)
        if key not in self._known_worst:
            self._known_worst[key] = worst_case(self.cost, box, [self.worst.point, box.lower], self.resolution)
        return self._known_worst[key]

    def _reductions(self, box: Box) -> Floats:
        """The MOCU that each experiment is expected to remove, shape (experiment,)."""
        key = _key(box)
        if key not in self._known_reductions:
            worst = self._worst_in(box)
            reductions = np.full(len(self.experiments), DECIDED)
            for index, experiment in enumerate(self.experiments):
                if box.is_open(experiment):
                    outcomes = outcome_worst(self.cost, box, worst, experiment, self.resolution, [box.lower])
                    reductions[index] = reduction(box, worst.cost, experiment, outcomes)
            self._known_reductions[key] = reductions
        return self._known_reductions[key]


def _key(box: Box) -> bytes:
    return box.lower.tobytes() + box.upper.tobytes()
