"""The SLURM job that this process is in, as its variables describe it."""

import os
import re

# Set for the tasks of a step. They would be taken as the options of an srun inside it.
STEP_PREFIXES = ("SLURM_STEP", "SLURM_CPU_BIND", "SLURM_MEM_BIND", "SLURM_SRUN_", "SLURM_PMI", "SLURM_DISTRIBUTION")
SPECIAL_STEPS = 0xFFFFFFF0  # The batch script and salloc's shell have step numbers above this, and hold no cores.


def cpus_by_node() -> list[int]:
    """The job's CPUs on each of its nodes; empty outside a job. SLURM writes [48, 48, 8] as "48(x2),8"."""
    cpus = []
    for count, repeats in re.findall(r"(\d+)(?:\(x(\d+)\))?", os.environ.get("SLURM_JOB_CPUS_PER_NODE", "")):
        cpus += [int(count)] * int(repeats or 1)
    return cpus


def inside_a_step() -> bool:
    """Whether this process descends from an srun, which then holds some of the job's cores."""
    step = os.environ.get("SLURM_STEP_ID", "")
    return step.isdigit() and int(step) < SPECIAL_STEPS


def steps_at_once(ranks: int, wanted: int | None) -> int | None:
    """How many members to run as steps of the job. More than fit would wait for cores, while their timeout ran."""
    cpus = sum(cpus_by_node())
    if not cpus:
        return wanted
    tasks = int(os.environ.get("SLURM_NTASKS", cpus))
    return max(1, min(wanted or tasks // ranks, cpus // ranks))


def share_out(workers: int | None, places: list[int]) -> list[int]:
    """The workers on each node: dealt in turn to the nodes that have a place left. By default, all places are taken."""
    counts = [0] * len(places)
    left = min(workers or sum(places), sum(places))
    while left:
        for node, node_places in enumerate(places):
            if left and counts[node] < node_places:
                counts[node] += 1
                left -= 1
    return counts
