"""A table's times, as numbers. Dates become Unix seconds, and clock times alone seconds from midnight."""

import re
from dataclasses import dataclass
from datetime import UTC, tzinfo

import numpy as np

from hpcluq.numerics.arrays import Floats, Ints
from hpcluq.readers.cells import is_moment
from hpcluq.readers.dates import DateError, Moments, read_moments
from hpcluq.readers.keys import ReadingKeys
from hpcluq.readers.table import Coded, Table
from hpcluq.readers.units import DAY, HOUR, YEAR, Unit, unit_in
from hpcluq.readers.zones import resolve, signed, to_utc, zone_in_name, zone_in_title

PLAIN = "number"  # These two values of time_format are for numbers, which may or may not be dates.
SERIAL = "spreadsheet"
SPREADSHEET_1970 = 25569  # A spreadsheet's number for 1 January 1970.

ZONE_COLUMN = re.compile(r"tz(_cd)?$|time[ _]?zone$|(utc|gmt)[ _]?offset$", re.IGNORECASE)
_COMPACT_FORMATS = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_COMPACT = re.compile(r"(1[89]|2[01])\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])([01]\d|2[0-3])?([0-5]\d){0,2}$")
_DAY_NUMBERS = 18_000, 1_000_000  # Under "date", these may be a spreadsheet's days, yymmdd or yyyymm.
_SERIAL_DAYS = 18_000, 55_000  # A spreadsheet's days from 1949 to 2050.
_LONGEST_MONTH = 31  # Days. Times that are all further apart are likelier to be seconds.
_PART_FORMATS = "%Y", "%m", "%d", "%H", "%M", "%S"


@dataclass(frozen=True)
class Times:
    values: Floats  # (row,)
    dated: bool = False  # Whether they are Unix seconds, from dates.
    note: str = ""  # their zone, or their origin
    unit: Unit | None = "seconds"  # None for numbers whose header states none.


def read_times(table: Table, columns: list[int], keys: ReadingKeys, member: Ints) -> Times:
    """From one column, a date and a clock time, or a year, a month and so on. `member` is each row's series."""
    time_format = keys.time_format or _evident_format(table, columns)
    if time_format == PLAIN:
        return Times(_numbers(table, columns), unit=_stated_unit(table, columns[0]))
    if time_format == SERIAL:
        wall = np.round((_numbers(table, columns) - SPREADSHEET_1970) * DAY, 3)
        return _in_utc(table, columns, wall, Coded.alike(len(table)), keys, member)

    texts = table.coded(*columns)
    try:
        moments = read_moments(texts.distinct, time_format)
    except DateError as error:
        raise table.error(texts.first_row(error.place), columns[0], str(error)) from None
    wall = moments.seconds[texts.codes]
    _check_clock(table, columns[-1], moments, wall, member)
    if not moments.dated:
        return Times(wall, note="seconds from midnight")
    zones = Coded.of(moments.zones)
    return _in_utc(table, columns, wall, Coded(zones.distinct, zones.codes[texts.codes]), keys, member)


def read_times_as_written(table: Table, column: int) -> Floats:
    """For a table that a study gives no keys: numbers stay as they are, and dates without a zone are in UTC."""
    if not is_moment(table.first_cell(column)):
        return _numbers(table, [column])
    return read_times(table, [column], ReadingKeys(), np.zeros(len(table), np.int64)).values


def _evident_format(table: Table, columns: list[int]) -> str | None:
    """The format, where the times are written as numbers. None for dates and clock times, which show their own."""
    cells = [table.first_cell(column) for column in columns]
    name = table.names[columns[0]].lower()
    if any(map(is_moment, cells)):
        if re.search(r"(?<!h:)mm:ss", name):
            return "%M:%S"
        if re.fullmatch(r"\d+:\d\d", cells[0]) and re.search(r"[\W_](s|sec|min)", name):
            raise table.error(0, columns[0], 'may be in hours or in minutes. Set time_format = "%H:%M" or "%M:%S".')
        return None
    if len(columns) > 1:
        year = "%y" if len(cells[0]) <= 2 else "%Y"
        return " ".join([year, *_PART_FORMATS[1 : len(columns)]])
    if _COMPACT.match(cells[0]) and all(map(_COMPACT.match, table.coded(*columns).distinct)):
        compact = _COMPACT_FORMATS[len(cells[0])]
        if "date" not in name:
            raise table.error(0, columns[0], f'may be a date or a number. Set time_format = "{compact}" or "{PLAIN}".')
        return compact
    if "date" in name and _DAY_NUMBERS[0] < _numbers(table, columns)[0] < _DAY_NUMBERS[1]:
        raise table.error(
            0,
            columns[0],
            f'is a date written as a number. Set time_format to "{SERIAL}" for a spreadsheet\'s day numbers, to a '
            f'format such as "%y%m%d", or to "{PLAIN}" to keep it as it is.',
        )
    if not _stated_unit(table, columns[0]) and _may_be_serial(_numbers(table, columns)):
        raise table.error(
            0,
            columns[0],
            f'may be a spreadsheet\'s day number. Set time_format = "{SERIAL}" if it is a date, and "{PLAIN}" if not.',
        )
    return PLAIN


