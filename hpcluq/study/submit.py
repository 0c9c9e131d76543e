"""Hand a study to SLURM: as one job, or as a chain of jobs that each go on where the last ran out of time."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from hpcluq.cluster import sbatch, squeue
from hpcluq.cluster.mpi import default_launcher
from hpcluq.cluster.partition import NodeSize, Shape, fill_nodes, node_size
from hpcluq.errors import InputError, RunError, suggest
from hpcluq.store.store import Store
from hpcluq.study.driver import Options, check_output, guard
from hpcluq.study.plan import Plan
from hpcluq.study.submitted import Submitted, log_path, run_identity

CLUSTERS = ("allocation", "slurm", "mpi", "local")
PATIENCE_SECONDS = 30  # For SLURM to answer a question, while a person waits.


@dataclass(frozen=True)
class Request:
    """What a study's job asks of SLURM, and the `--cluster` and `--workers` with which it runs the study."""

    cluster: str
    workers: int | None
    nodes: int = 1
    tasks: int = 1
    cores: int = 1  # for each task
    drives_jobs: bool = False  # Whether the work is done in further jobs, which this one submits.

    def __str__(self) -> str:
        if self.drives_jobs:
            return "a driver, which submits further jobs"
        workers = self.tasks - 1 if self.cluster == "mpi" else self.workers
        return f"{_count(workers or 1, 'worker')} on {_count(self.nodes, 'node')}"


@dataclass(frozen=True)
class StudyJobs:
    """`arguments` go to `hpcluq run` as they are. With `chain`, so many jobs are queued in a row, and none requeues."""

    options: Options
    arguments: Sequence[str]
    request: Request
    chain: int | None = None

    @classmethod
    def of(
        cls, plan: Plan, options: Options, arguments: Sequence[str], nodes: int | None = None, chain: int | None = None
    ) -> "StudyJobs":
        """What the run would refuse is refused now, and not after the queue."""
        check_output(plan, options)
        if not (options.discard or options.fresh):
            guard(plan, Store(options.out.absolute()))
        return cls(options, arguments, _request(plan, options, nodes), chain)

    @property
    def out(self) -> Path:
        return self.options.out.absolute()

    @property
    def name(self) -> str:
        return squeue.job_name("study", self.out)

    def script(self, first: bool = True) -> str:
        """Only the `first` job of a chain discards members, or runs any again."""
        profile = self.options.profile
        request = self.request
        seconds = profile.walltime
        partition = profile.partition
        if request.drives_jobs:
            seconds = profile.driver_walltime or seconds
            partition = profile.driver_partition or partition
        command = [sys.executable, "-m", "hpcluq", "run", *self.arguments]
        command += [f"--out={self.out}", f"--cluster={request.cluster}"]
        if request.workers:
            command.append(f"--workers={request.workers}")
        flags = {"--discard": self.options.discard, "--retry": self.options.retry, "--fresh": self.options.fresh}
        with_mpi = request.cluster == "mpi"
        return sbatch.render(
            "mpi.sh.j2" if with_mpi else "driver.sh.j2",
            profile,
            self.name,
            log_path(self.out, "%j"),
            seconds,
            partition=partition,
            nodes=request.nodes,
            tasks=request.tasks,
            cores=request.cores,
            margin=min(profile.margin, seconds // 4),
            requeues=0 if self.chain else profile.requeues,
            launcher=(profile.launcher or default_launcher()) if with_mpi else None,
            command=command,
            once=[flag for flag, given in flags.items() if given and first],
        )

    def submit(self, say: Callable[[str], None]) -> list[str]:
        """Returns the new jobs' ids. Each waits until all before it have ended with the study unfinished."""
        listed = next(squeue.watch(self.name, patience=PATIENCE_SECONDS))
        earlier = [job.id for job in squeue.unended(listed)]
        if earlier and not self.chain:
            raise InputError(
                f"Job {', '.join(earlier)} is queued or running for {self.options.out} already. "
                "To queue one more behind it, give --chain 1."
            )
        self._make_folders()
        submitted: list[str] = []
        for _ in range(self.chain or 1):
            try:
                submitted.append(self._submit_behind(earlier + submitted, not submitted, say))
            except sbatch.QueueFullError as error:
                raise RunError(f"The site's limit on your queued jobs is reached. {error}") from None
        return submitted

    def _submit_behind(self, earlier: list[str], first: bool, say: Callable[[str], None]) -> str:
        if earlier:
            after = [f"--dependency=singleton,afternotok:{':'.join(earlier)}", "--kill-on-invalid-dep=yes"]
            job_id = sbatch.Submission(self.script(first), self.name, options=after).send()
            say(f"Submitted job {job_id}, to go on if the study is unfinished after job {earlier[-1]}.")
            return job_id
        earlier_run = run_identity(self.out)
        job_id = sbatch.Submission(self.script(first), self.name).send()
        Submitted(job_id, earlier_run).write(self.out)
        say(f"Submitted job {job_id}: {self.request}. Its log will be {log_path(self.options.out, job_id)}.")
        return job_id

    def _make_folders(self) -> None:
        try:
            for name in ("logs", "run"):
                (self.out / name).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"Can't write to {self.options.out}: {error}") from None


