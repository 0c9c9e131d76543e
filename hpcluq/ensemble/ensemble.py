"""What a group of members holds, whether a model or a file fills them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hpcluq.engine.job import Job
from hpcluq.engine.stage import Stage
from hpcluq.ensemble.fields import remove_fields
from hpcluq.ensemble.members import DONE, PENDING
from hpcluq.errors import InputError
from hpcluq.numerics.arrays import Floats
from hpcluq.store.group import Arrays, Column, Group, Layout
from hpcluq.store.store import Store

_STATUS = Column(fill=np.int8(PENDING), attributes={"flag_values": [0, 1, 2], "flag_meanings": "pending done failed"})
LONGEST_SHOWN_VALUE = 60  # characters, where a message says how a setting changed
DIGESTS = ("code", "depends", "files")  # Under these keys are digests, which mean nothing to a reader.


@dataclass(frozen=True)
class Loss:
    """The finished members that a changed study would cost."""

    count: int
    cause: str


@dataclass(frozen=True)
class Ensemble:
    """The members that a study asks for in one group."""

    name: str
    times: Floats | None  # None until a program's output has shown them.
    channels: list[str] | None  # None where a file does not name them.
    channel_count: int
    names: list[str]
    parameters: Floats  # (member, parameter); NaN where unknown
    settings: Mapping[str, Any]
    noise: float | list[float]  # the study's, for all channels or for each; zero where it is not stated

    @property
    def members(self) -> int:
        return len(self.parameters)

    @property
    def row_bytes(self) -> int:
        time_count = 1 if self.times is None else len(self.times)
        return np.dtype(float).itemsize * time_count * self.channel_count

    @property
    def stage(self) -> Stage:
        return Stage(self.name, self.settings, outlives_releases=True)

    def is_in(self, store: Store) -> bool:
        """Whether the store's group was made with these settings."""
        return self.stage.is_in(store)

    def resolved(self, store: Store) -> "Ensemble":
        """With whatever only running it could show."""
        return self

    def cautions(self) -> list[str]:
        """What a user should hear before the members are paid for."""
        return []

    def layout(self, block: int) -> Layout:
        assert self.times is not None
        variables: dict[str, Any] = {"time": (("time",), self.times), "parameter": (("parameter",), self.names)}
        shape = {"time": len(self.times)}
        if self.channel_count > 1:
            numbers = [str(number) for number in range(1, self.channel_count + 1)]
            shape["channel"] = self.channel_count
            variables["channel"] = (("channel",), self.channels or numbers)
        columns = {"series": Column(shape), "parameters": Column({"parameter": len(self.names)}), "status": _STATUS}
        return Layout(variables, {"channels": self.channels or []}, columns, self.members, block)

    def guard(self, store: Store) -> None:
        """Refuse to go on if that would discard finished simulations. It changes nothing."""
        loss = self.loss(store)
        if loss and loss.count:
            raise InputError(
                f"This run would discard {loss.count:,} finished {self.name} members in {store.path}, because the "
                f"study changed ({loss.cause}). Use another --out folder to keep them, or --discard to let them go."
            )

    def loss(self, store: Store) -> Loss | None:
        group = store[self.name]
        cause = self.conflict(store) if holds_simulations(group) else None
        if not cause:
            return None
        return Loss(int((group.peek("status") == DONE).sum()), cause)

    def conflict(self, store: Store) -> str | None:
        """Why the group that is in the store can't be kept; None if it can, or if there is none."""
        group = store[self.name]
        if not group.attributes or self.is_in(store):
            return None
        return describe_changes(group.attributes["settings"], self._comparable_settings(group))

    def _comparable_settings(self, group: Group) -> Mapping[str, Any]:
        """This ensemble's settings, in the form in which the group states its own."""
        return self.stage.fingerprint["settings"]

    def prepare(self, job: Job) -> None:
        """Remove what can't be kept of the stored group."""
        if self.conflict(job.store):
            job.touch(self.name)
            remove_fields(job.store, self.name)
            job.store[self.name].remove()

    def fill(self, job: Job) -> None:
        """Bring the group up to date."""
        raise NotImplementedError


def holds_simulations(group: Group) -> bool:
    """Whether a model filled the group. What came from a file can be read again."""
    return "status" in group and "model" in group.attributes.get("settings", {})


def check_noise(name: str, noise: Floats, channels: list[str]) -> None:
    if noise.ndim and len(noise) != len(channels):
        raise InputError(f"[{name}] noise needs one value, or one for each channel: {', '.join(channels)}.")


def block_arrays(series: Floats, parameters: Floats, status: NDArray[np.integer]) -> Arrays:
    """A block in the order to write it. The status comes last, as it vouches for the series."""
    if series.shape[2] == 1:
        series = series[..., 0]
    return {"series": series, "parameters": parameters, "status": status}


def describe_changes(old: Mapping[str, Any], new: Mapping[str, Any]) -> str:
    """Such as "seed: 0 -> 1; model.rhs.code differs"."""
    return "; ".join(_changes(dict(old), dict(new), []))


def _changes(old: Any, new: Any, keys: list[str]) -> list[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        return [change for key in old | new for change in _changes(old.get(key), new.get(key), [*keys, key])]
    if old == new:
        return []
    shown = ["unset" if value is None else str(value) for value in (old, new)]
    if set(keys) & set(DIGESTS) or max(map(len, shown)) > LONGEST_SHOWN_VALUE:
        return [f"{'.'.join(keys)} differs"]
    return [f"{'.'.join(keys)}: {' -> '.join(shown)}"]
