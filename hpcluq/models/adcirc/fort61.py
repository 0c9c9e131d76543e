"""ADCIRC's water elevation at stations: fort.61 and fort.61.nc."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

import numpy as np

from hpcluq.errors import InputError
from hpcluq.numerics.arrays import Floats
from hpcluq.readers.calendars import as_numbers

DRY = -99999.0
NEWLINE = ord("\n")


@dataclass(frozen=True)
class Stations:
    times: Floats
    elevation: Floats  # (time, station); NaN where dry
    names: list[str] | None = None
    dated: bool = False  # Whether the times are Unix seconds, rather than the model's own.


@dataclass(frozen=True)
class _Header:
    planned_records: int
    stations: int


def read_fort61(path: Path, as_planned: bool = True) -> Stations:
    """`as_planned` says that a text file must have as many records as its header plans.

    A hot start may have appended to an earlier leg's records. Where the two overlap, the later leg counts.
    """
    stations = _read_netcdf(path) if path.suffix == ".nc" else _read_text(path, as_planned)
    earliest_from_here = np.minimum.accumulate(stations.times[::-1])[::-1]
    kept = stations.times < np.append(earliest_from_here[1:], np.inf)
    if kept.all():
        return stations
    return replace(stations, times=stations.times[kept], elevation=stations.elevation[kept])


def _read_text(path: Path, as_planned: bool) -> Stations:
    """A record is a line "time step", and then a line "index elevation" for each station."""
    from hpcluq.models.adcirc.fortran_text import parse_numbers

    with path.open("rb") as file:
        header = _read_header(file, path.name)
        text = np.fromfile(file, np.uint8)
    if len(text) == 0 or text[-1] != NEWLINE:
        raise InputError(f"{path.name} is cut short.")
    width = 2 + 2 * header.stations
    numbers = parse_numbers(text, 2 * int(np.count_nonzero(text == NEWLINE)))
    count, left_over = divmod(len(numbers), width)
    if left_over or (as_planned and count < header.planned_records):
        raise InputError(f"{path.name} is cut short: it has {count} of {header.planned_records} planned records.")
    records = numbers.reshape(count, width)
    times = records[:, 0].copy()
    elevation = records[:, 3::2].copy()
    if not (np.isfinite(elevation).all() and np.isfinite(times).all()):
        raise InputError(f"{path.name} has values that are not finite.")
    elevation[elevation == DRY] = np.nan
    return Stations(times, elevation)


def _read_header(file: BinaryIO, name: str) -> _Header:
    """Leaves the file at its first record.

    A hot start with NOUTE = 1 means to append, so in a fresh folder it writes no header. The stations are then counted
    in the first record, and the number of records that was planned is not known.
    """
    file.readline()
    second = file.readline().split()
    if len(second) > 2 and second[0].isdigit() and second[1].isdigit():
        return _Header(planned_records=int(second[0]), stations=int(second[1]))
    stations = 0
    line = second
    while len(line) == 2 and line[0] == b"%d" % (stations + 1):
        stations += 1
        line = file.readline().split()
    if stations == 0:
        raise InputError(f"{name} has no record and station counts on its second line.")
    file.seek(0)
    return _Header(planned_records=1, stations=stations)


def _read_netcdf(path: Path) -> Stations:
    import xarray

    data = xarray.load_dataset(path, engine="netcdf4", mask_and_scale=False, decode_times=False)
    elevation = data["zeta"].to_numpy()
    if len(elevation) == 0 or not np.isfinite(elevation).all():
        raise InputError(f"{path.name} has no records, or values that are not finite.")
    elevation = np.where(elevation == DRY, np.nan, elevation)
    names = [name.decode(errors="replace").strip(" \0") for name in data["station_name"].to_numpy()]
    try:
        dates = xarray.decode_cf(data[["time"]])["time"].to_numpy()
        return Stations(as_numbers(dates), elevation, names, dated=True)
    except ValueError:  # The base date in fort.15 is free text.
        return Stations(data["time"].to_numpy(), elevation, names)
