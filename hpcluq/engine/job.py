"""The shape that every stage has: map a function over blocks of members, then reduce the small partial results."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, Future, wait
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from queue import SimpleQueue
from typing import Any, TypeVar

from hpcluq.cluster.profile import Profile
from hpcluq.engine.stage import Stage
from hpcluq.errors import RunError
from hpcluq.store.group import Arrays, Group, Layout
from hpcluq.store.store import Store

T = TypeVar("T")
Progress = Callable[[str, int, int], None]  # (stage, done, total)
BLOCK_BYTES = 16 * 2**20
IN_FLIGHT = 4096
STOP_SECONDS = 2.0


@dataclass(frozen=True)
class Observer:
    """Whom a run tells how it is going."""

    progress: Progress = lambda stage, done, total: None
    say: Callable[[str], None] = lambda message: None


class Task:
    """A function under its stage's name, which is the name that Dask shows."""

    def __init__(self, stage: str, function: Callable[..., Any]) -> None:
        self.__name__, self.function = stage.replace("/", "_"), function

    def __call__(self, *arguments: Any) -> Any:
        return self.function(*arguments)


def block_size(members: int, row_bytes: int, most: int = 2**14) -> int:
    """Equal blocks of bounded size. A small ensemble still gets room to grow."""
    limit = max(1, min(most, BLOCK_BYTES // row_bytes))
    return max(min(limit, 256), -(-members // -(-members // limit)))


@dataclass
class Job:
    """One run of a study: where it writes, who computes, and whom it tells."""

    store: Store
    start_executor: Callable[[], Executor]  # Called when there is work, and again for each task.
    seed: int
    progress: Progress
    retry: bool = False  # Whether to run failed members again.
    workers: int | None = None
    profile: Profile = field(default_factory=Profile)
    exact: bool = False  # Whether large studies forgo the approximations that keep them quick.
    ran: set[str] = field(default_factory=set)
    running: set[Future[Any]] = field(default_factory=set)

    def submit(self, stage: str, function: Callable[..., T], *arguments: Any) -> Future[T]:
        future = self.start_executor().submit(Task(stage, function), *arguments)
        self.running.add(future)
        future.add_done_callback(self.running.discard)
        return future

    def as_completed(
        self,
        stage: str,
        function: Callable[..., Any],
        tasks: Mapping[int, tuple[Any, ...]],
        started: Mapping[int, Future[Any]] | None = None,
    ) -> Iterator[tuple[int, Future[Any]]]:
        """Each task's key and future, as it ends. Those in `started` have been submitted already."""
        waiting, in_flight = iter(tasks.items()), 0
        ended: SimpleQueue[tuple[int, Future[Any]]] = SimpleQueue()
        while True:
            for key, arguments in islice(waiting, IN_FLIGHT - in_flight):
                future = (started or {}).get(key) or self.submit(stage, function, *arguments)
                future.add_done_callback(lambda done, key=key: ended.put((key, done)))  # type: ignore[misc]
                in_flight += 1
            if not in_flight:
                return
            yield ended.get()
            in_flight -= 1

    def map(self, stage: str, function: Callable[..., T], tasks: Sequence[tuple[Any, ...]]) -> list[T]:
        results = {key: future.result() for key, future in self.as_completed(stage, function, dict(enumerate(tasks)))}
        return [results[index] for index in range(len(tasks))]

    def drain(self, seconds: float | None = None) -> None:
        wait(self.running.copy(), seconds)

    def stop(self) -> None:
        """Give running tasks a moment to save what they have, and cancel the rest."""
        with suppress(OSError, RunError):
            if self.store.lease:
                self.store.lease.note(state="stopping")
        self.drain(STOP_SECONDS)
        for future in self.running.copy():
            future.cancel()

    def touch(self, name: str) -> None:
        """Call before a stage's content changes."""
        self.store.remove_derived(name)
        self.ran.add(name)

    def create(self, stage: Stage, layout: Layout) -> None:
        self.touch(stage.name)
        self.store[stage.name].create(layout, stage.fingerprint)

    def _is_created(self, stage: Stage) -> bool:
        return stage.is_in(self.store) and self.store[stage.name].variables_intact()

    def whole(self, stage: Stage, compute: Callable[[], Layout]) -> None:
        """A stage whose result is small, such as a learned map, and is stored at once."""
        if not self._is_created(stage):
            self.progress(stage.name, 0, 1)
            self.create(stage, compute())
            self.progress(stage.name, 1, 1)

    def by_blocks(self, stage: Stage, layout: Layout, function: Callable[[slice], tuple[Arrays, Any]]) -> list[Any]:
        """A stage with a result for each member. Returns every block's partial result, in order.

        On a worker, `function(rows)` reads what it needs from the store. It returns these rows of the layout's
        columns, and a partial result that JSON can hold. Blocks that are complete are not run again.
        """
        if not self._is_created(stage):
            self.create(stage, layout)
        group = self.store[stage.name]
        blocks, partials = group.blocks, group.partials()
        if tasks := {
            index: (group, index, rows, function) for index, rows in enumerate(blocks) if index not in partials
        }:
            self.touch(stage.name)
            done = sum(blocks[index].stop - blocks[index].start for index in partials)
            self.progress(stage.name, done, layout.members)
            for index, future in self.as_completed(stage.name, _fill_block, tasks):
                partials[index] = future.result()
                done += blocks[index].stop - blocks[index].start
                self.progress(stage.name, done, layout.members)
        return [partials[index] for index in range(len(blocks))]


def _fill_block(group: Group, index: int, rows: slice, function: Callable[[slice], tuple[Arrays, Any]]) -> Any:
    if record := group.completed(index, rows):  # Its worker died before it could report.
        return record["partial"]
    if group.stopping():
        return None
    arrays, partial = function(rows)
    group.write_block(index, arrays, partial)
    return partial
