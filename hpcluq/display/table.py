"""Results as text, for the terminal and the page alike."""

from dataclasses import dataclass
from datetime import UTC, datetime


@dataclass(frozen=True)
class Table:
    """A table without rows shows its title and its note alone."""

    title: str
    header: list[str]
    rows: list[list[str]]
    note: str = ""


def are_dates(start: float, stop: float) -> bool:
    """Whether these times look like Unix seconds: from 1973 to 2100, and far from zero for their span."""
    return 1e8 < start < stop < 4.1e9 and stop - start < start / 2


def span(start: float, stop: float) -> str:
    """A window of time."""
    if are_dates(start, stop):
        return " to ".join(f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M}" for time in (start, stop)) + " UTC"
    return f"{start:.10g} to {stop:.10g}"
