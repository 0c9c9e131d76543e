"""The shape that every stage has: map a function over blocks of members, then reduce the small partial results."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, Future, wait
from contextlib import suppress
from dataclasses import dataclass, field
from math import ceil
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

from hpcluq.cluster.profile import Profile
from hpcluq.engine.stage import Stage
from hpcluq.errors import RunError
from hpcluq.store.group import Arrays, Group, Layout
from hpcluq.store.store import Store

T = TypeVar("T")
Key = TypeVar("Key")
Progress = Callable[[str, int, int], None]  # (stage, done, total)
BlockFunction = Callable[[slice], tuple[Arrays, Any]]

BLOCK_BYTES = 16 * 2**20  # A task holds a few arrays of this size.
MOST_ROWS = 2**14  # in a block, so that even small rows are shared among the workers
ROOM_TO_GROW = 256  # A small ensemble gets blocks of this many rows, as it keeps its block size for life.
IN_FLIGHT = 4096  # Tasks beyond this many wait in the driver, where they cost less than in a scheduler.
WARNING = "Warning: "
STOP_SECONDS = 2.0  # What running tasks get, to save their work when the run stops.


@dataclass(frozen=True)
class Observer:
    """Whom a run tells how it is going."""

    progress: Progress = lambda stage, done, total: None
    say: Callable[[str], None] = lambda message: None

    def warn(self, message: str) -> None:
        self.say(WARNING + message)


class Task:
    """A function under its stage's name, which is the name that Dask shows."""

    def __init__(self, stage: str, function: Callable[..., Any]) -> None:
        self.__name__ = stage.replace("/", "_")
        self.function = function

    def __call__(self, *arguments: Any) -> Any:
        return self.function(*arguments)


def block_size(members: int, row_bytes: int, most: int = MOST_ROWS) -> int:
    """The rows in each of some equal blocks, which are bounded in rows and in bytes."""
    limit = max(1, min(most, BLOCK_BYTES // row_bytes))
    block_count = ceil(members / limit)
    return max(ceil(members / block_count), min(limit, ROOM_TO_GROW))


class Tasks(Generic[Key]):
    """One stage's tasks, each under a key of the caller's. More may be added while they run."""

    def __init__(self, job: "Job", stage: str) -> None:
        self._job = job
        self._stage = stage
        self._waiting: deque[tuple[Key, Callable[..., Any], tuple[Any, ...]]] = deque()
        self._ended: SimpleQueue[tuple[Key, Future[Any]]] = SimpleQueue()
        self._in_flight = 0

    def add(self, key: Key, function: Callable[..., Any], *arguments: Any) -> None:
        self._waiting.append((key, function, arguments))

    def adopt(self, key: Key, future: Future[Any]) -> None:
        """A task that has been submitted already."""
        self._in_flight += 1
        future.add_done_callback(lambda done: self._ended.put((key, done)))

    def __iter__(self) -> Iterator[tuple[Key, Future[Any]]]:
        """Each task's key and future, as it ends."""
        while self._waiting or self._in_flight:
            while self._waiting and self._in_flight < IN_FLIGHT:
                key, function, arguments = self._waiting.popleft()
                self.adopt(key, self._job.submit(self._stage, function, *arguments))
            yield self._next_ended()

    def ended(self) -> Iterator[tuple[Key, Future[Any]]]:
        """Those that have ended by now. It submits none, and waits for none."""
        for _ in range(self._ended.qsize()):
            yield self._next_ended()

    def _next_ended(self) -> tuple[Key, Future[Any]]:
        ended = self._ended.get()
        self._in_flight -= 1
        return ended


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
    observer: Observer = field(default_factory=Observer)
    discard: bool = False  # Whether a changed study may replace finished members.
    replaces_workers: bool = True  # If not, as under MPI, a worker's death ends the run.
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
        started = started or {}
        queue = Tasks[int](self, stage)
        for key, arguments in tasks.items():
            if key in started:
                queue.adopt(key, started[key])
            else:
                queue.add(key, function, *arguments)
        return iter(queue)

    def map(self, stage: str, function: Callable[..., T], tasks: Sequence[tuple[Any, ...]]) -> list[T]:
        """The result of `function(*arguments)` for each task's arguments, in their order."""
        ended = self.as_completed(stage, function, dict(enumerate(tasks)))
        results = {key: future.result() for key, future in ended}
        return [results[index] for index in range(len(tasks))]

    def say(self, message: str) -> None:
        self.observer.say(message)

    def warn(self, message: str) -> None:
        self.observer.warn(message)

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

    def by_blocks(self, stage: Stage, layout: Layout, function: BlockFunction) -> list[Any]:
        """A stage with a result for each member. Returns every block's partial result, in order.

        On a worker, `function(rows)` reads what it needs from the store. It returns these rows of the layout's
        columns, and a partial result that JSON can hold. Blocks that are complete are not run again.
        """
        if not self._is_created(stage):
            self.create(stage, layout)
        group = self.store[stage.name]
        blocks = group.blocks
        partials = group.partials()
        tasks = {index: (group, index, rows, function) for index, rows in enumerate(blocks) if index not in partials}
        if tasks:
            self.touch(stage.name)
            done = sum(blocks[index].stop - blocks[index].start for index in partials)
            self.progress(stage.name, done, layout.members)
            for index, future in self.as_completed(stage.name, _fill_block, tasks):
                partials[index] = future.result()
                done += blocks[index].stop - blocks[index].start
                self.progress(stage.name, done, layout.members)
        return [partials[index] for index in range(len(blocks))]


def _fill_block(group: Group, index: int, rows: slice, function: BlockFunction) -> Any:
    record = group.completed(index, rows)
    if record:  # Its worker died before it could report.
        return record["partial"]
    if group.stopping():
        return None
    arrays, partial = function(rows)
    group.write_block(index, arrays, partial)
    return partial