def _stated_unit(table: Table, column: int) -> Unit | None:
    return unit_in(table.header.units(column)) or unit_in(table.names[column])


def _may_be_serial(times: Floats) -> bool:
    """Whether the times look like dates that a spreadsheet saved without their format."""
    if times.min() < _SERIAL_DAYS[0] or times.max() > _SERIAL_DAYS[1]:
        return False
    return bool((np.diff(np.unique(times)) <= _LONGEST_MONTH).any())


def _numbers(table: Table, columns: list[int]) -> Floats:
    if len(columns) > 1:
        raise table.error(0, columns[1], "is a second time column, but time_format is for one column of numbers.")
    times = table.numbers(columns[0], "is not a time. If it is a date, say how it is written in time_format.")
    if not np.isfinite(times).all():
        raise table.error(int(np.isfinite(times).argmin()), columns[0], "is not a time.")
    return times


def _check_clock(table: Table, column: int, moments: Moments, wall: Floats, member: Ints) -> None:
    """Rows may come in any order, except where a step back may mean that the clock has come round."""
    if moments.dated and not moments.may_be_12_hour:
        return
    order = np.argsort(member, kind="stable")
    steps = np.diff(wall[order])
    same_series = np.diff(member[order]) == 0
    back = same_series & (steps < 0)
    problem = "is earlier than the row before, so the clock may have passed midnight. Add a column of dates."
    if moments.dated:
        from_noon = (wall[order][:-1] % DAY >= 12 * HOUR) & (steps > -12 * HOUR) & (steps < -6 * HOUR)
        back &= from_noon & (same_series & (steps > 0)).any()
        problem = "follows 12 o'clock, so the clock may be a 12-hour one. Add AM and PM, or give %H in time_format."
    if back.any():
        raise table.error(int(order[back.argmax() + 1]), column, problem)


def _in_utc(table: Table, columns: list[int], wall: Floats, zones: Coded, keys: ReadingKeys, member: Ints) -> Times:
    """The zone is the cell's own, or else a zone column's, the header's, a title's, the study's, or UTC."""
    years = 1970 + wall / YEAR
    if not ((years > 2) & (years < 9998)).all():
        raise table.error(int(np.abs(years - 5000).argmax()), columns[0], "is not in the years 2 to 9998.")
    zone_column = next((column for column, name in enumerate(table.names) if ZONE_COLUMN.match(name)), None)
    if zone_column is not None and not any(zones.distinct):
        cells = table.coded(zone_column)
        zones = Coded(list(map(signed, cells.distinct)), cells.codes)
    for_all = _zone_of_table(table, columns)

    times = np.empty(len(wall))
    used: list[tzinfo] = []
    for code, stated in enumerate(zones.distinct):
        rows = np.flatnonzero(zones.codes == code)
        if not (stated or for_all or keys.timezone) and len(zones.distinct) > 1:
            raise table.error(int(rows[0]), columns[-1], "has no zone, though other rows do. Set timezone.")
        try:
            used.append(resolve(stated or for_all, keys.timezone, int(years[rows[0]])))
        except ValueError as error:
            raise table.error(int(rows[0]), columns[-1], str(error)) from None
        times[rows] = to_utc(wall[rows], used[-1], member[rows])
    if np.isnan(times).any():
        problem = "is skipped or repeated when the clocks change. If the logger's did not, set timezone to a fixed one"
        raise table.error(int(np.isnan(times).argmax()), columns[-1], f'{problem}, such as "Etc/GMT+5" for UTC-5.')
    is_assumed = used == [UTC] and not (for_all or keys.timezone or any(zones.distinct))
    note = "no zone is stated, so UTC" if is_assumed else "written in " + " and ".join(dict.fromkeys(map(str, used)))
    return Times(times, dated=True, note=note)


def _zone_of_table(table: Table, columns: list[int]) -> str:
    headings = [f"{table.names[column]} {table.header.units(column)}" for column in columns]
    titles = [row.comment or " ".join(row.cells) for row in table.header.above if row is not table.header.row]
    return next(filter(None, [*map(zone_in_name, headings), *map(zone_in_title, titles)]), "")
