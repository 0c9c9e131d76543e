"""The two tests of synchrony, and the devices that can run each."""

from typing import Literal

from hpcluq.errors import InputError

Criterion = Literal["locked", "horizon"]
Device = Literal["cpu", "cuda"]

# The relative precision of a cost. The horizon test runs in float32, and its root is found only so closely.
RESOLUTION: dict[Criterion, float] = {"locked": 1e-8, "horizon": 2e-5}


def check_device(criterion: Criterion, device: Device) -> None:
    if criterion not in ("locked", "horizon") or device not in ("cpu", "cuda"):
        raise InputError(f"criterion must be locked or horizon, and device cpu or cuda, not {criterion} and {device}.")
    if criterion == "locked" and device == "cuda":
        raise InputError('device = "cuda" runs criterion = "horizon" only. "locked" takes microseconds on a CPU.')
