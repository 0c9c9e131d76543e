"""Time series from a table: wide, with a column for each series; or long, with a column that names each row's."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from hpcluq.errors import InputError
from hpcluq.numerics.arrays import Floats, Ints
from hpcluq.readers import nonmem
from hpcluq.readers.cells import is_moment
from hpcluq.readers.condition import parse_condition
from hpcluq.readers.keys import ReadingKeys
from hpcluq.readers.labels import find_series_column, join_spellings, label_columns, only_counts_rows, read_labels
from hpcluq.readers.names import is_remarks, listed
from hpcluq.readers.recording import Note, Origin, Recording, compact
from hpcluq.readers.samples import Samples
from hpcluq.readers.table import Coded, Table, read_table
from hpcluq.readers.time_columns import find_time_columns, is_counter, may_name_time
from hpcluq.readers.times import ZONE_COLUMN, read_times

_FLAGS = re.compile(r"quality$|.*\bflags?\b|.*_(cd|flag|qc)$", re.IGNORECASE)
_SUMMARY = re.compile(r"(totals?|sum|mean|average)$", re.IGNORECASE)
LEAST_NUMBERED = 4  # A first row of 0, 1, 2, 3 may be pandas' names. A shorter run is too common in data to doubt.


def from_table(path: Path, keys: ReadingKeys, channels: Sequence[str]) -> Recording:
    """`channels` are the model's, where they are known."""
    whole = _read(path, keys, channels)
    table = whole.where(parse_condition(keys.where).rows(whole)) if keys.where else whole
    if not len(table):
        raise InputError(f'{path} has no rows where "{keys.where}".')
    notes = list(whole.notes)
    if keys.where:
        notes.append(f"{len(whole) - len(table):,} rows are left out by `where`.")

    covariates = table.find(keys.covariates)
    picked = table.find(keys.column_names)
    time_columns = table.find(keys.time or [])
    candidates = label_columns(table, {*covariates, *picked, *time_columns})
    series_columns = table.find(keys.series) if keys.series else find_series_column(table, candidates)
    labels = read_labels(table, series_columns) if series_columns else _one_series(table)
    taken = {*covariates, *candidates, *series_columns}
    time_columns = time_columns or find_time_columns(table, taken | set(picked), labels.codes)
    times = read_times(table, time_columns, keys, labels.codes)
    if series_columns and not keys.series and only_counts_rows(table, series_columns[0], times.values):
        series_columns = []
        labels = _one_series(table)

    measured = nonmem.measurements(table)
    if not measured.any():
        raise InputError(f"{path} has doses, but no measurements.")
    if not measured.all():
        notes.append(f"{(~measured).sum():,} rows are left out, as doses or other events.")
    nonmem.check_one_quantity(table, measured)
    labels, joined = join_spellings(table, labels, times.values, stated=bool(keys.series))
    columns = [column for column in picked if column not in {*time_columns, *series_columns}]
    columns = columns or _value_columns(table, taken | set(time_columns), channels)
    unread = sorted(set(table.used) - {*columns, *time_columns, *series_columns, *covariates})
    if unread:
        notes.append(f"Columns that are not read: {listed([table.title(column) for column in unread])}.")

    rows = _in_order(table, time_columns[0], labels, times.values, measured)
    values = np.column_stack([table.numbers(column)[rows] for column in columns])
    names = [table.title(column) for column in columns]
    source = " and ".join(f"'{table.title(column)}'" for column in time_columns)
    origin = Origin(f"{source} ({times.note})" if times.note else source, times.dated, (*map(Note, notes), *joined))
    known = {name: _covariate(table, column, labels) for name, column in zip(keys.covariates, covariates, strict=True)}
    if series_columns:
        samples = Samples(len(labels.distinct), labels.codes[rows], times.values[rows], values)
        every_time = np.unique(samples.time)
        return Recording(every_time, compact(every_time, samples), names, labels.distinct, {}, known, origin)
    if table.header.declared:
        return Recording(times.values[rows], values[None], names, covariates=known, origin=origin)
    known = {name: value.repeat(len(names)) for name, value in known.items()}
    return Recording(times.values[rows], values.T[..., None], labels=names, covariates=known, origin=origin)


