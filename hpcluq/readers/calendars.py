"""The times in files of arrays, as numbers. Dates of any calendar become Unix seconds."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from hpcluq.numerics.arrays import Floats
from hpcluq.readers.arrays import values_of
from hpcluq.readers.dates import unix_seconds
from hpcluq.readers.units import DAY

if TYPE_CHECKING:
    import xarray

_DAYS_IN_YEAR = {"360_day": 360, "all_leap": 366}  # These have dates that a real year lacks.


def as_numbers(times: NDArray[Any]) -> Floats:
    """Dates become Unix seconds, and durations seconds."""
    if times.dtype.kind == "M":
        return unix_seconds(times)
    if times.dtype.kind == "m":
        return times / np.timedelta64(1, "s")
    return times.astype(float)


def is_dated(variable: "xarray.DataArray") -> bool:
    return " since " in str(variable.attrs.get("units", ""))


def times_of(variable: "xarray.DataArray") -> Floats:
    """A netCDF time, by the CF conventions. It is NaN where it was never written."""
    import xarray

    times = values_of(variable)
    written = np.isfinite(times)
    if not is_dated(variable) or not written.any():
        return times
    attributes = {key: variable.attrs[key] for key in ("units", "calendar") if key in variable.attrs}
    encoded = xarray.Dataset({"dates": ("time", variable.to_numpy()[written], attributes)})
    dates = xarray.decode_cf(encoded)["dates"].to_numpy()
    times[written] = unix_seconds(dates) if dates.dtype.kind == "M" else [_from_cftime(date) for date in dates]
    return times


def _from_cftime(date: Any) -> float:
    """A date of the noleap calendar keeps its name, and one of a 360-day or all-leap year its share of the year."""
    clock = date.hour * 3600 + date.minute * 60 + date.second + date.microsecond / 1e6
    if date.calendar in _DAYS_IN_YEAR:
        start, end = unix_seconds(np.array([date.year - 1970, date.year - 1969]).astype("datetime64[Y]"))
        return start + (end - start) * (date.dayofyr - 1 + clock / DAY) / _DAYS_IN_YEAR[date.calendar]
    if date.calendar != "noleap":
        date = date.change_calendar("proleptic_gregorian")
    month = np.datetime64(12 * (date.year - 1970) + date.month - 1, "M")
    return float(unix_seconds(month)) + (date.day - 1) * DAY + clock
