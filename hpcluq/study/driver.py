"""Carry out a plan: own the store, start workers when there is work, and run the stages in order."""

import shutil
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from hpcluq import __version__
from hpcluq.cluster.forking import forking
from hpcluq.cluster.profile import Profile
from hpcluq.cluster.workers import Workers
from hpcluq.engine.job import Job, Observer
from hpcluq.ensemble.members import holds_members
from hpcluq.errors import InputError, RunError
from hpcluq.store.group import DamagedError
from hpcluq.store.lock import own
from hpcluq.store.store import Store
from hpcluq.study.plan import Plan

PACKAGES = "numpy", "scipy", "scikit-learn", "numba", "zarr", "distributed"


@dataclass(frozen=True)
class Options:
    """How to run a study. None of these changes its results."""

    out: Path
    cluster: Any = "local"  # or "allocation", "slurm", a scheduler's address, a Dask client, or an executor
    workers: int | None = None
    profile: Profile = field(default_factory=Profile)
    discard: bool = False
    retry: bool = False


def default_out(study: Any) -> Path:
    return Path("results") / (Path(study).stem if isinstance(study, str | Path) else "study")


def execute(plan: Plan, options: Options, observer: Observer) -> Store:
    check_output(plan, options)
    try:
        with ExitStack() as stack:
            lease = stack.enter_context(own(options.out))
            store = Store.open_or_create(options.out, lease)

            @cache
            def start_executor() -> Executor:
                workers = stack.enter_context(_workers(plan, options, observer))
                lease.note(dashboard=workers.dashboard, tunnel=workers.tunnel)
                if workers.dashboard:
                    observer.say(f"Dashboard: {workers.dashboard}")
                if workers.tunnel:
                    observer.say(f"To reach it from your own machine: {workers.tunnel}")
                return workers.executor

            job = Job(
                store,
                start_executor,
                plan.study.seed,
                observer.progress,
                options.retry,
                options.workers,
                options.profile,
                plan.study.exact,
                observer,
            )
            _prepare(plan, job, options.discard)
            try:
                _run_stages(plan, job)
            except BaseException:
                job.stop()
                raise
            return store
    except OSError as error:
        raise RunError(f"Can't write to {options.out}: {error}. Finished work is kept; run again to resume.") from error


def check_output(plan: Plan, options: Options) -> None:
    """Refuse a study that would not fit on the disk."""
    store = Store(options.out.absolute())
    needed = sum(
        one.row_bytes * (one.members - (store[one.name].attributes.get("members", 0) if one.stage.is_in(store) else 0))
        for one in plan.ensembles
    )
    free = shutil.disk_usage(next(path for path in store.path.parents if path.exists())).free
    if needed > free:
        raise InputError(f"The series need {needed / 2**20:,.0f} MiB, but {options.out} has {free / 2**20:,.0f} free.")


def _workers(plan: Plan, options: Options, observer: Observer) -> AbstractContextManager[Workers]:
    folder, wait = options.out.absolute(), options.profile.queue_wait
    match options.cluster:
        case Executor():
            return nullcontext(Workers(options.cluster))
        case "local":
            return _local_workers(plan, None if plan.launch == "jobs" else options.workers)
        case "allocation" if plan.launch != "worker":
            return _local_workers(plan, None if plan.launch == "jobs" else options.workers)
        case "allocation":
            from hpcluq.cluster.held_nodes import allocation_workers

            return allocation_workers(options.workers, plan.ranks, options.profile, folder, observer.say)
        case "slurm":
            from hpcluq.cluster.slurm import slurm_workers

            return slurm_workers(options.workers, plan.ranks, options.profile, folder, observer.say)
    from hpcluq.cluster.remote import workers_at, workers_of

    return (workers_at if isinstance(options.cluster, str) else workers_of)(options.cluster, folder, wait, observer.say)


@contextmanager
def _local_workers(plan: Plan, count: int | None) -> Iterator[Workers]:
    with nullcontext() if plan.threads else forking(plan.imports):
        from hpcluq.cluster.local import local_workers  # The fork server does its own imports meanwhile.

        with local_workers(count, plan.threads, plan.ranks, plan.launch == "srun") as workers:
            yield workers


def _prepare(plan: Plan, job: Job, discard: bool) -> None:
    """Remove what the study no longer asks for, and record the study."""
    store = job.store
    for ensemble in () if discard else plan.ensembles:
        ensemble.guard(store)
    for ensemble in plan.ensembles:
        ensemble.prepare(job)
    for name in store.stages():
        if name not in plan.stage_names:
            store.remove_derived(name)
            if not holds_members(store[name]):
                store[name].remove()
    packages = {"hpcluq": __version__} | {name: version(name) for name in PACKAGES}
    store.describe(
        {
            "study": plan.study.model_dump(mode="json"),
            "stages": plan.stage_names,
            "optional_stages": [step.name for step in plan.steps if step.optional],
            "packages": packages,
        }
    )


def _run_stages(plan: Plan, job: Job) -> None:
    """If a stage finds an earlier one's chunk damaged, that chunk is computed again."""
    audited = set()
    while True:
        try:
            for step in plan.steps:
                step.run(job)
            return
        except DamagedError as error:
            if (name := error.args[0]) in audited:
                raise
            audited.add(name)
            job.drain()
            job.store[name].records.audit()
            for ensemble in plan.ensembles:
                ensemble.prepare(job)
