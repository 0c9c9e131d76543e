"""Local worker processes are forked from a server that has done their imports once."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from multiprocessing import forkserver

from hpcluq.cluster.threads import ONE_THREAD

PRELOAD = [
    "hpcluq.cluster.preload",
    "distributed.http.worker.prometheus",
    "hpcluq.ensemble.execute",
    "hpcluq.models.programs.external",
    "hpcluq.models.function",
]


@contextmanager
def forking(imports: list[str]) -> Iterator[None]:
    """Start the server if need be. Inside, children don't run the user's script again, so it needs no main guard.

    Afterwards, this process's environment is as it was, though Dask changes it to start workers.
    """
    environment = dict(os.environ)
    main = sys.modules["__main__"]
    spec = getattr(main, "__spec__", None)
    main.__spec__ = ModuleSpec("__main__", None)
    try:
        os.environ.update(ONE_THREAD)
        forkserver.set_forkserver_preload(PRELOAD + imports)
        forkserver.ensure_running()
        yield
    finally:
        main.__spec__ = spec
        for name in os.environ.keys() - environment.keys():
            del os.environ[name]
        os.environ.update(environment)
