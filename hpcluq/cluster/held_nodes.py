"""Dask workers on every node of the job that the driver is in. One srun starts them all, and nothing is submitted."""

import os
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from hpcluq.cluster.allocation import STEP_PREFIXES, cpus_by_node, share_out
from hpcluq.cluster.commands import PASSING
from hpcluq.cluster.profile import Profile
from hpcluq.cluster.sbatch import log_tail
from hpcluq.cluster.scheduler import NodeScheduler, node_scheduler
from hpcluq.cluster.workers import Workers
from hpcluq.errors import InputError, RunError

STARTS = 5  # How often srun is tried while the controller gives passing errors.
EXIT_SECONDS = 10

# How the job was asked for. srun would take them as its own options, and give a node's one task only a part of it.
REQUEST_PREFIXES = (
    "SLURM_NTASKS",
    "SLURM_NPROCS",
    "SLURM_CPUS_PER_TASK",
    "SLURM_TRES_PER_TASK",
    "SLURM_MEM_PER_",
    "SLURM_EXACT",
    "SLURM_EXCLUSIVE",
    "SRUN_",
)


@contextmanager
def allocation_workers(
    count: int | None, ranks: int, profile: Profile, folder: Path, say: Callable[[str], None]
) -> Iterator[Workers]:
    """At most `count` workers, each with `ranks` cores of one node. By default they fill the job."""
    cpus = cpus_by_node()
    if not cpus:
        raise InputError("--cluster allocation runs inside a SLURM job. Use `hpcluq submit`, or salloc.")
    counts = share_out(count, [node_cpus // ranks for node_cpus in cpus])
    if not any(counts):
        raise InputError(
            f"A member takes {ranks} cores, but this job has at most {max(cpus)} on a node. "
            'With launch = "srun", a member may span nodes.'
        )
    log = folder / "logs" / f"workers-{os.environ['SLURM_JOB_ID']}.log"
    log.parent.mkdir(exist_ok=True)
    facing_the_job = profile.model_copy(update={"partition": os.environ.get("SLURM_JOB_PARTITION")})
    with ExitStack() as stack:
        scheduler = stack.enter_context(node_scheduler(facing_the_job, folder))
        step = _Step(scheduler, counts, log, profile.connect_wait, say)
        thread = threading.Thread(target=step.keep, daemon=True)
        thread.start()
        stack.callback(thread.join)
        stack.callback(step.closing.set)
        step.settled.wait()  # Dask would queue all the first members on whichever worker came first.
        yield scheduler.workers()


@dataclass
class _Step:
    """Runs the workers' srun until `closing` is set, and fails the run if they never come or all go."""

    scheduler: NodeScheduler
    counts: list[int]
    log: Path
    connect_wait: int
    say: Callable[[str], None]
    closing: threading.Event = field(default_factory=threading.Event)
    settled: threading.Event = field(default_factory=threading.Event)  # No more workers are worth waiting for.

    def keep(self) -> None:
        try:
            for attempt in range(STARTS):
                self._run()
                if not PASSING.search(log_tail(self.log, 3)):
                    break
                if self.closing.wait(2**attempt):
                    break
            if not self.closing.is_set():
                raise RunError(f"The workers' srun has ended. {self._log_end()}")
        except (OSError, RunError) as error:
            self.scheduler.executor.fail(RunError(str(error)))
        finally:
            self.settled.set()

    def _run(self) -> None:
        process = self._start()
        deadline = time.monotonic() + self.connect_wait
        try:
            while process.poll() is None and not self.closing.wait(0.1):
                if not self.settled.is_set():
                    self._count_workers(out_of_time=time.monotonic() > deadline)
            if process.poll() is None:
                with self.log.open("a") as log:
                    print("The run is over, so its workers are now killed.", file=log)
        finally:
            process.terminate()  # srun then kills its tasks. All that is finished is in the store.
            with suppress(subprocess.TimeoutExpired):
                process.wait(EXIT_SECONDS)

    def _start(self) -> subprocess.Popen[bytes]:
        nodes = len(self.counts)
        placement = [f"--nodes={nodes}", f"--ntasks={nodes}", "--ntasks-per-node=1", "--overlap", "--cpu-bind=none"]
        outlive_a_node = ["--no-kill", "--kill-on-bad-exit=0", "--wait=0"]
        command = ["srun", *placement, *outlive_a_node, "--mpi=none", "--export=ALL", *self.scheduler.join_command]
        command += ["--workers", *map(str, self.counts)]
        environment = {
            name: value for name, value in os.environ.items() if not name.startswith(STEP_PREFIXES + REQUEST_PREFIXES)
        }
        with self.log.open("ab") as log:
            return subprocess.Popen(
                command, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log, process_group=0
            )

    def _count_workers(self, out_of_time: bool) -> None:
        connected = len(self.scheduler.worker_names())
        if connected < sum(self.counts):
            if not out_of_time:
                return
            if not connected:
                raise RunError(
                    f"No worker connected in {self.connect_wait} s. Check the profile's interface. {self._log_end()}"
                )
            self.say(f"Only {connected} of {sum(self.counts)} workers have connected. See {self.log}.")
        self.settled.set()

    def _log_end(self) -> str:
        return f"{self.log} ends:\n{log_tail(self.log)}"
