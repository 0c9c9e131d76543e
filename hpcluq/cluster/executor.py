"""Dask behind a concurrent.futures executor whose futures always end, with an error that a user can read."""

import asyncio
import os
import time
from collections.abc import Callable
from concurrent.futures import CancelledError, Executor, Future, InvalidStateError
from contextlib import suppress
from typing import Any

from distributed import Client, KilledWorker, Reschedule, Status, Worker, get_worker

from hpcluq.cluster.own_random import give_dask_its_own_generator
from hpcluq.errors import RunError, WorkerLostError

TIME_MARGIN = 1.2  # A task may take this many times as long as the longest before it.
CLOSE_SECONDS = 5.0  # What a worker needs after its last task, to hand over its results and close.

_longest: dict[str, float] = {}  # On a worker: the most seconds that a task of each name has taken.


class DaskExecutor(Executor):
    """Unlike Dask's own, it can be failed from outside, and it lets go of each result as soon as it has it."""

    def __init__(self, client: Client) -> None:
        give_dask_its_own_generator()
        self.client = client
        self.finished = 0  # tasks that have returned
        self._pending: set[Future[Any]] = set()
        self._failure: Exception | None = None

    def submit(self, function: Callable[..., Any], /, *arguments: Any) -> Future[Any]:  # type: ignore[override]
        if self.client.status != "running":
            self.fail(_disconnected())
        outer: Future[Any] = Future()
        self._pending.add(outer)
        outer.add_done_callback(self._pending.discard)
        if self._failure:
            raise self._failure
        task = self.client.submit(_OnWorker(function), *arguments, pure=False)
        # Dask would compute a result again if its worker died while anyone still held it.
        outer.add_done_callback(lambda _: task.release())
        assert self.client.loop
        self.client.loop.add_callback(self._relay, task, outer)
        return outer

    async def _relay(self, task: Any, outer: Future[Any]) -> None:
        with suppress(InvalidStateError):  # It was cancelled, or has failed already.
            try:
                result = await task
            except CancelledError:
                outer.set_exception(_disconnected())
            except KilledWorker as error:
                outer.set_exception(
                    WorkerLostError(
                        f"The task {task.key.partition('-')[0]} was on {error.allowed_failures + 1} workers in turn, "
                        "and each died. It may need more memory than a worker has. On a scheduler of your own, it "
                        "may also have held the GIL for longer than distributed.scheduler.worker-ttl."
                    )
                )
            except Exception as error:
                outer.set_exception(error)
            else:
                self.finished += 1
                outer.set_result(result)

    def fail(self, error: Exception) -> None:
        """End every future, now and from now on, with this error."""
        self._failure = self._failure or error
        for future in self._pending.copy():
            with suppress(InvalidStateError):
                future.set_exception(self._failure)


def _disconnected() -> RunError:
    return RunError("The Dask scheduler went away, or cancelled the work. Run again to resume.")


class _OnWorker:
    """Runs a task. A worker whose job ends at HPCLUQ_DEADLINE retires, rather than start one that it may not finish."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.__name__ = function.__name__

    def __call__(self, *arguments: Any) -> Any:
        give_dask_its_own_generator()
        began = time.time()
        deadline = float(os.environ.get("HPCLUQ_DEADLINE", "inf"))
        longest = _longest.get(self.__name__, 0.0)
        has_worked = bool(_longest)  # A worker tries at least one task, or a short job would never start any.
        if has_worked and began + TIME_MARGIN * longest + CLOSE_SECONDS > deadline:
            worker = get_worker()
            worker.loop.add_callback(_retire, worker)
            while worker.status == Status.running:
                time.sleep(0.05)
            raise Reschedule
        result = self.function(*arguments)
        _longest[self.__name__] = max(longest, time.time() - began)
        return result


async def _retire(worker: Worker) -> None:
    worker.status = Status.paused
    await asyncio.sleep(1.0)  # For its last results to be fetched.
    await worker.close(reason="its job's time limit is near")
