"""Run a model's members into the store, and never run a finished one again."""

from collections import Counter
from concurrent.futures import Future, wait
from dataclasses import dataclass, replace

import numpy as np

from hpcluq.engine.job import Job, block_size
from hpcluq.ensemble.block import BLOCK_SECONDS, LARGEST_BATCH, Block, Recipe, run_block, run_pilot, warm_up
from hpcluq.ensemble.ensemble import Ensemble
from hpcluq.ensemble.members import Members
from hpcluq.errors import RunError, WorkerLostError
from hpcluq.models.base import Batch
from hpcluq.store.store import Store

PILOT_PATIENCE = 5.0

Pilot = Future[tuple[Batch, float]]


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

    def prepare(self, job: Job) -> None:
        super().prepare(job)
        group, layout = job.store[self.name], self.layout(1)
        if not group.attributes:
            return
        if group.attributes["members"] != self.members:
            job.touch(self.name)
        group.resize(layout.columns, self.members)
        if not group.variables_intact():
            group.write_variables(layout.variables)

    def fill(self, job: Job) -> None:
        group = job.store[self.name]
        pilot = None if group.attributes else self._create(job)
        self._run_missing(job, replace(self.recipe, retry=job.retry), pilot)
        # Blocks are still missing only if their workers kept dying, and a member may be the cause.
        self._run_missing(job, replace(self.recipe, isolated=True))
        if len(reasons := Members(group).failures()) == self.members:
            group.remove()  # Nothing in it is worth keeping, and the next run should try afresh.
            commonest = Counter(reasons.values()).most_common(1)[0][0]
            raise RunError(f"All {self.members:,} {self.name} members failed. The commonest reason: {commonest}")

    def _create(self, job: Job) -> Pilot | None:
        """Create the group, with blocks sized by timing the first members. Returns their task, if it still runs."""
        job.progress(self.name, 0, self.members)
        if block := self.recipe.model.block:
            job.create(self.stage, self.layout(block))
            return None
        largest = block_size(self.members, self.row_bytes)
        job.submit(self.name, warm_up, self.recipe).result()  # Waiting for a worker is not the model's cost.
        pilot = job.submit(self.name, run_pilot, self.recipe, self.parameters[: min(LARGEST_BATCH, largest)])
        if not wait([pilot], PILOT_PATIENCE).done or isinstance(pilot.exception(), WorkerLostError):
            job.create(self.stage, self.layout(1))
            return pilot
        batch, seconds = pilot.result()
        most = min(largest, int(BLOCK_SECONDS / seconds))
        job.create(self.stage, self.layout(block_size(self.members, self.row_bytes, most)))
        self._keep(job, batch)
        return None

    def _keep(self, job: Job, first: Batch) -> None:
        """Store the pilot's members."""
        group = job.store[self.name]
        for index, rows in enumerate(group.blocks):
            if len(members := np.arange(rows.start, min(rows.stop, len(first.series)))):
                block = Block(group, index, rows, self.parameters[rows], self.recipe.shape)
                block.add(members, first.take(members))
                block.save()

    def _run_missing(self, job: Job, recipe: Recipe, pilot: Pilot | None = None) -> None:
        """A pilot that is still running stands in for block 0, which then has one member."""
        group = job.store[self.name]
        complete = {index for index, partial in group.partials().items() if not (recipe.retry and partial["failures"])}
        missing = {index: rows for index, rows in enumerate(group.blocks) if index not in complete}
        if missing:
            job.touch(self.name)
        done = self.members - sum(rows.stop - rows.start for rows in missing.values())
        if self.name in job.ran:
            job.progress(self.name, done, self.members)
        tasks = {index: (group, index, rows, recipe, self.parameters[rows]) for index, rows in missing.items()}
        for index, future in job.as_completed(self.name, run_block, tasks, {0: pilot} if pilot else {}):
            if isinstance(future.exception(), WorkerLostError) and not recipe.isolated:
                continue
            result = future.result()
            if future is pilot:
                self._keep(job, result[0].take(np.arange(1)))
            done += missing[index].stop - missing[index].start
            job.progress(self.name, done, self.members)
