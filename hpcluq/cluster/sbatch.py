"""Job scripts: written from templates, and submitted once."""

import math
import os
import re
import shlex
import threading
import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from hpcluq.cluster import squeue
from hpcluq.cluster.commands import SILENT_SECONDS, UnansweredError, ask_once, pause_since
from hpcluq.cluster.commands import slurm as slurm
from hpcluq.cluster.profile import Profile
from hpcluq.errors import InputError, RunError

JOBSCRIPTS = Path(__file__).parents[1] / "jobscripts"
LANDING_SECONDS = 10.0  # A busy controller may act on a request this long after its sender gave up.
REFUSALS = 3  # A refusal in words that we don't know may be a passing one.
TAIL_BYTES = 4000

# SBATCH_ACCOUNT and its like would override the script. They count only where the script is silent.
USERS_DEFAULTS = ("account", "partition", "qos", "reservation", "constraint", "wckey")
SHORT_OPTIONS = {"account": "-A", "partition": "-p", "qos": "-q", "constraint": "-C"}

JOB_ID = re.compile(r"^(?:Submitted batch job )?(\d+)(?:;\S+)?[ \t]*$", re.MULTILINE)
SUBMISSION_LIMIT = re.compile(r"MaxSubmit|GrpSubmit|submi\w+ limit|too many .*jobs", re.IGNORECASE)
OTHER_LIMIT = re.compile(r"(Assoc|QOS)(Max|Min|Grp)(?!Submit)")  # SLURM's sentence is the same for all limits.


class QueueFullError(RunError):
    """The site lets this user queue no more jobs, or not so many, for now."""


class ArrayTooLargeError(RunError):
    """The array has more tasks than the site's MaxArraySize."""


def quote(text: object) -> str:
    """One word, to the shell and to sbatch alike."""
    if "\n" in str(text):
        raise InputError(f"{str(text)!r} can't go in a job script, as it holds a line break.")
    return shlex.quote(str(text))


def render(template: str, profile: Profile, name: str, log: Path, seconds: int, **values: object) -> str:
    """A script from jobscripts/. The log's file name may use sbatch's patterns, such as %j."""
    scripts = Environment(
        loader=FileSystemLoader(JOBSCRIPTS), undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True
    )
    scripts.filters["quote"] = quote
    log_folder = str(log.parent).replace("%", "%%")
    common = {
        "profile": profile,
        "name": name,
        "log": f"{log_folder}/{log.name}",
        "minutes": math.ceil(seconds / 60),
        "partition": profile.partition,
        "folder": Path.cwd(),
    }
    return scripts.get_template(template).render(common | values)


@dataclass(frozen=True)
class Submission:
    """A script to submit once. Its job carries `token` as a comment, by which it is found if sbatch does not say."""

    script: str
    name: str
    token: str = field(default_factory=lambda: uuid.uuid4().hex)
    options: Sequence[str] = ()

    def send(self, closing: threading.Event | None = None) -> str:
        """Returns the job's id. Passing errors are borne for ten minutes, or until `closing` is set."""
        closing = closing or threading.Event()
        began = time.monotonic()
        refusals = 0
        while True:
            try:
                return self._attempt(closing)
            except (QueueFullError, ArrayTooLargeError):
                raise
            except UnansweredError:
                if time.monotonic() - began >= SILENT_SECONDS:
                    raise
            except RunError as error:
                refusals += 1
                if refusals == REFUSALS or "invalid" in str(error).lower():
                    raise
            if closing.wait(pause_since(began)):
                raise RunError("The run was stopped.")

    def _attempt(self, closing: threading.Event) -> str:
        """Call sbatch once. Unless it prints one clear id, the queue says whether the job went through."""
        command = ["sbatch", "--parsable", f"--job-name={self.name}", f"--comment={self.token}", *self.options]
        try:
            printed = ask_once(*command, script=self.script, variables=self._users_defaults())
        except RunError as error:
            _raise_if_over_a_limit(str(error))
            may_yet_land = re.search("timed out|zero bytes", str(error), re.IGNORECASE)
            job_id = self._find(LANDING_SECONDS if may_yet_land else 0, closing)
            if job_id is None:
                raise
            return job_id
        printed_ids = JOB_ID.findall(printed)
        job_id = printed_ids[0] if len(printed_ids) == 1 else self._find(0, closing)
        if job_id is None:
            _raise_if_over_a_limit(printed)
            raise RunError(f"`sbatch` queued no job. It printed: {printed}")
        return job_id

    def _find(self, seconds: float, closing: threading.Event) -> str | None:
        """The id of this submission's job, if it is in the queue or comes there within `seconds`."""
        deadline = time.monotonic() + seconds
        for jobs in squeue.watch(self.name, closing):
            for job in jobs:
                if job.comment == self.token:
                    return job.id.partition("_")[0]
            if time.monotonic() >= deadline:
                break
        return None

    def _users_defaults(self) -> dict[str, str]:
        defaults = {}
        for option in USERS_DEFAULTS:
            variable = f"SBATCH_{option.upper()}"
            spellings = (f"\n#SBATCH --{option}", f"\n#SBATCH {SHORT_OPTIONS.get(option, f'--{option}')}")
            if variable in os.environ and not any(spelling in self.script for spelling in spellings):
                defaults[variable] = os.environ[variable]
        return defaults


def _raise_if_over_a_limit(complaint: str) -> None:
    if "Invalid job array specification" in complaint:
        raise ArrayTooLargeError(complaint)
    if SUBMISSION_LIMIT.search(complaint) and not OTHER_LIMIT.search(complaint):
        raise QueueFullError(complaint)


def log_tail(path: Path, lines: int = 15) -> str:
    """The end of a log, indented."""
    try:
        with path.open("rb") as log:
            log.seek(max(path.stat().st_size - TAIL_BYTES, 0))
            tail = log.read().decode(errors="replace").splitlines()[-lines:]
    except FileNotFoundError:
        return "  (there is no log)"
    return "\n".join(f"  {line}" for line in tail) or "  (the log is empty)"
