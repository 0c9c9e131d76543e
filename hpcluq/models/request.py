"""What a model is told about the members that it is to run."""

import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from hpcluq.models.base import Enough, Runner
from hpcluq.models.batch import Batch
from hpcluq.numerics.arrays import Floats, Ints

LARGEST_SEED = 2**31 - 1  # Every generator takes it, Fortran's too.


@dataclass(frozen=True)
class Request:
    """The arguments of a `Runner`."""

    names: Sequence[str]
    parameters: Floats  # (member, name)
    seeds: Ints | None  # (member,)
    whole: Mapping[str, Ints]  # each (member,)
    enough: Enough | None = None

    def __len__(self) -> int:
        return len(self.parameters)

    def one_by_one(self, member: Callable[[int], Batch]) -> list[Batch]:
        """`member(row)` for each row, until there are `enough`."""
        batches = []
        for row in range(len(self)):
            batches.append(member(row))
            if self.enough and self.enough(batches[-1]):
                break
        return batches

    def take(self, rows: slice) -> "Request":
        """These members, all of which are to be run."""
        whole = {name: values[rows] for name, values in self.whole.items()}
        if self.seeds is None:
            return Request(self.names, self.parameters[rows], None, whole)
        return Request(self.names, self.parameters[rows], self.seeds[rows], whole)

    def values(self, row: int) -> dict[str, float | int]:
        """One member's parameters, as Python's own numbers."""
        values = dict(zip(self.names, self.parameters[row].tolist(), strict=True))
        for name, column in self.whole.items():
            values[name] = int(column[row])
        return values

    def columns(self) -> dict[str, Floats | Ints]:
        """A copy of each parameter's values, shaped (member, 1)."""
        columns = dict(zip(self.names, self.parameters.T[:, :, None].copy(), strict=True))
        for name, column in self.whole.items():
            columns[name] = np.array(column)[:, None]
        return columns

    def seed(self, row: int) -> int:
        if self.seeds is not None:
            return int(self.seeds[row])
        return 1 + zlib.crc32(repr(sorted(self.values(row).items())).encode()) % LARGEST_SEED


Solve = Callable[[Request], Batch]


def as_runner(names: Sequence[str], solve: Solve) -> Runner:
    def run(
        parameters: Floats,
        seeds: Ints | None = None,
        whole: Mapping[str, Ints] | None = None,
        enough: Enough | None = None,
    ) -> Batch:
        return solve(Request(names, parameters, seeds, whole or {}, enough))

    return run
