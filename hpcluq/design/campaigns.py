"""The stage `campaign`: draw true systems, and run the experiments on each in several orders."""

from functools import partial

import numpy as np

from hpcluq.design.maths.campaign import STRATEGIES, Campaigns
from hpcluq.design.maths.mocu import Worst
from hpcluq.design.section import CampaignSection
from hpcluq.design.system import System
from hpcluq.engine.job import Job
from hpcluq.engine.stage import Stage
from hpcluq.numerics.designs import stream
from hpcluq.store.group import Arrays, Column, Layout
from hpcluq.store.store import Store

# A block's systems share the boxes that they have in common, so large blocks save work. Several keep workers busy.
LARGEST_BLOCK = 25
FEWEST_BLOCKS = 4


def simulate_campaigns(job: Job, section: CampaignSection, system: System) -> None:
    updates = len(system.experiments)
    if section.updates:
        updates = min(section.updates, updates)
    layout = Layout(
        variables={"strategy": (("strategy",), STRATEGIES), "update": (("update",), np.arange(updates + 1))},
        columns={"mocu": Column({"strategy": len(STRATEGIES), "update": updates + 1}), "floor": Column()},
        members=section.systems,
        block=max(1, min(LARGEST_BLOCK, section.systems // FEWEST_BLOCKS)),
    )
    stage = Stage("campaign", section.model_dump(), ["design"])
    job.by_blocks(stage, layout, partial(_campaign_block, job.store, system, job.seed, section.samples, updates))


def _campaign_block(
    store: Store, system: System, seed: int, samples: int, updates: int, rows: slice
) -> tuple[Arrays, None]:
    worst_point = store["design"].read("worst_case")
    worst = Worst(system.cost(worst_point[None])[0], worst_point)
    unit = system.unit_samples(seed, slice(0, samples // 2))  # Their mirror images are the other half.
    campaigns = Campaigns(system.cost, system.box, worst, system.experiments, unit, system.resolution)
    truths = system.samples(seed, rows, "truth")
    curves = []
    for member, truth in enumerate(truths, rows.start):
        curves.append(campaigns.curves(truth, updates, stream(seed, "order", str(member))))
    floors = [campaigns.floor(truth) for truth in truths]
    return {"mocu": np.array(curves), "floor": np.array(floors)}, None
