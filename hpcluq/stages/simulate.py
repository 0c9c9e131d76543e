"""Run a model's members into the store, and never run a finished one again."""

import time
from collections import Counter
from concurrent.futures import Future, wait
from dataclasses import dataclass
from typing import Any

import numpy as np

from hpcluq.errors import RunError
from hpcluq.models.base import Batch, Model
from hpcluq.numerics.arrays import Floats, Ints
from hpcluq.numerics.designs import member_noise
from hpcluq.stages.ensemble import DONE, FAILED, PENDING, Ensemble, block_arrays, failures, read_series
from hpcluq.stages.job import Job, block_size
from hpcluq.store.group import DamagedError, Group
from hpcluq.store.store import Store

BLOCK_SECONDS = 0.5  # A block is sized to take this long, so a slower member has a block to itself.
SAVE_SECONDS = 2.0  # A block that takes longer than planned saves its finished members this often.
PILOT_SECONDS = 0.05
PILOT_MEMBERS = 256
PILOT_PATIENCE = 6.0


@dataclass(frozen=True)
class Recipe:
    """All that a worker needs to compute members, apart from their parameters."""

    model: Model
    names: list[str]
    noise: Floats  # each channel's standard deviation
    seed: int
    ensemble: str

    def finish(self, batch: Batch, members: Ints) -> Batch:
        """Fail the members whose output is not finite, and add the noise."""
        broken = ~np.isfinite(batch.series).all(axis=(1, 2))
        batch.series[broken] = np.nan
        reasons = dict.fromkeys(np.flatnonzero(broken).tolist(), "its output has NaN or infinite values")
        if self.noise.any():
            batch.series[...] += self.noise * member_noise(
                members.tolist(), batch.series.shape[1:], self.seed, self.ensemble
            )
        return Batch(batch.series, reasons | batch.failures)


@dataclass(frozen=True)
class Simulated(Ensemble):
    recipe: Recipe

    def conflict(self, store: Store) -> str | None:
        group = store[self.name]
        if (cause := super().conflict(store)) or not group.attributes or self.settings["design"] != "table":
            return cause
        stored = group.peek("parameters")[: self.members]
        changed = np.isfinite(stored).all(axis=1) & (stored != self.parameters[: len(stored)]).any(axis=1)
        return f"row {changed.argmax() + 1} of the table differs" if changed.any() else None

    def fill(self, job: Job) -> None:
        group, pilot = job.store[self.name], None
        if group.attributes and not self.conflict(job.store):
            self._reopen(job)
        else:
            pilot = self._create(job)
        self._run_missing(job, group.pinned(), pilot)
        if len(reasons := failures(group)) == self.members:
            job.store[self.name].remove()  # Nothing in it is worth keeping, and the next run should try afresh.
            commonest = Counter(reasons.values()).most_common(1)[0][0]
            raise RunError(f"All {self.members:,} {self.name} members failed. The commonest reason: {commonest}")

    def _reopen(self, job: Job) -> None:
        group, layout = job.store[self.name], self.layout(1)
        if group.attributes["members"] != self.members:
            job.touch(self.name)
        group.resize(layout.columns, self.members)
        if not group.variables_intact():
            group.write_variables(layout.variables)

    def _create(self, job: Job) -> "Future[Any] | None":
        """Create the group, with blocks sized by timing the first members. Returns the task that runs those."""
        job.progress(self.name, 0, self.members)
        if block := self.recipe.model.block:
            job.create(self.stage, self.layout(block))
            return None
        largest = block_size(self.members, self.row_bytes)
        job.submit(self.name, _load, self.recipe).result()  # Waiting for a worker is not the model's cost.
        pilot = job.submit(self.name, _pilot, self.recipe, self.parameters[: min(PILOT_MEMBERS, largest)])
        block = 1
        if wait([pilot], PILOT_PATIENCE).done:
            block = block_size(self.members, self.row_bytes, min(largest, int(BLOCK_SECONDS / pilot.result()[1])))
        job.create(self.stage, self.layout(block))
        return pilot

    def _run_missing(self, job: Job, group: Group, pilot: "Future[Any] | None") -> None:
        blocks, started = group.blocks, {0} if pilot else set()
        if pilot and pilot.done():
            self._keep_pilot(group, pilot.result()[0])
            started, pilot = set(), None
        complete = {i for i, partial in group.partials().items() if not (job.retry and partial["failures"])}
        missing = [index for index in range(len(blocks)) if index not in complete | started]
        done = sum(blocks[index].stop - blocks[index].start for index in complete)
        if missing or pilot:
            job.touch(self.name)
        tasks = [(group, i, blocks[i], self.recipe, self.parameters[blocks[i]], job.retry) for i in missing]
        for task, result in job.as_completed(self.name, _run_block, tasks, also=pilot):
            if task < 0:  # A slow pilot, which has block 0 to itself.
                self._keep_pilot(group, result[0], most=1)
            done += 1 if task < 0 else result
            job.progress(self.name, done, self.members)
        if self.name in job.ran:
            job.progress(self.name, self.members, self.members)

    def _keep_pilot(self, group: Group, batch: Batch, most: int = PILOT_MEMBERS) -> None:
        count = min(most, len(batch.series))
        for index, rows in enumerate(group.blocks):
            if rows.start < count:
                block = _Block.empty(group, index, rows, self.parameters[rows], batch.series.shape[1:])
                taken = range(rows.start, min(rows.stop, count))
                reasons = {row - rows.start: batch.failures[row] for row in taken if row in batch.failures}
                block.add(np.arange(len(taken)), Batch(batch.series[taken.start : taken.stop], reasons))
                block.save()


