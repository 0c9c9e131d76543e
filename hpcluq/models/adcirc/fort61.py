"""ADCIRC's water elevation at stations: fort.61 and fort.61.nc."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hpcluq.errors import InputError
from hpcluq.numerics.arrays import Floats
from hpcluq.readers.array_series import as_numbers

DRY = -99999.0


@dataclass(frozen=True)
class Stations:
    times: Floats
    elevation: Floats  # (time, station); NaN where dry
    names: list[str] | None = None
    dated: bool = False  # Whether the times are Unix seconds, rather than the model's own.


def read_fort61(path: Path) -> Stations:
    """A hot start may have appended to an earlier leg's records. Where the two overlap, the later leg counts."""
    found = _read_netcdf(path) if path.suffix == ".nc" else _read_text(path)
    later = np.append(np.minimum.accumulate(found.times[::-1])[-2::-1], np.inf)
    keep = slice(None) if (found.times < later).all() else found.times < later
    return Stations(found.times[keep], found.elevation[keep], found.names, found.dated)


def _read_text(path: Path) -> Stations:
    from hpcluq.models.adcirc.fortran_text import parse_numbers

    with path.open("rb") as file:
        file.readline()
        header, text = file.readline().split(), np.fromfile(file, np.uint8)
    if len(header) < 2 or not (header[0].isdigit() and header[1].isdigit()):
        raise InputError(f"{path.name} has no record and station counts on its second line.")
    if len(text) == 0 or text[-1] != ord("\n"):
        raise InputError(f"{path.name} is cut short.")
    planned, width = int(header[0]), 2 + 2 * int(header[1])
    numbers = parse_numbers(text, 2 * int(np.count_nonzero(text == ord("\n"))))
    if len(numbers) % width or len(numbers) < planned * width:
        raise InputError(f"{path.name} is cut short: it has {len(numbers) // width} of {planned} planned records.")
    records = numbers.reshape(-1, width)
    elevation = records[:, 3::2].copy()
    if not (np.isfinite(elevation).all() and np.isfinite(records[:, 0]).all()):
        raise InputError(f"{path.name} has values that are not finite.")
    elevation[elevation == DRY] = np.nan
    return Stations(records[:, 0].copy(), elevation)


def _read_netcdf(path: Path) -> Stations:
    import xarray

    data = xarray.load_dataset(path, engine="netcdf4", mask_and_scale=False, decode_times=False)
    elevation, times = data["zeta"].to_numpy(), data["time"].to_numpy()
    if len(times) == 0 or not np.isfinite(elevation).all():
        raise InputError(f"{path.name} has no records, or values that are not finite.")
    try:
        times, dated = as_numbers(xarray.decode_cf(data[["time"]])["time"].to_numpy()), True
    except ValueError:  # The base date in fort.15 is free text.
        dated = False
    names = [name.decode(errors="replace").strip(" \0") for name in data["station_name"].to_numpy()]
    return Stations(times, np.where(elevation == DRY, np.nan, elevation), names, dated)
