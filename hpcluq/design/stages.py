"""Which experiment to run next: sample the cost, search for the worst cases, and rank by expected remaining MOCU."""

from functools import partial
from typing import Any

import numpy as np

from hpcluq.design.maths import mocu
from hpcluq.design.maths.campaign import STRATEGIES, Campaigns
from hpcluq.design.systems import DesignSection, System
from hpcluq.engine.job import Job, block_size
from hpcluq.engine.stage import Stage
from hpcluq.numerics.arrays import Floats
from hpcluq.numerics.designs import stream, uniforms
from hpcluq.store.group import Arrays, Column, Layout
from hpcluq.store.store import Store

STARTS = 4  # The costliest samples from which the search also climbs.


def unit_samples(system: System, seed: int, rows: slice, name: str = "design") -> Floats:
    return np.column_stack([uniforms(rows, seed, name, parameter) for parameter in system.names])


def sample_costs(job: Job, section: DesignSection, system: System) -> None:
    settings = section.model_dump(mode="json", exclude={"estimate", "campaign"}) | {
        "seed": job.seed,
        "order": system.names,
    }
    gpu = settings.get("device") == "cuda"  # It needs many samples at once to be kept busy.
    block = block_size(section.samples, 1 if gpu else 16 * len(system.names), 2**17 if gpu else 2**12)
    layout = Layout(columns={"cost": Column()}, members=section.samples, block=block)
    job.by_blocks(Stage("costs", settings), layout, partial(_cost_block, system, job.seed))


def _cost_block(system: System, seed: int, rows: slice) -> tuple[Arrays, None]:
    return {"cost": system.cost(system.box.at(unit_samples(system, seed, rows)))}, None


def rank_experiments(job: Job, section: DesignSection, system: System) -> None:
    job.whole(Stage("design", {"estimate": section.estimate}, ["costs"]), partial(_rank, job, section, system))


def _rank(job: Job, section: DesignSection, system: System) -> Layout:
    box, costs = system.box, job.store["costs"].read("cost")
    undecided = [index for index, one in enumerate(system.experiments) if box.is_open(one)]
    worst, gains = (
        job.submit("design", _search, job.store, system, job.seed).result(),
        np.zeros(len(system.experiments)),
    )
    if section.estimate == "trimmed":
        robust, value = mocu.trimmed(costs)
        tasks = [(job.store, system, job.seed, index) for index in undecided]
        gains[undecided] = value - np.array(job.map("design", _trimmed_remaining, tasks))
    else:
        while True:  # An outcome's search may turn up a worse case than the whole box's did.
            tasks = [(job.store, system, job.seed, index, worst) for index in undecided]  # type: ignore[misc]
            outcomes = job.map("design", _search_outcomes, tasks)
            found = max([worst, *(one for pair in outcomes for one in pair)], key=lambda one: one.cost)
            if found.cost <= worst.cost * (1 + np.sign(worst.cost) * system.resolution):
                break
            worst = found
        robust, value = worst.cost, worst.cost - float(costs.mean())
        for index, pair in zip(undecided, outcomes, strict=True):
            gains[index] = mocu.reduction(box, robust, system.experiments[index], pair)
    helps = gains.max() > 10 * system.resolution * abs(robust)
    variables: dict[str, Any] = {
        "cost": (("sample",), costs),
        "robust_cost": ((), robust),
        "mocu": ((), value),
        "mocu_standard_error": ((), costs.std(ddof=1) / np.sqrt(len(costs))),
        "experiment": (("experiment",), [one.name for one in system.experiments]),
        "expected_mocu": (("experiment",), value - gains),
        "expected_reduction": (("experiment",), gains),
        "probability": (("experiment",), [box.chance(one) for one in system.experiments]),
        "parameter": (("parameter",), system.names),
        "lower": (("parameter",), box.lower),
        "upper": (("parameter",), box.upper),
        "worst_case": (("parameter",), worst.point),
    }
    return Layout(variables, {"next_experiment": system.experiments[gains.argmax()].name if helps else ""})


def _costliest(costs: Floats, system: System, seed: int, count: int) -> list[Floats]:
    rows = [int(row) for row in np.argsort(-costs)[:count] if costs[row] > -np.inf]
    return [system.box.at(unit_samples(system, seed, slice(row, row + 1))[0]) for row in rows]


def _search(store: Store, system: System, seed: int) -> mocu.Worst:
    starts = [system.box.lower, system.box.upper, *_costliest(store["costs"].read("cost"), system, seed, STARTS)]
    return mocu.worst_case(system.cost, system.box, starts, system.resolution)


def _outcomes(store: Store, system: System, seed: int, index: int) -> tuple[Floats, Any]:
    """Every sample's cost, and the outcome that it would give."""
    costs, experiment = store["costs"].read("cost"), system.experiments[index]
    unit = uniforms(slice(0, len(costs)), seed, "design", system.names[experiment.parameter])
    return costs, unit >= 1 - system.box.chance(experiment)


def _search_outcomes(
    store: Store, system: System, seed: int, index: int, worst: mocu.Worst
) -> tuple[mocu.Worst, mocu.Worst]:
    (costs, outcomes), experiment = _outcomes(store, system, seed, index), system.experiments[index]
    other_side = outcomes != (worst.point[experiment.parameter] >= experiment.threshold)
    seeds = _costliest(np.where(other_side, costs, -np.inf), system, seed, 1)
    return mocu.outcome_worst(system.cost, system.box, worst, experiment, system.resolution, seeds)


def _trimmed_remaining(store: Store, system: System, seed: int, index: int) -> float:
    costs, outcomes = _outcomes(store, system, seed, index)
    return float(sum(side.mean() * mocu.trimmed(costs[side])[1] for side in (outcomes, ~outcomes) if side.any()))


def simulate_campaigns(job: Job, section: DesignSection, system: System) -> None:
    assert section.campaign
    systems, samples = section.campaign.systems, section.campaign.samples
    updates = min(section.campaign.updates or len(system.experiments), len(system.experiments))
    layout = Layout(
        variables={"strategy": (("strategy",), STRATEGIES), "update": (("update",), np.arange(updates + 1))},
        columns={"mocu": Column({"strategy": len(STRATEGIES), "update": updates + 1}), "floor": Column()},
        members=systems,
        block=max(1, min(25, systems // 4)),
    )
    stage = Stage("campaign", section.campaign.model_dump(), ["design"])
    job.by_blocks(stage, layout, partial(_campaign_block, job.store, system, job.seed, samples, updates))


def _campaign_block(
    store: Store, system: System, seed: int, samples: int, updates: int, rows: slice
) -> tuple[Arrays, None]:
    point = store["design"].read("worst_case")
    worst, unit = mocu.Worst(system.cost(point[None])[0], point), unit_samples(system, seed, slice(0, samples // 2))
    campaigns = Campaigns(system.cost, system.box, worst, system.experiments, unit, system.resolution)
    truths = system.box.at(unit_samples(system, seed, rows, "truth"))
    runs = [campaigns.run(truth, updates, stream(seed, "order", str(i))) for i, truth in enumerate(truths, rows.start)]
    return {"mocu": np.array([curves for curves, _ in runs]), "floor": np.array([floor for _, floor in runs])}, None
