"""Run a program's members into the store.

A few members go first. They show the output's times and a member's cost and, if they all fail alike, that the rest
would too. The others are held back for some seconds at most.
"""

import re
from collections.abc import Iterator, Mapping
from concurrent.futures import wait
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from hpcluq.engine.job import Job, block_size
from hpcluq.ensemble.block import BLOCK_SECONDS, WARM_UP_SECONDS, Block, run_block
from hpcluq.ensemble.ensemble import Ensemble, Loss, check_noise
from hpcluq.ensemble.member import ProgramRecipe
from hpcluq.ensemble.member_jobs import MemberJobs
from hpcluq.ensemble.members import DONE, PENDING
from hpcluq.ensemble.recipe import Recipe
from hpcluq.ensemble.reuse import KeptFolders
from hpcluq.ensemble.simulate import IDENTITY, PILOT_PATIENCE, AllFailedError, Simulated
from hpcluq.errors import RunError
from hpcluq.models.programs.output import Output
from hpcluq.numerics.arrays import Floats, Mask
from hpcluq.store.group import Group
from hpcluq.store.store import Store

AGREEING = 3  # The longest output of this many members sets the times.
LARGEST_BLOCK = 256  # Enough to hide a task's cost, and few enough to share out evenly.
THROTTLE = 100  # jobs at once, unless the user says

Result = Output | str | None  # An output's times and channels; a failure's reason; None once it is stored.


