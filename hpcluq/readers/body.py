"""The rows of data below a table's header, as columns."""

import io
import re
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import NDArray

from hpcluq.errors import InputError
from hpcluq.numerics.arrays import Floats, Ints
from hpcluq.readers.cells import GAPS, Notation, is_gap, is_value
from hpcluq.readers.header import Header
from hpcluq.readers.names import shortened
from hpcluq.readers.rows import BLANKS, Row, Text

if TYPE_CHECKING:
    import pandas

Cells = NDArray[np.object_]  # of str

_GAP_SPELLINGS = {spelling for gap in GAPS for spelling in (gap, gap.lower(), gap.upper())}
_TOTAL = re.compile(r"((grand|sub) ?)?(totals?|sum)\W*$", re.IGNORECASE)
_STATISTIC = re.compile(r"(mean|average|avg|median|min(imum)?|max(imum)?|std|stdev|sd|count)\W*$", re.IGNORECASE)


class Columns(Protocol):
    @property
    def lines(self) -> Ints:
        """Each row's line in the file."""

    def cells(self, column: int) -> Cells:
        """As they are written, perhaps with spaces around them."""

    def parsed(self, column: int) -> Floats | None:
        """The column's numbers, if they have been read already."""


@dataclass(frozen=True)
class Grid:
    """Rows that were checked one by one."""

    lines: Ints
    grid: Cells  # (row, column)
    skipped: list[Row]  # totals and footnotes

    def cells(self, column: int) -> Cells:
        return self.grid[:, column]

    def parsed(self, column: int) -> None:
        return None


def check_rows(path: Path, header: Header, rows: Iterable[Row], separator: str) -> Grid:
    """Leave out comments, repeats of the header, and the totals and notes at the foot. Any other row must fit."""
    repeats = {_trimmed(row.cells) for row in header.above}
    body = []
    for row in rows:
        if row.comment:
            _check_comment(path, header, row)
        elif row.line >= header.first.line and (is_value(row.cells[0]) or _trimmed(row.cells) not in repeats):
            body.append(row)
    skipped = []
    while len(body) > 1 and is_footer(body[-1], header.first):
        skipped.append(body.pop())
    if not body:
        raise InputError(f"{path} has no rows of numbers.")

    width = len(header.names)
    for row in body:
        if len(row.cells) < width or any(row.cells[width:]):
            raise InputError(f"{path}, line {row.line}: {_misfit(row, width, separator)}")
    cells = np.array(list(chain.from_iterable(row.cells[:width] for row in body)), object)
    return Grid(np.array([row.line for row in body]), cells.reshape(len(body), width), skipped[::-1])


def _misfit(row: Row, width: int, separator: str) -> str:
    quoted = f"'{shortened(separator.join(row.cells))}'"
    if len(row.cells) == 1 and not row.has_values:
        return f"{quoted} is not a row of the table. Put # before a remark, and give each block of data its own file."
    count = "there is 1 cell" if len(row.cells) == 1 else f"there are {len(row.cells)} cells"
    hint = " If fields touch or overflow, write them in a wider format." if separator == BLANKS else ""
    return f"{count}, but {width} columns, in {quoted}.{hint}"


def _trimmed(cells: tuple[str, ...]) -> str:
    return "\t".join(cells).strip().lstrip("\ufeff").lower()  # Files that were joined each bring a byte-order mark.


def _check_comment(path: Path, header: Header, comment: Row) -> None:
    """It must be neither a row whose label starts with #, nor the header again with its columns in another order."""
    first = header.first.cells
    if comment.comment[0].isdigit() and not is_value(first[0]) and len(comment.cells) == len(first) > 1:
        raise InputError(
            f"{path}, line {comment.line} may be a comment, or a row whose label starts with #. Remove the line, or "
            "put the label in quotes."
        )
    if header.row and comment.cells != header.row.cells and sorted(comment.cells) == sorted(header.row.cells):
        raise InputError(f"{path}, line {comment.line}: the header comes again, with its columns in another order.")


