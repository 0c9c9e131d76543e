"""Imported by the fork server, which thus does once what every worker would do as it starts."""

import gc
import os
import signal
import socket
import time
from collections.abc import Iterable
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from hpcluq.cluster.forking import EXPECTED_VARIABLE, IMPORTS_VARIABLE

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
PATIENCE_SECONDS = 5.0  # The driver may have died at once, or be loading a model that asks this server to fork.
LOOK_SECONDS = 0.005

_driver = os.getppid()


def _prepare() -> None:
    gc.disable()
    interrupt = signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C then ends the imports without a traceback.
    try:
        _import_all(EVERY_WORKERS_IMPORTS)
        _warm_up_dask()
        _import_all(os.environ.pop(EXPECTED_VARIABLE, "").split())
        _import_all(_studys_imports())
    finally:
        signal.signal(signal.SIGINT, interrupt)
        gc.freeze()  # Workers then never scan these objects, and so go on sharing their memory.
        gc.enable()


def _import_all(modules: Iterable[str]) -> None:
    for module in modules:
        import_module(module)
        _end_if_orphaned()


def _end_if_orphaned() -> None:
    """This process holds the driver's output open, so whoever reads that would wait for the imports."""
    if os.getppid() != _driver:
        os._exit(0)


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
    deadline = time.monotonic() + PATIENCE_SECONDS
    with suppress(OSError):
        while time.monotonic() < deadline:
            _end_if_orphaned()
            line, ended, _ = path.read_text().partition("\n")
            if ended:
                return line.split()
            time.sleep(LOOK_SECONDS)
    return []


_prepare()
