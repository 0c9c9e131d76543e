"""Run SLURM's commands, whatever the shell has exported, and sort their errors into passing and lasting ones."""

import os
import re
import subprocess
import time
from collections.abc import Mapping

from hpcluq.errors import InputError, RunError

ANSWER_SECONDS = 120  # sbatch itself retries for about this long when the controller is full.
SILENT_SECONDS = 600  # How long the controller may fail to answer. A restart or a fail-over takes minutes.
LONGEST_PAUSE = 20.0  # Sites ask not to be polled more often than this for long.

# What the clients print when the controller is busy, restarting or out of reach.
PASSING = re.compile(
    "timed out|unable to contact|temporarily|try again|zero bytes|standby mode|transport endpoint|"
    "connection (refused|reset|failure)|unexpected message|authentication error|error writing script",
    re.IGNORECASE,
)

# Each command takes options from variables with its own prefix, and a job passes SLURM_* on to its own srun.
OPTION_PREFIXES = ("SLURM_", "SBATCH_", "SRUN_", "SQUEUE_", "SINFO_", "SCANCEL_", "SCONTROL_")
# These say which cluster to ask, who asks, and from which job. They, and the site's MPI plug-in, are passed on.
SITE_VARIABLES = {
    "SLURM_CONF",
    "SLURM_CONF_SERVER",
    "SLURM_CLUSTERS",
    "SLURM_JWT",
    "SLURM_JOB_ID",
    "SLURM_JOBID",
    "SLURM_MPI_TYPE",
}


class UnansweredError(RunError):
    """The controller did not answer. It may have done what was asked all the same."""


def plain_environment() -> dict[str, str]:
    """This process's variables, less those that would change what a SLURM command does."""
    return {
        name: value
        for name, value in os.environ.items()
        if name in SITE_VARIABLES or not name.startswith(OPTION_PREFIXES)
    }


def ask_once(
    *command: str, script: str = "", variables: Mapping[str, str] | None = None, seconds: float = ANSWER_SECONDS
) -> str:
    """What the command prints, which may begin or end with a site's banner."""
    environment = plain_environment() | dict(variables or {})
    try:
        process = subprocess.run(
            command, input=script, capture_output=True, text=True, errors="replace", timeout=seconds, env=environment
        )
    except FileNotFoundError:
        raise InputError(f"There is no `{command[0]}` command here. Run this on a SLURM cluster.") from None
    except subprocess.TimeoutExpired:
        raise UnansweredError(f"`{command[0]}` timed out: SLURM did not answer in {seconds:g} s.") from None
    if process.returncode == 0:
        return process.stdout.strip()
    complaint = f"{process.stdout}{process.stderr}".strip()  # Some sites' filters give their reason on stdout.
    if PASSING.search(process.stderr or process.stdout):
        raise UnansweredError(f"SLURM did not answer `{command[0]}`: {complaint}")
    raise RunError(f"SLURM refused `{command[0]}`: {complaint}")


def slurm(*command: str, script: str = "", patience: float = SILENT_SECONDS) -> str:
    """Run a command that is safe to repeat, again and again for `patience` seconds while SLURM does not answer."""
    began = time.monotonic()
    while True:
        try:
            return ask_once(*command, script=script)
        except UnansweredError:
            if time.monotonic() - began >= patience:
                raise
        time.sleep(pause_since(began))


def pause_since(began: float) -> float:
    """Seconds to wait before asking SLURM again: half a second at first, and after ten minutes the longest pause."""
    return min(0.5 + (time.monotonic() - began) / 30, LONGEST_PAUSE)
