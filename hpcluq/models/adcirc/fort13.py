"""ADCIRC's nodal attributes, of which Manning's n is taken out and put back. The others stay as they are written.

The file has a title, the counts of nodes and attributes, and four lines to declare each attribute: its name, units,
values for a node, and default. Then each has its name again, a count, and a line for each node that is not default.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hpcluq.errors import InputError
from hpcluq.models.adcirc.records import numbers, read_text, words
from hpcluq.numerics.arrays import Floats, Ints

MANNING = "mannings_n_at_sea_floor"
HEAD_LINES = 3
DECLARATION_LINES = 4


@dataclass(frozen=True)
class Attributes:
    title: str
    labels: Ints  # (node,)
    manning: Floats  # (node,); NaN if the file has none
    other_count: int
    other_declarations: str
    other_values: str

    @classmethod
    def empty(cls, labels: Ints) -> "Attributes":
        return cls("Nodal attributes", labels, np.full(len(labels), np.nan), 0, "", "")

    def text_with(self, manning: Floats) -> str:
        """The whole file, with this n at each node. The commonest value is the default, which keeps it short."""
        values, which, counts = np.unique(manning, return_inverse=True, return_counts=True)
        spelt = [repr(value) for value in values.tolist()]
        default = counts.argmax()
        listed = which != default
        rows = zip(self.labels[listed].tolist(), which[listed].tolist(), strict=True)
        parts = [
            f"{self.title}\n{len(self.labels)}\n{self.other_count + 1}\n",
            self.other_declarations,
            f"{MANNING}\ns/m^(1/3)\n1\n{spelt[default]}\n",
            self.other_values,
            f"{MANNING}\n{listed.sum()}\n",
            *(f"{label} {spelt[index]}\n" for label, index in rows),
        ]
        return "".join(parts)


def read_attributes(path: Path, labels: Ints) -> Attributes:
    """For the mesh whose nodes have these labels."""
    lines = read_text(path).split("\n")
    try:
        return _parse(lines, labels)
    except (IndexError, KeyError, ValueError):
        raise InputError(f"{path} is not a whole fort.13 for this mesh, which has {len(labels):,} nodes.") from None


def _parse(lines: list[str], labels: Ints) -> Attributes:
    if numbers(lines[1])[0] != len(labels):
        raise ValueError
    count = int(numbers(lines[2])[0])
    manning = np.full(len(labels), np.nan)
    declarations = []
    position = HEAD_LINES
    for _ in range(count):
        position = _past_blanks(lines, position)
        declaration = lines[position : position + DECLARATION_LINES]
        if _names_manning(declaration[0]):
            manning[:] = numbers(declaration[-1])[0]
        else:
            declarations.append(_joined(declaration))
        position += DECLARATION_LINES

    values = []
    for _ in range(count):
        position = _past_blanks(lines, position)
        stop = position + 2 + int(numbers(lines[position + 1])[0])
        if stop > len(lines):
            raise IndexError
        if _names_manning(lines[position]):
            _fill(manning, labels, lines[position + 2 : stop])
        else:
            values.append(_joined(lines[position:stop]))
        position = stop
    return Attributes(lines[0], labels, manning, len(declarations), "".join(declarations), "".join(values))


def _past_blanks(lines: list[str], position: int) -> int:
    while not lines[position].strip():
        position += 1
    return position


def _names_manning(line: str) -> bool:
    return words(line)[0].strip("'\"") == MANNING


def _joined(lines: list[str]) -> str:
    return "\n".join(lines) + "\n"


def _fill(manning: Floats, labels: Ints, lines: list[str]) -> None:
    index_of = {label: index for index, label in enumerate(labels.tolist())}
    for line in lines:
        label, value = numbers(line)[:2]
        manning[index_of[int(label)]] = value
