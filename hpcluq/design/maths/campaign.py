"""Simulated campaigns: how quickly each way of ordering the experiments lowers MOCU, when the truth is known."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from hpcluq.design.maths.mocu import Box, Cost, Experiment, Worst, outcome_worst, reduction, worst_case
from hpcluq.numerics.arrays import Floats

STRATEGIES = "MOCU, re-ranked", "MOCU, ranked once", "entropy", "random"


@dataclass
class Campaigns:
    """Every box is judged on the same `unit` samples, and on their mirror images, which cancels most of their error."""

    cost: Cost
    box: Box
    worst: Worst
    experiments: Sequence[Experiment]
    unit: Floats  # (sample, parameter)
    resolution: float
    _worst: dict[bytes, Worst] = field(default_factory=dict)
    _mocu: dict[bytes, float] = field(default_factory=dict)
    _gains: dict[bytes, Floats] = field(default_factory=dict)

    def run(self, truth: Floats, updates: int, rng: np.random.Generator) -> tuple[Floats, float]:
        """MOCU after each number of experiments, shape (strategy, updates + 1), and its floor, after them all."""
        widths = np.array([(self.box.upper - self.box.lower)[one.parameter] for one in self.experiments])
        fixed = None, self._gain(self.box), widths, rng.random(len(widths))
        curves = np.empty((len(STRATEGIES), updates + 1))
        for curve, merits in zip(curves, fixed, strict=True):
            box, left = self.box, np.ones(len(widths), bool)
            curve[0] = self.mocu(box)
            for update in range(1, updates + 1):
                choice = int(np.where(left, self._gain(box) if merits is None else merits, -np.inf).argmax())
                box, left[choice] = _observe(box, self.experiments[choice], truth), False
                curve[update] = self.mocu(box)
        for experiment in self.experiments:
            box = _observe(box, experiment, truth)
        return curves, self.mocu(box)

    def mocu(self, box: Box) -> float:
        if (key := _key(box)) not in self._mocu:
            costs = self.cost(box.at(np.vstack([self.unit, 1.0 - self.unit])))
            self._mocu[key] = float(max(self._worst_in(box).cost, costs.max()) - costs.mean())
        return self._mocu[key]

    def _worst_in(self, box: Box) -> Worst:
        if (key := _key(box)) not in self._worst:
            starts = [self.worst.point, box.lower]
            self._worst[key] = (
                self.worst if box.holds(self.worst.point) else worst_case(self.cost, box, starts, self.resolution)
            )
        return self._worst[key]

    def _gain(self, box: Box) -> Floats:
        """Each experiment's expected reduction. One whose outcome is known comes last."""
        if (key := _key(box)) not in self._gains:
            worst, gains = self._worst_in(box), np.full(len(self.experiments), -1.0)
            for index, one in enumerate(self.experiments):
                if box.is_open(one):
                    gains[index] = reduction(
                        box, worst.cost, one, outcome_worst(self.cost, box, worst, one, self.resolution)
                    )
            self._gains[key] = gains
        return self._gains[key]


def _key(box: Box) -> bytes:
    return box.lower.tobytes() + box.upper.tobytes()


def _observe(box: Box, experiment: Experiment, truth: Floats) -> Box:
    return box.after(experiment, bool(truth[experiment.parameter] >= experiment.threshold))
