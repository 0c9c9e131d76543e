"""Dask workers as SLURM jobs, through dask-jobqueue. Jobs that end are replaced."""

import logging
import os
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from dask_jobqueue.slurm import SLURMCluster, SLURMJob
from distributed import Client, SchedulerPlugin, Security

from hpcluq.cluster import sbatch
from hpcluq.cluster.dashboard import SCHEDULER_OPTIONS, serve_dashboard, tunnel_command
from hpcluq.cluster.executor import DaskExecutor
from hpcluq.cluster.profile import Profile
from hpcluq.cluster.threads import ONE_THREAD
from hpcluq.cluster.tls import fresh_credentials, mutual_tls
from hpcluq.cluster.workers import Workers
from hpcluq.errors import InputError, RunError

FRUITLESS_ROUNDS = 3


class _Job(SLURMJob):
    """A job with our own script. dask-jobqueue's leaves paths unquoted, and opens HTTP to other hosts."""

    def __init__(self, *arguments: Any, script: Callable[..., str], **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._script = script

    async def close(self) -> None:
        """`slurm_workers` cancels all the jobs in one call."""

    def job_script(self) -> str:
        return self._script(scheduler=self.scheduler)


@contextmanager
def slurm_workers(
    count: int | None, ranks: int, profile: Profile, folder: Path, say: Callable[[str], None]
) -> Iterator[Workers]:
    cores = max(1, min(profile.cores // ranks, count or profile.cores))  # Workers in a job.
    name, logs = sbatch.job_name("worker", folder), folder / "logs"
    logs.mkdir(exist_ok=True)
    sbatch.cancel(name)  # A killed run's workers have no scheduler to join.
    with ExitStack() as stack:
        stack.callback(sbatch.cancel, name)
        keys = Path(stack.enter_context(TemporaryDirectory(prefix="tls-", dir=folder / "run")))
        security, files = _security(keys)
        values = {"cores": cores, "ranks": ranks, "python": sys.executable, "one_thread": ONE_THREAD, **files}
        script = partial(
            sbatch.render, "worker.sh.j2", profile, name, logs / "worker-%j.log", profile.walltime, **values
        )
        sbatch.slurm("sbatch", "--test-only", script=script(scheduler=""))

        options: dict[str, Any] = {
            "job_cls": _Job,
            "script": script,
            "cores": 1,
            "memory": "1GB",
            "silence_logs": logging.CRITICAL,
        }
        cluster = SLURMCluster(**options, security=security, scheduler_options=SCHEDULER_OPTIONS | _listen_on(profile))
        stack.enter_context(cluster)
        executor = DaskExecutor(stack.enter_context(Client(cluster, set_as_default=False)))
        keeper = _Keeper(cluster, executor, profile, name, -(-(count or cores) // cores), logs, say)
        cluster.scheduler.add_plugin(keeper, name="hpcluq-keeper")
        thread = threading.Thread(target=keeper.keep, daemon=True)
        thread.start()
        stack.callback(thread.join)
        stack.callback(keeper.closing.set)
        address = serve_dashboard(cluster.scheduler)
        yield Workers(executor, address, tunnel_command(address))


def _security(folder: Path) -> tuple[Security, dict[str, Path]]:
    """Mutual TLS under a fresh key, in files that only their owner can read."""
    files = {"certificate": folder / "certificate.pem", "key": folder / "key.pem"}
    for path, content in zip(files.values(), fresh_credentials(), strict=True):
        with open(path, "x", opener=partial(os.open, mode=0o600)) as file:
            file.write(content)
    return mutual_tls(*map(str, files.values())), files


def _listen_on(profile: Profile) -> dict[str, Any]:
    if profile.interface:
        if profile.interface not in (known := [name for _, name in socket.if_nameindex()]):
            raise InputError(f"This host has no interface '{profile.interface}'. It has: {', '.join(known)}.")
        return {"interface": profile.interface}
    partition = [f"--partition={profile.partition}"] if profile.partition else []
    return {"host": address_facing(sbatch.slurm("sinfo", "--noheader", "--Node", "--format=%o", *partition).split())}


def address_facing(nodes: Iterable[str]) -> str:
    """This host's address on its route to the nodes. Its own name may stand for loopback, or for a public network."""
    for node in dict.fromkeys(nodes):
        with suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as probe:
            probe.connect((node, 9))  # This sends nothing.
            if not (address := probe.getsockname()[0]).startswith("127."):
                return address
    return socket.gethostbyname(socket.gethostname())


@dataclass(eq=False)
class _Keeper(SchedulerPlugin):
    """Keeps the jobs coming, and fails the run if they bring no progress."""

    cluster: SLURMCluster
    executor: DaskExecutor
    profile: Profile
    job_name: str
    jobs: int
    logs: Path
    say: Callable[[str], None]
    closing: threading.Event = field(default_factory=threading.Event)
    connected: set[str] = field(default_factory=set)
    started: dict[str, float] = field(default_factory=dict)
    fruitless: int = 0  # jobs that have ended since a task last did
    finished: int = 0
    last_running: float = field(default_factory=time.monotonic)
    last_said: str = ""

    def add_worker(self, scheduler: Any, worker: str) -> None:
        self.connected.add(str(scheduler.workers[worker].name).partition("-")[0])

    def keep(self) -> None:
        try:
            self._scale()
            for queue in sbatch.watch(self.job_name, self.closing):
                self._check_waiting(queue)
                self._replace_ended(queue)
        except Exception as error:
            self.executor.fail(
                error if isinstance(error, RunError) else RunError(f"Can't submit a worker job. {error}")
            )

    def _scale(self) -> None:
        async def submit() -> None:
            await self.cluster  # It forgets the ended jobs, whose names the new ones may take.
            while len(self.cluster.worker_spec) < self.jobs:
                self.cluster.worker_spec.update(self.cluster.new_worker_spec())
            await self.cluster

        self.cluster.sync(submit)

    def _log(self, job: str) -> str:
        path = self.logs / f"worker-{job}.log"
        return f"{path} ends:\n{sbatch.log_tail(path)}"

    def _check_waiting(self, queue: dict[str, sbatch.Queued]) -> None:
        now = time.monotonic()
        for job, queued in queue.items():
            if queued.hopeless:
                raise RunError(f"Worker job {job} can never start: SLURM says {queued.reason}. Check the profile.")
            if queued.state == "RUNNING":
                self.last_running = now
                if job not in self.connected and now - self.started.setdefault(job, now) > self.profile.connect_wait:
                    if self.cluster.scheduler.workers:  # One bad node should not end the run.
                        sbatch.slurm("scancel", "--quiet", job)
                        continue
                    raise RunError(
                        f"Worker job {job} has run for {self.profile.connect_wait} s without connecting. Check the "
                        f"profile's interface and setup. {self._log(job)}"
                    )
        if queue and self.last_running < now:
            reasons = ", ".join(sorted({queued.reason for queued in queue.values()}))
            if now - self.last_running > self.profile.queue_wait:
                raise RunError(f"No worker job started within queue_wait, {self.profile.queue_wait} s ({reasons}).")
            if reasons != self.last_said:
                self.last_said = reasons
                self.say(f"Waiting for worker jobs to start ({reasons}).")

    def _replace_ended(self, queue: dict[str, sbatch.Queued]) -> None:
        if self.executor.finished > self.finished:
            self.finished, self.fruitless = self.executor.finished, 0
        ended = {key: job.job_id for key, job in self.cluster.workers.items() if job.job_id not in queue}
        for key, job in ended.items():
            self.fruitless += 1
            if self.fruitless >= FRUITLESS_ROUNDS * self.jobs:
                cause = "Does a member need more time or memory than a job has?" if job in self.connected else ""
                raise RunError(
                    f"{self.fruitless} worker jobs in a row ended with no task done. {cause} {self._log(job)}"
                )
            del self.cluster.worker_spec[key]
        if ended:
            self._scale()