@dataclass
class _Block:
    """One block's members, in memory."""

    group: Group
    index: int
    first: int
    parameters: Floats
    series: Floats
    status: Any
    failures: dict[int, str]

    @classmethod
    def empty(cls, group: Group, index: int, rows: slice, parameters: Floats, shape: tuple[int, ...]) -> "_Block":
        series, status = np.full((len(parameters), *shape), np.nan), np.full(len(parameters), PENDING, np.int8)
        return cls(group, index, rows.start, parameters, series, status, {})

    def recover(self, retry: bool) -> None:
        """Take over what an earlier task left in the store."""
        rows = slice(self.first, self.first + len(self.status))
        try:
            done = self.group.read("status", rows) == DONE
            self.series[done], self.status[done] = read_series(self.group, rows)[done], DONE
        except DamagedError:
            return
        if not retry and (record := self.group.records.read(self.index)):
            self.failures = {
                int(key): why for key, why in record["partial"]["failures"].items() if int(key) < rows.stop
            }
            self.status[[member - self.first for member in self.failures]] = FAILED

    def add(self, rows: Ints, batch: Batch) -> None:
        self.series[rows], self.status[rows] = batch.series, DONE
        for row, reason in batch.failures.items():
            self.status[rows[row]], self.failures[self.first + int(rows[row])] = FAILED, reason

    def save(self) -> None:
        partial = {"done": int((self.status == DONE).sum()), "failures": self.failures}
        arrays = block_arrays(self.series, self.parameters, self.status)
        self.group.write_block(self.index, arrays, partial, complete=bool((self.status != PENDING).all()))


def _load(recipe: Recipe) -> None:
    recipe.model.runner(recipe.names)


def _pilot(recipe: Recipe, parameters: Floats) -> tuple[Batch, float]:
    """Run members in doubling batches, briefly. Returns them, and the seconds that one takes."""
    run, batches = recipe.model.runner(recipe.names), []
    count, cost = 0, np.inf
    while count < len(parameters):
        members, began = np.arange(count, min(2 * count + 1, len(parameters))), time.perf_counter()
        batches.append(recipe.finish(run(parameters[members]), members))
        seconds = time.perf_counter() - began
        # The first call may pay for imports or compilation, so it ends the pilot only if it is very slow.
        ends = seconds > (PILOT_SECONDS if count else PILOT_PATIENCE / 3)
        count, cost = count + len(members), seconds / len(members)
        if ends:
            break
    return Batch.join(batches), max(cost, 1e-9)


def _run_block(group: Group, index: int, rows: slice, recipe: Recipe, parameters: Floats, retry: bool) -> int:
    model = recipe.model
    block = _Block.empty(group, index, rows, parameters, (len(model.output_times), len(model.output_channels)))
    block.recover(retry)
    run, waiting = model.runner(recipe.names), np.flatnonzero(block.status == PENDING)
    size, saved = 1, time.monotonic()
    while len(waiting):
        now, waiting, began = waiting[:size], waiting[size:], time.monotonic()
        block.add(now, recipe.finish(run(parameters[now]), rows.start + now))
        size = min(4 * size, 256) if time.monotonic() - began < PILOT_SECONDS else max(size // 2, 1)
        if len(waiting) and time.monotonic() - saved > SAVE_SECONDS:
            block.save()
            saved = time.monotonic()
    block.save()
    return len(parameters)
