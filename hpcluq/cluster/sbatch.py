"""Job scripts, and SLURM's commands."""

import hashlib
import shlex
import subprocess
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from hpcluq.cluster.profile import Profile
from hpcluq.errors import InputError, RunError

JOBSCRIPTS = Path(__file__).parents[1] / "jobscripts"
SILENT_SECONDS = 600  # How long SLURM's controller may fail to answer.
# Why a job may be pending, where waiting will not help.
HOPELESS = "PartitionTimeLimit", "PartitionNodeLimit", "PartitionConfig", "BadConstraints", "Invalid", "PerJob"


def quote(text: Any) -> str:
    """One word, to the shell and to sbatch alike."""
    if "\n" in str(text):
        raise InputError(f"{str(text)!r} can't go in a job script, as it holds a line break.")
    return shlex.quote(str(text))


def render(template: str, profile: Profile, name: str, log: Path, seconds: int, **values: Any) -> str:
    """A script from jobscripts/. The log's file name may use sbatch's patterns, such as %j."""
    scripts = Environment(
        loader=FileSystemLoader(JOBSCRIPTS), undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True
    )
    scripts.filters["quote"] = quote
    common = {"partition": profile.partition, "folder": Path.cwd(), "minutes": -(-seconds // 60)}
    pattern = f"{str(log.parent).replace('%', '%%')}/{log.name}"
    return scripts.get_template(template).render(common | values, profile=profile, name=name, log=pattern)


def job_name(role: str, folder: Path) -> str:
    """The same for every run into one output folder, so that a run can find an earlier one's jobs."""
    return f"hpcluq-{role}-{hashlib.sha256(bytes(folder.resolve())).hexdigest()[:8]}"


def slurm(*command: str, script: str | None = None) -> str:
    try:
        done = subprocess.run(command, input=script or "", capture_output=True, text=True, timeout=120)
    except FileNotFoundError:
        raise InputError(f"There is no `{command[0]}` command here. Run this on a SLURM cluster.") from None
    except subprocess.TimeoutExpired:
        raise RunError(f"SLURM did not answer `{command[0]}` in two minutes.") from None
    if done.returncode:
        raise RunError(f"SLURM refused `{command[0]}`: {done.stderr.strip()}")
    return done.stdout.strip()


def submit(script: str) -> str:
    """Returns the job's id."""
    return slurm("sbatch", "--parsable", script=script).splitlines()[-1].partition(";")[0]


@dataclass(frozen=True)
class Queued:
    state: str
    reason: str
    comment: str

    @property
    def hopeless(self) -> bool:
        return self.state == "PENDING" and any(word in self.reason for word in HOPELESS)


def queue(name: str) -> dict[str, Queued]:
    """This user's jobs of that name that have not ended, by id. It needs no accounting database."""
    lines = slurm("squeue", "--me", "--noheader", "--array", f"--name={name}", "--format=%i|%T|%r|%k").splitlines()
    return {job: Queued(*rest) for job, *rest in (line.split("|", 3) for line in lines)}


def watch(name: str, closing: threading.Event | None = None) -> Iterator[dict[str, Queued]]:
    """The queue, again and again until `closing` is set: each second at first, and later three times a minute."""
    began = answered = time.monotonic()
    while True:
        try:
            jobs, answered = queue(name), time.monotonic()
        except RunError:
            if time.monotonic() - answered > SILENT_SECONDS:
                raise
        else:
            yield jobs
        if (closing or threading.Event()).wait(min(1 + (time.monotonic() - began) / 30, 20)):
            return


def cancel(name: str) -> None:
    """End these jobs, and give SLURM a while to clear them."""
    if jobs := queue(name):
        slurm("scancel", "--quiet", *jobs)
    deadline = time.monotonic() + 15
    while jobs and time.monotonic() < deadline:
        time.sleep(0.5)
        jobs = queue(name)


def log_tail(path: Path, lines: int = 15) -> str:
    """The end of a log, indented."""
    try:
        with path.open("rb") as log:
            log.seek(max(path.stat().st_size - 4000, 0))
            tail = log.read().decode(errors="replace").splitlines()[-lines:]
    except FileNotFoundError:
        return "  (there is no log)"
    return "\n".join(f"  {line}" for line in tail) or "  (the log is empty)"
