"""Any set of runs, as the store holds it: their parameters, their outputs, and how each one ended."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hpcluq.numerics.arrays import Floats, Ints
from hpcluq.readers.samples import Samples
from hpcluq.store.group import Group
from hpcluq.store.store import Store

PENDING = 0
DONE = 1
FAILED = 2

EVERY = slice(None)


@dataclass(frozen=True)
class Members:
    """A handle that reads only what is asked for, and is cheap to send to a worker."""

    group: Group

    @property
    def name(self) -> str:
        return self.group.name

    @property
    def exists(self) -> bool:
        return bool(self.group.attributes)

    @property
    def count(self) -> int:
        return self.group.attributes.get("members", 0)

    @property
    def parameter_names(self) -> list[str]:
        return self.group.read("parameter").tolist()

    @property
    def times(self) -> Floats:
        return self.group.read("time")

    @property
    def channels(self) -> list[str]:
        """Empty where a file did not name them."""
        return self.group.attributes["channels"]

    def parameters(self, rows: slice | Ints = EVERY) -> Floats:
        """Shape (member, parameter). A value that is not known is NaN."""
        return self.group.read("parameters", rows)

    def series(self, rows: slice | Ints = EVERY) -> Floats:
        """Shape (member, time, channel), however many channels there are. A member that is not done is NaN."""
        if "sample_time" in self.group:
            return self.samples(rows).on_grid(self.times)
        return np.atleast_3d(self.group.read("series", rows))

    def samples(self, rows: slice | Ints = EVERY) -> Samples:
        """The series without their gaps. Where each has its own times, this is far smaller than `series`."""
        if "sample_time" not in self.group:
            return Samples.from_grid(self.times, self.series(rows))
        read = self.group.read
        return Samples(self.count, read("sample_member"), read("sample_time"), read("sample_value")).take(rows)

    @property
    def covariate_names(self) -> list[str]:
        return self.group.read("covariate").tolist() if "covariate" in self.group else []

    def covariates(self, rows: slice | Ints = EVERY) -> Floats:
        """What is known of each observed series, such as a dose. Shape (member, covariate)."""
        if "covariates" not in self.group:
            return np.empty((self.count, 0))[rows]
        return self.group.read("covariates", rows)

    def status(self) -> NDArray[np.int8]:
        """PENDING, DONE or FAILED for each member. It may be read while they run."""
        return self.group.peek("status")

    def done(self) -> Ints:
        """The indices of the members that have their outputs."""
        return np.flatnonzero(self.status() == DONE)

    def count_done(self) -> int:
        """From the completion records, so that no chunk is read."""
        return sum(partial["done"] for partial in self.group.partials(complete=False).values())

    def failures(self) -> dict[int, str]:
        """Each failed member's reason."""
        partials = self.group.partials(complete=False).values()
        return {int(member): reason for partial in partials for member, reason in partial["failures"].items()}

    def labels(self, rows: Ints) -> list[str]:
        """The names that the user's file gave these members, or else their indices."""
        labels = self.group.read("label", rows) if "label" in self.group else rows
        return [str(label) for label in labels]


def holds_members(group: Group) -> bool:
    return "status" in group


def planned_members(store: Store) -> list[Members]:
    """Every set of runs that the store's study has begun, in the order of its stages."""
    groups = [store[name] for name in store.attributes.get("stages", [])]
    return [Members(group) for group in groups if group.attributes and holds_members(group)]
