"""A square matrix from a text table, with or without labels on its rows and columns."""

from pathlib import Path

import numpy as np

from hpcluq.errors import InputError
from hpcluq.numerics.arrays import Floats
from hpcluq.readers.table import read_table


def read_matrix(path: Path, size: int) -> Floats:
    """Shape (size, size), with NaN in empty cells. A first row or column that is one too many is taken for labels."""
    table = read_table(path, lambda name: False, indexed=False)
    label_rows = len(table) - size
    label_columns = len(table.used) - size
    if label_rows not in (0, 1) or label_columns not in (0, 1):
        raise InputError(f"{path} has {len(table)} rows of {len(table.used)}, but should be {size} by {size}.")
    values = np.column_stack([table.numbers(column) for column in table.used[label_columns:]])
    if label_rows and (np.diff(values[0]) != 1).any():
        raise InputError(f"{path} has {size + 1} rows of numbers, but should have {size}.")
    return values[label_rows:]
