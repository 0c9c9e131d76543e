"""Where a table's data begin, and what its columns are called."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from hpcluq.errors import InputError
from hpcluq.readers.cells import is_gap, is_moment, is_value
from hpcluq.readers.rows import BLANKS, Row

# The header is looked for in this many rows, besides comments; in fewer if they are very wide.
HEAD_ROWS = 200
LEAST_HEAD_ROWS = 20
HEAD_CELLS = 20_000
LONGEST_DECLARATION = 200  # characters, of a comment that names a column

_PROSE = {"in", "is", "of", "the", "and", "are", "at", "for", "vs", "from", "with"}
_UNIT = re.compile(r".{0,3}$|[(\[]|.*/")
_NUMBERED_COLUMN = re.compile(r"COLUMN (\d{1,4}):? +(.*?)( +[ymdhs/:-]{8,})?$", re.IGNORECASE)  # as GESLA writes
_PROBE = re.compile(r"Probe (\d+) \(")  # as OpenFOAM writes

IsKnown = Callable[[str], bool]


@dataclass(frozen=True)
class Header:
    above: list[Row]  # every row above the data
    first: Row  # of data
    names: list[str]  # one for each column; empty where it has none
    row: Row | None = None  # the one that gave the names
    declared: bool = False  # Whether comments list the columns, which are then the channels of one series.

    def units(self, column: int) -> str:
        """What stands between the column's name and its data."""
        below = [row for row in self.above if self.row and row.line > self.row.line]
        return " ".join(row.cells[column] for row in below if len(row.cells) == len(self.names))


def take_head(rows: Iterator[Row]) -> list[Row]:
    head = []
    plain_rows = 0
    cells = 0
    for row in rows:
        head.append(row)
        if not row.comment:
            plain_rows += 1
            cells += len(row.cells)
        if plain_rows == HEAD_ROWS or (plain_rows >= LEAST_HEAD_ROWS and cells > HEAD_CELLS):
            break
    return head


def find_header(path: Path, head: list[Row], separator: str, is_known: IsKnown, indexed: bool) -> Header:
    """The header is the row that has a known name above a value, or else the words just above the first row of values.

    If the table is `indexed`, a first row with an empty corner is its header, even where the rest are numbers.
    """
    valued = [row for row in head if row.has_values]
    if not valued:
        raise InputError(f"{path} has no rows of numbers in its first {HEAD_ROWS} lines, besides comments.")
    width = _usual(len(row.cells) for row in valued)
    filled = _usual(len(row.filled) for row in valued)
    first = _below_known_name(head, valued, filled, is_known) or _first_of_data(head, valued, width, indexed)
    above = [row for row in head if row.line < first.line]
    for row in above:
        if not row.comment and len(row.filled) >= max(filled, 2) and all(map(is_value, row.filled)) and row.cells[0]:
            raise InputError(f"{path}, line {row.line} holds data, but is above the header. Move it, or put # first.")

    lengths = [len(row.cells) for row in valued if row.line >= first.line]
    # With blanks, a row is short where two fields touch. Otherwise it is the row that differs from most that is wrong.
    width = max(lengths) if separator == BLANKS else _usual(lengths)
    declared = _declared_names([row.comment[:LONGEST_DECLARATION] for row in above], width)
    if declared:
        return Header(above, first, declared, declared=True)
    named = _row_of_names(above, width, filled, separator, is_known)
    if not named:
        return Header(above, first, [""] * width)
    names = _names(named, separator)
    if separator != "," and len(names) == width - 1 and first.cells[0] == "1":
        names.insert(0, "")  # R gives its row numbers no name.
    if separator == BLANKS and len(names) == width - 1 and len(first.cells) > 1 and is_moment(first.cells[1]):
        names.insert(1, "time")  # One name stands over a date and its clock time.
    while len(names) > min(lengths) and not names[-1]:
        names.pop()
    return Header(above, first, names, named)


def _usual(counts: Iterable[int]) -> int:
    """The commonest count, and the largest of those that tie."""
    times_seen = Counter(counts)
    return max(times_seen, key=lambda count: (times_seen[count], count))


