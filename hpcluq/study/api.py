"""The Python entry point."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hpcluq.engine.job import Observer
from hpcluq.study.analyses import all_findings
from hpcluq.study.driver import Options, default_out, execute
from hpcluq.study.load import load_profile, load_study
from hpcluq.study.plan import plan_study
from hpcluq.study.schema import Study

if TYPE_CHECKING:
    import distributed
    import xarray


def run(
    study: str | Path | Mapping[str, Any] | Study,
    out: str | Path | None = None,
    client: "distributed.Client | None" = None,
    *,
    workers: int | None = None,
    discard: bool = False,
    retry: bool = False,
) -> "xarray.DataTree":
    """Run or resume a study, and return its store, read lazily.

    `study` is a TOML file, or a dict with the same keys, in which functions may stand for themselves.
    `out` defaults to results/NAME. Work runs on `client` if one
    is given, else on `workers` local cores. `discard` lets a changed study replace finished members, and `retry` runs
    failed members again. Whatever the command would print as a warning is issued as one.
    """
    options = Options(Path(out or default_out(study)), client or "local", workers, load_profile(), discard, retry)
    store = execute(plan_study(study if isinstance(study, Study) else load_study(study)), options, Observer())
    for finding in all_findings(store):
        warnings.warn(str(finding), stacklevel=2)
    return store.tree()
