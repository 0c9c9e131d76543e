"""Progress bars, and the closing summary."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich import box, progress
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from hpcluq.report.tables import Table, headline_tables
from hpcluq.stages.findings import all_findings
from hpcluq.stages.job import Progress
from hpcluq.store.store import Store

LOG_SECONDS = 30.0


def console(stderr: bool = False) -> Console:
    """A console on which users' text stays text."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """A bar for each stage that has work to do. A log file gets an occasional line instead."""
    screen = console(stderr=True)
    if not screen.is_terminal:
        yield _log_lines(screen)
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

        yield show


def _log_lines(screen: Console) -> Progress:
    last_time, last_line = time.monotonic(), ""

    def show(stage: str, done: int, total: int) -> None:
        nonlocal last_time, last_line
        line = f"{stage}: done" if done == total == 1 else f"{stage}: {done:,} of {total:,}"
        if line != last_line and (done == total or time.monotonic() - last_time > LOG_SECONDS):
            screen.print(line)
            last_time, last_line = time.monotonic(), line

    return show


def show_table(screen: Console, table: Table) -> None:
    grid = RichTable(*table.header, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1))
    for index, column in enumerate(grid.columns):
        column.justify, column.overflow = "right" if index else "left", "fold"
    for row in table.rows:
        grid.add_row(*map(Text, row))
    screen.print(f"\n{table.title}", style="bold")
    screen.print(grid)
    if table.note:
        screen.print(table.note, style="dim", soft_wrap=True)


def show_summary(store: Store) -> None:
    screen = console()
    for table in headline_tables(store):
        show_table(screen, table)
    for finding in all_findings(store):
        screen.print(f"\nWarning: {finding}", style="yellow", soft_wrap=True)
    screen.print(f"\nStore: {store.path}", soft_wrap=True)
