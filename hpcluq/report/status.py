"""How far a study has come, read from its folder and SLURM's queue without disturbing a run."""

from pathlib import Path
from typing import NotRequired, TypedDict

from hpcluq.cluster import squeue
from hpcluq.cluster.sbatch import log_tail
from hpcluq.cluster.squeue import QueuedJob
from hpcluq.display.table import Table
from hpcluq.ensemble.members import Members, holds_members, planned_members
from hpcluq.ensemble.simulate import running_members
from hpcluq.errors import InputError, RunError
from hpcluq.report.console import console, show_table
from hpcluq.store.group import Group
from hpcluq.store.lock import LIVE_STATES, last_run
from hpcluq.store.store import Store
from hpcluq.study.submitted import Submitted, log_path, run_identity

SHOWN_FAILURES = 10
QUEUE_SECONDS = 15  # A person is waiting, so SLURM is asked once, and briefly.


class Progress(TypedDict):
    """Counts are of members; a stage that is not by members counts as one."""

    complete: bool
    done: int
    failed: int
    total: int | None  # None until the stage starts.
    rounds: NotRequired[int]  # that have begun, where members are added in rounds


class Failure(TypedDict):
    ensemble: str
    member: int
    reason: str


class Status(TypedDict):
    """What `hpcluq status --json` prints."""

    state: str
    complete: bool
    host: str | None
    pid: int | None
    job: str | None
    started: str | None
    waiting: str | None  # why the job has not started
    error: str | None
    dashboard: str | None
    tunnel: str | None
    stages: dict[str, Progress]
    failures: list[Failure]
    interrupted: dict[str, list[str]]  # by stage, the members that MPI ranks were running when the run was killed


def folder_status(folder: Path) -> Status:
    """Of an output folder, which has no store until its first job starts."""
    store = Store(folder.absolute())
    if Submitted.read(folder) and not store.attributes:
        return study_status(store)
    return study_status(Store.open(folder))


def study_status(store: Store) -> Status:
    run = last_run(store.folder)
    stages = {name: _progress(store[name]) for name in store.expected_stages()}
    status = Status(
        state=run.get("state", "unknown"),
        complete=bool(stages) and all(stage["complete"] for stage in stages.values()),
        host=run.get("host"),
        pid=run.get("pid"),
        job=run.get("job"),
        started=run.get("started"),
        waiting=None,
        error=run.get("error"),
        dashboard=run.get("dashboard"),
        tunnel=run.get("tunnel"),
        stages=stages,
        failures=[
            Failure(ensemble=members.name, member=member, reason=reason)
            for members in planned_members(store)
            for member, reason in sorted(members.failures().items())
        ],
        interrupted={},
    )
    if status["state"] not in LIVE_STATES:
        running = {name: running_members(store[name]) for name in stages}
        status["interrupted"] = {name: members for name, members in running.items() if members}
        _tell_of_jobs(status, store.folder)
    return status


def _progress(group: Group) -> Progress:
    complete = group.is_complete()
    blocks = group.blocks
    if not blocks:
        return Progress(complete=complete, done=int(complete), failed=0, total=1 if group.attributes else None)
    total = group.attributes["members"]
    if holds_members(group):
        members = Members(group)
        progress = Progress(complete=complete, done=members.count_done(), failed=len(members.failures()), total=total)
        if "round" in group:
            progress["rounds"] = int(group.peek("round").max())
        return progress
    done = sum(blocks[index].stop - blocks[index].start for index in group.partials())
    return Progress(complete=complete, done=done, failed=0, total=total)


def _tell_of_jobs(status: Status, folder: Path) -> None:
    """While no run has the folder, a job that is on its way, or that ended before it ran, is the later news."""
    submitted = Submitted.read(folder)
    if submitted is None:
        return
    has_run = submitted.earlier_run != run_identity(folder)
    try:
        jobs = squeue.look(squeue.job_name("study", folder), QUEUE_SECONDS)
    except (InputError, RunError) as error:
        if not has_run:
            _replace_run(status, "submitted", submitted.job)
            status["waiting"] = f"unknown, as the queue can't be read. {error}"
        return
    coming = [job for job in squeue.unended(jobs) if not _is_leaving(job, status)]
    if coming:
        job = min(coming, key=lambda job: (job.pending, int(job.id)))
        _replace_run(status, "starting" if job.state == "RUNNING" else "queued", job.id)
        status["waiting"] = _why_waiting(job) if job.pending else None
    elif not has_run:
        ending = next((f" ({job.state})" for job in jobs if job.id == submitted.job), "")
        log = log_path(folder, submitted.job)
        _replace_run(status, "failed", submitted.job)
        status["error"] = f"The job ended before the study began{ending}. {log} ends:\n{log_tail(log)}"


def _is_leaving(job: QueuedJob, status: Status) -> bool:
    """Whether this job's run has ended, though SLURM lists it still. One that was stopped may have been requeued."""
    if job.state == "COMPLETING":
        return True
    return job.id == status["job"] and job.state == "RUNNING" and status["state"] in ("done", "failed")


def _replace_run(status: Status, state: str, job_id: str) -> None:
    status.update({"state": state, "job": job_id, "host": None, "pid": None, "started": None, "error": None})


def _why_waiting(job: QueuedJob) -> str:
    if job.hopeless:
        return f"{job.reason}, so it can never start. Cancel it, and check the profile."
    if job.start:
        return f"{job.reason}; SLURM expects it to start at {job.start}"
    return job.reason


def show_status(status: Status) -> None:
    screen = console()
    screen.print(f"State: {status['state']}{_who(status)}", soft_wrap=True)
    notes = {
        "Waiting": status["waiting"],
        "Error": status["error"],
        "Dashboard": status["dashboard"],
        "Tunnel": status["tunnel"],
    }
    for label, note in notes.items():
        if note:
            screen.print(f"{label}: {note}", soft_wrap=True)
    if status["stages"]:
        rows = [_row(name, progress) for name, progress in status["stages"].items()]
        show_table(screen, Table("Stages", ["stage", "done", "failed"], rows))
    for name, members in status["interrupted"].items():
        screen.print(
            f"\nThe run ended during {name} members {', '.join(members)}. "
            "The next run isolates them, and names any that crashes.",
            soft_wrap=True,
        )
    for failure in status["failures"][:SHOWN_FAILURES]:
        screen.print(f"\n{failure['ensemble']} member {failure['member']}: {failure['reason']}", soft_wrap=True)
    unshown = len(status["failures"]) - SHOWN_FAILURES
    if unshown > 0:
        screen.print(f"\n{unshown:,} more failed; --json lists them all.")


def _who(status: Status) -> str:
    facts = []
    if status["host"]:
        facts.append(f"process {status['pid']} on {status['host']}")
    if status["job"]:
        facts.append(f"job {status['job']}")
    if status["started"]:
        facts.append(f"started {status['started']}")
    return f" ({', '.join(facts)})" if facts else ""


def _row(name: str, progress: Progress) -> list[str]:
    done = f"{progress['done']:,} of {progress['total']:,}" if progress["total"] else "waiting"
    if progress["total"] == 1 and not progress["failed"]:
        done = "yes" if progress["complete"] else "begun"
    if "rounds" in progress:
        done += f", to round {progress['rounds']}"
    return [name, done, str(progress["failed"] or "")]
