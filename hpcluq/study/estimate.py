"""What a study will cost, from a trial of its first members."""

import resource
import sys
from dataclasses import replace

from hpcluq.analysis import Cost
from hpcluq.engine.job import block_size
from hpcluq.ensemble.simulate import Simulated
from hpcluq.ensemble.trial import try_members
from hpcluq.study.analyses import ANALYSES
from hpcluq.study.plan import Plan

BLOCK_COPIES = 6  # A task holds about this many arrays of a block's size.


def estimate(plan: Plan) -> Cost:
    """Runs one member or, if that is quick, a few. Nothing is stored."""
    trial = try_members(plan.ensembles)
    ensembles = {ensemble.name: ensemble for ensemble in trial.ensembles}
    inputs = replace(plan.inputs, predicted=ensembles.get("predicted"), observed=ensembles.get("observed"))

    runs = sum(ensemble.members for ensemble in trial.ensembles if isinstance(ensemble, Simulated))
    analyses = [analysis.cost(plan.study, inputs) for analysis in ANALYSES if analysis.is_asked(plan.study)]
    added = sum(cost.added_members for cost in analyses)
    if runs:  # Otherwise no member was timed.
        runs += added
    disk_bytes = runs * trial.folder_bytes + added * (inputs.predicted.row_bytes if inputs.predicted else 0)
    block_bytes = 0
    for ensemble in trial.ensembles:
        disk_bytes += ensemble.members * (ensemble.row_bytes + 8 * (len(ensemble.names) + 1))
        block_bytes = max(block_bytes, ensemble.row_bytes * block_size(ensemble.members, ensemble.row_bytes))

    costs = [Cost(runs, trial.member_seconds, BLOCK_COPIES * block_bytes, disk_bytes), *analyses]
    total_runs = sum(cost.runs for cost in costs)
    return Cost(
        runs=total_runs,
        run_seconds=sum(cost.runs * cost.run_seconds for cost in costs) / max(total_runs, 1),
        worker_bytes=_peak_memory() + sum(cost.worker_bytes for cost in costs),
        disk_bytes=sum(cost.disk_bytes for cost in costs),
        notes=tuple(note for cost in costs for note in cost.notes),
    )


def _peak_memory() -> int:
    """In bytes, of this process and of the largest that it has started."""
    unit = 1 if sys.platform == "darwin" else 1024
    return unit * sum(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
