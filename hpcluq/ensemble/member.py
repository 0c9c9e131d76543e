"""One member of a program's ensemble: running its program, and reading its output.

These are separate steps. A folder whose outcome matches the study is read, and never run. So output is safe from the
moment that its program ends, and can be read again in another way.
"""

import os
import shutil
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hpcluq.cluster.sbatch import log_tail
from hpcluq.ensemble.block import BLOCK_SECONDS
from hpcluq.ensemble.folders import Outcome, files_in, make_empty, remove_member_folder
from hpcluq.ensemble.recipe import DISK_FULL, Recipe, Runner, disk_full_error, member_seeds, next_batch_size
from hpcluq.ensemble.shared import SHARED_FOLDER, SharedFiles
from hpcluq.errors import InputError
from hpcluq.models.base import MemberError, describe
from hpcluq.models.batch import Batch
from hpcluq.models.programs.output import Output, on_times
from hpcluq.models.programs.processes import STDERR, STDOUT, run_program
from hpcluq.models.programs.program import OUTCOME, Program
from hpcluq.numerics.arrays import Floats, Ints
from hpcluq.store.lock import Lease

LOG_LINES = 6  # of a log's end, in a member's reason for failing
ENDING_SECONDS = 3.0  # SLURM sends SIGTERM to all of a job's processes within this time.
NEARLY_FULL_BYTES = 64 * 2**20  # A program that fills a disk may free this much as it ends, and be unable to log why.
MISSING_OUTPUT = ("it wrote no", "FileNotFoundError")  # How a reason starts if there is nothing to read.
LATE_OUTPUT = (*MISSING_OUTPUT, "its output is short", "its output is empty")
LOOK_SECONDS = 0.5  # between looks for late output


