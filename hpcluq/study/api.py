"""The Python entry point."""

import warnings
from collections.abc import Mapping
from contextlib import ExitStack
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hpcluq.cluster.forking import head_start
from hpcluq.study.draft import Draft, default_out, read_draft

if TYPE_CHECKING:
    import distributed
    import xarray

    from hpcluq.study.schema import Study


def run(
    study: "str | Path | Mapping[str, Any] | Study",
    out: str | Path | None = None,
    client: "distributed.Client | None" = None,
    *,
    workers: int | None = None,
    discard: bool = False,
    retry: bool = False,
    fresh: bool = False,
) -> "xarray.DataTree":
    """Run or resume a study, and return its store, read lazily.

    `study` is a TOML file, or a dict with the same keys, in which functions may stand for themselves.
    `out` defaults to results/NAME. Work runs on `client` if one is given, else on `workers` local cores.
    `discard` lets a changed study replace finished members, `retry` runs failed members again, and `fresh` runs all of
    them again. Whatever the command would print as a warning is issued as one.
    """
    with ExitStack() as stack:
        draft = read_draft(study) if isinstance(study, str | PathLike | Mapping) else study
        if not client and isinstance(draft, Draft) and draft.expects_processes:
            stack.enter_context(head_start(draft.expected_imports))  # The workers' imports then run beside ours.

        from hpcluq.engine.job import Observer
        from hpcluq.study.analyses import all_findings
        from hpcluq.study.driver import Options, execute
        from hpcluq.study.load import check_draft, load_profile
        from hpcluq.study.plan import plan_study

        options = Options(
            out=Path(out or default_out(study)),
            cluster=client or "local",
            workers=workers,
            profile=load_profile(),
            discard=discard,
            retry=retry,
            fresh=fresh,
        )
        checked = check_draft(draft) if isinstance(draft, Draft) else draft
        store = execute(plan_study(checked), options, Observer(say=_issue_warning))
    for finding in all_findings(store):
        warnings.warn(str(finding), stacklevel=2)
    return store.tree()


def _issue_warning(message: str) -> None:
    from hpcluq.engine.job import WARNING

    if message.startswith(WARNING):
        warnings.warn(message.removeprefix(WARNING), stacklevel=2)
