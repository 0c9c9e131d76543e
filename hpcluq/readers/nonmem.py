"""NONMEM's layout: a row for each dose as well as for each measurement, whose value is in DV."""

import numpy as np
from numpy.typing import NDArray

from hpcluq.errors import InputError
from hpcluq.readers.table import Table


def column_named(table: Table, name: str) -> int | None:
    """The column of one of NONMEM's names, if the table has that layout."""
    names = [title.upper() for title in table.names]
    if "DV" not in names or name not in names:
        return None
    return names.index(name)


def measurements(table: Table) -> NDArray[np.bool_]:
    """The rows whose DV is a measurement. MDV and EVID mark the others; without them, a dose in AMT does."""
    flags = [column for column in (column_named(table, "MDV"), column_named(table, "EVID")) if column is not None]
    amount = column_named(table, "AMT")
    if not flags and amount is not None:
        flags = [amount]
    measured = np.ones(len(table), bool)
    for column in flags:
        measured &= np.nan_to_num(table.numbers(column)) == 0
    commented = column_named(table, "C")
    if commented is not None:
        measured &= table.cells(commented) != "C"
    if not measured.any():
        raise InputError(f"{table.path} has doses, but no measurements.")
    _check_one_quantity(table, measured)
    return measured


def _check_one_quantity(table: Table, measured: NDArray[np.bool_]) -> None:
    """DV may hold a drug's concentration on some rows, and its effect on others."""
    for name in "DVID", "CMT":
        column = column_named(table, name)
        if column is None:
            continue
        coded = table.coded(column)
        first = coded.codes[measured][0]
        others = measured & (coded.codes != first)
        if others.any():
            choice = f'where = "{table.names[column]} == {coded.distinct[first]}"'
            raise table.error(int(others.argmax()), column, f"is a second quantity in DV. Pick one, as in {choice}.")