def is_footer(last: Row, first: Row) -> bool:
    """Whether the last row is a note or a summary. `first` is a row of data."""
    label = last.filled[0]
    if _TOTAL.match(label):
        return True
    column = last.cells.index(label)
    stands_under_values = column < len(first.cells) and is_value(first.cells[column])
    if last.has_values:
        return stands_under_values and bool(_STATISTIC.match(label))
    if all(map(is_gap, last.filled[1:] or [label])):
        return False
    is_a_rows_name = len(last.cells) == len(first.cells) and not stands_under_values and " " not in label
    return not is_a_rows_name


@dataclass(frozen=True)
class Frame:
    """A large, regular table. pandas reads its numbers without making a string of each, several times faster."""

    lines: Ints
    frame: "pandas.DataFrame"
    written: list[bool]  # whether each column was kept as text
    data: bytes
    separator: str

    def cells(self, column: int) -> Cells:
        frame = self.frame
        if not self.written[column]:
            frame = _read_csv(self.data, self.separator, usecols=[column], dtype=object, na_filter=False)
        return frame[column].to_numpy()

    def parsed(self, column: int) -> Floats | None:
        return None if self.written[column] else self.frame[column].to_numpy(float)


def read_regular(text: Text, body: str, header: Header, head: list[Row], notation: Notation) -> Frame | None:
    """None unless each line of the body is one whole row of data, so that there is nothing to check row by row."""
    from pandas.errors import ParserError

    width = len(header.names)
    sample = [row.cells for row in head if row.line >= header.first.line]
    last = next(Text(text.path, body[body.rfind("\n") + 1 :], text.separator).rows(), None)
    if not last or last.comment or is_footer(last, header.first) or any(len(cells) != width for cells in sample):
        return None
    has_comments = ("#" in body or "%" in body) and re.search(r"\n[ \t]*[#%]", body)
    has_vectors = text.separator == BLANKS and "(" in body
    if has_comments or has_vectors or "\0" in body:
        return None

    written = [_is_text([cells[column] for cells in sample]) for column in range(width)]
    data = body.encode()
    try:
        frame = _read_csv(
            data,
            text.separator,
            decimal=notation.decimal,
            dtype={column: object for column in range(width) if written[column]},
            na_values={column: _GAP_SPELLINGS for column in range(width) if not written[column]},
            keep_default_na=False,
        )
    except ParserError:
        return None
    count = body.count("\n") + 1
    if frame.shape != (count, width) or _has_blank(frame[0]) or _has_words(frame, written, header):
        return None
    # pandas fills a short row with blanks.
    if _has_blank(frame[width - 1]) and (text.separator == BLANKS or body.count(text.separator) != count * (width - 1)):
        return None
    return Frame(header.first.line + np.arange(count), frame, written, data, text.separator)


def _is_text(cells: list[str]) -> bool:
    """Whether a column that starts so is best kept as it is written. Whole numbers may be names, such as 007."""
    return all(map(str.isdigit, cells)) or not re.fullmatch(
        r"[-+\d.,eE]*", "".join(set(cells).difference(_GAP_SPELLINGS))
    )


def _has_words(frame: "pandas.DataFrame", written: list[bool], header: Header) -> bool:
    """Whether a row might be a second header, or a note."""
    if all(written):
        return header.names[-1] in frame[len(written) - 1].to_numpy()
    return any(dtype.kind not in "if" for dtype, is_text in zip(frame.dtypes, written, strict=True) if not is_text)


def _has_blank(column: "pandas.Series") -> bool:
    return "" in column.to_numpy() if column.dtype == object else bool(column.isna().any())


def _read_csv(data: bytes, separator: str, **options: Any) -> "pandas.DataFrame":
    import pandas as pd

    pattern = r"\s+" if separator == BLANKS else separator
    with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
        return pd.read_csv(io.BytesIO(data), sep=pattern, header=None, skipinitialspace=True, **options)
