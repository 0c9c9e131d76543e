"""How a member's program is started: the words before its command, and its environment."""

import os
import shlex
from dataclasses import dataclass
from typing import Literal

from hpcluq.models.programs.templates import Words

Launch = Literal["worker", "srun", "jobs"]

DEFAULT_COMMANDS = {
    "worker": "mpiexec",
    "srun": "srun --exact --kill-on-bad-exit=1",
    "jobs": "srun --kill-on-bad-exit=1",
}
RANK_NUMBERS = ("PMI_RANK", "PMIX_RANK", "OMPI_COMM_WORLD_RANK")
RANK_PREFIXES = ("PMI", "HYDRA", "OMPI_", "MPIR_CVAR_CH3_INTERFACE", "MPI_LOCAL")


@dataclass(frozen=True)
class Launcher:
    """Starts the ranks of a member, where the model's `launch` key says."""

    launch: Launch
    ranks: int
    command: str | None = None  # The user's own, in place of the default.

    def words(self) -> Words:
        """What a template sees as `launcher`."""
        if self.launch == "worker" and self.ranks == 1:
            return Words()
        command = self.command or DEFAULT_COMMANDS[self.launch]
        return Words([*shlex.split(command), "-n", str(self.ranks)])

    def around(self, command: list[str]) -> list[str]:
        """The command for a script that does not call the launcher itself."""
        if self.launch == "srun" or self.ranks > 1:
            return [*self.words(), *command]
        return command

    def environment(self) -> dict[str, str] | None:
        """The member's variables, or None if they are this process's.

        An MPI program can't start while it inherits a rank's place in another MPI job.
        """
        if not any(name in os.environ for name in RANK_NUMBERS):
            return None
        return {
            name: value for name, value in os.environ.items() if not name.startswith(RANK_PREFIXES) or "_ALLOW_" in name
        }
