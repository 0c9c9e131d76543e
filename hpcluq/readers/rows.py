"""Cutting text, or a workbook's sheet, into rows of cells."""

import csv
import datetime
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from hpcluq.errors import InputError
from hpcluq.readers.arrays import reading
from hpcluq.readers.cells import is_gap, is_value
from hpcluq.readers.names import listed

MOST_BYTES = 2 * 2**30
MOST_SHEET_CELLS = 50_000_000
BLANKS = " "  # As a separator, it stands for any run of spaces and tabs.
_SEPARATORS = "\t", ";", "|", ",", BLANKS  # A comma comes late, as it may be a decimal mark.
_CLEAN_CUT = 4
_ROUGH_CUT = 1
_NEARLY = 0.7  # A separator that comes earlier wins with this share of the best score.
_SAMPLE_LINES = 12
_SAMPLE_CHARACTERS = 20_000
_SAMPLE_CELLS = 50  # A row's first cells show what kind of row it is.

_COMMENT = re.compile(r"\s*(%|#(?!N/A|[A-Z/0]+[!?]))")  # A spreadsheet's error is no comment.
_VECTOR = re.compile(r"\(((?:[-+\d.eE]+ )+[-+\d.eE]+)\)")  # OpenFOAM's (1.1 0.2 0)
# Signs that a separator is the wrong one: numbers left together in a cell of words, or a date with a number after it.
_RUN_TOGETHER = re.compile(r"[\d.] +[-+]?\d|\d,|,\d|^\d[-+\dEe]* ")
_DATE_AND_MORE = re.compile(r'[\dZM] +-?\d{1,3}$|:\d\d,|[\t;]|[\d, ]"[-\d]|\d"[ ,]')
_NOT_TABLES = {".xls", ".ods", ".xlsb", ".numbers", ".parquet", ".h5", ".hdf5", ".gz", ".zip", ".pdf", ".rds"}


class Row(NamedTuple):
    line: int
    cells: tuple[str, ...]
    comment: str = ""  # The whole line, less its # or %, if it is a comment.

    @property
    def filled(self) -> list[str]:
        """The first cells that are not empty."""
        return list(islice(filter(None, self.cells), _SAMPLE_CELLS))

    @property
    def has_values(self) -> bool:
        return not self.comment and any(map(is_value, self.filled))


@dataclass(frozen=True)
class Text:
    """A text file, and the separator of its cells."""

    path: Path
    text: str
    separator: str

    def rows(self) -> Iterator[Row]:
        """Every row that is not blank. A quoted cell may go on over several lines."""
        lines = enumerate((match[0] for match in re.finditer(r".*\n|.+", self.text)), 1)
        for number, line in lines:
            if _COMMENT.match(line):
                remark = line.strip().lstrip("#%")
                yield Row(number, _split(remark, self.separator, iter(())), remark.strip() or "#")
                continue
            cells = _split(line, self.separator, self._continuation(number, lines))
            if any(cells):
                yield Row(number, cells)

    def _continuation(self, start: int, lines: Iterator[tuple[int, str]]) -> Iterator[str]:
        """The further lines of a quoted cell. A stray quote must not swallow rows of data."""
        for number, line in lines:
            cells = _split(line.replace('"', ""), self.separator, iter(()))
            if 2 * sum(map(is_value, cells)) >= len(cells) > 1:
                raise InputError(
                    f"{self.path}, line {start}: a quote opens, and is still open on line {number}, which looks like "
                    "a row of data. Close or remove it."
                )
            yield line


def read_text(path: Path) -> Text:
    if path.suffix.lower() in _NOT_TABLES:
        raise InputError(f"{path}: {path.suffix} files are not read. Unpack it, or save it as CSV, xlsx or netCDF.")
    if path.stat().st_size > MOST_BYTES:
        raise InputError(f"{path} is over the {MOST_BYTES >> 30} GiB limit for text. Save it as npz or netCDF.")
    try:
        text = path.read_text("utf-8-sig").rstrip("\n")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not a UTF-8 text table ({error}). Save it as 'CSV UTF-8'.") from None
    if re.match(r'\s*(\{\s*"|\[\s*[{\[])', text):
        raise InputError(f"{path} is JSON, which is not read. Download or save it as CSV.")
    if re.match(r"\s*<(!doctype|html|\?xml)", text, re.IGNORECASE):
        raise InputError(f"{path} is a web page or XML, which is not read. Download or save it as CSV.")
    return Text(path, text, _separator(text))


