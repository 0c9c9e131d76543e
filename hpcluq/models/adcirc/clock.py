"""When a run starts and ends on ADCIRC's own clock, which reads STATIM at a cold start."""

import struct
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from hpcluq.errors import InputError
from hpcluq.models.adcirc.fort15 import Control
from hpcluq.models.adcirc.records import numbers

DAY = 86400
HOT_START_FILES = {  # by IHOT
    17: "fort.17",
    67: "fort.67",
    68: "fort.68",
    367: "fort.67.nc",
    368: "fort.68.nc",
    567: "fort.67.nc",
    568: "fort.68.nc",
}
BINARY_HEAD = struct.Struct("<16xdi")  # Records of eight bytes: the version, IM, the time, and the steps taken.
COUNTED_FROM_STATIM = (2, 4, 5, 12)  # The NWS whose file ADCIRC reads forward to a hot start, unless NWS is negative.
SAME_STEP = 1e-10  # ADCIRC's own test, in seconds


@dataclass(frozen=True)
class Checkpoint:
    time: float  # seconds
    steps: int


@dataclass(frozen=True)
class Clock:
    """All in seconds."""

    cold_start: float  # STATIM
    start: float
    end: float
    # ADCIRC takes a checkpoint's time over its steps for the step that led to it. If that is not DT, which is so
    # whenever that time includes STATIM, it goes on from that time, and takes RNDAY as a time and not as a length.
    retimed: bool = False


def run_clock(control: Control, files: Mapping[str, Path]) -> Clock:
    """`files` are those that the member is given, by their names in its folder."""
    cold_start = DAY * control.number("STATIM")
    length = DAY * control.number("RNDAY")
    name = HOT_START_FILES.get(control.integer("IHOT"))
    if name is None:
        return Clock(cold_start, start=cold_start, end=cold_start + length)
    if name not in files:
        raise InputError(
            f"fort.15 has IHOT = {control.integer('IHOT')}, so the wind's times depend on {name}. "
            "Put it in the `case` folder or in `links`."
        )
    checkpoint = read_checkpoint(files[name], name)
    if abs(checkpoint.time / checkpoint.steps - abs(control.number("DTDP"))) > SAME_STEP:
        return Clock(cold_start, start=checkpoint.time, end=length, retimed=True)
    return Clock(cold_start, start=cold_start + checkpoint.time, end=cold_start + length)


def check_hot_start(control: Control, files: Mapping[str, Path]) -> None:
    """Refuse a user's own wind file where ADCIRC would add STATIM twice to find its place in it, and say nothing."""
    if not control.knows("RNDAY") or HOT_START_FILES.get(control.integer("IHOT")) not in files:
        return
    forcing = control.forcing
    if control.number("STATIM") == 0 or forcing.nws < 0 or forcing.wind not in COUNTED_FROM_STATIM:
        return
    if run_clock(control, files).retimed:
        raise InputError(
            f"After a hot start with STATIM = {control.number('STATIM'):g}, ADCIRC reads the wind for the wrong times "
            f"under NWS = {forcing.nws}. Use NWS = {-forcing.nws}, with a wind that begins at the hot start."
        )


def read_checkpoint(path: Path, name: str) -> Checkpoint:
    """`name` is the file's in a member's folder, which tells its format."""
    try:
        if name.endswith(".nc"):
            checkpoint = _read_netcdf(path)
        elif name == "fort.17":
            checkpoint = _read_text(path)
        else:
            with path.open("rb") as file:
                checkpoint = Checkpoint(*BINARY_HEAD.unpack(file.read(BINARY_HEAD.size)))
    except (OSError, LookupError, ValueError, struct.error) as error:
        raise InputError(f"Can't read the time of the hot start in {path}: {error}") from None
    if checkpoint.steps <= 0:
        raise InputError(f"{path} is not a hot start file, as it counts no time steps.")
    return checkpoint


def _read_text(path: Path) -> Checkpoint:
    with path.open(errors="replace") as file:
        _title, _model, time, steps = (numbers(file.readline()) for _ in range(4))
    return Checkpoint(time[0], int(steps[0]))


def _read_netcdf(path: Path) -> Checkpoint:
    import xarray

    with xarray.open_dataset(path, engine="netcdf4", decode_times=False) as data:
        return Checkpoint(float(data["time"].to_numpy().flat[-1]), int(data["iths"]))
