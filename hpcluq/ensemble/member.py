"""One member of a program's ensemble: its folder, its attempts, and the outcome that it leaves there.

A folder whose outcome matches the study is read, not run. So output is safe from the moment that its program ends,
and can be read again in another way.
"""

import json
import shutil
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from hpcluq.cluster.sbatch import log_tail
from hpcluq.ensemble.block import BLOCK_SECONDS, Recipe
from hpcluq.errors import InputError
from hpcluq.models.base import Batch, MemberError, describe
from hpcluq.models.programs.processes import STDERR, STDOUT, run_program
from hpcluq.models.programs.program import OUTCOME, Output, Program
from hpcluq.numerics.arrays import Floats, Ints
from hpcluq.store.files import read_json, write_json
from hpcluq.store.lock import Lease


@dataclass(frozen=True, kw_only=True)
class ProgramRecipe(Recipe):
    model: Program
    key: str  # a digest of all that the program sees, apart from the parameters
    root: Path = Path()
    lease: Lease | None = None
    times: Floats | None = None  # None until the first members have shown them.
    channels: int = 0

    @property
    def shape(self) -> tuple[int, int]:
        assert self.times is not None
        return len(self.times), self.channels

    def folder(self, member: int) -> Path:
        return self.root / f"{member:06}"

    def outcome(self, member: int, parameters: Floats) -> dict[str, Any] | None:
        """What the member's last run left, if that was a run of this study."""
        found = read_json(self.folder(member) / OUTCOME)
        return found if found and (found["key"], found["parameters"]) == (self.key, parameters.tolist()) else None

    def record(self, member: int, parameters: Floats, failure: str | None, seconds: float = 0.0) -> None:
        outcome = {"key": self.key, "parameters": parameters.tolist(), "failure": failure, "seconds": seconds}
        if seconds > BLOCK_SECONDS:
            write_json(self.folder(member) / OUTCOME, outcome)
        else:  # Waiting for the disk would cost as much as the member did, and its block will be flushed in a moment.
            (self.folder(member) / OUTCOME).write_text(json.dumps(outcome))

    def forget_failure(self, member: int, parameters: Floats) -> None:
        if (outcome := self.outcome(member, parameters)) and isinstance(self._read(member, outcome["failure"]), str):
            (self.folder(member) / OUTCOME).unlink()

    def output(self, member: int, parameters: Floats) -> Output | str:
        """The member's output, or why it has none. Its program is run if it has not been."""
        return self._outputs({member: parameters})[member]

    def _outputs(self, members: Mapping[int, Floats]) -> dict[int, Output | str]:
        """Each step is taken for all the members in turn, as a program evicts our code from the CPU's caches."""
        outcomes = {member: self.outcome(member, parameters) for member, parameters in members.items()}
        results = {member: self._read(member, outcome["failure"]) for member, outcome in outcomes.items() if outcome}
        waiting = [member for member in members if member not in results]
        for attempts_left in range(self.model.retries, -1, -1):
            commands = {member: self._lay_out(member, members[member]) for member in waiting}
            failures = {}
            for member, command in commands.items():
                began = time.monotonic()
                failures[member] = command if isinstance(command, str) else self._run(member, command)
                if not failures[member] or not attempts_left:
                    self.record(member, members[member], failures[member], time.monotonic() - began)
            results |= {member: self._read(member, failure) for member, failure in failures.items()}
            waiting = [member for member in waiting if isinstance(results[member], str)]
        return results

    def _lay_out(self, member: int, parameters: Floats) -> list[str] | str:
        """Give the member a fresh folder. Returns its command, or why it has none."""
        if (folder := self.folder(member)).exists():
            (folder / OUTCOME).unlink(missing_ok=True)
            shutil.rmtree(folder)
        folder.mkdir(parents=True)
        values = self.model.template_values(
            dict(zip(self.names, parameters.tolist(), strict=True)), member, self.ensemble
        )
        try:
            return self.model.lay_out(folder, values)
        except (ArithmeticError, InputError) as error:
            return f"its templates can't be rendered: {error}"

    def _run(self, member: int, command: list[str]) -> str | None:
        folder = self.folder(member)
        stopping = self.lease.stopping if self.lease else bool
        failure = run_program(command, folder, self.model.timeout, stopping, self.model.starter.environment())
        if failure and failure.endswith(("SIGTERM", "status 143")):
            time.sleep(3)  # SLURM may be ending this whole job, which is not the member's fault. If so, we go too.
        cause = self.model.explain(folder) if failure else None
        return f"{failure}: {cause}" if cause else failure

    def _read(self, member: int, failure: str | None) -> Output | str:
        folder = self.folder(member)
        if not failure:
            try:
                return self._on_times(self.model.read(folder))
            except Exception as error:
                failure = describe(error).replace(f"{folder}/", "")
        logs = [path for path in (folder / STDERR, folder / STDOUT) if path.exists() and path.stat().st_size]
        return f"{failure}\n{logs[0]} ends:\n{log_tail(logs[0], 6)}" if logs else f"{failure}\nSee {folder}"

    def _on_times(self, output: Output) -> Output:
        """Times that the study states are interpolated to. Otherwise every member must have the same."""
        times, wanted = output.times, self.times
        if len(times) == 0 or not (np.isfinite(times).all() and (np.diff(times) > 0).all()):
            raise MemberError("its output is empty, or its times do not increase")
        if self.channels not in (0, len(output.channels)):
            raise MemberError(f"its output has {len(output.channels)} channels, not {self.channels}")
        if wanted is None:
            return output
        slack = 1e-6 * (wanted[-1] - wanted[0]) / len(wanted) + 1e-15 * abs(wanted[-1])
        if len(times) == len(wanted) and (np.abs(times - wanted) <= slack).all():
            return output
        if times[0] > wanted[0] + slack or times[-1] < wanted[-1] - slack:
            raise MemberError(
                f"its output is short: it spans {times[0]:.10g} to {times[-1]:.10g}, "
                f"not {wanted[0]:.10g} to {wanted[-1]:.10g}"
            )
        if self.model.times is None:
            raise MemberError("its output's times differ from the other members'; set times in [model] to interpolate")
        series = np.column_stack([np.interp(wanted, times, channel) for channel in output.series.T])
        return replace(output, times=wanted, series=series)

    def load(self) -> Callable[[Floats, Ints], Batch]:
        def run(parameters: Floats, members: Ints) -> Batch:
            batch = Batch(np.full((len(members), *self.shape), np.nan), {})
            results = self._outputs(dict(zip(members.tolist(), parameters, strict=True)))
            for row, member in enumerate(members.tolist()):
                if isinstance(result := results[member], Output):
                    batch.series[row] = result.series
                else:
                    batch.failures[row] = result
            return self.add_noise(batch, members)

        return run

    def stored(self, members: Ints) -> None:
        for member in members.tolist() if self.model.keep == "failed" else ():
            shutil.rmtree(self.folder(member), ignore_errors=True)
