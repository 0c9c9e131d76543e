"""A batch script that runs a study."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hpcluq.cluster import sbatch
from hpcluq.cluster.mpi import default_launcher
from hpcluq.errors import InputError
from hpcluq.store.store import Store
from hpcluq.study.driver import Options, check_output
from hpcluq.study.plan import Plan


def job_script(plan: Plan, options: Options, arguments: Sequence[str]) -> str:
    """`arguments` go to `hpcluq run` as they are. What that run would refuse is refused now, not after the queue."""
    profile, out, workers = options.profile, options.out.absolute(), options.workers or 1
    check_output(plan, options)
    for ensemble in () if options.discard else plan.ensembles:
        ensemble.guard(Store(out))

    # Members that are steps or jobs of their own need only a driver, which then does the analysis itself.
    cluster = options.cluster if plan.launch == "worker" else "local"
    command = [sys.executable, "-m", "hpcluq", "run", *arguments, f"--out={out}", f"--cluster={cluster}"]
    seconds, partition = profile.walltime, profile.partition
    values: dict[str, Any]
    match cluster:
        case "mpi":
            template, values = (
                "mpi.sh.j2",
                {"workers": workers, "ranks": plan.ranks, "launcher": profile.launcher or default_launcher()},
            )
        case "slurm":
            template, values = "driver.sh.j2", {"tasks": 1, "cores": 1}
            seconds, partition = profile.driver_walltime or seconds, profile.driver_partition or partition
        case "local":
            template, values = "driver.sh.j2", {"tasks": 1, "cores": 1}
            if plan.launch != "jobs":
                values["tasks" if plan.launch == "srun" else "cores"] = workers * plan.ranks
        case _:
            raise InputError("To submit a study, --cluster must be slurm, mpi or local.")
    return sbatch.render(
        template,
        profile,
        sbatch.job_name("study", out),
        log_path(out, "%j"),
        seconds,
        partition=partition,
        margin=min(profile.margin, seconds // 4),
        command=command + [f"--workers={options.workers}"] * bool(options.workers and cluster != "mpi"),
        once=["--discard"] * options.discard + ["--retry"] * options.retry,
        **values,
    )


def submit_job(script: str, out: Path) -> str:
    """Returns the job's id."""
    if queued := sbatch.queue(sbatch.job_name("study", out)):
        raise InputError(f"Job {', '.join(queued)} is queued or running for {out} already.")
    try:
        log_path(out, "").parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Can't write to {out}: {error}") from None
    return sbatch.submit(script)


def log_path(out: Path, job: str) -> Path:
    return out / "logs" / f"study-{job}.log"