def _split(line: str, separator: str, further_lines: Iterator[str]) -> tuple[str, ...]:
    if separator == BLANKS:
        line = _VECTOR.sub(r"\1", " ".join(line.split()))
    if '"' in line:
        cells = next(csv.reader(chain([line], further_lines), delimiter=separator, skipinitialspace=True))
    else:
        cells = line.split(separator)
    return tuple(map(str.strip, cells))


def _separator(text: str) -> str:
    """The first that cuts the last lines into values about as well as any does."""
    lines = text.rstrip(' \t\n,;|"')[-_SAMPLE_CHARACTERS:].split("\n")
    with_digits = (line for line in reversed(lines) if re.search(r"\d", line) and not _COMMENT.match(line))
    sample = list(islice(with_digits, _SAMPLE_LINES))
    scores = {separator: sum(_fit(line, separator) for line in sample) for separator in _SEPARATORS}
    return next(separator for separator, score in scores.items() if score >= _NEARLY * max(scores.values()))


def _fit(line: str, separator: str) -> int:
    """A high score if the separator cuts the line cleanly, a low one if it frees any value, and otherwise 0."""
    if separator not in line and separator != BLANKS:
        return 0
    cells = _split(line, separator, iter(()))[:_SAMPLE_CELLS]
    values = list(filter(is_value, cells))
    words = [cell for cell in cells if cell not in values]
    if len(cells) == 1 or not values:
        return 0
    if separator in ";|":
        return _CLEAN_CUT
    is_prose = separator == BLANKS and 2 * sum(not is_gap(word) for word in words) > len(cells)
    if is_prose or any(map(_RUN_TOGETHER.search, words)) or any(map(_DATE_AND_MORE.search, values)):
        return _ROUGH_CUT
    return _CLEAN_CUT


def read_sheet(path: Path, name: str | None) -> list[Row]:
    """The rows of the named sheet, or of the only one that holds a table of numbers."""
    with reading(path):
        sheets = _sheets(path)
    if name is None:
        tables = [title for title, rows in sheets.items() if sum(row.has_values for row in rows[:100]) > 1]
        tables = tables or list(sheets)[:1]
        if len(tables) != 1:
            raise InputError(f'{path} has numbers on the sheets {listed(tables)}. Pick one with variable = "NAME".')
        name = tables[0]
    if name not in sheets:
        raise InputError(f"{path} has no sheet '{name}'. It has: {listed(list(sheets))}.")
    rows = sheets[name]
    width = max((len(row.cells) for row in rows), default=0)
    _check_size(path, width * len(rows))
    return [Row(row.line, row.cells + ("",) * (width - len(row.cells))) for row in rows]


def _sheets(path: Path) -> dict[str, list[Row]]:
    from openpyxl import load_workbook

    sheets: dict[str, list[Row]] = {}
    cell_count = 0
    with path.open("rb") as file:
        for sheet in load_workbook(file, read_only=True, data_only=True).worksheets:
            sheet.reset_dimensions()  # What a workbook says of its size is often wrong.
            sheets[sheet.title] = []
            for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
                cell_count += len(values)
                _check_size(path, cell_count)
                cells = tuple(map(_as_text, values))
                if any(cells):
                    sheets[sheet.title].append(Row(number, cells))
    return sheets


def _check_size(path: Path, cells: int) -> None:
    if cells > MOST_SHEET_CELLS:
        raise InputError(f"{path} is over the limit of {MOST_SHEET_CELLS:,} cells. Save its table as CSV.")


def _as_text(value: object) -> str:
    if isinstance(value, datetime.timedelta):
        return str(value.total_seconds())
    return "" if value is None else str(value).strip()