def _request(plan: Plan, options: Options, nodes: int | None) -> Request:
    cluster = options.cluster
    if cluster not in CLUSTERS:
        raise InputError(f"A study can't be submitted with --cluster {cluster}. {suggest(cluster, CLUSTERS)}")
    if plan.launch == "jobs" or (plan.launch == "worker" and cluster == "slurm"):
        return _driver_request(plan, options, nodes)
    size = node_size(options.profile, PATIENCE_SECONDS)
    if plan.launch == "srun":
        shape = _shape(plan, options.workers, nodes, size)
        return Request("local", shape.workers, shape.nodes, tasks=shape.workers * plan.ranks)
    if cluster == "local":
        if nodes not in (None, 1):
            raise InputError("--cluster local uses one node. Leave it out to use several.")
        if options.workers:
            return Request("local", options.workers, tasks=options.workers, cores=plan.ranks)
    if size.cores and plan.ranks > size.cores:
        raise InputError(
            f"A member takes {plan.ranks} cores, but a job has {size.cores} on a node. "
            "With --set model.launch=srun, a member may span nodes."
        )
    if cluster == "mpi":
        return _mpi_request(plan.ranks, options.workers, nodes, size)
    shape = _shape(plan, options.workers, nodes, size)
    cluster = "local" if shape.nodes == 1 else "allocation"
    return Request(cluster, shape.workers, shape.nodes, tasks=shape.workers, cores=plan.ranks)


def _shape(plan: Plan, workers: int | None, nodes: int | None, size: NodeSize) -> Shape:
    """Left to itself on a shared node, a study takes no more workers than it has members."""
    shape = fill_nodes(size, plan.ranks, workers, nodes)
    if workers or shape.nodes > 1 or size.whole or not plan.ensembles:
        return shape
    return Shape(1, min(shape.workers, max(ensemble.members for ensemble in plan.ensembles)))


def _mpi_request(ranks: int, workers: int | None, nodes: int | None, size: NodeSize) -> Request:
    """Rank 0 drives, so there is one task more than there are workers, and at least two."""
    tasks = workers + 1 if workers else None
    shape = fill_nodes(size, ranks, tasks, nodes)
    if shape.workers < 2:
        shape = fill_nodes(size, ranks, 2, nodes)
    return Request("mpi", None, shape.nodes, tasks=shape.workers, cores=ranks)


def _driver_request(plan: Plan, options: Options, nodes: int | None) -> Request:
    as_arrays = plan.launch == "jobs"
    choice = 'launch = "jobs"' if as_arrays else "--cluster slurm"
    remedy = "give --set model.launch=srun" if as_arrays else "leave out --cluster"
    if not options.profile.nested_sbatch:
        raise InputError(
            f"With {choice}, the study's job would submit further jobs, which this site forbids. To run in one job, "
            f"{remedy}. Or use `hpcluq run` on a login node, if the site allows that."
        )
    if nodes:
        raise InputError(f"--nodes sizes one job, but {choice} makes many. Give --workers, or {remedy}.")
    return Request("local" if as_arrays else "slurm", options.workers, drives_jobs=True)


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number:,} {noun}s"
