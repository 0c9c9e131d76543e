"""Run a model's members into the store, and never run a finished one again."""

from collections import Counter
from collections.abc import Mapping
from concurrent.futures import Future, wait
from dataclasses import dataclass, field, replace
from math import ceil
from typing import Any, Self

import numpy as np

from hpcluq.engine.job import ROOM_TO_GROW, Job, block_size
from hpcluq.engine.stage import Stage
from hpcluq.ensemble.block import BLOCK_SECONDS, Block, FirstMembers, notes_folder, run_pilot, warm_up
from hpcluq.ensemble.dispatch import Dispatch
from hpcluq.ensemble.ensemble import Ensemble, Loss, holds_simulations
from hpcluq.ensemble.members import DONE, Members
from hpcluq.ensemble.recipe import FIELDS, LARGEST_BATCH, Recipe
from hpcluq.errors import RunError, WorkerLostError
from hpcluq.numerics.arrays import Mask
from hpcluq.store.files import read_json, remove_folder
from hpcluq.store.group import DamagedError, Group, Layout, Variables
from hpcluq.store.store import Store

PILOT_PATIENCE = 5.0  # The other members wait no longer than this for the first.
UNTIMED_BLOCKS = 8  # An ensemble whose first members show no cost in that time is cut into this many.
SPARE_BYTES = 2**19  # A block of the user's size has this much room to grow, beyond the members that there are.
IDENTITY = "identity"  # A setting that older groups lack, whose fingerprints covered less.
MEMBERS_FOLDER = "members"


class AllFailedError(RunError):
    """No member has succeeded, and none seems likely to."""


