"""A Dask LocalCluster that no other user can send work to."""

import logging
import os
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import dask
from dask.system import CPU_COUNT
from distributed import Client, LocalCluster, Worker
from threadpoolctl import threadpool_limits

from hpcluq.cluster.allocation import steps_at_once
from hpcluq.cluster.dashboard import serve_dashboard, tunnel_command
from hpcluq.cluster.executor import DaskExecutor
from hpcluq.cluster.nannies import hasten_nannies
from hpcluq.cluster.settings import CONFIGURATION, SCHEDULER_OPTIONS
from hpcluq.cluster.threads import ONE_THREAD
from hpcluq.cluster.tls import fresh_credentials, mutual_tls
from hpcluq.cluster.workers import Workers
from hpcluq.errors import RunError

STARTS = 3


class _LoopbackWorker(Worker):
    """Every worker serves HTTP. Naming its address through LocalCluster would also load Bokeh, which is slow."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        options["dashboard_address"] = "127.0.0.1:0"
        super().__init__(*arguments, **options)


@contextmanager
def local_workers(count: int | None, threads: bool, ranks: int, steps: bool) -> Iterator[Workers]:
    """Workers are threads where the model releases the GIL, as they start at once. Otherwise they are processes,
    and the caller must be `forking`.

    By default there are enough to fill this machine or, if members run as srun `steps`, the whole allocation.
    """
    if steps:
        count = steps_at_once(ranks, count)
    count = count or max(1, CPU_COUNT // ranks)
    with ExitStack() as stack:
        stack.enter_context(dask.config.set(CONFIGURATION))
        if threads:
            stack.enter_context(threadpool_limits(1))
        else:
            hasten_nannies()
        cluster = stack.enter_context(_start(_thread_options(count) if threads else _process_options(count)))
        client = stack.enter_context(Client(cluster, set_as_default=False))
        client.scheduler_comm.interval = 0.001  # It waits 10 ms between messages, and each stage is a round trip.
        if not threads:
            stack.callback(_kill_workers, cluster)
            logging.getLogger("distributed.batched").setLevel(logging.WARNING)  # It reports each killed worker late.
        address = serve_dashboard(cluster.scheduler)
        far_from_the_user = "SLURM_JOB_ID" in os.environ or "SSH_CONNECTION" in os.environ
        yield Workers(DaskExecutor(client), address, tunnel_command(address) if far_from_the_user else None)


def _thread_options(count: int) -> dict[str, Any]:
    return {"processes": False, "n_workers": 1, "threads_per_worker": count, "worker_class": _LoopbackWorker}


def _process_options(count: int) -> dict[str, Any]:
    credentials = fresh_credentials()
    return {
        "n_workers": count,
        "threads_per_worker": 1,
        "env": os.environ | ONE_THREAD,
        "host": "127.0.0.1",
        "security": mutual_tls(credentials.certificate, credentials.key),
        "preload": ["hpcluq.cluster.uninterrupted"],
    }


def _start(options: dict[str, Any]) -> LocalCluster:
    """Dask replaces a worker that dies, except while it starts. So that case is tried again here."""
    quiet: dict[str, Any] = {"silence_logs": logging.CRITICAL, "memory_limit": 0, "dashboard_address": None}
    for _ in range(STARTS):
        try:
            return LocalCluster(**options, **quiet, scheduler_kwargs=SCHEDULER_OPTIONS)
        except RuntimeError as error:
            cause = error.__cause__ or error
    raise RunError(f"Local workers could not start: {cause}")


def _kill_workers(cluster: LocalCluster) -> None:
    """All that is finished is in the store, and a polite close would wait for a member that may take hours."""
    for nanny in cluster.workers.values():
        nanny.close_gracefully()  # It then starts no replacement.
        with suppress(ProcessLookupError, TypeError):  # It may be between processes.
            os.kill(nanny.pid, signal.SIGKILL)
