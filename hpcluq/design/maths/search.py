"""The search for the costliest point of a box: a compass search from several starts."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hpcluq.design.maths.mocu import Box, Cost, Experiment, Outcomes, Worst, highest
from hpcluq.numerics.arrays import Floats, Ints, Mask

STRIDES = np.array([1, 1 / 4, 1 / 32, 1 / 512])  # The search's moves, as shares of a parameter's range.
MOST_MOVES = 100  # of one climb. Worst cases lie at or near corners, and take a handful.
FEW_MOVES = 64  # It is quicker to try so few than to forecast them.


class Forecast(NamedTuple):
    """What some moves from a point are expected to add to its cost."""

    cost: Cost  # the same function, and quickest about that point
    gains: Floats  # (move,)
    doubts: Floats  # (move,): by how much more each might gain


class Foreseeable(ABC):
    """A cost that can tell the effect of all moves at once, so that a search need not try each."""

    @abstractmethod
    def quick(self) -> Cost:
        """A cheaper cost, which seldom differs."""

    @abstractmethod
    def forecast(self, point: Floats, parameters: Ints, changes: Floats) -> Forecast:
        """A move adds its change to one parameter. Both arrays have shape (move,)."""


def worst_case(cost: Cost, box: Box, starts: Sequence[Floats], resolution: float, thorough: bool = False) -> Worst:
    """Climb from each start, moved into the box. Gains under `resolution`, relative to the cost, are noise.

    A `thorough` search ends only where no move gains, even of those that the cost's forecast rules out.
    """
    points = np.clip(starts, box.lower, box.upper)
    distinct = np.array(list({point.tobytes(): point for point in points}.values()))
    cases = map(Worst, cost(distinct), distinct)
    return highest(_climb_quickly(cost, box, case, resolution, thorough) for case in cases)


def outcome_worst(
    cost: Cost, box: Box, worst: Worst, experiment: Experiment, resolution: float, starts: Sequence[Floats]
) -> Outcomes:
    """The worst case after each outcome, sought from the box's own and from `starts`, unless that side holds it."""

    def after(outcome: bool) -> Worst:
        side = box.after(experiment, outcome)
        if side.holds(worst.point):
            return worst
        return worst_case(cost, side, [worst.point, *starts], resolution)

    return Outcomes(below=after(False), above=after(True))


def _climb_quickly(cost: Cost, box: Box, start: Worst, resolution: float, thorough: bool) -> Worst:
    """By the quick cost, if there is one and it is right at both ends of the climb."""
    if isinstance(cost, Foreseeable):
        quick = cost.quick()

        def agrees(judge: Cost, case: Worst) -> bool:
            return math.isclose(judge(case.point[None])[0], case.cost, rel_tol=resolution)

        if agrees(quick, start):
            top = _climb(quick, box, start, resolution, thorough)
            if top is start or agrees(cost, top):
                return top
    return _climb(cost, box, start, resolution, thorough)


def _climb(cost: Cost, box: Box, best: Worst, resolution: float, thorough: bool) -> Worst:
    """Try each parameter alone at several strides, then take the best move or all the good ones.

    Where the cost has a forecast, that stands in for the trials until it fails. Then the doubtful moves are tried.
    """
    steps = np.append(STRIDES, -STRIDES) * box.widths[:, None]  # (parameter, stride)
    for _ in range(MOST_MOVES):
        values = np.clip(best.point[:, None] + steps, box.lower[:, None], box.upper[:, None])
        parameters, strides = np.nonzero(values != best.point[:, None])
        moves = _Moves(best, parameters, values[parameters, strides], noise=resolution * abs(best.cost))
        if isinstance(cost, Foreseeable) and len(parameters) > FEW_MOVES:
            forecast = cost.forecast(best.point, parameters, moves.values - best.point[parameters])
            cost = forecast.cost
            best = moves.foresee(forecast)
            if not thorough:
                moves = moves.among(forecast.gains + forecast.doubts > moves.noise)
        if best is moves.start:
            best = moves.try_each(cost)
        if best is moves.start:
            break
    return best


@dataclass(frozen=True)
class _Moves:
    """Each gives one parameter of a point a new value."""

    start: Worst
    parameters: Ints  # (move,)
    values: Floats  # (move,)
    noise: float  # A smaller gain is none.

    def among(self, chosen: Mask) -> "_Moves":
        return _Moves(self.start, self.parameters[chosen], self.values[chosen], self.noise)

    def try_each(self, cost: Cost) -> Worst:
        """The best move, or all the good ones together, whichever costs more. The start, if none gains."""
        if len(self.values) == 0:
            return self.start
        points = np.tile(self.start.point, (len(self.values), 1))
        points[np.arange(len(points)), self.parameters] = self.values
        costs = cost(points)
        good = self._good(costs - self.start.cost)
        if len(good) == 0:
            return self.start
        alone = Worst(float(costs[good[0]]), self._made(good[:1]))
        if len(good) == 1:
            return alone
        together = self._made(good)
        return highest([alone, Worst(float(cost(together[None])[0]), together)])

    def foresee(self, forecast: Forecast) -> Worst:
        """As `try_each`, but only the two points that the forecast picks are tried."""
        good = self._good(forecast.gains)
        if len(good) == 0:
            return self.start
        points = np.array([self._made(good[:1]), self._made(good)])
        better = highest(map(Worst, forecast.cost(points).tolist(), points))
        if better.cost <= self.start.cost + self.noise:
            return self.start
        return better

    def _good(self, gains: Floats) -> Ints:
        """Each parameter's move of most gain, if it gains at all. The best comes first."""
        helpful = np.flatnonzero(gains > self.noise)
        if len(helpful) <= 1:
            return helpful
        ranked = helpful[np.argsort(-gains[helpful], kind="stable")]
        _, first_of_each = np.unique(self.parameters[ranked], return_index=True)
        return ranked[np.sort(first_of_each)]

    def _made(self, moves: Ints) -> Floats:
        point = self.start.point.copy()
        point[self.parameters[moves]] = self.values[moves]
        return point
