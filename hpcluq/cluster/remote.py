"""A Dask scheduler that is running already."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from distributed import Client

from hpcluq import __version__
from hpcluq.cluster.executor import DaskExecutor
from hpcluq.cluster.workers import Workers
from hpcluq.errors import RunError

CONNECT_SECONDS = 10


@contextmanager
def workers_at(address: str, folder: Path, wait: int, say: Callable[[str], None]) -> Iterator[Workers]:
    """A tls:// address takes its certificates from Dask's configuration."""
    try:
        client = Client(address, set_as_default=False, timeout=CONNECT_SECONDS)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise RunError(f"Can't reach a Dask scheduler at {address}: {error}") from None
    with client, workers_of(client, folder, wait, say) as workers:
        yield workers


@contextmanager
def workers_of(client: Client, folder: Path, wait: int, say: Callable[[str], None]) -> Iterator[Workers]:
    """The client stays open. Its workers must have this release of hpcluq, and see the output folder."""

    def probe(path: str) -> str | None:  # Sent by value, as the worker may lack hpcluq.
        import importlib.util
        import pathlib

        if not importlib.util.find_spec("hpcluq"):
            return "lacks hpcluq"
        its_version = importlib.import_module("hpcluq").__version__
        if its_version != __version__:
            return f"has hpcluq {its_version}, not {__version__}"
        return None if pathlib.Path(path).exists() else f"can't see {path}"

    if not client.nthreads():
        say(f"Waiting for a worker to join {client.scheduler.address}.")
    try:
        problem = client.submit(probe, str(folder), pure=False).result(wait)
    except TimeoutError:
        raise RunError(f"No worker of {client.scheduler.address} took a task in {wait} s.") from None
    if problem:
        raise RunError(f"A worker of {client.scheduler.address} {problem}.")
    yield Workers(DaskExecutor(client), client.dashboard_link or None)
