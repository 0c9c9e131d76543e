"""Which series each row of a long table belongs to."""

import re
from collections.abc import Collection

import numpy as np

from hpcluq.errors import InputError
from hpcluq.numerics.arrays import Floats
from hpcluq.readers.cells import is_gap, is_value
from hpcluq.readers.names import folded, is_series_name, listed
from hpcluq.readers.recording import Note
from hpcluq.readers.table import Coded, Table
from hpcluq.readers.time_columns import is_counter

# A wide table may have a column of values with one of these names.
_INSTRUMENT = re.compile(r"(series|station|site|gauge|sensor)$", re.IGNORECASE)


def label_columns(table: Table, taken: Collection[int]) -> list[int]:
    """The columns that are named as a series' label is, and don't hold measurements."""
    free = [column for column in table.used if column not in taken]
    if len(free) + len(taken) < 3:  # There must be room for a time and a value.
        return []
    return [column for column in free if is_series_name(table.names[column]) and not _has_fractions(table, column)]


def _has_fractions(table: Table, column: int) -> bool:
    return any(re.fullmatch(r"[-+]?\d*[.,]\d*[1-9]\d*", cell[:40]) for cell in table.coded(column).distinct)


def find_series_column(table: Table, candidates: list[int]) -> list[int]:
    """The one that tells the series apart, if there is one. Several may, if they all agree."""
    varying = [column for column in candidates if len(table.coded(column).distinct) > 1]
    repeating = [column for column in varying if len(table.coded(column).distinct) < len(table)]
    chosen = repeating or varying or candidates
    if any((table.coded(column).codes != table.coded(chosen[0]).codes).any() for column in chosen[1:]):
        titles = [table.title(column) for column in chosen]
        raise InputError(
            f'{table.path}: any of {listed(titles)} may name the series. Say which, as in series = "{titles[0]}", or '
            "list them all."
        )
    return chosen[:1]


def names_series(table: Table, column: int, times: Floats) -> bool:
    """Where no time comes twice, whole numbers may instead count the rows of one series, or be measurements."""
    labels = table.coded(column).distinct
    if len(labels) == 1 or not (np.diff(times) > 0).all():
        return True
    if _INSTRUMENT.match(table.names[column]) and all(is_value(label) or is_gap(label) for label in labels):
        title = table.title(column)
        raise InputError(
            f"{table.path}: '{title}' may name the series, or hold measurements. Set series = \"{title}\", or list "
            "it in `columns`."
        )
    return not is_counter(table, column)


def read_labels(table: Table, columns: list[int]) -> Coded:
    """Without columns, all rows are of one series."""
    if not columns:
        return Coded.alike(len(table))
    for column in columns:
        coded = table.coded(column)
        if "" in coded.distinct:
            problem = "names no series. Fill in every row's, also below a merged cell."
            raise table.error(coded.first_row(coded.distinct.index("")), column, problem)
    return table.coded(*columns)


def join_spellings(table: Table, labels: Coded, times: Floats, stated: bool) -> tuple[Coded, list[Note]]:
    """Labels that differ only in case are one series, if they have no time in common. Returns notes that say so.

    If they have, they may be two, as genotypes are. They count as two only if the study has `stated` the column.
    """
    spellings: dict[str, list[int]] = {}
    for code, label in enumerate(labels.distinct):
        spellings.setdefault(folded(label), []).append(code)
    alike = [codes for codes in spellings.values() if len(codes) > 1]
    if not alike:
        return labels, []

    order = np.argsort(labels.codes, kind="stable")
    own_times = np.split(times[order], np.bincount(labels.codes).cumsum()[:-1])
    names = list(labels.distinct)
    notes = []
    for codes in alike:
        spelt = " and ".join(f"'{names[code]}'" for code in codes[:3])
        together = np.concatenate([own_times[code] for code in codes])
        if len(np.unique(together)) == len(together):
            notes.append(Note(f"{spelt} are taken to be one series. Spell them alike, or wholly apart.", warns=True))
            commonest = names[max(codes, key=lambda code: len(own_times[code]))]
            for code in codes:
                names[code] = commonest
        elif not stated:
            raise InputError(
                f"{table.path}: the series {spelt} differ only in case, and have a time in common. Spell them alike, "
                "or keep them apart by naming their column in `series`."
            )
    joined = Coded.of(names)
    return Coded(joined.distinct, joined.codes[labels.codes]), notes
