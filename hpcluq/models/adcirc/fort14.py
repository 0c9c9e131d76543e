"""The nodes of ADCIRC's mesh."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hpcluq.errors import InputError
from hpcluq.models.adcirc.records import numbers
from hpcluq.numerics.arrays import Floats, Ints


@dataclass(frozen=True)
class Nodes:
    labels: Ints  # (node,): the numbers by which other files name them
    places: Floats  # (node, 2): x and y, or longitude and latitude
    depths: Floats  # (node,): metres below the datum


def node_count(path: Path) -> int:
    with path.open(errors="replace") as mesh:
        mesh.readline()
        counts = numbers(mesh.readline())
    if len(counts) < 2:
        raise InputError(f"{path} has no element and node counts on its second line.")
    return int(counts[1])


def read_nodes(path: Path) -> Nodes:
    count = node_count(path)
    with path.open(errors="replace") as mesh:
        lines = (line.replace(",", " ").replace("D", "E").replace("d", "e") for line in mesh)
        try:
            table = np.loadtxt(lines, comments="!", skiprows=2, max_rows=count, usecols=range(4), ndmin=2)
        except ValueError as error:
            raise InputError(f"Can't read the nodes of {path}: {error}") from None
    return Nodes(table[:, 0].astype(np.int64), table[:, 1:3], table[:, 3])
