"""Results as text, for the terminal and the page alike."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Table:
    """A table without rows shows its title and its note alone."""

    title: str
    header: list[str]
    rows: list[list[str]]
    note: str = ""
