"""Local worker processes are forked from a server that has done their imports once.

The server may start before the study is planned, and import what every worker needs while the driver does its own
imports. It then waits for a line in a file, which names the modules that this study's steps need besides.
"""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from importlib.machinery import ModuleSpec
from multiprocessing import forkserver
from tempfile import NamedTemporaryFile
from typing import IO

from hpcluq.cluster.threads import ONE_THREAD

IMPORTS_VARIABLE = "HPCLUQ_IMPORTS"  # In the server's environment, the path of that file.
EXPECTED_VARIABLE = "HPCLUQ_EXPECTED_IMPORTS"  # And the modules that it imports without waiting.

_imports_files: list[IO[str]] = []  # Those that a server may be waiting on. A process has one server, for all its runs.


@contextmanager
def head_start(expected: Sequence[str] = ()) -> Iterator[None]:
    """Start the server, in case workers are needed. If they are, `forking` reports whatever prevents it."""
    with ExitStack() as stack:
        with suppress(OSError):
            stack.enter_context(_server(expected))
        yield


@contextmanager
def forking(imports: Sequence[str] = ()) -> Iterator[None]:
    """Inside, children don't run the user's script again, so it needs no main guard.

    Afterwards, this process's environment is as it was, though Dask changes it to start workers.
    """
    main = sys.modules["__main__"]
    spec = getattr(main, "__spec__", None)
    main.__spec__ = ModuleSpec("__main__", None)
    try:
        with _server(), _environment_kept():
            os.environ.update(ONE_THREAD)
            for imports_file in _imports_files:
                print(*imports, file=imports_file)
            yield
    finally:
        main.__spec__ = spec


@contextmanager
def _server(expected: Sequence[str] = ()) -> Iterator[None]:
    """Start the server, unless it is running. It waits to hear of more imports until `forking` begins, or this ends."""
    with NamedTemporaryFile("w", prefix="hpcluq-imports-", buffering=1) as imports_file:
        with _environment_kept():
            os.environ.update(ONE_THREAD)
            os.environ[IMPORTS_VARIABLE] = imports_file.name
            os.environ[EXPECTED_VARIABLE] = " ".join(expected)
            forkserver.set_forkserver_preload(["hpcluq.cluster.preload"])
            forkserver.ensure_running()
        _imports_files.append(imports_file)
        try:
            yield
        finally:
            _imports_files.remove(imports_file)


@contextmanager
def _environment_kept() -> Iterator[None]:
    environment = dict(os.environ)
    try:
        yield
    finally:
        for name in os.environ.keys() - environment.keys():
            del os.environ[name]
        os.environ.update(environment)