@dataclass(frozen=True, kw_only=True)
class ProgramRecipe(Recipe):
    model: Program
    former_key: str | None  # what older folders have in place of `key`
    lease: Lease | None = None
    times: Floats | None = None  # None until the first members have shown them.
    channels: int = 0

    @property
    def shape(self) -> tuple[int, int]:
        assert self.times is not None
        return len(self.times), self.channels

    @property
    def shared(self) -> SharedFiles:
        return SharedFiles(self.model, self.root.parent / SHARED_FOLDER)

    def named(self, member: int, parameters: Floats) -> dict[str, float]:
        """A member's parameters as its templates see them, whole numbers as such."""
        values = dict(zip(self.names, parameters.tolist(), strict=True))
        for name, column in self.whole_numbers(parameters[None], np.array([member])).items():
            values[name] = column.item()
        return values

    def outcome(self, member: int, parameters: Floats) -> Outcome | None:
        """What the member's last run left, if that was a run of this study."""
        outcome = Outcome.read(self.folder(member))
        if outcome is None:
            return None
        if outcome.key == self.key and outcome.parameters == self.named(member, parameters):
            return outcome
        if outcome.key == self.former_key and outcome.parameters == parameters.tolist():
            return outcome
        return None

    def record(self, member: int, parameters: Floats, failure: str | None, seconds: float = 0.0) -> None:
        folder = self.folder(member)
        Outcome(self.key, self.named(member, parameters), failure, seconds, files_in(folder)).write(folder)

    def forget(self, member: int) -> None:
        """The member's program will be run again."""
        (self.folder(member) / OUTCOME).unlink(missing_ok=True)

    def was_purged(self, member: int, outcome: Outcome) -> bool:
        """Whether the program wrote the file that reading needs, and that has been deleted since."""
        deleted = outcome.deleted_files(self.folder(member))
        if not deleted or outcome.failure:
            return False
        reason = self.read(member)
        return is_missing_output(reason) and any(Path(name).name in str(reason).partition("\n")[0] for name in deleted)

    def output(self, member: int, parameters: Floats) -> Output | str:
        """The member's output, or why it has none. Its program is run if it has not been."""
        return self.outputs({member: parameters})[0]

    def outputs(self, members: Mapping[int, Floats], seconds: float = np.inf) -> list[Output | str]:
        """Those of the first members, as many as start within these seconds.

        Each step is taken for all the members in turn, as a program evicts our code from the CPU's caches.
        """
        outcomes = {member: self.outcome(member, parameters) for member, parameters in members.items()}
        waiting = [member for member, outcome in outcomes.items() if outcome is None]
        seeds = dict(zip(waiting, member_seeds(np.array(waiting), self.seed, self.ensemble).tolist(), strict=True))
        commands = {member: self._lay_out(member, members[member], seeds[member]) for member in waiting}
        deadline = time.monotonic() + seconds
        failures = {}
        for member, outcome in outcomes.items():
            if outcome:
                failures[member] = outcome.failure
            elif failures and time.monotonic() > deadline:
                break
            else:
                failures[member] = self._attempt(member, members[member], seeds[member], commands[member])
        results = {member: self.read(member, failure) for member, failure in failures.items()}
        for member in results.keys() & commands.keys():
            self._stop_if_disk_is_full(member, results[member])
        return list(results.values())

    def _lay_out(self, member: int, parameters: Floats, seed: int) -> list[str] | str:
        """Give the member a fresh folder. Returns its command, or why it has none."""
        folder = self.folder(member)
        make_empty(folder)
        self.shared.place(folder)
        values = self.model.template_values(self.named(member, parameters), member, self.ensemble, seed)
        try:
            return self.model.lay_out(folder, values)
        except (ArithmeticError, InputError) as error:
            return f"its templates can't be rendered: {error}"

    def _attempt(self, member: int, parameters: Floats, seed: int, command: list[str] | str) -> str | None:
        """Run the program until it exits with status 0, or has no retries left. Returns why it failed, or None."""
        for attempt in range(self.model.retries + 1):
            if attempt:
                command = self._lay_out(member, parameters, seed)
            began = time.monotonic()
            failure = command if isinstance(command, str) else self._run(member, command)
            if not failure:
                break
            self._stop_if_disk_is_full(member, self.read(member, failure))
        self.record(member, parameters, failure, time.monotonic() - began)
        return failure

    def _run(self, member: int, command: list[str]) -> str | None:
        folder = self.folder(member)
        stopping = self.lease.stopping if self.lease else lambda: False
        failure = run_program(command, folder, self.model.timeout, stopping, self.model.starter.environment())
        self.check_inputs()
        self.shared.check()
        if not failure:
            self._await_output(member)
            return None
        if failure.endswith(("SIGTERM", "status 143")):
            # SLURM may be ending this whole job, which is not the member's fault. If so, we go too.
            time.sleep(ENDING_SECONDS)
        cause = self.model.explain(folder)
        return f"{failure}: {cause}" if cause else failure

    def _await_output(self, member: int) -> None:
        """What was written on another node may show here late, or in part."""
        deadline = time.monotonic() + self.model.starter.file_wait()
        while time.monotonic() < deadline:
            os.listdir(self.folder(member))  # noqa: PTH208  # This makes NFS look again.
            result = self.read(member)
            if isinstance(result, Output) or not result.startswith(LATE_OUTPUT):
                return
            time.sleep(LOOK_SECONDS)

    def _stop_if_disk_is_full(self, member: int, result: Output | str) -> None:
        """Call when a program has just run. With no room to write, it may fail, or leave half of its output."""
        if isinstance(result, Output):
            return
        disk = shutil.disk_usage(self.root)
        if disk.free < min(NEARLY_FULL_BYTES, disk.total / 3) or any(sign in result for sign in DISK_FULL):
            self.forget(member)
            raise disk_full_error(member, result)

    def read(self, member: int, failure: str | None = None) -> Output | str:
        """The output in a member's folder, or else why there is none. `failure` is its program's."""
        folder = self.folder(member)
        if not failure:
            try:
                return self._checked(self.model.read(folder))
            except Exception as error:
                failure = describe(error).replace(f"{folder}/", "")
        for log in (folder / STDERR, folder / STDOUT):
            if log.exists() and log.stat().st_size:
                return f"{failure}\n{log} ends:\n{log_tail(log, LOG_LINES)}"
        return f"{failure}\nSee {folder}"

    def _checked(self, output: Output) -> Output:
        if self.channels not in (0, len(output.channels)):
            raise MemberError(f"its output has {len(output.channels)} channels, not {self.channels}")
        return on_times(output, self.times, interpolate=self.model.times is not None)

    def load(self) -> Runner:
        size = 1

        def run(parameters: Floats, members: Ints) -> Batch:
            nonlocal size
            began = time.monotonic()
            results = self.outputs(dict(zip(members[:size].tolist(), parameters, strict=False)), BLOCK_SECONDS)
            size = next_batch_size(len(results), time.monotonic() - began)
            batch = Batch(np.full((len(results), *self.shape), np.nan), {})
            for row, result in enumerate(results):
                if isinstance(result, Output):
                    batch.series[row] = result.series
                else:
                    batch.failures[row] = result
            return self.add_noise(batch, members[: len(results)])

        return run

    def stored(self, members: Ints) -> None:
        if self.model.keep == "failed":
            for member in members.tolist():
                with suppress(OSError):
                    remove_member_folder(self.folder(member))


def is_missing_output(result: Output | str) -> bool:
    return isinstance(result, str) and result.startswith(MISSING_OUTPUT)
