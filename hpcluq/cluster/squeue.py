"""This user's jobs in SLURM's queue. Nothing here needs an accounting database."""

import hashlib
import re
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from hpcluq.cluster.commands import ANSWER_SECONDS, SILENT_SECONDS, UnansweredError, ask_once, pause_since
from hpcluq.errors import RunError

CANCEL_SECONDS = 15  # How long a run that is ending waits for SLURM to clear its jobs.

# The last word tells our lines from a banner's.
FIELDS = "JobArrayID:|,State:|,exit_code:|,Partition:|,StartTime:|,Reason:|,Comment:|hpcluq"
LINE = re.compile(r"(\d+(?:_\d+)?)\|(\w+)\|(\d+)\|([^|]*)\|([^|]*)\|([^|]*)\|(.*)\|hpcluq")

SITE_FAULTS = {"BOOT_FAIL", "NODE_FAIL", "PREEMPTED"}
ENDED = SITE_FAULTS | {"CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "OUT_OF_MEMORY", "REVOKED", "TIMEOUT"}
# Why a job may be pending, where waiting will not help. PartitionNodeLimit may only mean that nodes are drained.
HOPELESS = ("PartitionTimeLimit", "PartitionConfig", "BadConstraints", "PerJob", "DependencyNeverSatisfied")


@dataclass(frozen=True)
class QueuedJob:
    """A job, or one task of an array. SLURM lists it for a few minutes after it ends."""

    id: str  # "123", or "123_4" for a task
    state: str
    exit_status: int
    partition: str
    start: str | None  # For a pending job, SLURM's estimate, if it has one.
    reason: str
    comment: str

    @property
    def task(self) -> int | None:
        """Its index in its array. A plain job has none, nor has the rest of an array that was cancelled unstarted."""
        index = self.id.partition("_")[2]
        return int(index) if index else None

    @property
    def pending(self) -> bool:
        return self.state == "PENDING"

    @property
    def ended(self) -> bool:
        return self.state in ENDED

    @property
    def hopeless(self) -> bool:
        """Whether it can never start. With several partitions, the reason is true of only one of them."""
        if not self.pending or "," in self.partition:
            return False
        return any(word in self.reason for word in HOPELESS)


def job_name(role: str, folder: Path) -> str:
    """The same for every run into one output folder, so that a run can find an earlier one's jobs."""
    digest = hashlib.sha256(bytes(folder.resolve())).hexdigest()
    return f"hpcluq-{role}-{digest[:8]}"


def look(name: str, seconds: float = ANSWER_SECONDS) -> list[QueuedJob]:
    """The jobs of that name, in hidden partitions too, with those that have lately ended. It asks once."""
    options = ["--me", "--all", "--states=all", "--array", "--noheader", f"--name={name}", f"--Format={FIELDS}"]
    printed = ask_once("squeue", *options, seconds=seconds)
    return [
        QueuedJob(
            id=job_id,
            state=state,
            exit_status=int(wait_status) >> 8,
            partition=partition,
            start=start if start[:1].isdigit() else None,
            reason=reason,
            comment=comment,
        )
        for job_id, state, wait_status, partition, start, reason, comment in LINE.findall(printed)
    ]


def watch(
    name: str, closing: threading.Event | None = None, patience: float = SILENT_SECONDS
) -> Iterator[list[QueuedJob]]:
    """The jobs of that name, again and again until `closing` is set. Errors are borne for `patience` seconds."""
    closing = closing or threading.Event()
    began = time.monotonic()
    answered = began
    while True:
        try:
            jobs = look(name)
        except RunError as error:
            if time.monotonic() - answered >= patience:
                raise UnansweredError(str(error)) from None
        else:
            yield jobs
            answered = time.monotonic()
        if closing.wait(pause_since(began)):
            return


def unended(jobs: Iterable[QueuedJob]) -> list[QueuedJob]:
    return [job for job in jobs if not job.ended]


def reasons(jobs: Iterable[QueuedJob]) -> str:
    """Why these jobs wait, in SLURM's words."""
    return ", ".join(sorted({job.reason for job in jobs}))


def cancel(jobs: Iterable[QueuedJob]) -> None:
    """Ask SLURM to end these jobs. If it does not hear, the caller sees them in the queue and asks again."""
    ids = [job.id for job in jobs if job.state != "COMPLETING"]
    if ids:
        with suppress(RunError):
            ask_once("scancel", "--quiet", *ids)


def cancel_all(name: str) -> None:
    """End the jobs of that name, and give SLURM a while to clear them."""
    deadline = time.monotonic() + CANCEL_SECONDS
    for jobs in watch(name, patience=CANCEL_SECONDS):
        if not unended(jobs) or time.monotonic() > deadline:
            return
        cancel(unended(jobs))
