"""A table of parameter values: one row a member, one named column a parameter."""

import re
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hpcluq.errors import InputError
from hpcluq.numerics.arrays import Ints
from hpcluq.readers.arrays import reading
from hpcluq.readers.names import folded, is_remarks, is_series_name
from hpcluq.readers.table import Table, read_table

_ROW_NUMBERS = {"", "#", "index", "row", "rownames", "unnamed: 0"}
_OTHER_LABELS = {"name", "label", "case", "file"}
_SUMMARY = re.compile(r"(mean|average)\W*$", re.IGNORECASE)
_WHOLE = re.compile(r"[-+]?\d{1,19}$")
_LAST_NUMBER = re.compile(r"(\d{1,18})\D{0,10}$")


def read_parameters(path: Path, wanted: Sequence[str], labels: Sequence[str] | None = None) -> dict[str, NDArray[Any]]:
    """The wanted columns or, if none are named, all but those that label the rows. Each has shape (member,).

    A column that is written in whole numbers is int64, and exact. Given the `labels` of a file's series, the rows are
    matched to them by name, if the table names its rows too.
    """
    known = {name.lower() for name in wanted}
    with reading(path):
        table = read_table(path, lambda name: name.lower() in known)
    label_columns = [column for column in table.used if _is_label(table, column) and table.names[column] not in wanted]
    others = [table.names[column] for column in table.used if column not in label_columns]
    names = list(wanted) or [name for name in others if name and not is_remarks(name)]
    if not names:
        raise InputError(f"{path} needs a header that names the parameters.")
    columns = table.find(names)
    label_columns = [column for column in label_columns if column not in columns]
    _refuse_summary(table, label_columns, columns)
    rows = _matching_rows(table, label_columns, labels) if labels else slice(None)
    return {name: _values(table, column)[rows] for name, column in zip(names, columns, strict=True)}


def _is_label(table: Table, column: int) -> bool:
    name = table.names[column].lower()
    if not name:
        return column == table.used[0]
    return name in _ROW_NUMBERS or name in _OTHER_LABELS or is_series_name(name)


def _values(table: Table, column: int) -> NDArray[Any]:
    values = table.numbers(column)
    if not np.isfinite(values).all():
        raise table.error(int(np.isfinite(values).argmin()), column, "is not a finite number.")
    if _WHOLE.match(table.first_cell(column)) and (np.abs(values) < 2.0**63).all():
        coded = table.coded(column)
        if all(map(_WHOLE.match, coded.distinct)):
            return np.array([int(cell) for cell in coded.distinct], np.int64)[coded.codes]
    return values


def _refuse_summary(table: Table, label_columns: list[int], columns: list[int]) -> None:
    """A last row called "mean" may be a member, or a spreadsheet's summary of the others."""
    for column in label_columns:
        if len(table) > 1 and _SUMMARY.match(table.cells(column)[-1].strip()):
            values = table.numbers(columns[0])
            if np.isclose(values[-1], values[:-1].mean(), rtol=0.01):
                raise table.error(len(table) - 1, column, "may be a summary, or a member. Remove it, or rename it.")


def _matching_rows(table: Table, label_columns: list[int], labels: Sequence[str]) -> Ints | slice:
    """The row of each series. It is found by name, or by the number in the name, as 2 is in "run_2"."""
    in_order = slice(None)
    if len(labels) == len(table) == 1 or all(re.fullmatch(r"column \d+", label) for label in labels):
        return in_order
    naming = [column for column in label_columns if table.names[column].lower() not in _ROW_NUMBERS]
    cells = {column: [cell.strip() for cell in table.cells(column)] for column in label_columns}
    attempts: list[tuple[int, Callable[[str], Hashable]]] = [
        (column, key) for key in (str, _plain) for column in label_columns
    ]
    if len(labels) == len(table):
        attempts += [(column, _number) for column in naming]
    for column, key in attempts:
        row_of = {key(cell): row for row, cell in enumerate(cells[column])}
        rows = [row_of.get(key(label)) for label in labels]
        is_whole_table = len(labels) == len(table)
        if (
            len(row_of) == len(table)
            and len(set(rows) - {None}) == len(labels)
            and (is_whole_table or column in naming)
        ):
            return np.array(rows)

    for column in naming:
        if _count_up(cells[column], strictly=True) and _count_up(labels, strictly=False):
            continue  # The table only numbers its rows, and the series' names don't say otherwise.
        _refuse_mismatch(table, column, cells[column], labels)
    return in_order


def _plain(label: str) -> str:
    """Without its case, its separators or a file's suffix."""
    return re.sub(r"\.[a-z]{2,4}$|[\s_-]", "", folded(label))


def _number(label: str) -> int | None:
    match = _LAST_NUMBER.search(label[-40:])
    return int(match[1]) if match else None


def _count_up(labels: Sequence[str], strictly: bool) -> bool:
    """Whether they are 1, 2, 3 and so on, from any start. Unless `strictly`, they may be "s1", or have no numbers."""
    if strictly and not all(map(str.isdigit, labels)):
        return False
    numbers = [number for number in map(_number, labels) if number is not None]
    return len(numbers) < len(labels) or bool((np.diff(numbers) == 1).all())


def _refuse_mismatch(table: Table, column: int, cells: list[str], labels: Sequence[str]) -> None:
    present = set(map(_plain, cells))
    lacking = [label for label in labels if _plain(label) not in present]
    cause = f"has no row for the series '{lacking[0]}'" if lacking else "names a series more than once"
    raise InputError(
        f"{table.path} {cause} in its column '{table.title(column)}'. Name the runs alike in both files, or remove "
        "that column to pair them by their order."
    )
