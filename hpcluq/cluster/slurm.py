"""Dask workers as SLURM jobs of their own. Jobs that end are replaced."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from distributed import Scheduler, SchedulerPlugin

from hpcluq.cluster import sbatch, squeue
from hpcluq.cluster.commands import UnansweredError
from hpcluq.cluster.partition import node_size
from hpcluq.cluster.profile import Profile
from hpcluq.cluster.scheduler import NodeScheduler, node_scheduler
from hpcluq.cluster.squeue import QueuedJob
from hpcluq.cluster.workers import Workers
from hpcluq.errors import InputError, RunError

FRUITLESS_ROUNDS = 3  # The run fails once every job has been replaced this often with no task done.


@contextmanager
def slurm_workers(
    count: int | None, ranks: int, profile: Profile, folder: Path, say: Callable[[str], None]
) -> Iterator[Workers]:
    """`count` workers with `ranks` cores each, rounded up to whole jobs. By default there is one job."""
    job_workers = _workers_in_a_job(count, ranks, profile)
    job_count = math.ceil((count or job_workers) / job_workers)
    name = squeue.job_name("worker", folder)
    logs = folder / "logs"
    logs.mkdir(exist_ok=True)
    with ExitStack() as stack:
        scheduler = stack.enter_context(node_scheduler(profile, folder))
        command = [*scheduler.join_command, f"--workers={job_workers}"]
        log = logs / "worker-%j.log"
        script = sbatch.render(
            "worker.sh.j2", profile, name, log, profile.walltime, cores=job_workers * ranks, command=command
        )
        jobs = _WorkerJobs(scheduler, profile, name, script, min(job_count, profile.max_jobs or job_count), logs, say)
        scheduler.scheduler.add_plugin(jobs, name="hpcluq-worker-jobs")
        thread = threading.Thread(target=jobs.keep, daemon=True)
        thread.start()
        stack.callback(jobs.cancel_all)
        stack.callback(thread.join)
        stack.callback(jobs.closing.set)
        yield scheduler.workers()


def _workers_in_a_job(count: int | None, ranks: int, profile: Profile) -> int:
    """A node that is charged whole is filled. On shared nodes, small jobs start soonest."""
    size = node_size(profile)
    if size.whole and size.cores:
        return max(1, size.cores // ranks)
    most = max(1, (profile.cores or 1) // ranks)
    return min(most, count or most)


@dataclass(eq=False)
class _WorkerJobs(SchedulerPlugin):
    """Keeps `wanted` jobs in the queue, and fails the run if they bring no progress."""

    scheduler: NodeScheduler
    profile: Profile
    job_name: str
    script: str
    wanted: int
    logs: Path
    say: Callable[[str], None]
    closing: threading.Event = field(default_factory=threading.Event)
    submitted: set[str] = field(default_factory=set)  # ids of this run's jobs that have not ended
    connected: set[str] = field(default_factory=set)  # ids of the jobs from which a worker has ever come
    started: dict[str, float] = field(default_factory=dict)  # when each job was first seen to run
    fruitless: int = 0  # jobs that have ended since a task last did
    finished_tasks: int = 0
    refusal: RunError | None = None  # why the last submission failed
    last_running: float = field(default_factory=time.monotonic)
    last_said: str = ""

    def add_worker(self, scheduler: Scheduler, worker: str) -> None:
        job_id = str(scheduler.workers[worker].name).partition("-")[0]
        self.connected.add(job_id)

    def keep(self) -> None:
        """Watch the queue until `closing` is set. Workers that are connected carry on while SLURM is silent."""
        while not self.closing.is_set():
            try:
                for jobs in squeue.watch(self.job_name, self.closing):
                    self._tend(squeue.unended(jobs))
            except Exception as error:
                if not (isinstance(error, UnansweredError) and self.scheduler.worker_names()):
                    self.scheduler.executor.fail(error)
                    return

    def cancel_all(self) -> None:
        """If SLURM can't be reached, the workers end by themselves on finding the scheduler gone."""
        with suppress(InputError, UnansweredError):
            squeue.cancel_all(self.job_name)

    def _tend(self, jobs: list[QueuedJob]) -> None:
        # A killed run's workers have no scheduler to join. A submission that timed out may have left a twin.
        squeue.cancel(job for job in jobs if job.id not in self.submitted | self.connected)
        ours = [job for job in jobs if job.id in self.submitted]
        for job in ours:
            self._check_job(job)
        self._note_ended(ours)
        self._submit_missing()
        self._check_waiting(ours)

    def _check_job(self, job: QueuedJob) -> None:
        if job.hopeless:
            raise RunError(f"Worker job {job.id} can never start: SLURM says {job.reason}. Check the profile.")
        if job.state != "RUNNING" or job.id in self.connected:
            return
        started = self.started.setdefault(job.id, time.monotonic())
        if time.monotonic() - started <= self.profile.connect_wait:
            return
        if not self.scheduler.worker_names():
            raise RunError(
                f"Worker job {job.id} has run for {self.profile.connect_wait} s without connecting. Check the "
                f"profile's interface and setup. {self._log_end(job.id)}"
            )
        squeue.cancel([job])  # One bad node should not end the run.

    def _note_ended(self, jobs: list[QueuedJob]) -> None:
        if self.scheduler.executor.finished > self.finished_tasks:
            self.finished_tasks = self.scheduler.executor.finished
            self.fruitless = 0
        working = {name.partition("-")[0] for name in self.scheduler.worker_names()}
        for job_id in self.submitted - {job.id for job in jobs} - working:
            self.submitted.remove(job_id)
            self.fruitless += 1
            if self.fruitless >= FRUITLESS_ROUNDS * self.wanted:
                hint = "Does a member need more time or memory than a job has? " if job_id in self.connected else ""
                raise RunError(
                    f"{self.fruitless} worker jobs in a row ended with no task done. {hint}{self._log_end(job_id)}"
                )

    def _submit_missing(self) -> None:
        """A refusal ends the run only if it has no job left, and the cause is not a full queue."""
        self.refusal = None
        while len(self.submitted) < self.wanted and not self.closing.is_set():
            try:
                self.submitted.add(sbatch.Submission(self.script, self.job_name).send(self.closing))
            except RunError as error:
                if not self.submitted and not isinstance(error, sbatch.QueueFullError):
                    raise
                self.refusal = error
                return

    def _check_waiting(self, jobs: list[QueuedJob]) -> None:
        if any(not job.pending for job in jobs):
            self.last_running = time.monotonic()
            return
        reasons = squeue.reasons(jobs) or str(self.refusal or "")
        if time.monotonic() - self.last_running > self.profile.queue_wait:
            raise RunError(f"No worker job started within queue_wait, {self.profile.queue_wait} s ({reasons}).")
        if reasons and reasons != self.last_said:
            self.last_said = reasons
            self.say(f"Waiting for worker jobs to start ({reasons}).")

    def _log_end(self, job_id: str) -> str:
        path = self.logs / f"worker-{job_id}.log"
        return f"{path} ends:\n{sbatch.log_tail(path)}"