@dataclass(frozen=True)
class Executed(Simulated):
    """Until its group exists, it may have no times and no channels."""

    recipe: ProgramRecipe
    idle_parameters: tuple[str, ...] = ()  # those that leave every file as it is
    former_fault: str | None = None  # why older members can't be kept

    def distrusting_older(self, fault: str | None) -> Self:
        """If there is a fault, no older group or folder matches."""
        if not fault:
            return self
        recipe = replace(self.recipe, former_key=None)
        return replace(self, recipe=recipe, former_settings={"fault": fault}, former_fault=fault)

    def cautions(self) -> list[str]:
        return [
            f"The parameter '{name}' changes no file that a member starts with, so it may change nothing."
            for name in self.idle_parameters
        ]

    def resolved(self, store: Store) -> Self:
        """With its folders beside the store, and the times and channels that its output turned out to have."""
        group = store[self.name]
        placed = super().resolved(store)
        placed = replace(placed, recipe=replace(placed.recipe, lease=store.lease))
        if not self.is_in(store) or not group.variables_intact():
            return placed
        return placed.with_axes(group.read("time"), group.attributes["channels"])

    def with_axes(self, times: Floats, channels: list[str]) -> Self:
        check_noise(self.name, self.recipe.noise, channels)
        recipe = replace(self.recipe, times=times, channels=len(channels))
        return replace(self, times=times, channels=channels, channel_count=len(channels), recipe=recipe)

    def folders(self, store: Store) -> KeptFolders:
        return KeptFolders(self.resolved(store).recipe, self.parameters)

    def _stored(self, store: Store) -> Mask:
        """For each member, whether the store has it, done and as the study wants it."""
        stored = np.zeros(self.members, bool)
        if self.is_in(store):
            done = store[self.name].peek("status")[: self.members] == DONE
            stored[: len(done)] = done
        return stored

    def loss(self, store: Store) -> Loss | None:
        """A member whose folder can be read again is not lost with its group. One that is only in a folder can be."""
        loss = super().loss(store)
        folders = self.folders(store)
        if loss and loss.count and not self.is_in(store):
            done = np.flatnonzero(store[self.name].peek("status") == DONE)
            is_older = IDENTITY not in store[self.name].attributes["settings"]
            cause = self.former_fault if self.former_fault and is_older else loss.cause
            loss = folders.loss_on_reading_again(done, cause)
        if loss and loss.count:
            return loss
        return folders.loss_on_running(~self._stored(store))

    def prepare(self, job: Job) -> None:
        folders = self.folders(job.store)
        if not self.stage.is_in(job.store):
            folders.adopt_older()
        Ensemble.prepare(self, job)
        if job.discard:
            folders.remove_outdated()
        group = job.store[self.name]
        if not group.attributes:
            _tell_of_reuse(job, self.name, folders.count_finished())
            return
        placed = self.resolved(job.store)
        if placed.channels is None:
            placed = placed._with_axes_shown_again(group)
        Simulated.prepare(placed, job)

    def _with_axes_shown_again(self, group: Group) -> Self:
        """The group's variables are damaged, so a member's output must show the times again."""
        member = int((group.peek("status")[: self.members] == DONE).argmax())
        self.recipe.shared.make()
        output = self.recipe.output(member, self.parameters[member])
        if isinstance(output, str):
            raise RunError(f"The times in {group.path} are damaged, and member {member} now fails: {output}")
        return self.with_axes(output.times if self.times is None else self.times, output.channels)

    def _start(self, job: Job) -> None:
        placed = self.resolved(job.store)
        placed._get_ready(job, list(range(self.members)))
        if self.recipe.model.launch == "jobs":
            placed._run_as_jobs(job, list(range(self.members)))
        else:
            placed._start_on_workers(job)
        placed = self.resolved(job.store)
        placed._run_blocks(job, replace(placed.recipe, retry=False))

    def run_missing(self, job: Job) -> None:
        placed = self.resolved(job.store)
        status = placed._sound_status(job.store[self.name])
        wanted = status != DONE if job.retry else status == PENDING
        missing = np.flatnonzero(wanted).tolist()
        if missing:
            placed._get_ready(job, missing, reading_works=bool((status == DONE).any()))
        if missing and self.recipe.model.launch == "jobs":
            placed._run_as_jobs(job, missing)
        Simulated.run_missing(placed, job)

    def _sound_status(self, group: Group) -> NDArray[np.int8]:
        """Each member's status, but pending where damage has cost the store its result."""
        status = group.peek("status")
        for index, rows in enumerate(group.blocks):
            if (status[rows] != PENDING).any() and not group.records.read(index):
                block = Block(group, index, rows, self.parameters[rows], self.recipe.shape)
                block.recover()
                status[rows] = block.status
        return status

    def _recipe_for(self, job: Job) -> Recipe:
        """A program has a process of its own already."""
        return replace(self.recipe, retry=job.retry)

    def _get_ready(self, job: Job, missing: list[int], reading_works: bool = False) -> None:
        """Settle which of these members' programs are to run, and copy the files that they share."""
        self.recipe.shared.make()
        folders = self.folders(job.store)
        folders.forget_purged(missing)
        if job.retry:
            read_only = folders.forget_failed(missing, reading_works)
            if read_only:
                job.warn(
                    f"The programs of {len(read_only):,} {self.name} members finished, but their output can't be read, "
                    f"so they are not run again. To run one again, delete its folder, such as "
                    f"{self.recipe.folder(read_only[0])}, and give --retry."
                )

    @property
    def _probes(self) -> list[int]:
        """The members that go first. Those of a table are spread through it, as it may be sorted."""
        count = min(self.recipe.model.patience, self.members)
        last = self.members - 1 if self.settings["design"] == "table" else count - 1
        return np.linspace(0, last, count).round().astype(int).tolist()

    def _start_on_workers(self, job: Job) -> None:
        """Create the group. Quick members are then left to be run in blocks; slow ones are run here, one a task."""
        group = job.store[self.name]

        def arguments(member: int) -> tuple[Group, ProgramRecipe, int, Floats]:
            return group, self.recipe, member, self.parameters[member]

        job.progress(self.name, 0, self.members)
        job.submit(self.name, bool).result()  # Waiting for a worker is not the model's cost.
        started = {member: job.submit(self.name, _run_member, *arguments(member)) for member in self._probes}
        # For many members, it is worth waiting out a slow first start, which would give each a block of its own.
        patience = WARM_UP_SECONDS if self.members > LARGEST_BLOCK else PILOT_PATIENCE
        if not wait(started.values(), patience).not_done:
            results = {member: future.result() for member, future in started.items()}
            self._stop_if_hopeless(results)
            outputs = {member: result for member, result in results.items() if isinstance(result, Output)}
            if outputs:
                self._create_group(job, list(outputs.values()), self._members_a_block(list(outputs)))
                return
        tasks = {member: arguments(member) for member in [*started, *range(self.members)]}
        ended = job.as_completed(self.name, _run_member, tasks, started)
        self._collect(job, ((member, future.result()) for member, future in ended), self.members)

    def _members_a_block(self, succeeded: list[int]) -> int:
        if self.recipe.model.block:
            return self.recipe.model.block
        outcomes = [self.recipe.outcome(member, self.parameters[member]) for member in succeeded]
        seconds = np.median([outcome.seconds for outcome in outcomes if outcome])
        return min(int(BLOCK_SECONDS / seconds), LARGEST_BLOCK)

    def _run_as_jobs(self, job: Job, missing: list[int]) -> None:
        job.touch(self.name)
        group = job.store[self.name]
        probes = set(self._probes)
        jobs = MemberJobs(self.recipe, self.parameters, job.profile, job.workers or THROTTLE, job.say)
        with jobs:
            ended = jobs.run(sorted(missing, key=lambda member: member not in probes))
            results = ((member, _run_member(group, self.recipe, member, self.parameters[member])) for member in ended)
            self._collect(job, results, len(missing))

    def _collect(self, job: Job, ended: Iterator[tuple[int, Result]], count: int) -> None:
        """Once the group exists, each member is stored as it ends. Those that ended earlier are stored from here."""
        group = job.store[self.name]
        unstored: dict[int, Result] = {}
        job.progress(self.name, self.members - count, self.members)
        for done, (member, result) in enumerate(ended, 1):
            if result is not None:
                unstored[member] = result
            if not group.attributes:
                self._stop_if_hopeless(unstored)
                outputs = [result for result in unstored.values() if isinstance(result, Output)]
                enough = len(outputs) >= AGREEING or done == count or self.times is not None
                if outputs and enough:
                    self._create_group(job, outputs, 1)
            while unstored and group.attributes:
                earlier, _ = unstored.popitem()
                _run_member(group, self.recipe, earlier, self.parameters[earlier])
            job.progress(self.name, self.members - count + done, self.members)

    def _stop_if_hopeless(self, results: Mapping[int, Result]) -> None:
        """Stop if the probes have all failed in one way, and nothing has succeeded."""
        probes = self._probes
        reasons = {member: result for member, result in results.items() if isinstance(result, str)}
        if len(reasons) < len(results) or not reasons.keys() >= set(probes):
            return
        kinds = {re.sub(r"\d+\.\d+", "", reasons[member].partition("\n")[0]) for member in probes}
        if len(kinds) > 1 and len(reasons) < self.members:
            return
        message = (
            f"The first {len(reasons)} {self.name} members all failed, so the run has stopped. "
            f"Member {probes[0]}: {reasons[probes[0]]}"
        )
        if KeptFolders(self.recipe, self.parameters).forget_failed(list(reasons), reading_works=False):
            message += (
                "\nA program that exited with status 0 is read again, and not run again, unless you give --fresh."
            )
        raise AllFailedError(message)

    def _create_group(self, job: Job, outputs: list[Output], most: int) -> None:
        longest = max(outputs, key=lambda output: (output.times[-1] - output.times[0], len(output.times)))
        shown = self.with_axes(longest.times if self.times is None else self.times, longest.channels)
        job.create(self.stage, shown.layout(block_size(self.members, shown.row_bytes, most)))


def _tell_of_reuse(job: Job, name: str, count: int) -> None:
    if not count:
        return
    message = (
        f"{count:,} {name} members have finished folders in {job.store.folder}, which are reused: "
        "they are read, and not run again. To run them again, give --fresh."
    )
    if "study" in job.store.attributes:
        job.say(message)
    else:  # The user has deleted the store, and may expect new runs.
        job.warn(message)


def _run_member(group: Group, recipe: ProgramRecipe, member: int, parameters: Floats) -> Result:
    """Run or read a member. It is stored if there is a group; otherwise its result is returned, without the series."""
    if not (group.attributes or group.stopping()):
        result = recipe.output(member, parameters)
        if not group.attributes:
            return replace(result, series=result.series[:0]) if isinstance(result, Output) else result
    if group.attributes.get("block") == 1:
        recipe = replace(recipe, times=group.read("time"), channels=len(group.attributes["channels"]), retry=True)
        run_block(group, member, slice(member, member + 1), recipe, parameters[None])
    return None
