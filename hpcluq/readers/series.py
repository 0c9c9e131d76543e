"""Time series from a text table, an npz archive or a netCDF file."""

import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from hpcluq.errors import InputError
from hpcluq.numerics.arrays import Floats
from hpcluq.readers.parameters import find_names
from hpcluq.readers.table import read_table
from hpcluq.readers.times import is_time_name, time_column, unix_seconds

NETCDF = ".nc", ".nc4", ".cdf", ".netcdf"


@dataclass(frozen=True)
class Recording:
    times: Floats
    series: Floats  # (member, time, channel); NaN in gaps
    channels: list[str] | None = None
    labels: list[str] | None = None  # the members' names
    parameters: Mapping[str, Floats] = field(default_factory=dict)


def read_series(path: Path, parameters: Sequence[str] = (), variable: str | None = None) -> Recording:
    """Read series, with their times in order. `parameters` names the columns of a parameter array that has no names."""
    try:
        match path.suffix.lower():
            case ".npz":
                found = _from_npz(path, parameters, variable)
            case suffix if suffix in NETCDF:
                found = _from_netcdf(path, parameters, variable)
            case _:
                found = _from_table(path)
    except InputError:
        raise
    except (OSError, ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"Can't read {path}: {error}") from None
    if found.series.size == 0:
        raise InputError(f"{path} holds no series. A table needs a time column, and a column for each series.")
    if found.channels and len(found.channels) != found.series.shape[2]:
        raise InputError(f"{path} names {len(found.channels)} channels, but holds {found.series.shape[2]}.")
    if not np.isfinite(found.times).all():
        raise InputError(f"{path} has a time that is not finite.")
    order = np.argsort(found.times)
    times = found.times[order]
    if len(repeated := times[1:][np.diff(times) == 0]):
        raise InputError(f"{path} has the time {repeated[0]:.15g} more than once. Each time needs exactly one row.")
    return found if (np.diff(order) > 0).all() else replace(found, times=times, series=found.series[:, order])


def _from_table(path: Path) -> Recording:
    table = read_table(path, is_time_name)
    times, used = time_column(table)
    columns = {index: table.numbers(index) for index in range(len(table.names)) if index not in used}
    if 0 in columns and table.names[0].lower() in ("", "index", "row") and (np.diff(columns[0]) == 1).all():
        del columns[0]  # Row numbers, as pandas and R write them.
    series = np.array(list(columns.values())).reshape(len(columns), len(times), 1)
    return Recording(times, series, labels=[table.names[index] or f"column {index + 1}" for index in columns])


def _from_npz(path: Path, parameters: Sequence[str], variable: str | None) -> Recording:
    with np.load(path) as archive:

        def optional(*names: str) -> Any:
            return next((archive[key] for key in archive if key.lower() in names), None)

        keys = list(archive)
        time_key = next(filter(is_time_name, keys), "time")
        times, series = (archive[keys[i]] for i in find_names([time_key, variable or "series"], keys, str(path)))
        times, series = as_numbers(times.ravel()), np.atleast_2d(series)
        if series.shape[1] != len(times) and series.shape[0] == len(times):
            series = series.swapaxes(0, 1)
        if series.ndim > 3 or series.shape[1] != len(times):
            raise InputError(f"{path} has {len(times)} times, but its series have shape {series.shape}.")
        values = _named(path, optional("parameters"), optional("parameter"), parameters, len(series))
        values |= {name: archive[name] for name in parameters if name in keys}
        return Recording(times, _as_series(series), _as_text(optional("channel", "channels")), parameters=values)


def _from_netcdf(path: Path, parameters: Sequence[str], variable: str | None) -> Recording:
    import xarray

    data = xarray.load_dataset(path, engine="netcdf4", decode_timedelta=False)
    time = next((str(name) for name in data.dims if is_time_name(str(name))), None)
    if time is None or time not in data.variables:
        raise InputError(f"{path} needs a 'time' coordinate. Its dimensions are: {', '.join(map(str, data.dims))}.")
    timed = [str(name) for name, array in data.data_vars.items() if time in array.dims]
    array = data[timed[find_names([variable or (timed[0] if len(timed) == 1 else "series")], timed, str(path))[0]]]
    others = [str(name) for name in array.dims if name != time]
    channel = [name for name in others if name.lower() == "channel" or (len(others) == 2 and name.lower() == "station")]
    member = [name for name in others if name not in channel]
    if len(member) > 1:
        raise InputError(f"{path}: '{array.name}' has dimensions {array.dims}. Name the one for channels 'channel'.")
    series = array.transpose(*member, time, *channel).to_numpy()
    series = series if member else series[None]

    values: dict[str, Floats] = {}
    if "parameters" in data:
        table = data["parameters"].transpose(*member, ...)
        values = _named(path, table.to_numpy(), table.coords.get(table.dims[-1]), parameters, len(series))
    values |= {name: data[name].to_numpy() for name in parameters if name in data.variables}
    channels = _as_text(data.coords.get(channel[0])) if channel else None
    return Recording(as_numbers(data[time].to_numpy()), _as_series(series), channels, parameters=values)


def _named(path: Path, table: Any, names: Any, wanted: Sequence[str], members: int) -> dict[str, Floats]:
    """The columns of a (member, parameter) array: by the file's names if it has them, else in the study's order."""
    if table is None:
        return {}
    table = np.asarray(table, float).reshape(len(table), -1)
    names = _as_text(names) or list(wanted) or [f"p{i + 1}" for i in range(table.shape[1])]
    if table.shape != (members, len(names)):
        raise InputError(f"{path}: parameters has shape {table.shape}, not {members} members by {', '.join(names)}.")
    return dict(zip(wanted or names, table.T[find_names(wanted or names, names, str(path))], strict=True))


def as_numbers(times: Any) -> Floats:
    return unix_seconds(times) if times.dtype.kind == "M" else times.astype(float)


def _as_series(values: Any) -> Floats:
    series = np.atleast_3d(values).astype(float, casting="same_kind")
    series[np.isinf(series)] = np.nan
    return series


def _as_text(names: Any) -> list[str] | None:
    return None if names is None else np.atleast_1d(names).astype(str).tolist()
