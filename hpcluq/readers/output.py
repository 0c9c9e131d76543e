"""The series that one run of a program wrote."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hpcluq.errors import InputError
from hpcluq.numerics.arrays import Floats
from hpcluq.readers.array_series import as_numbers
from hpcluq.readers.arrays import LABELLED, open_labelled
from hpcluq.readers.parameters import find_names
from hpcluq.readers.table import read_table
from hpcluq.readers.times import read_times

Key = str | int  # a column's name, or its place from 0


def read_output(path: Path, time: Key, columns: Sequence[Key]) -> tuple[Floats, Floats]:
    """The times, and the series, shape (time, column), from npy, netCDF or a text table."""
    keys = [time, *columns]
    if path.suffix.lower() == ".npy":
        array = np.load(path).astype(float, casting="same_kind")
        if array.ndim != 2:
            raise InputError(f"{path.name} must have shape (time, column), not {array.shape}.")
        picked = array[:, _places(keys, [""] * array.shape[1], path)]
        return picked[:, 0], picked[:, 1:]
    if path.suffix.lower() in LABELLED:
        with open_labelled(path) as data:
            names: list[Any] = list(data.variables)
            times, *series = (data[names[place]].to_numpy().squeeze() for place in _places(keys, names, path))
        if any(values.shape != times.shape for values in series):
            raise InputError(f"In {path.name}, each column must have time as its only dimension.")
        return np.atleast_1d(as_numbers(times)), np.column_stack(series).astype(float)
    known = {key.lower() for key in keys if isinstance(key, str)}
    table = read_table(path, lambda name: name.lower() in known)
    first, *rest = _places(keys, table.names, path)
    return read_times(table, [first]), np.column_stack([table.numbers(place) for place in rest])


def _places(keys: Sequence[Key], names: list[str], path: Path) -> list[int]:
    if any(isinstance(key, int) and key >= len(names) for key in keys):
        raise InputError(f"{path.name} has only {len(names)} columns, and they count from 0.")
    return [key if isinstance(key, int) else find_names([key], names, path.name)[0] for key in keys]
