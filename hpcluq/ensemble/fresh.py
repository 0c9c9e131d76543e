"""Fresh runs of a study that has not changed. The request acts once, so a job that carries it can be requeued."""

import os
from pathlib import Path

from hpcluq.engine.job import Job
from hpcluq.ensemble.recipe import ENSEMBLES
from hpcluq.ensemble.rounds import plan_file
from hpcluq.ensemble.shared import SHARED_FOLDER
from hpcluq.ensemble.simulate import MEMBERS_FOLDER
from hpcluq.store.files import read_json, remove_folder, write_json
from hpcluq.store.store import Store


def _note(store: Store) -> Path:
    """It has the last request's state (clearing, running or done), and its SLURM job."""
    return store.folder / "run/fresh.json"


def start_afresh(job: Job, asked: bool) -> None:
    """Remove every member and all results if that is asked for the first time, or was begun and interrupted."""
    last = read_json(_note(job.store)) or {"state": "done", "job": None}
    slurm_job = os.environ.get("SLURM_JOB_ID")
    requeued = slurm_job is not None and slurm_job == last["job"] and "SLURM_RESTART_COUNT" in os.environ
    continues = "study" in job.store.attributes and (last["state"] == "running" or requeued)
    if last["state"] == "clearing" or (asked and not continues):
        write_json(_note(job.store), {"state": "clearing", "job": slurm_job})
        _clear(job)
        write_json(_note(job.store), {"state": "running", "job": slurm_job})
    elif asked:
        job.warn(
            "--fresh has acted already, so this run resumes from there. "
            f"To start over once more before the study has finished, delete {job.store.folder}."
        )


def finish_afresh(store: Store) -> None:
    """The study is done, so the next request is a new one."""
    last = read_json(_note(store))
    if last:
        write_json(_note(store), last | {"state": "done"})


def _clear(job: Job) -> None:
    store = job.store
    for name in store.stages():
        job.touch(name)
        store[name].remove()
    plan_file(store).unlink(missing_ok=True)
    for name in (*ENSEMBLES, SHARED_FOLDER):
        remove_folder(store.folder / MEMBERS_FOLDER / name)
