"""A table, from text or xlsx, with its header found and its rows checked."""

import csv
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from hpcluq.errors import InputError
from hpcluq.numerics.arrays import Floats, Ints
from hpcluq.readers.body import Cells, Columns, Grid, check_rows, read_regular
from hpcluq.readers.cells import NOT_A_NUMBER, Notation, is_gap, is_value
from hpcluq.readers.header import Header, IsKnown, find_header, take_head
from hpcluq.readers.names import find_names, shortened
from hpcluq.readers.rows import read_sheet, read_text

LARGE_TEXT = 1_000_000  # Characters. For less, pandas takes longer to import than it saves.
MOST_PANDAS_COLUMNS = 500  # It has a cost for each column, which a wider table does not repay.
EVERY_ROW = slice(None)


@dataclass(frozen=True)
class Coded:
    """A column of text, as its distinct cells and which of them each row has."""

    distinct: list[str]  # in the order in which they first come
    codes: Ints  # (row,)

    @staticmethod
    def of(cells: Sequence[str]) -> "Coded":
        code_of_text: dict[str, int] = {}
        code_of_cell = {cell: code_of_text.setdefault(cell.strip(), len(code_of_text)) for cell in dict.fromkeys(cells)}
        return Coded(list(code_of_text), np.fromiter(map(code_of_cell.__getitem__, cells), np.int64, len(cells)))

    @staticmethod
    def alike(rows: int) -> "Coded":
        """A column of empty cells."""
        return Coded([""], np.zeros(rows, np.int64))

    def first_row(self, code: int) -> int:
        return int((self.codes == code).argmax())


