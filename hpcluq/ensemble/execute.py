"""Run a program's members into the store.

A few members go first. They show the output's times and a member's cost and, if they all fail alike, that the rest
would too. The others are not held back for more than a few seconds.
"""

import re
from collections.abc import Iterator, Mapping
from concurrent.futures import wait
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hpcluq.engine.job import Job, block_size
from hpcluq.ensemble.block import BLOCK_SECONDS, run_block
from hpcluq.ensemble.ensemble import Ensemble, check_noise
from hpcluq.ensemble.member import ProgramRecipe
from hpcluq.ensemble.member_jobs import MemberJobs
from hpcluq.ensemble.members import DONE, PENDING
from hpcluq.ensemble.simulate import PILOT_PATIENCE, Simulated
from hpcluq.errors import RunError
from hpcluq.models.programs.program import Output
from hpcluq.numerics.arrays import Floats
from hpcluq.store.group import Group
from hpcluq.store.store import Store

AGREEING = 3  # The longest output of this many members sets the times.
LARGEST_BLOCK = 256  # Enough to hide a task's cost, and few enough to share out evenly.
THROTTLE = 100

Result = Output | str | None  # An output's times and channels; a failure's reason; None once it is stored.


@dataclass(frozen=True)
class Executed(Simulated):
    """Until its group exists, it may have no times and no channels."""

    recipe: ProgramRecipe

    def resolved(self, store: Store) -> "Executed":
        """With its folders beside the store, and the times and channels that its output turned out to have."""
        group = store[self.name]
        recipe = replace(self.recipe, root=store.folder / "members" / self.name, lease=store.lease)
        placed = replace(self, recipe=recipe)
        if not self.stage.is_in(store) or not group.variables_intact():
            return placed
        return placed._with_axes(group.read("time"), group.attributes["channels"])

    def _with_axes(self, times: Floats, channels: list[str]) -> "Executed":
        check_noise(self.name, self.recipe.noise, channels)
        recipe = replace(self.recipe, times=times, channels=len(channels))
        return replace(self, times=times, channels=channels, channel_count=len(channels), recipe=recipe)

    def at_stake(self, store: Store, members: Any) -> int:
        """Members whose folders are kept, and still match, can be read again."""
        recipe = self.resolved(store).recipe
        return sum(member >= self.members or not recipe.outcome(member, self.parameters[member]) for member in members)

    def prepare(self, job: Job) -> None:
        Ensemble.prepare(self, job)
        if (group := job.store[self.name]).attributes:
            found = self.resolved(job.store)
            if not group.variables_intact():  # Its times are lost, so a member's output must show them again.
                member = int((group.peek("status") == DONE).argmax())
                if isinstance(output := found.recipe.output(member, self.parameters[member]), str):
                    raise RunError(f"The times in {group.path} are damaged, and member {member} now fails: {output}")
                found = found._with_axes(output.times, output.channels)
            Simulated.prepare(found, job)

    def fill(self, job: Job) -> None:
        this, group = self.resolved(job.store), job.store[self.name]
        status = group.peek("status") if group.attributes else np.full(self.members, PENDING)
        missing = np.flatnonzero((status != DONE) if job.retry else (status == PENDING)).tolist()
        if job.retry:
            for member in missing:
                this.recipe.forget_failure(member, self.parameters[member])
        if missing and self.recipe.model.launch == "jobs":
            this._run_as_jobs(job, missing)
        elif not group.attributes:
            this._start_on_workers(job)
        Simulated.fill(self.resolved(job.store), job)

    @property
    def _probes(self) -> list[int]:
        """The members that go first. Those of a table are spread through it, as it may be sorted."""
        count = min(self.recipe.model.patience, self.members)
        last = self.members - 1 if self.settings["design"] == "table" else count - 1
        return np.linspace(0, last, count).round().astype(int).tolist()

    def _start_on_workers(self, job: Job) -> None:
        """Create the group. Quick members are then left to be run in blocks; slow ones are run here, one a task."""
        group, probes = job.store[self.name], self._probes
        job.progress(self.name, 0, self.members)
        job.submit(self.name, bool).result()  # Waiting for a worker is not the model's cost.
        started = {m: job.submit(self.name, _run_member, group, self.recipe, m, self.parameters[m]) for m in probes}
        if not wait(started.values(), PILOT_PATIENCE).not_done:
            results = {member: future.result() for member, future in started.items()}
            self._stop_if_hopeless(results)
            if outputs := {member: result for member, result in results.items() if isinstance(result, Output)}:
                seconds = np.median([(self.recipe.outcome(m, self.parameters[m]) or {})["seconds"] for m in outputs])
                most = self.recipe.model.block or min(int(BLOCK_SECONDS / seconds), LARGEST_BLOCK)
                self._create_group(job, list(outputs.values()), most)
                return
        tasks = {m: (group, self.recipe, m, self.parameters[m]) for m in [*probes, *range(self.members)]}
        ended = job.as_completed(self.name, _run_member, tasks, started)
        self._collect(job, ((member, future.result()) for member, future in ended), self.members)

    def _run_as_jobs(self, job: Job, missing: list[int]) -> None:
        job.touch(self.name)
        jobs, first = (
            MemberJobs(self.recipe, self.parameters, job.profile, job.workers or THROTTLE, job.say),
            set(self._probes),
        )
        with jobs:
            ended = jobs.run(sorted(missing, key=lambda member: member not in first))
            group = job.store[self.name]
            self._collect(
                job, ((m, _run_member(group, self.recipe, m, self.parameters[m])) for m in ended), len(missing)
            )

    def _collect(self, job: Job, ended: Iterator[tuple[int, Result]], count: int) -> None:
        """Once the group exists, each member is stored as it ends. Those that ended earlier are stored from here."""
        group, early = job.store[self.name], {}
        job.progress(self.name, self.members - count, self.members)
        for done, (member, result) in enumerate(ended, 1):
            if result is not None:
                early[member] = result
            if not group.attributes:
                self._stop_if_hopeless(early)
                outputs = [one for one in early.values() if isinstance(one, Output)]
                if outputs and (len(outputs) >= AGREEING or done == count or self.times is not None):
                    self._create_group(job, outputs, 1)
            while early and group.attributes:
                _run_member(group, self.recipe, member := early.popitem()[0], self.parameters[member])
            job.progress(self.name, self.members - count + done, self.members)

    def _stop_if_hopeless(self, results: Mapping[int, Result]) -> None:
        probes, reasons = self._probes, {member: why for member, why in results.items() if isinstance(why, str)}
        if len(reasons) < len(results) or not reasons.keys() >= set(probes):
            return
        kinds = {re.sub(r"\d+\.\d+", "", reasons[member].partition("\n")[0]) for member in probes}
        if len(kinds) > 1 and len(reasons) < self.members:
            return
        for member in reasons:
            if (self.recipe.outcome(member, self.parameters[member]) or {}).get("failure"):
                self.recipe.forget_failure(member, self.parameters[member])
        raise RunError(
            f"The first {len(reasons)} {self.name} members all failed, so the run has stopped. "
            f"Member {probes[0]}: {reasons[probes[0]]}\n"
            "A program that exited with status 0 is read again, not run again, unless you give --retry."
        )

    def _create_group(self, job: Job, outputs: list[Output], most: int) -> None:
        longest = max(outputs, key=lambda output: (output.times[-1] - output.times[0], len(output.times)))
        found = self._with_axes(longest.times if self.times is None else self.times, longest.channels)
        job.create(self.stage, found.layout(block_size(self.members, found.row_bytes, most)))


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
