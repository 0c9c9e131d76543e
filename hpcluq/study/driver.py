"""Carry out a plan: open the store, start workers when there is work, and run the stages in order."""

from concurrent.futures import Executor
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from hpcluq import __version__
from hpcluq.cluster.local import local_client
from hpcluq.errors import RunError
from hpcluq.stages.job import Job, Progress
from hpcluq.store.group import DamagedError
from hpcluq.store.store import Store
from hpcluq.study.plan import Plan

PACKAGES = "numpy", "scipy", "scikit-learn", "numba", "zarr", "distributed"


@dataclass(frozen=True)
class Options:
    """How to run a study. None of these changes its results."""

    out: Path
    workers: int | None = None
    client: Any = None
    discard: bool = False
    retry: bool = False


def default_out(study: Any) -> Path:
    return Path("results") / (Path(study).stem if isinstance(study, str | Path) else "study")


def execute(plan: Plan, options: Options, progress: Progress) -> Store:
    try:
        with ExitStack() as stack:
            store = Store.open_or_create(options.out)
            if not options.discard:
                for ensemble in plan.ensembles:
                    ensemble.guard(store)
            _describe(store, plan)

            @cache
            def start_executor() -> Executor:
                client = options.client or stack.enter_context(local_client(options.workers, plan.threads))
                return client.get_executor(pure=False)

            _run_stages(plan, Job(store, start_executor, plan.study.seed, progress, options.retry))
            return store
    except OSError as error:
        raise RunError(f"Can't write to {options.out}: {error}. Finished work is kept; run again to resume.") from error


def _describe(store: Store, plan: Plan) -> None:
    """Record the study, and remove analysis that it no longer asks for."""
    for name, attributes in store.stages().items():
        if name not in plan.steps:
            store.remove_derived(name)
            if attributes["inputs"]:
                store[name].remove()
    packages = {"hpcluq": __version__} | {name: version(name) for name in PACKAGES}
    store.describe({"study": plan.study.model_dump(mode="json"), "stages": list(plan.steps), "packages": packages})


def _run_stages(plan: Plan, job: Job) -> None:
    """If a stage finds an earlier one's chunk damaged, that chunk is computed again."""
    audited = set()
    while True:
        try:
            for step in plan.steps.values():
                step(job)
            return
        except DamagedError as error:
            if (name := error.args[0]) in audited:
                raise
            audited.add(name)
            job.store[name].records.audit()
