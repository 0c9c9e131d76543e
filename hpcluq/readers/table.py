"""Tables, as text or xlsx, as people save them: any separator, titles, blank rows, decimal commas."""

import csv
import re
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, dropwhile
from pathlib import Path

import numpy as np

from hpcluq.errors import InputError
from hpcluq.numerics.arrays import Floats
from hpcluq.readers.arrays import reading

MOST_BYTES = 2 * 2**30
MISSING = frozenset(["", "na", "n/a", "#n/a", "nan", "null", "none", "-", "--"])
_NUMBER_OR_DATE = re.compile(
    r"[-+\N{MINUS SIGN}]?[.,]?\d[\d.,/:\sTZ+-]*([eED][-+]?\d+)?$|.*\d:\d\d|.*[A-Za-z]{3}\W+(\d+\W+)?\d{4}$"
)
_REMARKS = re.compile(r"(remark|note|comment)s?$", re.IGNORECASE)
_COMMA = re.compile(r"\d,\d")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$")

Row = tuple[int, tuple[str, ...]]  # A line's number and cells. The garbage collector soon ignores such tuples.


@dataclass(frozen=True)
class Table:
    path: Path
    names: list[str]
    lines: list[int]  # each row's line in the file
    columns: list[list[str]]
    decimal_comma: bool

    def error(self, row: int, column: int, problem: str) -> InputError:
        place = f"{self.path}, line {self.lines[row]}, column '{self.names[column] or column + 1}'"
        return InputError(f"{place}: '{self.columns[column][row]}' {problem}")

    def numbers(self, column: int) -> Floats:
        """A column's values. Empty cells, and markers such as NA, are NaN."""
        cells = self.columns[column]
        with suppress(ValueError):  # All at once, unless some cell needs a closer look.
            if not self.decimal_comma:
                return np.array(cells, float)
            if "." not in (text := "\n".join(cells)):
                return np.array(text.replace(",", ".").split("\n"), float)
        return np.array([self._number(row, column) for row in range(len(cells))])

    def _number(self, row: int, column: int) -> float:
        cell = self.columns[column][row].replace("\N{MINUS SIGN}", "-")
        if cell.lower() in MISSING:
            return np.nan
        if self.decimal_comma and "." in cell:
            raise self.error(row, column, "has a point, but the file has decimal commas. Use one decimal mark only.")
        if not self.decimal_comma and _THOUSANDS.match(cell):
            raise self.error(row, column, "may have a decimal or a thousands comma. Save it with neither.")
        try:  # Fortran writes a double's exponent with D.
            return float((cell.replace(",", ".") if self.decimal_comma else cell).replace("D", "E"))
        except ValueError:
            raise self.error(row, column, "is not a number. Leave a missing value empty.") from None


def read_table(path: Path, is_known: Callable[[str], bool]) -> Table:
    """Read a table. `is_known` picks out names that the header would hold, which tells it from a title or units."""
    if path.stat().st_size > MOST_BYTES:
        raise InputError(f"{path} is over the {MOST_BYTES >> 30} GiB limit for text. Save it as npz or netCDF.")
    rows, separator = (_from_workbook(path), ",") if path.suffix.lower() == ".xlsx" else _from_text(path, is_known)
    names, body = _find_header(path, rows, is_known)
    width = len(names)
    for number, cells in (row for row in body if len(row[1]) != width):
        if any(cells[width:]) or any(names[len(cells) :]):
            raise InputError(f"{path}, line {number}: there are {len(cells)} cells, but {width} columns.")
    flat = list(
        chain.from_iterable(cells if len(cells) == width else (*cells, *[""] * width)[:width] for _, cells in body)
    )
    columns = [flat[index::width] for index in range(width)]
    used = [
        index
        for index, column in enumerate(columns)
        if (names[index] or any(column)) and not _REMARKS.match(names[index])
    ]
    commas = (cell for i in used if "," in "".join(columns[i]) for cell in columns[i] if _COMMA.search(cell))
    decimal_comma = any(separator == ";" or not _THOUSANDS.match(cell) for cell in commas)
    return Table(path, [names[i] for i in used], [n for n, _ in body], [columns[i] for i in used], decimal_comma)


