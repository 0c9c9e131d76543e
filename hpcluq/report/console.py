"""Text and tables in a terminal or a log file."""

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from hpcluq.display.table import Table

LOG_WIDTH = 120  # Columns, where the output is not a terminal.


def console(stderr: bool = False) -> Console:
    """A console on which users' text stays text."""
    screen = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not screen.is_terminal:
        screen.width = LOG_WIDTH
    return screen


def show_table(screen: Console, table: Table) -> None:
    grid = RichTable(*table.header, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1))
    for index, column in enumerate(grid.columns):
        column.justify = "right" if index else "left"
        column.overflow = "fold"
    for row in table.rows:
        grid.add_row(*map(Text, row))
    screen.print(f"\n{table.title}", style="bold")
    if table.rows:
        screen.print(grid)
    if table.note:
        screen.print(table.note, soft_wrap=True)