@dataclass(frozen=True)
class Table:
    """Rows and columns count from 0. Messages give the file's own lines."""

    path: Path
    header: Header
    source: Columns
    notation: Notation
    missing: frozenset[str] = frozenset()  # cells that mark a gap, besides the usual ones
    rows: slice | Ints = field(default_factory=lambda: EVERY_ROW)

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def names(self) -> list[str]:
        return self.header.names

    @cached_property
    def lines(self) -> Ints:
        return self.source.lines[self.rows]

    @cached_property
    def used(self) -> list[int]:
        """The columns that have a name or any content."""
        return [column for column, name in enumerate(self.names) if name or not self._is_empty(column)]

    def _is_empty(self, column: int) -> bool:
        return not self.header.first.cells[column] and not any(self.source.cells(column))

    def title(self, column: int) -> str:
        """What messages and keys call the column."""
        return self.names[column] or f"column {column + 1}"

    def find(self, wanted: Sequence[str]) -> list[int]:
        """The columns with these names. Any column is also known by its place, as "column 3"."""
        if not wanted:
            return []
        titles = [self.title(column) for column in range(len(self.names))]
        places = {f"column {column + 1}": title for column, title in enumerate(titles)}
        where = str(self.path) if any(self.names) else f"{self.path}, which has no header,"
        return find_names(
            [name if name in titles else places.get(name.lower(), name) for name in wanted], titles, where
        )

    def where(self, keep: NDArray[np.bool_]) -> "Table":
        """Only these rows."""
        return replace(self, rows=np.arange(len(self.source.lines))[self.rows][keep])

    def cells(self, column: int) -> Cells:
        return self.source.cells(column)[self.rows]

    def first_cell(self, column: int) -> str:
        if self.lines[0] == self.header.first.line:
            return self.header.first.cells[column]
        return self.cells(column)[0].strip()

    def coded(self, *columns: int) -> Coded:
        """A column's text, or that of several with spaces between."""
        if columns not in self._coded:
            cells = [self.cells(column).tolist() for column in columns]
            joined = cells[0] if len(columns) == 1 else list(map(" ".join, zip(*cells, strict=True)))
            self._coded[columns] = Coded.of(joined)
        return self._coded[columns]

    @cached_property
    def _coded(self) -> dict[tuple[int, ...], Coded]:
        return {}

    def numbers(self, column: int, if_words: str = NOT_A_NUMBER) -> Floats:
        """A column's values, with NaN for gaps. `if_words` is what the message says of a cell that has words."""
        if self.notation.points_in_doubt:
            self._check_points(column)
        if not self.missing:
            parsed = self.source.parsed(column)
            if parsed is not None:
                return parsed[self.rows]
            if self.notation.decimal == ".":
                with suppress(ValueError):  # All at once, unless some cell needs a closer look.
                    return self.cells(column).astype(float)
        coded = self.coded(column)
        numbers = np.full(len(coded.distinct), np.nan)
        for code, cell in enumerate(coded.distinct):
            try:
                numbers[code] = np.nan if cell in self.missing else self.notation.number(cell)
            except ValueError as error:
                problem = str(error).replace(NOT_A_NUMBER, if_words)
                raise self.error(coded.first_row(code), column, problem) from None
        return numbers[coded.codes]

    def _check_points(self, column: int) -> None:
        """Three decimals on every row are a format. Beside whole numbers below a thousand, they may be thousands."""
        coded = self.coded(column)
        pointed = [code for code, cell in enumerate(coded.distinct) if "." in cell and is_value(cell)]
        if pointed and any(cell.lstrip("-").isdigit() for cell in coded.distinct):
            problem = "may have a decimal or a thousands '.'. Save it with no thousands mark, or separated by commas."
            raise self.error(coded.first_row(pointed[0]), column, problem)

    def is_words(self, column: int) -> bool:
        """Whether it has text, and no cell that starts as a number does."""
        if is_value(self.first_cell(column)) or self.source.parsed(column) is not None:
            return False
        cells = [cell for cell in self.coded(column).distinct if not is_gap(cell) and cell not in self.missing]
        return bool(cells) and not any(cell.lstrip("<>~+-.($")[:1].isdigit() for cell in cells)

    def error(self, row: int, column: int, problem: str) -> InputError:
        cell = self.cells(column)[row].strip()
        if row and cell and cell.lower() in map(str.lower, self.names):
            problem = "starts a second header, unlike the first. Give the blocks one header, or a file each."
        place = f"{self.path}, line {self.lines[row]}, column '{self.names[column] or column + 1}'"
        return InputError(f"{place}: '{shortened(cell)}' {problem}")

    @property
    def notes(self) -> list[str]:
        """Which rows were left out."""
        skipped = self.source.skipped if isinstance(self.source, Grid) else []
        return [f"Line {row.line} is left out, as a total or a note: {shortened(row.filled[0])}" for row in skipped]


def read_table(path: Path, is_known: IsKnown, *, sheet: str | None = None, indexed: bool = True) -> Table:
    """`is_known` picks out names that the header would hold, which tells it from a title or a row of units.

    In a table that is `indexed`, the first column has no gaps, so an empty corner marks a header.
    """
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        return _from_sheet(path, is_known, sheet, indexed)
    try:
        return _from_text(path, is_known, indexed)
    except csv.Error as error:
        raise InputError(f"{path} is not a text table: {error}.") from None


def _from_sheet(path: Path, is_known: IsKnown, sheet: str | None, indexed: bool) -> Table:
    rows = read_sheet(path, sheet)
    header = find_header(path, take_head(iter(rows)), "\t", is_known, indexed)
    grid = check_rows(path, header, rows, "\t")
    return Table(path, header, grid, Notation.of("\t".join(grid.grid.ravel()), "\t"))


def _from_text(path: Path, is_known: IsKnown, indexed: bool) -> Table:
    text = read_text(path)
    rows = text.rows()
    head = take_head(rows)
    header = find_header(path, head, text.separator, is_known, indexed)
    body = text.text.split("\n", header.first.line - 1)[-1]
    notation = Notation.of(body, text.separator)
    is_large = len(body) > LARGE_TEXT and len(header.names) <= MOST_PANDAS_COLUMNS
    frame = read_regular(text, body, header, head, notation) if is_large else None
    return Table(path, header, frame or check_rows(path, header, chain(head, rows), text.separator), notation)
