"""Which of a table's columns hold its times."""

import re
from collections.abc import Collection

import numpy as np

from hpcluq.errors import InputError
from hpcluq.numerics.arrays import Floats, Ints
from hpcluq.readers.cells import is_moment, is_value
from hpcluq.readers.names import is_series_name, listed
from hpcluq.readers.table import Table
from hpcluq.readers.units import ANY_UNIT

_ZONE = r"(utc|gmt|local|lst)\b.*"
_WORD = r"(times?|dates?|date[ _/-]?time|time[ _]?stamp)"
_TIME = re.compile(rf"{_WORD}(\s*[(\[].*|[\s_,./]+(in )?({ANY_UNIT}|{_ZONE}))?$", re.IGNORECASE)
# T is as often a temperature, so it needs a unit of time.
_LETTER = re.compile(rf"t$|[tT][\s_/(\[]+(?i:{ANY_UNIT}|utc|gmt)[)\]]?$")
# These count only where no column is called time or date.
_DURATION = re.compile(
    rf"(elapsed([ _]?time)?|seconds?|minutes?|hours?|days?|weeks?|years?|yy|yyyy)(\s*[(\[]\D*|_{ANY_UNIT})?$",
    re.IGNORECASE,
)
_PARTS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        "(year|yr|yy|yyyy)$",
        "(month|mon|mm)$",
        "(day|dd)$",
        "(hour|hr|hh)$",
        "(minute|min|mm)$",
        "(second|sec|ss)$",
    )
]
_COUNTER = re.compile(
    r"(#|no\.?|nr|index|row|row[ _.]?names?|unnamed: 0|\.\.\.1|record|scan|step|iter|iteration|id)?$", re.IGNORECASE
)
EVEN_STEPS = 1e-3  # Steps that differ by less than this share are taken to be equal.


def is_time_name(name: str) -> bool:
    return bool(_TIME.match(name) or _LETTER.match(name))


def may_name_time(name: str) -> bool:
    """Whether a column of this name holds the time if no other has a better claim."""
    return is_time_name(name) or bool(_DURATION.match(name))


def is_counter(table: Table, column: int) -> bool:
    """Whether it is named as row numbers are, or is the first and has no name, and holds whole numbers that rise."""
    name = table.names[column]
    if not any(table.names) or not _COUNTER.match(name) or (not name and column != table.used[0]):
        return False
    if not table.first_cell(column).isdigit():
        return False
    numbers = table.numbers(column)
    return bool(np.isfinite(numbers).all() and (numbers % 1 == 0).all() and (np.diff(numbers) > 0).all())


def find_time_columns(table: Table, taken: Collection[int], member: Ints) -> list[int]:
    """Those named as time; or the only one of dates; or the first, if it rises as time does. Else the key must say.

    `taken` are columns that the study has given another job, and `member` is each row's series.
    """
    free = [column for column in table.used if column not in taken]
    named = [column for column in free if is_time_name(table.names[column])]
    parts = _date_parts(table, free)
    if parts and not named:
        return parts
    if parts and len(named) == 1 and _is_clock(table, named[0]):
        return [*parts[:3], *named]
    dates = [column for column in free if is_moment(table.first_cell(column))]
    if len(named) == 1 and len(dates) == 2 and named[0] in dates:
        named = dates  # One of a date and its clock time has another name.
    claimants = named or dates or [column for column in free if _DURATION.match(table.names[column])]
    if len(claimants) == 1:
        return claimants
    clocks = [column for column in claimants if _is_clock(table, column)]
    if len(claimants) == 2 and len(clocks) == 1:
        return sorted(claimants, key=lambda column: column in clocks)
    if claimants:
        titles = [table.title(column) for column in claimants]
        raise InputError(f'{table.path} has several time columns ({listed(titles)}). Pick one: time = "{titles[0]}".')
    return [_unnamed_time(table, free, member)]


def _is_clock(table: Table, column: int) -> bool:
    return bool(re.match(r"\d+:\d\d", table.first_cell(column)))


def _date_parts(table: Table, free: list[int]) -> list[int]:
    """The year, the month and so on, as far as they go. In NDBC's header, MM is the month and mm the minute."""
    parts: list[int] = []
    for pattern in _PARTS:
        matches = [column for column in free if pattern.match(table.names[column]) and column not in parts]
        if not matches:
            break
        parts.append(matches[0])
    return parts if len(parts) > 1 else []


def _unnamed_time(table: Table, free: list[int], member: Ints) -> int:
    if not free:
        raise InputError(f"{table.path} has no column that could be the time.")
    first = free[0]
    title = table.title(first)
    unsure = f"{table.path} has no column named time, and its first, '{title}',"
    remedy = f'Name the time column, as in time = "{title}".'
    if is_value(title) or is_series_name(table.first_cell(first)):
        raise InputError(f"{unsure} is no time. If each row is a series, turn the table so that each row is a time.")
    if not is_value(table.first_cell(first)):
        raise InputError(f"{unsure} starts with '{table.first_cell(first)}'. {remedy}")
    values = table.numbers(first)
    if is_counter(table, first) and (table.names[first] or (np.diff(values) == 1).all()):
        raise InputError(f"{unsure} counts the rows. {remedy}")
    order = np.argsort(member, kind="stable")
    steps = np.diff(values[order])[np.diff(member[order]) == 0]
    if (steps <= 0).any() and 1800 <= values[0] <= 2200 and len(free) > 3:
        titles = ", ".join(f'"{table.title(column)}"' for column in free[: min(4, len(free) - 1)])
        raise InputError(
            f"{unsure} looks like a year. Dates in several columns are not read unless they are named, from the year "
            f"down: time = [{titles}]."
        )
    if (steps < 0).any():
        raise InputError(f"{unsure} does not rise from row to row. {remedy}")
    last = free[-1]
    if not _is_even(values) and is_value(table.first_cell(last)) and _is_even(table.numbers(last)):
        raise InputError(f"{unsure} is uneven, while '{table.title(last)}' rises evenly. {remedy}")
    return first


def _is_even(values: Floats) -> bool:
    steps = np.diff(values)
    return bool(len(steps) > 1 and steps[0] > 0 and np.ptp(steps) < EVEN_STEPS * steps[0])
