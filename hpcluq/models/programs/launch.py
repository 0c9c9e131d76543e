"""How a member's program is started: the words before its command, and its environment.

MPI launchers assume that they have the machine, or the SLURM job, to themselves. Ours run side by side.
"""

import os
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

from hpcluq.cluster.allocation import STEP_PREFIXES, cpus_by_node, inside_a_step
from hpcluq.models.programs.templates import Words

Launch = Literal["worker", "srun", "jobs"]

NFS_SECONDS = 60  # How long NFS, as usually mounted, may hide a file that another node has written.
QUESTION_SECONDS = 60  # For a launcher to say what it is.

# A process that has one of these is an MPI rank. The others place it in its MPI job, and would confuse a new one.
RANK_NUMBERS = ("PMI_RANK", "PMIX_RANK", "OMPI_COMM_WORLD_RANK")
RANK_PREFIXES = ("PMI", "HYDRA", "OMPI_", "MPIR_CVAR_CH3_INTERFACE", "MPI_LOCAL")

# An mpiexec that sees one of these takes the whole job as its own, and starts its ranks through srun.
JOB_VARIABLES = (
    "SLURM_JOBID",
    "SLURM_JOB_ID",
    "SLURM_NODELIST",
    "SLURM_JOB_NODELIST",
    "HYDRA_BOOTSTRAP",
    "HYDRA_LAUNCHER_EXTRA_ARGS",
    "I_MPI_HYDRA_BOOTSTRAP",
    "I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS",
)

# These libraries would pin every member's first rank to core 0. Unpinned, the kernel gives each rank a free core.
UNPINNED = {
    "OMPI_MCA_hwloc_base_binding_policy": "none",  # Open MPI 4
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_hwloc_default_binding_policy": "none",  # Open MPI 5
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "I_MPI_PIN": "0",
    "MV2_ENABLE_AFFINITY": "0",
}

# srun's plug-in, by a word in `mpiexec --version`. With the wrong one, each rank runs alone and says nothing.
PLUG_INS = {"Open MPI": "pmix", "OpenRTE": "pmix", "--with-pmix": "pmix", "HYDRA": "pmi2", "Intel(R) MPI": "pmi2"}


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
        words = shlex.split(self.command) if self.command else self._default_words()
        if self.launch == "worker" and words and Path(words[0]).name.startswith(("mpiexec", "mpirun")):
            words = [*_hide_the_job(), *words]
        return Words([*words, "-n", str(self.ranks)])

    def _default_words(self) -> list[str]:
        if self.launch == "worker":
            return [_mpiexec()]
        if self.launch == "jobs":
            return ["srun", "--kill-on-bad-exit=1"]
        # Left to itself, srun spreads every step over all the job's nodes.
        most_nodes = min(self.ranks, len(cpus_by_node()) or self.ranks)
        return ["srun", "--exact", "--kill-on-bad-exit=1", f"--nodes=1-{most_nodes}", "--distribution=block,pack"]

    def around(self, command: list[str]) -> list[str]:
        """The command for a script that does not call the launcher itself."""
        if self.launch == "srun" or self.ranks > 1:
            return [*self.words(), *command]
        return command

    def environment(self) -> dict[str, str] | None:
        """The member's variables, or None if they are this process's. Call it in the thread that starts the member."""
        in_a_rank = any(name in os.environ for name in RANK_NUMBERS)
        if self.launch == "worker" and self.ranks == 1 and not in_a_rank:
            return None  # Copying them would slow a quick program.
        variables = dict(os.environ)
        if in_a_rank:
            variables = _without_rank(variables)
            _widen_affinity(self.ranks)
        if self.launch != "worker" or "SLURM_JOB_ID" in variables:
            variables = self._for_steps(variables)
        if self.launch == "worker" and self.ranks > 1:
            variables = UNPINNED | variables
        return variables

    def _for_steps(self, variables: dict[str, str]) -> dict[str, str]:
        """Let srun start this member beside the others, whether the default launcher calls it or the user's own."""
        variables = {name: value for name, value in variables.items() if not name.startswith(STEP_PREFIXES)}
        variables.pop("SLURM_MEM_PER_NODE", None)  # Each step would reserve all the job's memory.
        variables.pop("SLURM_NTASKS_PER_NODE", None)
        variables["SLURM_EXPORT_ENV"] = "ALL"
        if inside_a_step():
            variables["SLURM_OVERLAP"] = "1"  # Otherwise it would wait for ever for the cores of the step around it.
        if self.ranks > 1 and "SLURM_MPI_TYPE" not in variables:
            plug_in = _srun_plug_in(_mpiexec())
            if plug_in:
                variables["SLURM_MPI_TYPE"] = plug_in
        return variables

    def file_wait(self) -> float:
        """The seconds that a member's output may take to show here, as it may have been written on another node."""
        if self.launch != "srun":
            return 0
        only_this_node = os.environ.get("SLURM_JOB_NODELIST", "") == os.environ.get("SLURMD_NODENAME")
        return 0 if only_this_node else NFS_SECONDS


def _mpiexec() -> str:
    """The one on the PATH, or else the one that an MPI wheel has put beside this Python."""
    if shutil.which("mpiexec"):
        return "mpiexec"
    return shutil.which("mpiexec", path=Path(sys.executable).parent) or "mpiexec"


def _hide_the_job() -> list[str]:
    """Words that keep mpiexec on this worker's node. The rest of the member's script still sees the job."""
    if "SLURM_JOB_ID" not in os.environ:
        return []
    words = ["env"]
    for name in JOB_VARIABLES:
        if name in os.environ:
            words += ["-u", name]
    return words


def _without_rank(variables: dict[str, str]) -> dict[str, str]:
    """Open MPI's leave to run as root is kept."""
    return {name: value for name, value in variables.items() if not name.startswith(RANK_PREFIXES) or "_ALLOW_" in name}


def _widen_affinity(ranks: int) -> None:
    """A worker that is a rank may be pinned to one core, which all its member's ranks would inherit."""
    if hasattr(os, "sched_getaffinity") and len(os.sched_getaffinity(0)) < ranks:
        os.sched_setaffinity(0, os.sched_getaffinity(0) | os.sched_getaffinity(os.getppid()))


@cache
def _srun_plug_in(mpiexec: str) -> str | None:
    """The one that this MPI library speaks, if SLURM has it. Otherwise the site's default must do."""
    version = _printed_by(mpiexec, "--version")
    plug_in = next((plug_in for word, plug_in in PLUG_INS.items() if word in version), None)
    if plug_in and plug_in in _printed_by("srun", "--mpi=list"):
        return plug_in
    return None


def _printed_by(*command: str) -> str:
    try:
        process = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=QUESTION_SECONDS)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return process.stdout + process.stderr
