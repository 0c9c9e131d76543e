"""The series that one run of a program wrote."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from hpcluq.errors import InputError
from hpcluq.numerics.arrays import Floats
from hpcluq.readers.arrays import LABELLED, open_labelled, values_of
from hpcluq.readers.calendars import times_of
from hpcluq.readers.names import find_names
from hpcluq.readers.table import read_table
from hpcluq.readers.times import read_times_as_written

Key = str | int  # a column's name, or its place from 0


def read_output(path: Path, time: Key, columns: Sequence[Key]) -> tuple[Floats, Floats]:
    """The times, as they come, and the series, shape (time, column), from npy, netCDF or a text table."""
    keys = [time, *columns]
    if path.suffix.lower() == ".npy":
        return _from_array(path, keys)
    if path.suffix.lower() in LABELLED:
        return _from_netcdf(path, keys)
    return _from_table(path, keys)


def _from_array(path: Path, keys: list[Key]) -> tuple[Floats, Floats]:
    array = np.load(path).astype(float, casting="same_kind")
    if array.ndim != 2:
        raise InputError(f"{path.name} must have shape (time, column), not {array.shape}.")
    picked = array[:, _places(keys, [""] * array.shape[1], path)]
    return picked[:, 0], picked[:, 1:]


def _from_netcdf(path: Path, keys: list[Key]) -> tuple[Floats, Floats]:
    with open_labelled(path) as data:
        names = [str(name) for name in data.variables]
        time_name, *column_names = (names[place] for place in _places(keys, names, path))
        times = np.atleast_1d(times_of(data[time_name]).squeeze())
        columns = [np.atleast_1d(values_of(data[name]).squeeze()) for name in column_names]
    if any(values.shape != times.shape for values in columns):
        raise InputError(f"In {path.name}, each column must have time as its only dimension.")
    series = np.column_stack(columns)
    written = np.isfinite(times) & np.isfinite(series).all(axis=1)
    if len(written) and not written[-1]:
        count = len(np.trim_zeros(written, "b"))
        raise InputError(f"its output is short: {path.name} has no finite values after {count} of {len(times)} times")
    return times, series


def _from_table(path: Path, keys: list[Key]) -> tuple[Floats, Floats]:
    known = {key.lower() for key in keys if isinstance(key, str)}
    table = read_table(path, lambda name: name.lower() in known, indexed=False)
    if len(table.used) == 1:
        table.numbers(table.used[0])  # If the fields of every line touch, this names the first.
    names = [table.title(column) for column in table.used]
    time_column, *columns = (table.used[place] for place in _places(keys, names, path))
    series = np.column_stack([table.numbers(column) for column in columns])
    return read_times_as_written(table, time_column), series


def _places(keys: Sequence[Key], names: list[str], path: Path) -> list[int]:
    if any(isinstance(key, int) and key >= len(names) for key in keys):
        raise InputError(f"{path.name} has only {len(names)} columns, and they count from 0.")
    return [key if isinstance(key, int) else find_names([key], names, path.name)[0] for key in keys]
