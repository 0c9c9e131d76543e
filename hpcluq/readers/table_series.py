"""Time series from a table: wide, with a column for each series; or long, with a column that names each row's."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from hpcluq.errors import InputError
from hpcluq.numerics.arrays import Floats, Ints
from hpcluq.readers import nonmem
from hpcluq.readers.condition import parse_condition
from hpcluq.readers.keys import ReadingKeys
from hpcluq.readers.labels import find_series_column, join_spellings, label_columns, names_series, read_labels
from hpcluq.readers.names import listed
from hpcluq.readers.recording import Note, Origin, Recording, compact
from hpcluq.readers.samples import Samples
from hpcluq.readers.table import Coded, Table, read_table
from hpcluq.readers.time_columns import find_time_columns, is_time_name, may_name_time
from hpcluq.readers.times import Times, read_times
from hpcluq.readers.value_columns import value_columns

_NOT_A_VALUE = "is not a number. If it marks a gap, leave it empty or list it in `missing`."
LEAST_NUMBERED = 4  # A first row of 0, 1, 2, 3 may be pandas' names. A shorter run is too common in data to doubt.


@dataclass(frozen=True)
class Index:
    """Each row's time and series, and the columns that tell them."""

    times: Times
    labels: Coded
    time_columns: list[int]
    series_columns: list[int]  # none in a wide table
    spare_labels: list[int]  # other columns that are named as labels are

    @property
    def columns(self) -> set[int]:
        return {*self.time_columns, *self.series_columns}


def from_table(path: Path, keys: ReadingKeys, channels: Sequence[str]) -> Recording:
    """`channels` are the model's, where they are known."""
    table, notes = _chosen_rows(_read(path, keys, channels), keys.where)
    index = _index(table, keys)
    labels, spelling_notes = join_spellings(table, index.labels, index.times.values, stated=bool(keys.series))
    measured = nonmem.measurements(table)
    if not measured.all():
        notes.append(Note(f"{(~measured).sum():,} rows are left out, as doses or other events."))

    covariate_columns = table.find(keys.covariates)
    taken = index.columns | set(covariate_columns)
    columns = [column for column in table.find(keys.column_names) if column not in index.columns]
    columns = columns or value_columns(table, taken | set(index.spare_labels), index.times.values, channels)
    unread = sorted(set(table.used) - taken - set(columns))
    if unread:
        notes.append(Note(f"Columns that are not read: {listed([table.title(column) for column in unread])}."))

    rows = _in_order(table, index.time_columns[0], labels, index.times.values, measured)
    values = np.column_stack([table.numbers(column, _NOT_A_VALUE)[rows] for column in columns])
    samples = Samples(len(labels.distinct), labels.codes[rows], index.times.values[rows], values)
    recording = _arranged(table, samples, columns, labels.distinct if index.series_columns else None)
    covariates = {
        name: np.resize(_covariate(table, column, labels), recording.members)  # A wide table's series share one.
        for name, column in zip(keys.covariates, covariate_columns, strict=True)
    }
    return replace(recording, covariates=covariates, origin=_origin(table, index, notes + spelling_notes))


def _arranged(table: Table, samples: Samples, columns: list[int], labels: list[str] | None) -> Recording:
    """The columns are channels if the rows have `labels`, or if the file says so. Otherwise they are series."""
    names = [table.title(column) for column in columns]
    if labels:
        every_time = np.unique(samples.time)
        return Recording(every_time, compact(every_time, samples), names, labels)
    if table.header.declared:
        return Recording(samples.time, samples.values[None], names)
    return Recording(samples.time, samples.values.T[..., None], labels=names)


def _origin(table: Table, index: Index, notes: list[Note]) -> Origin:
    source = " and ".join(f"'{table.title(column)}'" for column in index.time_columns)
    if index.times.note:
        source += f" ({index.times.note})"
    return Origin(source, index.times.dated, tuple(notes), index.times.unit)


def _chosen_rows(table: Table, where: str | None) -> tuple[Table, list[Note]]:
    notes = list(map(Note, table.notes))
    if not where:
        return table, notes
    chosen = table.where(parse_condition(where).rows(table))
    if not len(chosen):
        raise InputError(f'{table.path} has no rows where "{where}".')
    return chosen, [*notes, Note(f"{len(table) - len(chosen):,} rows are left out by `where`.")]


def _index(table: Table, keys: ReadingKeys) -> Index:
    """The series come first, as a clock that goes back is a fault only within one series."""
    picked = [column for column in table.find(keys.column_names) if not is_time_name(table.names[column])]
    time_columns = table.find(keys.time or [])
    taken = {*table.find(keys.covariates), *picked}
    candidates = label_columns(table, taken | set(time_columns))
    series_columns = table.find(keys.series) if keys.series else find_series_column(table, candidates)
    labels = read_labels(table, series_columns)
    time_columns = time_columns or find_time_columns(table, {*taken, *candidates, *series_columns}, labels.codes)
    times = read_times(table, time_columns, keys, labels.codes)
    if series_columns and not keys.series and not names_series(table, series_columns[0], times.values):
        series_columns = []
        labels = read_labels(table, [])
    return Index(times, labels, time_columns, series_columns, candidates)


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


def _in_order(table: Table, time_column: int, labels: Coded, times: Floats, measured: NDArray[np.bool_]) -> Ints:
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
