"""The `hpcluq` command. Each subcommand imports what it needs only when it runs, so that --help is instant."""

import gc
import json
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from hpcluq.cluster.threads import ONE_THREAD
from hpcluq.cluster.uninterrupted import STOP_SIGNALS
from hpcluq.errors import InputError, OutOfTime, RunError
from hpcluq.study.draft import default_out, read_draft

IMPORT_SECONDS = 3.0  # By then a run has done its imports.

app = typer.Typer(
    help="Run ensembles to invert noisy time series, choose experiments, and find transport in movies.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _output_folder(path: Path) -> Path:
    """A study file stands for its default output folder."""
    if path.suffix == ".toml" and path.is_file():
        return default_out(path)
    return path


StudyFile = Annotated[Path, typer.Argument(metavar="STUDY", help="The study file.")]
Folder = Annotated[
    Path, typer.Argument(metavar="DIR", callback=_output_folder, help="A study's output folder, or the study file.")
]
Out = Annotated[Path | None, typer.Option(metavar="DIR", help="The output folder. Default: results/NAME.")]
Overrides = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Override a key of the study.")]
Workers = Annotated[int | None, typer.Option(min=1, max=100_000, metavar="N", help="How many members run at once.")]
Site = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Site settings, or a shipped site. Default: ~/.config/hpcluq/profile.toml."),
]
Report = Annotated[bool, typer.Option(help="Write DIR/report.html.")]
Discard = Annotated[bool, typer.Option("--discard", help="Let a changed study replace finished members.")]
Retry = Annotated[bool, typer.Option("--retry", help="Run failed members again.")]
Fresh = Annotated[bool, typer.Option("--fresh", help="Run every member again. It acts once, until the study is done.")]


@app.callback()
def _set_up() -> None:
    os.environ.update(ONE_THREAD)
    for number in STOP_SIGNALS:
        signal.signal(number, _stop)
    # The first seconds go to imports, whose objects all last. Scanning them, then and at exit, costs a third of a run.
    gc.disable()
    collect_later = threading.Timer(IMPORT_SECONDS, _collect_from_now_on)
    collect_later.daemon = True
    collect_later.start()


def _collect_from_now_on() -> None:
    gc.freeze()
    gc.enable()


class _Interrupt(KeyboardInterrupt):
    """If KeyboardInterrupt itself passes through an `exec`, as in many imports, Python exits by SIGINT regardless."""


def _stop(received: int, _: object) -> None:
    for number in STOP_SIGNALS:  # Launchers deliver a signal more than once, and the clean-up must not be cut short.
        signal.signal(number, lambda *_: None)
    raise OutOfTime if received == signal.SIGUSR1 else _Interrupt


@contextmanager
def _messages() -> Iterator[None]:
    """Show the user's errors as messages, with their exit status."""
    try:
        yield
    except (InputError, RunError) as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(2 if isinstance(error, InputError) else 1) from None
    except KeyboardInterrupt:
        typer.echo("Stopped. Finished work is kept; the same command resumes.", err=True)
        raise typer.Exit(1) from None
    finally:
        gc.freeze()


@app.command()
def run(
    study: StudyFile,
    out: Out = None,
    overrides: Overrides = None,
    cluster: Annotated[
        str, typer.Option(metavar="local|allocation|slurm|mpi|ADDRESS", help="Where the workers are.")
    ] = "local",
    workers: Workers = None,
    profile: Site = None,
    report: Report = True,
    discard: Discard = False,
    retry: Retry = False,
    fresh: Fresh = False,
) -> None:
    """Run a study, or resume it."""
    with _messages(), ExitStack() as stack:
        where: Any = cluster if ":" in cluster else cluster.lower()
        if where == "mpi":
            from hpcluq.cluster.mpi import mpi_executor

            where = stack.enter_context(mpi_executor())
            if where is None:  # This rank was a worker, and its work is done.
                return
            stack.enter_context(_messages())  # The message must be out before the ranks are ended.
        elif ":" not in where and where not in ("local", "allocation", "slurm"):
            raise InputError(
                f"--cluster must be local, allocation, slurm, mpi, or an address like tls://host:8786, not '{where}'."
            )

        from hpcluq.cluster.forking import head_start

        draft = read_draft(study, overrides or ())
        if where == "local" and draft.expects_processes:
            stack.enter_context(head_start(draft.expected_imports))  # The workers' imports then run beside ours.

        from hpcluq.report.terminal import show_summary, watching
        from hpcluq.study.driver import Options, execute
        from hpcluq.study.load import check_draft, load_profile
        from hpcluq.study.plan import plan_study

        plan = plan_study(check_draft(draft))
        options = Options(out or default_out(study), where, workers, load_profile(profile), discard, retry, fresh)
        try:
            with watching() as observer:
                store = execute(plan, options, observer)
        except RunError:
            if report:
                _report_failure(options.out)
            raise
        show_summary(store)
        if report:
            write_report(store.folder)


