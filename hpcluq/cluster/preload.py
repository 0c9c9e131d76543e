"""Imported by the fork server, which thus does once what every worker would do as it starts."""

import gc
import os
import signal
import socket
import time
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from hpcluq.cluster.forking import DRIVER_VARIABLE, IMPORTS_VARIABLE

EVERY_WORKERS_IMPORTS = (
    "distributed",
    "distributed.http.worker.prometheus",
    "zarr",
    "hpcluq.cluster.executor",
    "hpcluq.cluster.uninterrupted",
    "hpcluq.ensemble.execute",
    "hpcluq.models.programs.external",
    "hpcluq.models.function",
)
PATIENCE_SECONDS = 5.0  # The driver may be loading a model that itself waits on this server for a fork.
LOOK_SECONDS = 0.005


def _prepare() -> None:
    gc.disable()
    interrupt = signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C then ends the imports without a traceback.
    try:
        for module in EVERY_WORKERS_IMPORTS:
            import_module(module)
        _warm_up_dask()
        for module in _studys_imports():
            import_module(module)
    finally:
        signal.signal(signal.SIGINT, interrupt)
        gc.freeze()  # Workers then never scan these objects, and so go on sharing their memory.
        gc.enable()


def _warm_up_dask() -> None:
    import asyncio

    from distributed.versions import get_versions
    from tornado.iostream import SSLIOStream

    async def first_stream() -> None:
        """A process's first TLS stream reads all the system's certificates, though we trust none of them."""
        SSLIOStream(socket.socket()).close()

    asyncio.run(first_stream())
    get_versions()


def _studys_imports() -> list[str]:
    """The first line of the driver's file, once it is whole. The file is gone if the run needed no workers."""
    path = Path(os.environ.pop(IMPORTS_VARIABLE, ""))
    driver = os.environ.pop(DRIVER_VARIABLE, "")
    deadline = time.monotonic() + PATIENCE_SECONDS
    with suppress(OSError):
        while time.monotonic() < deadline and str(os.getppid()) == driver:
            line, ended, _ = path.read_text().partition("\n")
            if ended:
                return line.split()
            time.sleep(LOOK_SECONDS)
    return []


_prepare()
