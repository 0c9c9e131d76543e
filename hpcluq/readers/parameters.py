"""A table of parameter values: one row a member, one named column a parameter."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from hpcluq.errors import InputError
from hpcluq.numerics.arrays import Floats
from hpcluq.readers.table import read_table

_LABELS = {"", "member", "index", "id", "run", "name", "series"}


def find_names(wanted: Sequence[str], names: Sequence[str], where: str) -> list[int]:
    """The place of each wanted name. Letter case counts only where it must."""
    places = []
    for name in wanted:
        matches = [i for i, other in enumerate(names) if other == name] or [
            i for i, other in enumerate(names) if other.lower() == name.lower() and other not in wanted
        ]
        if len(matches) != 1:
            count = "more than one" if matches else "no"
            raise InputError(f"{where} has {count} '{name}'. It has: {', '.join(names[:20]) or 'no names'}.")
        places.append(matches[0])
    return places


def read_parameters(path: Path, wanted: Sequence[str]) -> dict[str, Floats]:
    """The wanted columns or, if none are named, all but those that label the rows."""
    known = {name.lower() for name in wanted}
    table = read_table(path, lambda name: name.lower() in known)
    names = list(wanted) or [name for name in table.names if name.lower() not in _LABELS]
    if not names:
        raise InputError(f"{path} needs a header that names the parameters.")
    columns = {}
    for name, column in zip(names, find_names(names, table.names, str(path)), strict=True):
        columns[name] = table.numbers(column)
        if not np.isfinite(columns[name]).all():
            raise table.error(int(np.isfinite(columns[name]).argmin()), column, "is not a finite number.")
    return columns
