"""What a study will cost, from a trial of its first members."""

import resource
import sys
from dataclasses import dataclass

from hpcluq.errors import RunError
from hpcluq.stages.block import LARGEST_BATCH, run_pilot
from hpcluq.stages.job import block_size
from hpcluq.stages.simulate import Simulated
from hpcluq.study.plan import Plan

BLOCK_COPIES = 6  # The filter holds about this many arrays of a block's size.
ANALYSIS_BYTES = 300 * 2**20  # scikit-learn, and one cluster's kernel matrix.


@dataclass(frozen=True)
class Estimate:
    members: int  # to simulate
    member_seconds: float
    worker_bytes: int
    disk_bytes: int


def estimate(plan: Plan) -> Estimate:
    """Runs one member or, if that is quick, a few. Nothing is stored."""
    simulated = [one for one in plan.ensembles if isinstance(one, Simulated)]
    seconds = 0.0
    for first in simulated[:1]:
        count = min(LARGEST_BATCH, block_size(first.members, first.row_bytes))
        batch, seconds = run_pilot(first.recipe, first.parameters[:count])
        if len(batch.failures) == len(batch.series):
            raise RunError(f"The trial member failed: {batch.failures[0]}")
    usage = [resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
    memory = sum(usage) * (1 if sys.platform == "darwin" else 1024) + ANALYSIS_BYTES * ("qoi" in plan.steps)
    memory += BLOCK_COPIES * max(one.row_bytes * block_size(one.members, one.row_bytes) for one in plan.ensembles)

    disk = 0
    for one in plan.ensembles:
        values = len(one.names) + 1
        if (section := plan.filter) is not None:
            values += one.channel_count * (section.points + 2 * section.knots[1]) + 8
        disk += one.members * (one.row_bytes + 8 * values)
    return Estimate(sum(one.members for one in simulated), seconds, memory, disk)