def _below_known_name(head: list[Row], valued: list[Row], filled: int, is_known: IsKnown) -> Row | None:
    """The first row that has a value right under a name that the header would hold."""
    later = iter(valued)
    below = next(later)
    for row in head:
        if row.line >= valued[-1].line:
            break
        if below.line == row.line:
            below = next(later)
        if row.comment or len(row.filled) < filled - 1:
            continue
        pairs = zip(row.cells, below.cells, strict=False)
        if any(is_known(name) and is_value(cell) for name, cell in pairs):
            return below
    return None


def _first_of_data(head: list[Row], valued: list[Row], width: int, indexed: bool) -> Row:
    """The first row that is mostly values, or one with some values that leads up to it."""
    plain = [row for row in head if not row.comment]
    start = plain.index(next((row for row in valued if _is_mostly_values(row, width)), valued[-1]))
    while start and plain[start - 1].has_values and len(plain[start - 1].cells) == width:
        start -= 1
    corners = [row.cells[0] for row in plain[start : start + 2]]
    if len(corners) == 2 and is_value(corners[1]) and not is_value(corners[0]):
        has_header_above = start > 0 and len(plain[start - 1].filled) >= max(width - 1, 2)
        names_an_index = not is_gap(corners[0]) or (indexed and not corners[0])
        if names_an_index and not has_header_above:
            return plain[start + 1]  # The first row has numbers for names, as in "hours,1,2,3".
    return plain[start]


def _is_mostly_values(row: Row, width: int) -> bool:
    cells = [cell for cell in row.filled if not is_gap(cell)] or row.filled
    values = sum(map(is_value, cells))
    if len(row.cells) == width:
        return 2 * values > len(cells) or is_value(cells[0])
    is_count_or_date = len(cells) == 1 and (cells[0].isdigit() or is_moment(cells[0]))
    return values == len(cells) and not is_count_or_date


def _row_of_names(above: list[Row], width: int, filled: int, separator: str, is_known: IsKnown) -> Row | None:
    """Of the rows above the data, the one with most known names. If none has any, the last that is not units."""
    fitting = [row for row in above if _could_name(_names(row, separator), width, bool(row.comment))]
    full = [row for row in above if not row.comment and len(row.filled) >= filled - 1]
    known = [row for row in fitting + full if any(map(is_known, row.cells))]
    if known:
        return max(known, key=lambda row: _claim(row, is_known))
    plain = [row for row in fitting if not row.comment]
    if not plain:
        return above[-1] if above and above[-1] in fitting else None
    distinct = [row for row in plain if len(set(row.filled)) == len(row.filled)]
    worded = [row for row in distinct if not all(map(_UNIT.match, row.filled))]
    return worded[-1] if worded else (distinct or plain)[0]


def _claim(row: Row, is_known: IsKnown) -> tuple[int, ...]:
    """In order of weight. A date marks a title, a repeated name a row of groups, and units come below the names."""
    has_date = any(map(is_moment, row.filled))
    has_repeats = len(set(row.filled)) < len(row.filled)
    return sum(map(is_known, row.cells)), not row.comment, not has_date, not has_repeats, len(row.filled), -row.line


def _could_name(names: list[str], width: int, in_comment: bool) -> bool:
    if in_comment and _PROSE.intersection(names):
        return False
    named = sum(map(bool, names))
    return named <= width <= len(names) and 2 * named >= width


def _names(row: Row, separator: str) -> list[str]:
    """Where blanks separate the cells, a unit in brackets belongs to the name before it."""
    names: list[str] = []
    for cell in row.cells:
        if separator == BLANKS and names and cell.startswith(("(", "[")):
            names[-1] += f" {cell}"
        else:
            names.append(" ".join(cell.split()))
    return names


def _declared_names(comments: list[str], width: int) -> list[str]:
    """The names that comments give one by one: "COLUMN 3 level", or "Probe 0 (0.1 0.2 0)". Empty if there are none."""
    numbered = {int(match[1]): match[2] for match in map(_NUMBERED_COLUMN.match, comments) if match}
    if 1 in numbered and 2 in numbered:
        return [numbered.get(place + 1, "") for place in range(width)]
    probes = [match[1] for match in map(_PROBE.match, comments) if match]
    if not probes or (width - 1) % len(probes):
        return []
    count = (width - 1) // len(probes)
    components = {1: [""], 3: ["x", "y", "z"]}.get(count) or [str(place + 1) for place in range(count)]
    return ["Time", *(f"probe {probe} {component}".strip() for probe in probes for component in components)]