def _from_text(path: Path, is_known: Callable[[str], bool]) -> tuple[list[Row], str]:
    try:
        text = path.read_text("utf-8-sig")
        lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip(' \t,;|"')]
        separator = _separator([line for _, line in lines[-50:] if not line.startswith("#")])
        return [
            (number, _split(line.lstrip("#"), separator)) for number, line in lines if _counts(line, is_known)
        ], separator
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"{path} is not a UTF-8 text table ({error}). Save it as 'CSV UTF-8'.") from None


def _from_workbook(path: Path) -> list[Row]:
    import pandas as pd

    with reading(path):
        sheets = pd.read_excel(path, None, header=None, dtype=str, keep_default_na=False, engine="openpyxl")
    filled = {name: sheet for name, sheet in sheets.items() if sheet.map(_NUMBER_OR_DATE.match).notna().sum().sum() > 2}
    if len(filled) != 1:
        raise InputError(f"{path} must have one sheet of numbers, but has {len(filled)}: {', '.join(filled)}")
    rows = enumerate(next(iter(filled.values())).to_numpy().tolist(), 1)
    return [(number, tuple(map(str.strip, cells))) for number, cells in rows if any(cells)]


def _counts(line: str, is_known: Callable[[str], bool]) -> bool:
    """A comment counts only where it holds the header, as NumPy writes it."""
    return not line.startswith("#") or any(map(is_known, re.split(r"[\s,;|]+", line[1:].strip())))


def _split(line: str, separator: str) -> tuple[str, ...]:
    if separator == " ":
        line = " ".join(line.split())
    cells = (
        next(csv.reader([line], delimiter=separator, skipinitialspace=True)) if '"' in line else line.split(separator)
    )
    return tuple(map(str.strip, cells))


def _separator(lines: list[str]) -> str:
    """The first separator that most lines have. Commas come late, as they may be decimal marks."""
    if lines and sum(bool(re.search(r"\d,\d+ +[-+]?\d+,\d", line)) for line in lines) > len(lines) / 2:
        return ";" if ";" in lines[-1] else "\t" if "\t" in lines[-1] else " "
    for separator in "\t;|, ":
        if sum(len(_split(line, separator)) > 1 for line in lines) > len(lines) / 2:
            return separator
    return "\t"


def _find_header(path: Path, rows: list[Row], is_known: Callable[[str], bool]) -> tuple[tuple[str, ...], list[Row]]:
    """The column names, and the rows of data. A table without a header has empty names."""
    width = Counter(len(cells) for _, cells in rows[:1000]).most_common(1)[0][0] if rows else 0

    named = [i for i, (_, cells) in enumerate(rows[:200]) if len(cells) >= width - 1 and any(map(is_known, cells))]
    if named:  # Rows of units may follow the header.
        names = rows[named[-1]][1]
        body = list(dropwhile(lambda row: not any(map(_NUMBER_OR_DATE.match, row[1])), rows[named[-1] + 1 :]))
    else:
        body = list(dropwhile(lambda row: len(row[1]) != width or not _mostly_numbers(row[1]), rows))
        above = rows[: len(rows) - len(body)]
        names = above[-1][1] if above and len(above[-1][1]) == width else ("",) * width
    if not body:
        raise InputError(f"{path} has no rows of numbers.")
    return names, body


def _mostly_numbers(cells: tuple[str, ...]) -> bool:
    filled = [cell for cell in cells if cell.lower() not in MISSING]
    return 2 * sum(bool(_NUMBER_OR_DATE.match(cell)) for cell in filled) >= max(len(filled), 1)