@dataclass(frozen=True)
class Simulated(Ensemble):
    """Members that a model computes."""

    recipe: Recipe
    former_settings: Mapping[str, Any]  # as a group without an IDENTITY would state them
    variables: Variables = field(default_factory=dict)  # any that the group has besides the usual

    def is_in(self, store: Store) -> bool:
        return self.stage.is_in(store) or self._former_stage.is_in(store)

    @property
    def _former_stage(self) -> Stage:
        return replace(self.stage, settings=self.former_settings)

    def _comparable_settings(self, group: Group) -> Mapping[str, Any]:
        stage = self.stage if IDENTITY in group.attributes["settings"] else self._former_stage
        return stage.fingerprint["settings"]

    def has_the_model_of(self, group: Group) -> bool:
        return self._comparable_settings(group).get("model") == group.attributes["settings"]["model"]

    def resolved(self, store: Store) -> Self:
        """With its members' folders beside the store."""
        return replace(self, recipe=replace(self.recipe, root=store.folder / MEMBERS_FOLDER / self.name))

    def layout(self, block: int) -> Layout:
        layout = super().layout(block)
        return replace(layout, variables={**layout.variables, **self.variables})

    def loss(self, store: Store) -> Loss | None:
        group = store[self.name]
        if not holds_simulations(group) or not self.is_in(store):
            return super().loss(store)
        stored_count = group.attributes["members"]
        changed = self._changed_rows(group)
        causes = []
        if changed.any():
            causes.append(f"row {changed.argmax() + 1} of the table differs")
        if self.members < stored_count:
            causes.append(f"members: {stored_count} -> {self.members}")
        if not causes:
            return None
        done = group.peek("status") == DONE
        count = done[: len(changed)][changed].sum() + done[self.members :].sum()
        return Loss(int(count), "; ".join(causes))

    def _changed_rows(self, group: Group) -> Mask:
        """For each member that both the group and the study have, whether it was stored with other parameters."""
        if self.settings["design"] != "table":  # The settings decide the parameters.
            return np.zeros(min(self.members, group.attributes["members"]), bool)
        stored = group.peek("parameters")[: self.members]
        wanted = self.parameters[: len(stored)]
        names = _stored_order(group)
        if names:
            stored = stored[:, [names.index(name) for name in self.names]]
        else:
            stored = np.sort(stored)
            wanted = np.sort(wanted)
        return np.isfinite(stored).all(axis=1) & (stored != wanted).any(axis=1)

    def prepare(self, job: Job) -> None:
        """Keep all that can be kept of the stored group, and give it this study's size and order of parameters."""
        super().prepare(job)
        group = job.store[self.name]
        if not group.attributes:
            return
        if not self.stage.is_in(job.store):
            group.update(self.stage.fingerprint)
        layout = self.layout(1)
        if group.attributes["members"] != self.members:
            job.touch(self.name)
        group.resize(layout.columns, self.members)
        self._forget(job, self._changed_rows(group))
        if _stored_order(group) != self.names:
            self._reorder(job, layout)
        elif not _has_variables(group, self.variables):
            group.write_variables(layout.variables)

    def _forget(self, job: Job, members: Mask) -> None:
        if not members.any():
            return
        job.touch(self.name)
        group = job.store[self.name]
        names = _stored_order(group) or self.names
        parameters = self.parameters[:, [self.names.index(name) for name in names]]
        for index, rows in enumerate(group.blocks):
            if members[rows].any():
                block = Block(group, index, rows, parameters[rows], self.recipe.shape)
                block.recover()
                block.forget(members[rows])
                block.save()

    def _reorder(self, job: Job, layout: Layout) -> None:
        """Write the `parameters` in the study's order. Until that is done, the group says that its order is unknown."""
        job.touch(self.name)
        group = job.store[self.name]
        group.update({"reordering": 1})
        for index, rows in enumerate(group.blocks):
            group.rewrite_chunk(index, "parameters", self.parameters[rows])
        group.write_variables(layout.variables)
        group.update({"reordering": 0})

    def fill(self, job: Job) -> None:
        group = job.store[self.name]
        if group.attributes:
            self.run_missing(job)
        else:
            self._start(job)
        reasons = Members(group).failures()
        if len(reasons) == self.members:
            group.remove()  # Nothing in it is worth keeping, and the next run should try afresh.
            commonest = Counter(reasons.values()).most_common(1)[0][0]
            raise AllFailedError(f"All {self.members:,} {self.name} members failed. The commonest reason: {commonest}")

    def run_missing(self, job: Job) -> None:
        """Run the members that the group, which must exist, does not have yet."""
        self._run_blocks(job, self._recipe_for(job))

    def _run_blocks(self, job: Job, recipe: Recipe, pilot: Future[FirstMembers] | None = None) -> None:
        Dispatch(job, recipe, self.parameters).run(pilot)
        # Blocks are still missing only if their workers kept dying, and a member may be the cause.
        Dispatch(job, replace(recipe, isolated=True, retry=False), self.parameters).run()
        remove_folder(notes_folder(job.store[self.name]))

    def _recipe_for(self, job: Job) -> Recipe:
        """Where a worker's death ends the run, tasks note their members. After a death, members are isolated."""
        recipe = replace(self.resolved(job.store).recipe, retry=job.retry)
        if job.replaces_workers:
            return recipe
        suspects = running_members(job.store[self.name])
        if suspects:
            job.warn(
                f"The last run ended while it ran these {self.name} members: {', '.join(suspects)}. "
                "Members now run in processes of their own, so that one that crashes fails alone, and is named."
            )
        return replace(recipe, noted=True, isolated=bool(suspects))

    def _start(self, job: Job) -> None:
        """Create the group, with blocks sized by timing the first members, and run the rest."""
        job.progress(self.name, 0, self.members)
        recipe = self._recipe_for(job)
        for outdated in recipe.root.glob(f"*/{FIELDS}"):
            outdated.unlink()
        if recipe.model.block:
            job.create(self.stage, self.layout(self._stated_block()))
            self._run_blocks(job, recipe)
            return
        largest = block_size(self.members, self.row_bytes)
        job.submit(self.name, warm_up, recipe).result()  # Waiting for a worker is not the model's cost.
        first_parameters = self.parameters[: min(LARGEST_BATCH, largest)]
        pilot = job.submit(self.name, run_pilot, job.store[self.name], recipe, first_parameters)
        wait([pilot], PILOT_PATIENCE)
        if pilot.done() and not isinstance(pilot.exception(), WorkerLostError) and pilot.result().warm:
            first = pilot.result()
            in_time = BLOCK_SECONDS / max(first.member_seconds, 1e-9)
            most = int(min(largest, max(in_time, recipe.side_by_side)))
            job.create(self.stage, self.layout(block_size(self.members, self.row_bytes, most)))
            Dispatch(job, recipe, self.parameters).keep_pilot(first.batch)
            self._run_blocks(job, replace(recipe, retry=False))
        else:
            layout = self.layout(min(largest, ceil(self.members / UNTIMED_BLOCKS)))
            job.create(self.stage, replace(layout, attributes={**layout.attributes, "slow_start": 1}))
            self._run_blocks(job, recipe, pilot)

    def _stated_block(self) -> int:
        """A chunk takes its whole size on the disk and in memory, however few members it holds."""
        assert self.recipe.model.block
        room = min(ROOM_TO_GROW, SPARE_BYTES // self.row_bytes)
        return min(self.recipe.model.block, max(self.members, room))


def running_members(group: Group) -> list[str]:
    """Such as ["6 to 7", "12"]: those that tasks are running, or were when they died. Only MPI ranks note them."""
    spans = [read_json(note) for note in notes_folder(group).glob("*.json")]
    return [str(first) if first == last else f"{first} to {last}" for first, last in sorted(filter(None, spans))]


def _stored_order(group: Group) -> list[str] | None:
    """The names of the columns of `parameters`, unless damage or an interruption has lost them."""
    if group.attributes.get("reordering"):
        return None
    try:
        return Members(group).parameter_names
    except DamagedError:
        return None


def _has_variables(group: Group, extra: Variables) -> bool:
    if not group.variables_intact():
        return False
    return all(np.array_equal(group.read(name), values) for name, (_, values) in extra.items())
