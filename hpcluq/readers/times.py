"""A table's time column, as numbers. Dates become Unix seconds; those without a zone are in the study's, or UTC."""

import re
import warnings
from typing import Any

import numpy as np

from hpcluq.errors import InputError
from hpcluq.numerics.arrays import Floats
from hpcluq.readers.table import Table

_TIME_NAME = re.compile(
    r"(t|times?|date|date[ _-]?time|time[ _]?stamp)(\s*[(\[].*[)\]]|_(s|sec|min|h|d|days?|utc))?$", re.I
)


def is_time_name(name: str) -> bool:
    return bool(_TIME_NAME.match(name))


def unix_seconds(dates: Any) -> Floats:
    return (dates - np.datetime64(0, "s")) / np.timedelta64(1, "s")


def time_column(table: Table, zone: str | None, chosen: list[int]) -> tuple[Floats, list[int]]:
    """The times, and the columns that they came from: the one named as such, a date and a time, or else the first."""
    columns = chosen or [index for index, name in enumerate(table.names) if is_time_name(name)] or [0]
    names = [table.names[index].lower() for index in columns]
    if (
        len(columns) > 1
        and not chosen
        and not (len(columns) == 2 and names[0] == "date" and ":" in table.columns[columns[1]][0])
    ):
        raise InputError(f"{table.path} has several time columns ({', '.join(names)}). Keep one.")
    if not zone and re.search(r"\b(lst|ldt|local)\b", " ".join(names)):
        raise InputError(f'{table.path} has local times. Name their zone in the study: timezone = "America/New_York".')
    return read_times(table, columns, zone), columns


def read_times(table: Table, columns: list[int], zone: str | None = None) -> Floats:
    cells = list(map(" ".join, zip(*(table.columns[index] for index in columns), strict=True)))
    dated = re.search(r"\d[-/:]\d|\d\.\d+\.\d|[A-Za-z]{3}.*\d", cells[0])
    times = _dates(cells, table, columns[0], zone) if dated else table.numbers(columns[0])
    if not np.isfinite(times).all():
        raise table.error(int(np.isfinite(times).argmin()), columns[0], "is not a time.")
    return times


def _dates(cells: list[str], table: Table, column: int, zone: str | None) -> Floats:
    import pandas as pd

    def parse(**how: Any) -> Floats:
        with warnings.catch_warnings(action="ignore"):
            dates = pd.to_datetime(cells, utc=True, errors="coerce", **how)
        if zone and not re.search(r":\d\d\s*(Z|UTC|GMT|[-+]\d\d(:?\d\d)?)$", cells[0]):
            dates = dates.tz_localize(None).tz_localize(zone, ambiguous="infer").tz_convert("UTC")
        return unix_seconds(dates.tz_localize(None).to_numpy())

    if re.fullmatch(r"\d+:\d\d(:[\d.]+)?", cells[0]):
        clock = [cell if cell.count(":") == 2 else f"{cell}:00" for cell in cells]
        return pd.to_timedelta(clock, errors="coerce").total_seconds().to_numpy()
    if re.match(r"\d{4}\D", cells[0]):
        return parse(format="ISO8601")
    month_first, day_first = parse(dayfirst=False), parse(dayfirst=True)
    if np.isfinite(month_first + day_first).all() and (month_first != day_first).any():
        row = int((month_first != day_first).argmax())
        raise table.error(row, column, "may have its day or its month first. Write dates as year-month-day.")
    return max(month_first, day_first, key=lambda times: np.isfinite(times).sum())
