"""The stage `costs`: the cost at uniform samples of the box, whose mean is the E[ξ] in MOCU."""

from functools import partial

from hpcluq.design.section import DesignSection
from hpcluq.design.system import System
from hpcluq.engine.job import Job, block_size
from hpcluq.engine.stage import Stage
from hpcluq.store.group import Arrays, Column, Layout

CPU_BLOCK = 2**12  # Small enough that the default study is shared among several workers.
GPU_BLOCK = 2**17  # A GPU needs many samples at once to be kept busy.
COUPLING_BYTES = 16  # A parameter stands twice in a symmetric matrix.


def sample_costs(job: Job, section: DesignSection, system: System) -> None:
    settings = section.model_dump(mode="json", exclude={"estimate", "campaign"})
    settings["seed"] = job.seed
    settings["order"] = system.names
    if section.on_gpu:
        block = block_size(section.samples, 1, GPU_BLOCK)
    else:
        block = block_size(section.samples, COUPLING_BYTES * len(system.names), CPU_BLOCK)
    layout = Layout(columns={"cost": Column()}, members=section.samples, block=block)
    job.by_blocks(Stage("costs", settings), layout, partial(_cost_block, system, job.seed))


def _cost_block(system: System, seed: int, rows: slice) -> tuple[Arrays, None]:
    return {"cost": system.cost(system.samples(seed, rows))}, None
