"""The stage `design`: search for the worst cases, and rank the experiments by the MOCU that each should remove."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TypeVar

import numpy as np

from hpcluq.design.maths import mocu
from hpcluq.design.maths.mocu import Outcomes, Worst
from hpcluq.design.maths.search import outcome_worst, worst_case
from hpcluq.design.section import DesignSection
from hpcluq.design.system import SAMPLE_STREAM, System
from hpcluq.engine.job import Job
from hpcluq.engine.stage import Stage
from hpcluq.numerics.arrays import Floats, Mask, blocks
from hpcluq.numerics.designs import uniforms
from hpcluq.store.group import Layout
from hpcluq.store.store import Store

T = TypeVar("T")

STARTS = 4  # The costliest samples from which the search also climbs.
LEAST_GAIN = 10  # An experiment helps only if it gains this many times the cost's resolution.
# Searches differ in length, so the experiments are split among several tasks for each worker.
TASKS_PER_WORKER = 4
FEWEST_TASKS = 32


@dataclass(frozen=True)
class Samples:
    """The stored costs. Only tasks read them and draw their points again, so this is cheap to send to a worker."""

    store: Store
    system: System
    seed: int
    _points: dict[int, Floats] = field(default_factory=dict)  # by row. Most searches start from the same few.

    @cached_property
    def costs(self) -> Floats:
        """Shape (sample,)."""
        return self.store["costs"].read("cost")

    def costliest(self, costs: Floats, count: int) -> list[Floats]:
        """The points of the `count` highest costs. A sample whose cost is -inf is left out."""
        rows = [int(row) for row in np.argsort(-costs, kind="stable")[:count] if costs[row] > -np.inf]
        for row in rows:
            if row not in self._points:
                self._points[row] = self.system.samples(self.seed, slice(row, row + 1))[0]
        return [self._points[row] for row in rows]

    def outcomes(self, experiment: mocu.Experiment, count: int) -> Mask:
        """The outcome that each of the first `count` samples would give."""
        name = self.system.names[experiment.parameter]
        unit = uniforms(slice(0, count), self.seed, SAMPLE_STREAM, name)
        return unit >= 1 - self.system.box.chance(experiment)


@dataclass(frozen=True)
class Ranking:
    worst: Worst
    robust_cost: float
    mocu: float
    reductions: Floats  # (experiment,): the MOCU that each is expected to remove


def rank_experiments(job: Job, section: DesignSection, system: System) -> None:
    stage = Stage("design", {"estimate": section.estimate}, ["costs"])
    job.whole(stage, partial(_rank, job, section, system))


def _rank(job: Job, section: DesignSection, system: System) -> Layout:
    samples = Samples(job.store, system, job.seed)
    costs = job.store["costs"].read("cost")
    worst = job.submit("design", _search_box, samples).result()
    if section.estimate == "trimmed":
        ranking = _rank_by_trimming(job, samples, costs, worst)
    else:
        ranking = _rank_by_search(job, samples, costs, worst)
    return _layout(system, costs, ranking)


def _undecided(system: System) -> list[int]:
    """The experiments whose outcome the bounds leave open."""
    return [index for index, experiment in enumerate(system.experiments) if system.box.is_open(experiment)]


def _map(job: Job, function: Callable[..., T], samples: Samples, calls: Sequence[tuple[object, ...]]) -> list[T]:
    """`function(samples, *arguments)` for each call. Batches share the work of sending and reading the samples."""
    tasks = max(FEWEST_TASKS, TASKS_PER_WORKER * (job.workers or 1))
    batches = [(function, samples, calls[rows]) for rows in blocks(len(calls), max(1, len(calls) // tasks))]
    return [result for results in job.map("design", _run_batch, batches) for result in results]


def _run_batch(function: Callable[..., T], samples: Samples, calls: Sequence[tuple[object, ...]]) -> list[T]:
    return [function(samples, *arguments) for arguments in calls]


def _rank_by_search(job: Job, samples: Samples, costs: Floats, worst: Worst) -> Ranking:
    system = samples.system
    undecided = _undecided(system)
    experiments = [system.experiments[index] for index in undecided]
    searches = _map(job, _search_outcomes, samples, [(experiment, worst) for experiment in experiments])
    while True:  # An outcome's search may turn up a worse case than the whole box's did.
        highest = mocu.highest([worst, *(side for outcomes in searches for side in outcomes)])
        if highest.cost <= worst.cost * (1 + np.sign(worst.cost) * system.resolution):
            break
        tasks = [
            (experiment, highest, worst, outcomes) for experiment, outcomes in zip(experiments, searches, strict=True)
        ]
        searches = _map(job, _search_outcomes_again, samples, tasks)
        worst = highest
    reductions = np.zeros(len(system.experiments))
    for index, outcomes in zip(undecided, searches, strict=True):
        reductions[index] = mocu.reduction(system.box, worst.cost, system.experiments[index], outcomes)
    return Ranking(worst, worst.cost, worst.cost - float(costs.mean()), reductions)


def _search_box(samples: Samples) -> Worst:
    system = samples.system
    starts = [system.box.lower, system.box.upper, *samples.costliest(samples.costs, STARTS)]
    return worst_case(system.cost, system.box, starts, system.resolution, thorough=True)


def _search_outcomes(samples: Samples, experiment: mocu.Experiment, worst: Worst) -> Outcomes:
    system = samples.system
    costs = samples.costs
    outcome_at_worst = experiment.outcome(worst.point)
    on_other_side = samples.outcomes(experiment, len(costs)) != outcome_at_worst
    starts = [system.box.lower, *samples.costliest(np.where(on_other_side, costs, -np.inf), 1)]
    return outcome_worst(system.cost, system.box, worst, experiment, system.resolution, starts)


def _search_outcomes_again(
    samples: Samples, experiment: mocu.Experiment, worst: Worst, old_worst: Worst, old_outcomes: Outcomes
) -> Outcomes:
    """With a new worst case. A side that has been searched already need not be climbed from its foot again."""
    system = samples.system
    outcome_at_worst = experiment.outcome(worst.point)
    if outcome_at_worst != experiment.outcome(old_worst.point):
        return _search_outcomes(samples, experiment, worst)
    outcomes = outcome_worst(system.cost, system.box, worst, experiment, system.resolution, starts=[])
    return Outcomes(*map(mocu.highest, zip(outcomes, old_outcomes, strict=True)))


def _rank_by_trimming(job: Job, samples: Samples, costs: Floats, worst: Worst) -> Ranking:
    system = samples.system
    undecided = _undecided(system)
    estimate = mocu.trimmed(costs)
    tasks = [(system.experiments[index],) for index in undecided]
    remaining = np.array(_map(job, _trimmed_remaining, samples, tasks))
    reductions = np.zeros(len(system.experiments))
    reductions[undecided] = estimate.mocu - remaining
    return Ranking(worst, estimate.robust_cost, estimate.mocu, reductions)


def _trimmed_remaining(samples: Samples, experiment: mocu.Experiment) -> float:
    """The trimmed MOCU of the samples on each side of the threshold, weighted by their share."""
    costs = samples.costs
    outcomes = samples.outcomes(experiment, len(costs))
    sides = [side for side in (outcomes, ~outcomes) if side.any()]
    return float(sum(side.mean() * mocu.trimmed(costs[side]).mocu for side in sides))


def _layout(system: System, costs: Floats, ranking: Ranking) -> Layout:
    next_experiment = ""
    if ranking.reductions.max() > LEAST_GAIN * system.resolution * abs(ranking.robust_cost):
        next_experiment = system.experiments[ranking.reductions.argmax()].name
    return Layout(
        variables={
            "cost": (("sample",), costs),
            "robust_cost": ((), ranking.robust_cost),
            "mocu": ((), ranking.mocu),
            "mocu_standard_error": ((), costs.std(ddof=1) / np.sqrt(len(costs))),
            "experiment": (("experiment",), [experiment.name for experiment in system.experiments]),
            "expected_mocu": (("experiment",), ranking.mocu - ranking.reductions),
            "expected_reduction": (("experiment",), ranking.reductions),
            "probability": (("experiment",), [system.box.chance(experiment) for experiment in system.experiments]),
            "parameter": (("parameter",), system.names),
            "lower": (("parameter",), system.box.lower),
            "upper": (("parameter",), system.box.upper),
            "worst_case": (("parameter",), ranking.worst.point),
        },
        attributes={"next_experiment": next_experiment},
    )
