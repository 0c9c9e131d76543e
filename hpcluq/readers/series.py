"""Time series from a user's files: tables, wide or long, arrays, or a file for each series."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from pathlib import Path

import numpy as np

from hpcluq.errors import InputError
from hpcluq.readers.array_series import from_bare, from_labelled
from hpcluq.readers.arrays import BARE, LABELLED, kind_of, reading
from hpcluq.readers.folders import in_natural_order
from hpcluq.readers.parameters import find_names
from hpcluq.readers.recording import MOST_VALUES, Recording
from hpcluq.readers.table import Table, read_table
from hpcluq.readers.times import is_time_name, time_column

SERIES_FILES = ".csv", ".tsv", ".txt", ".dat", ".xlsx", *BARE, *LABELLED
_MEMBER = "member", "series", "id", "run", "subject", "replicate", "station", "gauge", "sensor"


def read_series(
    path: Path,
    parameters: Sequence[str] = (),
    variable: str | None = None,
    columns: Sequence[str] | None = None,
    timezone: str | None = None,
) -> Recording:
    """Read series, with their times in order.

    `parameters` names the columns of a parameter array that has no names. `variable` picks an array, and `columns` some
    of a table's. `timezone` is that of dates which state none.
    """
    if path.is_dir() and kind_of(path) != ".zarr":
        files = [file for file in in_natural_order(path) if kind_of(file) in SERIES_FILES]
        return _joined(path, {file: read_series(file, (), variable, columns, timezone) for file in files})
    with reading(path):
        if kind_of(path) in BARE + LABELLED:
            found = (from_bare if kind_of(path) in BARE else from_labelled)(path, parameters, variable)
        else:
            found = _from_table(read_table(path, is_time_name), columns, timezone)
    if found.series.size == 0:
        raise InputError(f"{path} holds no series. A table needs a time column, and a column for each series.")
    if found.channels and len(found.channels) != found.series.shape[2]:
        raise InputError(f"{path} names {len(found.channels)} channels, but holds {found.series.shape[2]}.")
    if not np.isfinite(found.times).all():
        raise InputError(f"{path} has a time that is not finite.")
    order = np.argsort(found.times)
    times = found.times[order]
    if len(repeated := times[1:][np.diff(times) == 0]):
        raise InputError(
            f"{path} has the time {repeated[0]:.15g} more than once. Give each time one row or, in a long table, name "
            "the column that tells the series apart 'series'."
        )
    return found if (np.diff(order) > 0).all() else replace(found, times=times, series=found.series[:, order])


def _from_table(table: Table, wanted: Sequence[str] | None, timezone: str | None) -> Recording:
    """Wide, with a column for each series; or long, with a column that names each row's series, and one a channel."""
    times, used = time_column(table, timezone)
    keys = [i for i, name in enumerate(table.names) if name.lower() in _MEMBER and i not in used]
    key = next((i for i in keys if len(set(table.columns[i])) < len(times) or len(np.unique(times)) < len(times)), None)
    places = find_names(wanted, table.names, str(table.path)) if wanted else range(len(table.names))
    columns = {index: table.numbers(index) for index in places if index not in (*used, key)}
    if 0 in columns and table.names[0].lower() in ("", "index", "row") and (np.diff(columns[0]) == 1).all():
        del columns[0]  # Row numbers, as pandas and R write them.
    values = np.array(list(columns.values())).reshape(len(columns), len(times))
    values[np.isinf(values)] = np.nan
    names = [table.names[index] or f"column {index + 1}" for index in columns]
    if key is None:
        return Recording(times, values[..., None], labels=names)

    labels = {label: index for index, label in enumerate(dict.fromkeys(table.columns[key]))}
    members, (moments, which) = (
        np.array([labels[label] for label in table.columns[key]]),
        np.unique(times, return_inverse=True),
    )
    if len(repeated := _repeats(members * len(moments) + which)):
        raise table.error(int(repeated[0]), used[0], "is a time that this series has already. Keep one of the rows.")
    series = _empty(table.path, len(labels), len(moments), len(names))
    series[members, which] = values.T
    return Recording(moments, series, names, list(labels))


def _repeats(keys: np.ndarray) -> np.ndarray:
    """The places whose key has come before."""
    order = np.argsort(keys, kind="stable")
    return order[1:][np.diff(keys[order]) == 0]


def _joined(folder: Path, found: dict[Path, Recording]) -> Recording:
    """Each file is one series, on times of its own. Its columns are the channels."""
    if not found:
        raise InputError(f"{folder} holds no data files ({', '.join(SERIES_FILES)}).")
    first, times = next(iter(found.values())), reduce(np.union1d, (one.times for one in found.values()))
    channels = first.channels or first.labels
    series = _empty(folder, len(found), len(times), first.series[:, 0].size)
    for member, (file, one) in enumerate(found.items()):
        values = one.series.transpose(1, 0, 2).reshape(len(one.times), -1)
        if channels and len(channels) > 1:
            values = values[:, find_names(channels, one.channels or one.labels or [], str(file))]
        if values.shape[1] != series.shape[2]:
            raise InputError(
                f"{file} has {values.shape[1]} columns of values, but the first file has {series.shape[2]}."
            )
        series[member, np.searchsorted(times, one.times)] = values
    return Recording(times, series, channels, [file.stem for file in found])


def _empty(path: Path, *shape: int) -> np.ndarray:
    if np.prod(shape, dtype=float) > MOST_VALUES:
        raise InputError(
            f"{path}: its {shape[0]:,} series have {shape[1]:,} different times in all. Put them on fewer."
        )
    return np.full(shape, np.nan)
