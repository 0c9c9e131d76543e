"""What a study will cost, from a trial of its first members."""

import resource
import sys
import time
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from hpcluq.errors import RunError
from hpcluq.models.costs import System
from hpcluq.models.program import Output
from hpcluq.stages.block import LARGEST_BATCH, run_pilot
from hpcluq.stages.design import unit_samples
from hpcluq.stages.execute import Executed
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
    ensembles, seconds, folder_bytes = plan.ensembles, 0.0, 0
    simulated = [one for one in ensembles if isinstance(one, Simulated)]
    if simulated and isinstance(first := simulated[0], Executed):
        output, seconds, folder_bytes = _try_program(first)
        shown = {"times": output.times, "channel_count": len(output.channels)}
        ensembles = [replace(one, **shown) if isinstance(one, Executed) else one for one in ensembles]  # type: ignore[arg-type]
    elif simulated:
        count = min(LARGEST_BATCH, block_size(simulated[0].members, simulated[0].row_bytes))
        batch, seconds = run_pilot(simulated[0].recipe, simulated[0].parameters[:count])
        if len(batch.failures) == len(batch.series):
            raise RunError(f"The trial member failed: {batch.failures[0]}")
    members = sum(one.members for one in simulated)
    if (design := plan.study.design) and not simulated:
        members, seconds, folder_bytes = design.samples, _try_cost(design.system()), 16
    usage = [resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
    memory = sum(usage) * (1 if sys.platform == "darwin" else 1024) + ANALYSIS_BYTES * ("qoi" in plan.steps)
    memory += BLOCK_COPIES * max(
        (one.row_bytes * block_size(one.members, one.row_bytes) for one in ensembles), default=0
    )

    disk = folder_bytes * members
    for one in ensembles:
        values = len(one.names) + 1
        if (section := plan.filter) is not None:
            values += one.channel_count * (section.points + 2 * section.knots[1]) + 8
        disk += one.members * (one.row_bytes + 8 * values)
    return Estimate(members, seconds, memory, disk)


def _try_cost(system: System) -> float:
    samples = system.box.at(unit_samples(system, 0, slice(0, 128)))
    system.cost(samples[:1])
    began = time.monotonic()
    system.cost(samples)
    return (time.monotonic() - began) / len(samples)


def _try_program(ensemble: Executed) -> tuple[Output, float, int]:
    """Run member 0 here, not as a job. Returns its output, its seconds, and the size of the folder that it keeps."""
    model = ensemble.recipe.model
    here = model.model_copy(update={"launch": "worker", "launcher": None}) if model.launch == "jobs" else model
    with TemporaryDirectory(prefix="hpcluq-check-", dir=Path.cwd()) as root:
        began = time.monotonic()
        output = replace(ensemble.recipe, model=here, root=Path(root)).output(0, ensemble.parameters[0])
        seconds, size = time.monotonic() - began, sum(path.lstat().st_size for path in Path(root).rglob("*"))
    if isinstance(output, str):
        raise RunError(f"The trial member failed: {output}")
    return output, seconds, size if model.keep == "all" else 0
