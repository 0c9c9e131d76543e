"""The driver's side of a simulation: send out the missing blocks, and share out the members of slow ones.

A block is one worker's, which writes it. If its members prove slow, the worker hands them back. They then go to all
the workers in small shares, and the driver writes the block as each share ends.
"""

from collections import defaultdict
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from math import ceil
from typing import Any

import numpy as np

from hpcluq.engine.job import Job, Tasks
from hpcluq.ensemble.block import Block, FirstMembers, run_block, run_share
from hpcluq.ensemble.members import DONE, PENDING
from hpcluq.ensemble.recipe import Recipe
from hpcluq.errors import RunError, WorkerLostError
from hpcluq.models.batch import Batch
from hpcluq.numerics.arrays import Floats, Ints, blocks

SHARES = 64  # What is handed back is cut into at most this many shares, unless more workers were asked for.
SHARED_AT_ONCE = 1024  # Where members may be slow, this many are shared out before any has proved so.


@dataclass(frozen=True)
class _Work:
    """What a task was given: a whole block, or a share of one."""

    index: int
    share: Ints | None = None


class Dispatch:
    """One pass over the blocks that an ensemble's group lacks."""

    def __init__(self, job: Job, recipe: Recipe, parameters: Floats) -> None:
        self._job = job
        self._recipe = recipe
        self._parameters = parameters  # (member, parameter)
        self._group = job.store[recipe.ensemble]
        self._blocks = self._group.blocks
        self._tasks = Tasks[_Work](job, recipe.ensemble)
        self._unsaved: dict[int, list[tuple[Ints, Batch]]] = defaultdict(list)  # by block
        self._sharing = False
        self._remaining = 0

    def keep_pilot(self, batch: Batch) -> None:
        """Store the ensemble's first members, which ran before the group was created."""
        count = len(batch.series)
        for index, members in enumerate(blocks(count, self._blocks[0].stop)):
            rows = np.arange(members.start, members.stop)
            self._unsaved[index].append((rows, batch.take(rows)))
        self._save()

    def run(self, pilot: Future[FirstMembers] | None = None) -> None:
        """`pilot` is a task that is still running member 0."""
        name = self._group.name
        missing = self._missing_blocks()
        if missing:
            self._job.touch(name)
        self._remaining = sum(self._size(index) for index in missing)
        self._send(missing, pilot)
        if name in self._job.ran:
            self._report()
        try:
            for ended in self._tasks:
                self._take(*ended)
                for also_ended in self._tasks.ended():  # One write of a block serves them all.
                    self._take(*also_ended)
                self._save()
                self._report()
        except BaseException:
            if self._sharing:
                self._salvage()
            raise

    def _size(self, index: int) -> int:
        return self._blocks[index].stop - self._blocks[index].start

    def _report(self) -> None:
        total = len(self._parameters)
        self._job.progress(self._group.name, total - self._remaining, total)

    def _missing_blocks(self) -> list[int]:
        complete = self._group.partials()
        if self._recipe.retry:
            complete = {index: partial for index, partial in complete.items() if not partial["failures"]}
        return [index for index in range(len(self._blocks)) if index not in complete]

    def _send(self, missing: list[int], pilot: Future[FirstMembers] | None) -> None:
        to_share = SHARED_AT_ONCE if self._group.attributes.get("slow_start") else 0
        for index in missing:
            rows = self._blocks[index]
            if to_share <= 0:
                self._tasks.add(_Work(index), run_block, self._group, index, rows, self._recipe, self._parameters[rows])
                continue
            block = self._block(index, self._recipe.retry)
            waiting = block.with_status(PENDING)
            to_share -= len(waiting)
            self._remaining -= self._size(index) - len(waiting)
            if len(waiting) == 0:
                block.save()
            if pilot and index == 0:
                self._sharing = True
                self._tasks.adopt(_Work(0, waiting[:1]), pilot)
                waiting = waiting[1:]
            self._share_out(index, waiting)

    def _share_out(self, index: int, members: Ints, smallest: int = 1) -> None:
        size = max(smallest, self._recipe.side_by_side, ceil(len(members) / max(SHARES, self._job.workers or 0)))
        for rows in blocks(len(members), size):
            share = members[rows]
            self._sharing = True
            self._tasks.add(_Work(index, share), run_share, self._group, self._recipe, share, self._parameters[share])

    def _take(self, work: _Work, future: Future[Any]) -> None:
        if isinstance(future.exception(), WorkerLostError) and not self._recipe.isolated:
            return  # A member may be the cause. Its block stays missing, for a pass in isolation.
        if work.share is None:
            handed_back = future.result()
            self._remaining -= self._size(work.index) - len(handed_back)
            self._share_out(work.index, handed_back)
        elif future.result():
            batch = future.result().batch
            count = min(len(batch.series), len(work.share))
            self._unsaved[work.index].append((work.share[:count], batch.take(np.arange(count))))
            self._remaining -= count
            self._share_out(work.index, work.share[count:], smallest=count)

    def _block(self, index: int, retry: bool = False) -> Block:
        rows = self._blocks[index]
        block = Block(self._group, index, rows, self._parameters[rows], self._recipe.shape)
        block.recover(retry)
        return block

    def _save(self) -> None:
        for index, shares in list(self._unsaved.items()):
            block = self._block(index)
            for members, batch in shares:
                block.add(members, batch)
            block.save()
            del self._unsaved[index]
            added = np.concatenate([members for members, _ in shares])
            self._recipe.stored(np.intersect1d(added, block.with_status(DONE)))

    def _salvage(self) -> None:
        """The run is ending. Store the shares that end in time."""
        self._job.stop()
        for work, future in self._tasks.ended():
            if not future.cancelled() and not future.exception():
                self._take(work, future)
        with suppress(OSError, RunError):
            self._save()