def _read(path: Path, keys: ReadingKeys, channels: Sequence[str]) -> Table:
    given = [*keys.column_names, *(keys.time or []), *(keys.series or []), *keys.covariates, *channels]
    known = {name.lower() for name in given if not name.isdigit()}
    table = read_table(path, lambda name: name.lower() in known or may_name_time(name), sheet=keys.variable)
    first = list(table.header.first.cells)
    counts = len(first) >= LEAST_NUMBERED and first == [str(place) for place in range(len(first))]
    if counts and not any(table.names) and not keys.time:
        raise InputError(
            f"{path}, line {table.lines[0]} may be data, or the columns' numbers. Give the table a header that names "
            'its time column, or set time = "column 1" if that line is data.'
        )
    return replace(table, missing=frozenset(code for code in keys.missing or [] if isinstance(code, str)))


def _one_series(table: Table) -> Coded:
    return Coded([""], np.zeros(len(table), np.int64))


def _value_columns(table: Table, taken: set[int], channels: Sequence[str]) -> list[int]:
    """Every column of measurements, where the study has picked none."""
    measurement = nonmem.column_named(table, "DV")
    if measurement is not None and nonmem.column_named(table, "ID") is not None:
        return [measurement]
    of_the_model = {channel.lower() for channel in channels}
    free = [column for column in table.used if column not in taken]
    columns = [column for column in free if table.names[column].lower() in of_the_model or not _is_aside(table, column)]
    if not columns:
        raise InputError(f"{table.path} holds no series. A table needs a time column, and a column of values.")

    others = [column for column in columns if table.names[column].lower() not in of_the_model]
    summaries = [column for column in others if _SUMMARY.match(table.names[column])]
    if summaries and len(columns) - len(summaries) > 1:
        raise InputError(
            f"{table.path}: '{table.names[summaries[0]]}' may be a series, or a summary of the others. Remove it, or "
            "list the series in `columns`."
        )
    return columns


def _is_aside(table: Table, column: int) -> bool:
    """Whether it plainly holds no measurements: remarks, flags, row numbers, or the time told again."""
    name = table.names[column]
    if is_remarks(name) or _FLAGS.match(name) or ZONE_COLUMN.match(name) or (table.header.declared and not name):
        return True
    if not name and column == table.used[0] and any(table.names):
        return table.first_cell(column).isdigit() or table.is_words(column)  # An index, as pandas and R write it.
    if is_counter(table, column) and (np.diff(table.numbers(column)) == 1).all():
        return True
    if may_name_time(name):
        return is_moment(table.first_cell(column)) or bool((np.diff(table.numbers(column)) >= 0).all())
    if not table.is_words(column):
        return False
    coded = table.coded(column)
    if len(coded.distinct) in (1, len(table)) or "" in coded.distinct:
        return True
    raise InputError(
        f"{table.path}: '{table.title(column)}' holds words, such as '{coded.distinct[0]}'. If they name the series, "
        f'set series = "{table.title(column)}". If not, list the columns to read in `columns`.'
    )


def _in_order(table: Table, time_column: int, labels: Coded, times: Floats, measured: np.ndarray) -> Ints:
    """The measured rows, sorted by series and then by time."""
    rows = np.flatnonzero(measured)
    series_steps = np.diff(labels.codes[rows])
    if ((series_steps > 0) | ((series_steps == 0) & (np.diff(times[rows]) > 0))).all():
        return rows
    every_time, time_place = np.unique(times[rows], return_inverse=True)
    places = labels.codes[rows] * len(every_time) + time_place  # One key sorts several times faster than two.
    order = np.argsort(places)
    repeats = np.diff(places[order]) == 0
    if repeats.any():
        first, second = rows[places == places[order[repeats.argmax()]]][:2]
        raise table.error(
            int(second),
            time_column,
            f"is a time that this series has already, on line {table.lines[first]}. Keep one of the rows, or name "
            "the column that tells them apart in `series`.",
        )
    return rows[order]


def _covariate(table: Table, column: int, labels: Coded) -> Floats:
    """Shape (member,). It may be given on every row of a series, or on only some."""
    values = table.numbers(column)
    given = np.isfinite(values)
    if column == nonmem.column_named(table, "AMT"):
        given &= values != 0
    rows = np.flatnonzero(given)
    members, firsts = np.unique(labels.codes[rows], return_index=True)
    each = np.full(len(labels.distinct), np.nan)
    each[members] = values[rows[firsts]]
    if np.isnan(each).any():
        row = labels.first_row(int(np.isnan(each).argmax()))
        raise table.error(row, column, "is a covariate, but no row of this series gives it a value.")
    differs = given & (values != each[labels.codes])
    if differs.any():
        raise table.error(
            int(differs.argmax()), column, "differs from the rows above. A covariate has one value a series."
        )
    return each
