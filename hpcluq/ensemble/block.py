"""A worker's side of a simulation: run one block's missing members, and save them as they finish."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hpcluq.ensemble.ensemble import block_arrays
from hpcluq.ensemble.members import DONE, FAILED, PENDING, Members
from hpcluq.ensemble.recipe import BATCH_SECONDS, Recipe
from hpcluq.models.batch import Batch
from hpcluq.numerics.arrays import Floats, Ints, Mask
from hpcluq.store.files import write_json
from hpcluq.store.group import DamagedError, Group

BLOCK_SECONDS = 0.5  # A block is sized to take this long, so a slower member has a block to itself.
SAVE_SECONDS = 2.0  # A block that takes longer than planned saves its finished members this often.
WARM_UP_SECONDS = 30.0  # Up to this long, a first call may be paying for imports or for compilation.

# A block hands its members back, to be shared out, if they would take this long in all and this long each. The second
# limit keeps bulk data from passing through the driver.
SHARE_TOTAL_SECONDS = 5.0
SHARE_MEMBER_SECONDS = 0.01

NO_MEMBERS: Ints = np.empty(0, np.int64)


class Block:
    """One block's members, in memory."""

    def __init__(self, group: Group, index: int, rows: slice, parameters: Floats, shape: tuple[int, int]) -> None:
        self.group = group
        self.index = index
        self.rows = rows
        self.parameters = parameters  # (row, parameter)
        self.series = np.full((len(parameters), *shape), np.nan)
        self.status = np.full(len(parameters), PENDING, np.int8)
        self.failures: dict[int, str] = {}  # by member

    def with_status(self, status: int) -> Ints:
        """The members' indices in the ensemble."""
        return self.rows.start + np.flatnonzero(self.status == status)

    def recover(self, retry: bool = False) -> None:
        """Take over what an earlier task left in the store."""
        try:
            done = self.group.read("status", self.rows) == DONE
            series = Members(self.group).series(self.rows)
        except DamagedError:
            return
        done &= ~np.isnan(series).all(axis=(1, 2))  # A run may have died while it was forgetting them.
        self.series[done] = series[done]
        self.status[done] = DONE
        record = self.group.records.read(self.index)
        if retry or not record:
            return
        for member, reason in record["partial"]["failures"].items():
            if int(member) < self.rows.stop:
                self._fail(int(member), reason)

    def forget(self, rows: Mask) -> None:
        self.series[rows] = np.nan
        self.status[rows] = PENDING
        self.failures = {member: why for member, why in self.failures.items() if not rows[member - self.rows.start]}

    def add(self, members: Ints, batch: Batch) -> None:
        rows = members - self.rows.start
        self.series[rows] = batch.series
        self.status[rows] = DONE
        for member in self.failures.keys() & set(members.tolist()):
            del self.failures[member]
        for row, reason in batch.failures.items():
            self._fail(int(members[row]), reason)

    def _fail(self, member: int, reason: str) -> None:
        self.status[member - self.rows.start] = FAILED
        self.failures[member] = reason

    def save(self) -> None:
        partial = {"done": int((self.status == DONE).sum()), "failures": self.failures}
        arrays = block_arrays(self.series, self.parameters, self.status)
        self.group.write_block(self.index, arrays, partial, complete=bool((self.status != PENDING).all()))


def run_block(group: Group, index: int, rows: slice, recipe: Recipe, parameters: Floats) -> Ints:
    """Returns the members that it hands back, as they have proved too slow for one worker."""
    if group.stopping() or (not recipe.retry and group.completed(index, rows)):
        return NO_MEMBERS
    block = Block(group, index, rows, parameters, recipe.shape)
    block.recover(recipe.retry)
    try:
        with _noting(group, recipe, block.with_status(PENDING)):
            handed_back = _run_pending(block, recipe)
    finally:  # What stops the run need not cost the members before it.
        block.save()
    recipe.stored(block.with_status(DONE))
    return handed_back


def _run_pending(block: Block, recipe: Recipe) -> Ints:
    run = recipe.load()
    waiting = block.with_status(PENDING)
    last_saved = time.monotonic()
    warm = False
    while len(waiting) and not block.group.stopping():
        began = time.monotonic()
        batch = run(block.parameters[waiting - block.rows.start], waiting)
        seconds = time.monotonic() - began
        count = len(batch.series)
        block.add(waiting[:count], batch)
        waiting = waiting[count:]
        if (warm or seconds > WARM_UP_SECONDS) and _worth_sharing(len(waiting), seconds / count):
            return waiting
        warm = True
        if len(waiting) and (seconds > BLOCK_SECONDS or time.monotonic() - last_saved > SAVE_SECONDS):
            block.save()
            last_saved = time.monotonic()
    return NO_MEMBERS


def _worth_sharing(count: int, member_seconds: float) -> bool:
    return member_seconds > SHARE_MEMBER_SECONDS and count * member_seconds > SHARE_TOTAL_SECONDS


@dataclass(frozen=True)
class FirstMembers:
    """The outputs of the first of the members that a task was given."""

    batch: Batch
    member_seconds: float
    warm: bool = True  # If not, there was only a first call, and its time may say little of the others'.


def run_share(group: Group, recipe: Recipe, members: Ints, parameters: Floats) -> FirstMembers | None:
    """Run some of a block's members for a moment. The driver stores them, so that the block has one writer."""
    if group.stopping():
        return None
    run = recipe.load()
    began = time.monotonic()
    batches = []
    count = 0
    with _noting(group, recipe, members):
        while count == 0 or (count < len(members) and time.monotonic() - began < BLOCK_SECONDS):
            batches.append(run(parameters[count:], members[count:]))
            count += len(batches[-1].series)
    return FirstMembers(Batch.join(batches), (time.monotonic() - began) / count)


def warm_up(recipe: Recipe) -> None:
    recipe.load()


def run_pilot(group: Group, recipe: Recipe, parameters: Floats) -> FirstMembers:
    with _noting(group, recipe, np.arange(len(parameters))):
        return time_members(recipe, parameters)


def time_members(recipe: Recipe, parameters: Floats) -> FirstMembers:
    """Run an ensemble's first members, briefly, to learn what one costs."""
    run = recipe.load()
    members = np.arange(len(parameters))
    began = time.perf_counter()
    batches = [run(parameters[:1], members[:1])]
    member_seconds = time.perf_counter() - began
    if member_seconds > SAVE_SECONDS:  # It must be stored now.
        return FirstMembers(batches[0], member_seconds, warm=False)
    count = 1
    seconds = 0.0
    while count < len(members) and seconds < BATCH_SECONDS:
        began = time.perf_counter()
        batches.append(run(parameters[count:], members[count:]))
        seconds = time.perf_counter() - began
        count += len(batches[-1].series)
        member_seconds = seconds / len(batches[-1].series)
    return FirstMembers(Batch.join(batches), member_seconds)


def notes_folder(group: Group) -> Path:
    """It has a file for each task that is running, or whose process died: the first and the last of its members."""
    return group.store.parent / "run/running" / group.name


@contextmanager
def _noting(group: Group, recipe: Recipe, members: Ints) -> Iterator[None]:
    if not recipe.noted or len(members) == 0:
        yield
        return
    note = notes_folder(group) / f"{members[0]}.json"
    note.parent.mkdir(parents=True, exist_ok=True)
    write_json(note, [int(members[0]), int(members[-1])])
    try:
        yield
    finally:
        note.unlink(missing_ok=True)
