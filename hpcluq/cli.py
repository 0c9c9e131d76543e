"""The `hpcluq` command. Each subcommand imports what it needs only when it runs, so that --help is instant."""

import gc
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from hpcluq.errors import InputError, RunError

app = typer.Typer(
    help="Run ensembles, and find the parameter distribution that explains noisy time series.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

StudyFile = Annotated[Path, typer.Argument(metavar="STUDY", help="The study file.")]
Folder = Annotated[Path, typer.Argument(metavar="DIR", help="A study's output folder.")]
Out = Annotated[Path | None, typer.Option(metavar="DIR", help="The output folder. Default: results/NAME.")]
Overrides = Annotated[list[str], typer.Option("--set", metavar="KEY=VALUE", help="Override a key of the study.")]
Workers = Annotated[int | None, typer.Option(min=1, max=100_000, metavar="N", help="Default: one for each core.")]
Report = Annotated[bool, typer.Option(help="Write DIR/report.html.")]
Discard = Annotated[bool, typer.Option("--discard", help="Let a changed study replace finished members.")]
Retry = Annotated[bool, typer.Option("--retry", help="Run failed members again.")]


@contextmanager
def _command() -> Iterator[None]:
    """Show the user's errors as messages, with their exit status."""
    for variable in "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS":
        os.environ.setdefault(variable, "1")
    # The first seconds go to imports, whose objects all last. Scanning them, then and at exit, costs a third of a run.
    gc.disable()
    collect_later = threading.Timer(3.0, gc.enable)
    collect_later.daemon = True
    collect_later.start()
    try:
        yield
    except (InputError, RunError) as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(2 if isinstance(error, InputError) else 1) from None
    finally:
        gc.freeze()


@app.command()
def run(
    study: StudyFile,
    out: Out = None,
    overrides: Overrides = [],  # noqa: B006
    workers: Workers = None,
    report: Report = True,
    discard: Discard = False,
    retry: Retry = False,
) -> None:
    """Run a study, or resume it."""
    with _command():
        from hpcluq.report.terminal import progress_bars, show_summary
        from hpcluq.study.driver import Options, default_out, execute
        from hpcluq.study.load import load_study
        from hpcluq.study.plan import plan_study

        plan = plan_study(load_study(study, overrides))
        with progress_bars() as progress:
            store = execute(plan, Options(out or default_out(study), workers, None, discard, retry), progress)
        show_summary(store)
        if report:
            write_report(store.folder)


@app.command("report")
def write_report(folder: Folder) -> None:
    """Write a study's report again."""
    with _command():
        from hpcluq.report.page import write_page
        from hpcluq.store.store import Store

        typer.echo(f"Report: {write_page(Store.open(folder))}")


@app.command()
def init(name: Annotated[str, typer.Argument(help="Such as oscillator, selkov or predator_prey.")]) -> None:
    """Copy a shipped study into the current folder."""
    with _command():
        from hpcluq.study.shipped import copy_study

        files = copy_study(name, Path())
        typer.echo(f"Wrote {', '.join(map(str, files))}. Next: hpcluq run {files[0]}")
