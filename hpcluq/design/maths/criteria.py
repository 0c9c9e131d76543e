"""The two tests of synchrony, and the devices that can run each."""

from typing import Literal

from hpcluq.errors import InputError

Criterion = Literal["locked", "horizon"]
Device = Literal["cpu", "cuda"]


def check_device(criterion: Criterion, device: Device) -> None:
    if criterion not in ("locked", "horizon") or device not in ("cpu", "cuda"):
        raise InputError(f"criterion must be locked or horizon, and device cpu or cuda, not {criterion} and {device}.")
    if (criterion, device) == ("locked", "cuda"):
        raise InputError('device = "cuda" runs criterion = "horizon" only. "locked" takes microseconds on a CPU.')
