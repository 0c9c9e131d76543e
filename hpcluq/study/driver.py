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
from hpcluq.ensemble.ensemble import holds_simulations
from hpcluq.ensemble.fresh import finish_afresh, start_afresh
from hpcluq.ensemble.rounds import ROUNDS, Rounds, plan_file
from hpcluq.ensemble.simulate import AllFailedError, Simulated
from hpcluq.ensemble.watch import Stamp, paths_in, stamp
from hpcluq.errors import InputError, RunError
from hpcluq.store.group import DamagedError, Group
from hpcluq.store.lock import own
from hpcluq.store.store import Store
from hpcluq.study.plan import Plan

PACKAGES = ("numpy", "scipy", "scikit-learn", "numba", "zarr", "distributed")
MEBIBYTE = 2**20


@dataclass(frozen=True)
class Options:
    """How to run a study. None of these changes its results."""

    out: Path
    cluster: Any = "local"  # or "allocation", "slurm", a scheduler's address, a Dask client, or an executor
    workers: int | None = None
    profile: Profile = field(default_factory=Profile)
    discard: bool = False
    retry: bool = False
    fresh: bool = False  # Whether to run every member again, once.


def execute(plan: Plan, options: Options, observer: Observer) -> Store:
    """Run or resume a study."""
    check_output(plan, options)
    files = _stamp_files(plan)
    try:
        with ExitStack() as stack:
            job = _start_job(plan, options, observer, stack)
            start_afresh(job, options.fresh)
            _prepare(plan, job)
            try:
                _run_stages(plan, job)
            except BaseException as error:
                job.stop()
                if isinstance(error, AllFailedError):
                    finish_afresh(job.store)
                raise
            finish_afresh(job.store)
    except OSError as error:
        raise RunError(f"Can't write to {options.out}: {error}. Finished work is kept; run again to resume.") from error
    except MemoryError as error:
        raise RunError(f"Out of memory: {error}. Finished work is kept; run again with more to resume.") from error
    for path, before in files.items():
        if stamp(path) != before:
            observer.warn(f"{path} was written to while the study ran. The results are for the file as it was before.")
    return job.store


def _stamp_files(plan: Plan) -> dict[Path, Stamp]:
    """The user's files that a run reads at its start. Members read those in `depends`, and watch them themselves."""
    paths = set(paths_in(plan.study.model_dump()))
    if plan.study.model:
        paths |= set(plan.study.model.watched_files())
        paths -= set(plan.study.model.depends)
    return {path: stamp(path) for path in sorted(paths) if path.is_file()}


def _start_job(plan: Plan, options: Options, observer: Observer, stack: ExitStack) -> Job:
    """Own the folder until the stack closes. Workers start with the first task."""
    lease = stack.enter_context(own(options.out))

    @cache
    def start_executor() -> Executor:
        workers = stack.enter_context(_workers(plan, options, observer))
        lease.note(dashboard=workers.dashboard, tunnel=workers.tunnel)
        if workers.dashboard:
            observer.say(f"Dashboard: {workers.dashboard}")
        if workers.tunnel:
            observer.say(f"To reach it from your own machine: {workers.tunnel}")
        return workers.executor

    return Job(
        store=Store.open_or_create(options.out, lease),
        start_executor=start_executor,
        seed=plan.study.seed,
        progress=observer.progress,
        retry=options.retry,
        workers=options.workers,
        profile=options.profile,
        exact=plan.study.exact,
        observer=observer,
        discard=options.discard,
        replaces_workers=not isinstance(options.cluster, Executor),
    )


def check_output(plan: Plan, options: Options) -> None:
    """Refuse a study that would not fit on the disk."""
    store = Store(options.out.absolute())
    needed = 0
    for ensemble in plan.ensembles:
        kept = store[ensemble.name].attributes.get("members", 0) if ensemble.is_in(store) else 0
        needed += ensemble.row_bytes * (ensemble.members - kept)
    free = shutil.disk_usage(next(path for path in store.path.parents if path.exists())).free
    if needed > free:
        raise InputError(
            f"The series need {needed / MEBIBYTE:,.0f} MiB, but {options.out} has {free / MEBIBYTE:,.0f} free."
        )


def _workers(plan: Plan, options: Options, observer: Observer) -> AbstractContextManager[Workers]:
    folder = options.out.absolute()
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

    if isinstance(options.cluster, str):
        return workers_at(options.cluster, folder, options.profile.queue_wait, observer.say)
    return workers_of(options.cluster, folder, options.profile.queue_wait, observer.say)


@contextmanager
def _local_workers(plan: Plan, count: int | None) -> Iterator[Workers]:
    with nullcontext() if plan.threads else forking(plan.imports):
        from hpcluq.cluster.local import local_workers  # The fork server does its own imports meanwhile.

        with local_workers(count, plan.threads, plan.ranks, plan.launch == "srun") as workers:
            yield workers


def guard(plan: Plan, store: Store) -> None:
    """Refuse a study that would cost any of the store's finished simulations."""
    for ensemble in plan.ensembles:
        ensemble.guard(store)
    rounds = _rounds(plan, store)
    if rounds:
        rounds.guard(store)


def _rounds(plan: Plan, store: Store) -> Rounds | None:
    """Those that the store has, whether or not the study still asks for any."""
    simulated = holds_simulations(store[ROUNDS]) or plan_file(store).exists()
    if simulated and plan.study.model and plan.inputs.predicted:
        return Rounds.of(plan.study.model, plan.inputs.predicted, plan.study.seed)
    return None


def _prepare(plan: Plan, job: Job) -> None:
    """Remove what the study no longer asks for, and record the study."""
    store = job.store
    if not job.discard:
        guard(plan, store)
    rounds = _rounds(plan, store)
    if rounds:
        rounds.prepare(job)
    for ensemble in plan.ensembles:
        ensemble.prepare(job)
        for caution in ensemble.cautions():
            job.warn(caution)
    _remove_unplanned(plan, job)
    packages = {"hpcluq": __version__} | {name: version(name) for name in PACKAGES}
    store.describe(
        {
            "study": plan.study.model_dump(mode="json"),
            "stages": plan.stage_names,
            "optional_stages": [step.name for step in plan.steps if step.optional],
            "packages": packages,
        }
    )


def _remove_unplanned(plan: Plan, job: Job) -> None:
    """Simulations stay, in case the study asks for them again, unless they are another model's and may be discarded."""
    store = job.store
    planned_before = store.attributes.get("stages", [])
    for name in store.stages():
        if name in plan.stage_names:
            continue
        kept = holds_simulations(store[name]) and not (job.discard and _is_another_models(plan, store[name]))
        if name in planned_before or not kept:
            store.remove_derived(name)
        if not kept:
            store[name].remove()


def _is_another_models(plan: Plan, group: Group) -> bool:
    predicted = plan.inputs.predicted
    return isinstance(predicted, Simulated) and not predicted.has_the_model_of(group)


def _run_stages(plan: Plan, job: Job) -> None:
    """If a stage finds an earlier one's chunk damaged, that chunk is computed again."""
    audited = set()
    while True:
        try:
            for step in plan.steps:
                step.run(job)
            return
        except DamagedError as error:
            name = error.args[0]
            if name in audited:
                raise
            audited.add(name)
            job.drain()
            job.store[name].records.audit()
            for ensemble in plan.ensembles:
                ensemble.prepare(job)