def _report_failure(out: Path) -> None:
    """What a failed run got as far as may show why it failed. A folder that another run owns is left alone."""
    from hpcluq.report.page import write_page
    from hpcluq.store.lock import last_run
    from hpcluq.store.store import Store

    with suppress(InputError, RunError, OSError):
        if last_run(out).get("pid") == os.getpid():
            typer.echo(f"Report so far: {write_page(Store.open(out))}", err=True)


@app.command()
def submit(
    study: StudyFile,
    out: Out = None,
    overrides: Overrides = None,
    cluster: Annotated[
        str, typer.Option(metavar="allocation|slurm|mpi|local", help="Where the job's workers are.")
    ] = "allocation",
    workers: Workers = None,
    nodes: Annotated[int | None, typer.Option(min=1, max=10_000, metavar="N", help="How many nodes to fill.")] = None,
    chain: Annotated[
        int | None, typer.Option(min=1, max=100, metavar="N", help="Queue N jobs in a row, behind any that is queued.")
    ] = None,
    profile: Site = None,
    report: Report = True,
    discard: Discard = False,
    retry: Retry = False,
    fresh: Fresh = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the script, and submit nothing.")] = False,
) -> None:
    """Hand a study to SLURM.

    It runs as one job that holds its nodes and fills them.
    """
    with _messages():
        from hpcluq.study.driver import Options
        from hpcluq.study.load import load_profile, load_study
        from hpcluq.study.plan import plan_study
        from hpcluq.study.submit import StudyJobs

        options = Options(
            out or default_out(study), cluster.lower(), workers, load_profile(profile), discard, retry, fresh
        )
        arguments = [str(study.absolute()), *(f"--set={override}" for override in overrides or ())]
        if profile:
            arguments.append(f"--profile={profile}")
        if not report:
            arguments.append("--no-report")
        jobs = StudyJobs.of(plan_study(load_study(study, overrides or ())), options, arguments, nodes, chain)
        if dry_run:
            typer.echo(jobs.script(), nl=False)
        else:
            jobs.submit(typer.echo)


@app.command()
def check(study: StudyFile, overrides: Overrides = None) -> None:
    """Validate a study, and estimate its cost.

    It shows how each file is read, tries one member, and estimates time, memory and disk.
    """
    with _messages():
        from hpcluq.report.terminal import show_estimate, show_readings
        from hpcluq.study.estimate import estimate
        from hpcluq.study.load import load_study
        from hpcluq.study.plan import plan_study

        plan = plan_study(load_study(study, overrides or ()))
        show_readings(plan.ensembles)
        for ensemble in plan.ensembles:
            for caution in ensemble.cautions():
                typer.echo(f"Warning: {caution}", err=True)
        show_estimate(plan.stage_names, estimate(plan))


@app.command()
def status(folder: Folder, as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False) -> None:
    """Show progress by stage, and failed members."""
    with _messages():
        from hpcluq.report.status import folder_status, show_status

        progress = folder_status(folder)
        if as_json:
            typer.echo(json.dumps(progress, indent=2))
        else:
            show_status(progress)


@app.command("report")
def write_report(folder: Folder) -> None:
    """Write a study's report again."""
    with _messages():
        from hpcluq.report.page import write_page
        from hpcluq.store.store import Store

        typer.echo(f"Report: {write_page(Store.open(folder))}")


@app.command()
def export(
    folder: Folder,
    form: Annotated[str, typer.Option("--format", metavar="csv|netcdf", help="Tables, or one file.")] = "csv",
    to: Annotated[Path | None, typer.Option(metavar="PATH", help="Default: DIR/csv, or DIR/results.nc.")] = None,
    series: Annotated[bool, typer.Option("--series", help="Include the members' series.")] = False,
) -> None:
    """Write a study's results as CSV or netCDF."""
    with _messages():
        from hpcluq.report import export
        from hpcluq.store.store import Store

        typer.echo("\n".join(map(str, export.export(Store.open(folder), to, form.lower(), series))))


@app.command()
def init(name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="Leave it out for a list.")] = None) -> None:
    """Copy a shipped study into the current folder."""
    with _messages():
        from hpcluq.study.shipped import copy_study, list_studies

        if name is None:
            typer.echo("\n".join(list_studies()))
            return
        files = copy_study(name, Path())
        typer.echo(f"Wrote {', '.join(map(str, files))}. Next: hpcluq run {files[0]}")
