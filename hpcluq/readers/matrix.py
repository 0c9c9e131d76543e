"""A square matrix from a text table, with or without labels on its rows and columns."""

from pathlib import Path

import numpy as np

from hpcluq.errors import InputError
from hpcluq.numerics.arrays import Floats
from hpcluq.readers.table import read_table


def read_matrix(path: Path, size: int) -> Floats:
    """Empty cells are NaN. A first row or column that is one too many is taken for labels."""
    table = read_table(path, lambda name: False)
    extra_rows, extra_columns = len(table.lines) - size, len(table.columns) - size
    if extra_rows not in (0, 1) or extra_columns not in (0, 1):
        raise InputError(f"{path} has {len(table.lines)} rows of {len(table.columns)}, but should be {size} by {size}.")
    values = np.column_stack([table.numbers(column) for column in range(extra_columns, len(table.columns))])
    if extra_rows and (np.diff(values[0]) != 1).any():
        raise InputError(f"{path} has {size + 1} rows of numbers, but should have {size}.")
    return values[extra_rows:]
