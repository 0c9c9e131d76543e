"""What the `predicted` and `observed` groups hold, whether a model or a file fills them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from hpcluq.engine.job import Job
from hpcluq.engine.stage import Stage
from hpcluq.ensemble.members import DONE, PENDING
from hpcluq.errors import InputError
from hpcluq.numerics.arrays import Floats
from hpcluq.store.group import Arrays, Column, Layout
from hpcluq.store.store import Store

_STATUS = Column(fill=np.int8(PENDING), attributes={"flag_values": [0, 1, 2], "flag_meanings": "pending done failed"})


@dataclass(frozen=True)
class Ensemble:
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
        return 8 * (1 if self.times is None else len(self.times)) * self.channel_count

    @property
    def stage(self) -> Stage:
        return Stage(self.name, self.settings, outlives_releases=True)

    def resolved(self, store: Store) -> "Ensemble":
        """With whatever only running it could show."""
        return self

    def layout(self, block: int) -> Layout:
        assert self.times is not None
        variables: dict[str, Any] = {"time": (("time",), self.times), "parameter": (("parameter",), self.names)}
        shape = {"time": len(self.times)}
        if self.channel_count > 1:
            shape["channel"] = self.channel_count
            variables["channel"] = ("channel",), self.channels or [str(i + 1) for i in range(self.channel_count)]
        columns = {"series": Column(shape), "parameters": Column({"parameter": len(self.names)}), "status": _STATUS}
        return Layout(variables, {"channels": self.channels or []}, columns, self.members, block)

    def prepare(self, job: Job) -> None:
        """Remove the stored group if it can't be kept."""
        if self.conflict(job.store):
            job.touch(self.name)
            job.store[self.name].remove()

    def fill(self, job: Job) -> None:
        """Bring the group up to date."""
        raise NotImplementedError

    def conflict(self, store: Store) -> str | None:
        """Why the group that is in the store can't be kept and added to; None if it can, or if there is none."""
        stored = store[self.name].attributes
        if not stored or self.stage.is_in(store):
            return None
        return "; ".join(_differences(stored["settings"], self.stage.fingerprint["settings"]))

    def at_stake(self, store: Store, members: Any) -> int:
        """How many of these finished members would be lost with the group."""
        return len(members)

    def guard(self, store: Store) -> None:
        """Refuse to go on if that would discard finished simulations."""
        group = store[self.name]
        if "model" not in group.attributes.get("settings", {}):
            return
        cause = self.conflict(store)
        if not cause and self.members >= group.attributes["members"]:
            return
        done = np.flatnonzero(group.peek("status") == DONE)
        if finished := self.at_stake(store, done if cause else done[done >= self.members]):
            cause = cause or f"members: {group.attributes['members']} -> {self.members}"
            raise InputError(
                f"This run would discard {finished:,} finished {self.name} members in {store.path}, because the study "
                f"changed ({cause}). Use another --out folder to keep them, or --discard to let them go."
            )


def check_noise(name: str, noise: Floats, channels: list[str]) -> None:
    if noise.ndim and len(noise) != len(channels):
        raise InputError(f"[{name}] noise needs one value, or one for each channel: {', '.join(channels)}.")


def block_arrays(series: Floats, parameters: Floats, status: Any) -> Arrays:
    """A block in the order to write it. The status comes last, as it vouches for the series."""
    return {"series": series[..., 0] if series.shape[2] == 1 else series, "parameters": parameters, "status": status}


def _differences(old: Any, new: Any, key: str = "") -> list[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        return [line for name in old | new for line in _differences(old.get(name), new.get(name), f"{key}.{name}")]
    if old == new:
        return []
    if key.endswith(".code") or ".depends." in key or max(len(str(old)), len(str(new))) > 60:
        return [f"{key[1:]} differs"]
    return [f"{key[1:]}: {'unset' if old is None else old} -> {'unset' if new is None else new}"]
