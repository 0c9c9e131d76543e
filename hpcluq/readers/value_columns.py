"""Which of a table's columns hold measurements, where the study has picked none."""

import re
from collections.abc import Collection, Sequence

import numpy as np

from hpcluq.errors import InputError
from hpcluq.numerics.arrays import Floats
from hpcluq.readers import nonmem
from hpcluq.readers.cells import is_moment
from hpcluq.readers.names import is_remarks, named_after, shortened
from hpcluq.readers.table import Table
from hpcluq.readers.time_columns import is_counter, may_name_time
from hpcluq.readers.times import ZONE_COLUMN

_FLAGS = re.compile(r"(.*[\W_])?(flags?|qc)\b|.*\d_cd$", re.IGNORECASE)  # USGS ends a flag's name with _cd.
_SUMMARY = re.compile(r"(totals?|sum|mean|average)$", re.IGNORECASE)
IN_STEP = 0.999999  # A column with this correlation is the time in other units.


def value_columns(table: Table, taken: Collection[int], times: Floats, channels: Sequence[str]) -> list[int]:
    """All that are not `taken`, and are not plainly something else. One named as a model's channel always counts."""
    measurement = nonmem.column_named(table, "DV")
    if measurement is not None and nonmem.column_named(table, "ID") is not None:
        return [measurement]
    free = [column for column in table.used if column not in taken]
    named = set(named_after(channels, table.names))
    columns = [column for column in free if column in named or not _is_aside(table, column, times)]
    if not columns:
        raise InputError(f"{table.path} holds no series. A table needs a time column, and a column of values.")

    summaries = [column for column in columns if column not in named and _SUMMARY.match(table.names[column])]
    if summaries and len(columns) - len(summaries) > 1:
        raise InputError(
            f"{table.path}: '{table.names[summaries[0]]}' may be a series, or a summary of the others. Remove it, or "
            "list the series in `columns`."
        )
    return columns


def _is_aside(table: Table, column: int, times: Floats) -> bool:
    """Whether it holds remarks, flags, row numbers, or the time told again."""
    name = table.names[column]
    if is_remarks(name) or _FLAGS.match(name) or ZONE_COLUMN.match(name) or (table.header.declared and not name):
        return True
    if not name and column == table.used[0] and any(table.names):
        return table.first_cell(column).isdigit() or table.is_words(column)  # An index, as pandas and R write it.
    if is_counter(table, column) and (np.diff(table.numbers(column)) == 1).all():
        return True
    if may_name_time(name):
        return is_moment(table.first_cell(column)) or _tells_time(table.numbers(column), times)
    return table.is_words(column) and _cannot_be_labels(table, column)


def _tells_time(values: Floats, times: Floats) -> bool:
    """Whether they are the time in other units, or whole days or years that never fall as it goes on."""
    if not np.isfinite(values).all():
        return False
    if (values % 1 == 0).all() and (np.diff(values[np.argsort(times)]) >= 0).all():
        return True
    with np.errstate(all="ignore"):
        return len(times) > 1 and bool(np.corrcoef(values, times)[0, 1] > IN_STEP)


def _cannot_be_labels(table: Table, column: int) -> bool:
    """Words that are all alike, all different or only on some rows are remarks. Any others need the study's word."""
    words = table.coded(column).distinct
    if len(words) in (1, len(table)) or "" in words:
        return True
    title = table.title(column)
    raise InputError(
        f"{table.path}: '{title}' holds words, such as '{shortened(words[0])}'. If they name the series, set series = "
        f'"{title}". If not, list the columns to read in `columns`.'
    )
