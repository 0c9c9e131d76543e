"""A worker's side of a simulation: run one block's missing members, and save them as they finish."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from hpcluq.ensemble.ensemble import block_arrays
from hpcluq.ensemble.members import DONE, FAILED, PENDING, Members
from hpcluq.models.base import Batch, Model
from hpcluq.models.isolated import run_isolated
from hpcluq.numerics.arrays import Floats, Ints
from hpcluq.numerics.designs import member_noise
from hpcluq.store.group import DamagedError, Group

BLOCK_SECONDS = 0.5  # A block is sized to take this long, so a slower member has a block to itself.
BATCH_SECONDS = 0.05  # Members are run in batches that grow until one takes this long.
LARGEST_BATCH = 512
SAVE_SECONDS = 2.0  # A block that takes longer than planned saves its finished members this often.


@dataclass(frozen=True)
class Recipe:
    """All that a worker needs to compute members, apart from their parameters."""

    model: Model
    names: list[str]
    noise: Floats  # each channel's standard deviation
    seed: int
    ensemble: str
    isolated: bool = False  # Whether to run them in a process of their own.
    retry: bool = False  # Whether to run failed members again.

    @property
    def shape(self) -> tuple[int, int]:
        return self.model.output_shape

    def load(self) -> Callable[[Floats, Ints], Batch]:
        """A function of some members' parameters and indices."""
        model = partial(run_isolated, self.model, self.names) if self.isolated else self.model.runner(self.names)

        def run(parameters: Floats, members: Ints) -> Batch:
            batch = model(parameters)
            broken = ~np.isfinite(batch.series).all(axis=(1, 2))
            batch.series[broken] = np.nan
            reasons = dict.fromkeys(np.flatnonzero(broken).tolist(), "its output has NaN or infinite values")
            return self.add_noise(Batch(batch.series, reasons | batch.failures), members)

        return run

    def add_noise(self, batch: Batch, members: Ints) -> Batch:
        if self.noise.any():
            batch.series[...] += self.noise * member_noise(members.tolist(), self.shape, self.seed, self.ensemble)
        return batch

    def stored(self, members: Ints) -> None:
        """These members are done, and safe in the store."""


class Block:
    """One block's members, in memory."""

    def __init__(self, group: Group, index: int, rows: slice, parameters: Floats, shape: tuple[int, int]) -> None:
        self.group, self.index, self.rows, self.parameters = group, index, rows, parameters
        self.series = np.full((len(parameters), *shape), np.nan)
        self.status: Any = np.full(len(parameters), PENDING, np.int8)
        self.failures: dict[int, str] = {}

    def recover(self, retry: bool) -> None:
        """Take over what an earlier task left in the store."""
        try:
            done = self.group.read("status", self.rows) == DONE
            self.series[done], self.status[done] = Members(self.group).series(self.rows)[done], DONE
        except DamagedError:
            return
        if not retry and (record := self.group.records.read(self.index)):
            failures = record["partial"]["failures"].items()
            self.failures = {int(member): reason for member, reason in failures if int(member) < self.rows.stop}
            self.status[[member - self.rows.start for member in self.failures]] = FAILED

    def add(self, members: Ints, batch: Batch) -> None:
        rows = members - self.rows.start
        self.series[rows], self.status[rows] = batch.series, DONE
        for row, reason in batch.failures.items():
            self.status[rows[row]], self.failures[int(members[row])] = FAILED, reason

    def save(self) -> None:
        partial = {"done": int((self.status == DONE).sum()), "failures": self.failures}
        arrays = block_arrays(self.series, self.parameters, self.status)
        self.group.write_block(self.index, arrays, partial, complete=bool((self.status != PENDING).all()))


def run_block(group: Group, index: int, rows: slice, recipe: Recipe, parameters: Floats) -> None:
    if group.stopping() or (not recipe.retry and group.completed(index, rows)):
        return
    block = Block(group, index, rows, parameters, recipe.shape)
    block.recover(recipe.retry)
    run, waiting = recipe.load(), np.flatnonzero(block.status == PENDING)
    size, saved = LARGEST_BATCH if recipe.isolated else 1, time.monotonic()
    while len(waiting) and not group.stopping():
        now, waiting, began = waiting[:size], waiting[size:], time.monotonic()
        block.add(rows.start + now, run(parameters[now], rows.start + now))
        quick = recipe.isolated or time.monotonic() - began < BATCH_SECONDS
        size = min(2 * size, LARGEST_BATCH) if quick else max(size // 2, 1)
        if len(waiting) and time.monotonic() - saved > SAVE_SECONDS:
            block.save()
            saved = time.monotonic()
    block.save()
    recipe.stored(rows.start + np.flatnonzero(block.status == DONE))


def warm_up(recipe: Recipe) -> None:
    recipe.load()


def run_pilot(recipe: Recipe, parameters: Floats) -> tuple[Batch, float]:
    """Run the first members in doubling batches, briefly. Returns them, and the seconds that one takes."""
    run, batches = recipe.load(), []
    count, cost = 0, np.inf
    while count < len(parameters):
        members, began = np.arange(count, min(max(2 * count, 1), len(parameters))), time.perf_counter()
        batches.append(run(parameters[members], members))
        seconds = time.perf_counter() - began
        # The first call may pay for imports or compilation, so it ends the pilot only if it is very slow.
        ends = seconds > (BATCH_SECONDS if count else SAVE_SECONDS)
        count, cost = count + len(members), seconds / len(members)
        if ends:
            break
    return Batch.join(batches), max(cost, 1e-9)
