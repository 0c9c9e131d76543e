"""A Dask LocalCluster that nothing outside this process can use."""

import logging
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.machinery import ModuleSpec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from distributed import Client


@contextmanager
def local_client(workers: int | None, threads: bool) -> Iterator["Client"]:
    """Workers are threads where the model releases the GIL, as they start at once. Otherwise they are processes."""
    from dask.system import CPU_COUNT
    from distributed import Client, LocalCluster, Worker
    from threadpoolctl import threadpool_limits

    class LoopbackWorker(Worker):
        """Every worker serves HTTP. Naming its address through LocalCluster would also load Bokeh, which is slow."""

        def __init__(self, *arguments: Any, **options: Any) -> None:
            options["dashboard_address"] = "127.0.0.1:0"
            super().__init__(*arguments, **options)

    count = workers or CPU_COUNT
    shape: dict[str, Any]
    with ExitStack() as stack:
        if threads:
            shape = {"processes": False, "n_workers": 1, "threads_per_worker": count, "worker_class": LoopbackWorker}
            stack.enter_context(threadpool_limits(1))
        else:
            shape = {"n_workers": count, "threads_per_worker": 1, "host": "127.0.0.1", "security": True}
            stack.enter_context(_main_hidden())
        cluster = LocalCluster(
            **shape,
            memory_limit=0,
            silence_logs=logging.CRITICAL,
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        )
        client = stack.enter_context(Client(stack.enter_context(cluster), set_as_default=False))
        client.scheduler_comm.interval = 0.001  # It waits 10 ms between messages, and each stage is a round trip.
        yield client


@contextmanager
def _main_hidden() -> Iterator[None]:
    """Keep spawned workers from running the user's script again, so that it needs no `__main__` guard."""
    main = sys.modules["__main__"]
    spec, main.__spec__ = getattr(main, "__spec__", None), ModuleSpec("__main__", None)
    try:
        yield
    finally:
        main.__spec__ = spec
