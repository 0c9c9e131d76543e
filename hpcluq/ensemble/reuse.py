"""The folders that earlier runs left for a program's ensemble: which can be reused, and which are in the way."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from hpcluq.ensemble.ensemble import Loss
from hpcluq.ensemble.folders import SET_ASIDE, Outcome, member_folders, remove_member_folder
from hpcluq.ensemble.member import ProgramRecipe, is_missing_output
from hpcluq.models.programs.output import Output
from hpcluq.numerics.arrays import Floats, Ints, Mask
from hpcluq.store.files import remove_folder


@dataclass(frozen=True)
class KeptFolders:
    recipe: ProgramRecipe
    parameters: Floats  # (member, parameter)

    def _outcome(self, member: int) -> Outcome | None:
        """If the folder is of this study's member."""
        if member >= len(self.parameters):
            return None
        return self.recipe.outcome(member, self.parameters[member])

    def _ours(self, members: list[int] | None = None) -> Iterator[tuple[int, Outcome]]:
        """The outcomes of this study's members, or of some of them."""
        present = [member for member, _ in member_folders(self.recipe.root)]
        if members is not None:
            present = sorted(set(present) & set(members))
        for member in present:
            outcome = self._outcome(member)
            if outcome:
                yield member, outcome

    def count_finished(self) -> int:
        return sum(not outcome.failure for _, outcome in self._ours())

    def loss_on_reading_again(self, members: Ints, cause: str) -> Loss:
        """Which of these stored members would not come back from their folders. Each is tried."""
        count = 0
        remark = ""
        for member in members.tolist():
            if not self._outcome(member):
                count += 1
                continue
            result = self.recipe.read(member)
            if isinstance(result, str):
                count += 1
                first_line = result.partition("\n")[0]
                remark = remark or f"; and member {member} can't be read again: {first_line}"
        return Loss(count, cause + remark)

    def loss_on_running(self, to_run: Mask) -> Loss:
        """Which of the members to run would take the place of another study's readable output."""
        in_the_way = [
            folder
            for member, folder in member_folders(self.recipe.root)
            if member < len(to_run) and to_run[member] and self._is_anothers_output(member, folder)
        ]
        example = in_the_way[0] if in_the_way else ""
        return Loss(len(in_the_way), f"folders such as {example} were run with other files or parameters")

    def _is_anothers_output(self, member: int, folder: Path) -> bool:
        outcome = Outcome.read(folder)
        if not outcome or outcome.failure or self._outcome(member):
            return False
        return isinstance(self.recipe.read(member), Output)

    def adopt_older(self) -> None:
        """Give older folders today's key, which survives an edit that can't alter them."""
        for member, outcome in self._ours():
            if outcome.key == self.recipe.former_key:
                self.recipe.record(member, self.parameters[member], outcome.failure, outcome.seconds)

    def remove_outdated(self) -> None:
        """Remove the folders of other studies. One beyond this study's last member stays if its key is the same."""
        remove_folder(self.recipe.root / SET_ASIDE)
        for member, folder in member_folders(self.recipe.root):
            outcome = Outcome.read(folder)
            if not outcome or self._outcome(member):
                continue
            if member < len(self.parameters) or outcome.key != self.recipe.key:
                remove_member_folder(folder)

    def forget_purged(self, members: list[int]) -> None:
        """A member whose output has been deleted, and that the store lacks, has nothing left to lose."""
        for member, outcome in self._ours(members):
            if self.recipe.was_purged(member, outcome):
                self.recipe.forget(member)

    def forget_failed(self, members: list[int], reading_works: bool) -> list[int]:
        """Let the programs that failed be run again. Returns the members that failed only in being read.

        A program that left no output has failed, whatever its status, if `reading_works` for other members. Any other
        fault may be the study's, and is no reason to spend the run again.
        """
        unreadable = []
        for member, outcome in self._ours(members):
            result = self.recipe.read(member, outcome.failure)
            if outcome.failure or (reading_works and is_missing_output(result)):
                self.recipe.forget(member)
            elif isinstance(result, str):
                unreadable.append(member)
        return unreadable
