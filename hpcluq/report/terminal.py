"""Progress bars, the closing summary, and estimates."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from rich import progress
from rich.console import Console
from rich.filesize import decimal

from hpcluq.analysis import Cost
from hpcluq.engine.job import Observer, Progress
from hpcluq.ensemble.ensemble import Ensemble
from hpcluq.ensemble.recorded import Recorded
from hpcluq.report.console import console, show_table
from hpcluq.report.headlines import headline_tables
from hpcluq.store.store import Store
from hpcluq.study.analyses import all_findings

LOG_SECONDS = 30.0  # A log file gets a line of progress this often.
TIME_UNITS = {"days": 86400, "h": 3600, "min": 60, "s": 1, "ms": 1e-3, "µs": 1e-6}


@contextmanager
def watching() -> Iterator[Observer]:
    """A bar for each stage that has work to do. A log file gets an occasional line instead."""
    screen = console(stderr=True)
    say = partial(screen.print, soft_wrap=True)
    if not screen.is_terminal:
        yield Observer(_log_lines(screen), say)
        return
    columns = (
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
    )
    with progress.Progress("{task.description}", *columns, console=screen) as bars:
        tasks: dict[str, progress.TaskID] = {}

        def show(stage: str, done: int, total: int) -> None:
            if stage not in tasks:
                tasks[stage] = bars.add_task(stage, completed=done, total=total)
            bars.update(tasks[stage], completed=done, total=total)

        yield Observer(show, say)


def _log_lines(screen: Console) -> Progress:
    last_time = time.monotonic()
    last_line = ""

    def show(stage: str, done: int, total: int) -> None:
        nonlocal last_time, last_line
        line = f"{stage}: done" if done == total == 1 else f"{stage}: {done:,} of {total:,}"
        if line != last_line and (done == total or time.monotonic() - last_time > LOG_SECONDS):
            screen.print(line)
            last_time = time.monotonic()
            last_line = line

    return show


def show_summary(store: Store) -> None:
    screen = console()
    for table in headline_tables(store):
        show_table(screen, table)
    for finding in all_findings(store):
        screen.print(f"\nWarning: {finding}", style="yellow", soft_wrap=True)
    screen.print(f"\nStore: {store.path}", soft_wrap=True)


def show_readings(ensembles: list[Ensemble]) -> None:
    """How each file was read, so that a misreading shows before anything runs."""
    for ensemble in ensembles:
        if isinstance(ensemble, Recorded):
            console().print("\n".join(ensemble.description), soft_wrap=True)


def show_estimate(stages: list[str], cost: Cost) -> None:
    lines = [f"The study is valid. Its stages: {', '.join(stages)}."]
    if cost.runs:
        total = _duration(cost.runs * cost.run_seconds)
        lines += [f"Time: {_duration(cost.run_seconds)} a member; {total} of one core to simulate {cost.runs:,}."]
    lines += cost.notes
    lines += [f"Memory: about {decimal(cost.worker_bytes)} a worker.", f"Disk: about {decimal(cost.disk_bytes)}."]
    console().print("\n".join(lines), soft_wrap=True)


def _duration(seconds: float) -> str:
    unit = next((unit for unit, size in TIME_UNITS.items() if seconds >= size), "µs")
    return f"{seconds / TIME_UNITS[unit]:,.1f} {unit}"
