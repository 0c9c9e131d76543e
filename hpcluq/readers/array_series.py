"""Time series from files of named arrays."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hpcluq.errors import InputError
from hpcluq.numerics.arrays import Floats
from hpcluq.readers.arrays import open_labelled, read_bare
from hpcluq.readers.parameters import find_names
from hpcluq.readers.recording import Recording
from hpcluq.readers.times import is_time_name, unix_seconds


def from_bare(path: Path, parameters: Sequence[str], variable: str | None) -> Recording:
    arrays = read_bare(path)

    def optional(*names: str) -> Any:
        return next((array for key, array in arrays.items() if key.lower() in names), None)

    keys = list(arrays)
    time_key = next(filter(is_time_name, keys), "time")
    others = [key for key in keys if key != time_key]
    wanted = [time_key, variable or (others[0] if len(others) == 1 else "series")]
    times, series = (arrays[keys[place]] for place in find_names(wanted, keys, str(path)))
    times, series = as_numbers(times.ravel()), np.atleast_2d(series)
    if series.ndim == 2 and series.shape == (len(times),) * 2 and len(times) > 1:
        raise InputError(
            f"{path}: '{wanted[1]}' is square, so its rows may be series or times. Save it as (member, time, 1), or as "
            "netCDF with named dimensions."
        )
    if series.shape[1] != len(times) and series.shape[0] == len(times):
        series = series.swapaxes(0, 1)
    if series.ndim > 3 or series.shape[1] != len(times):
        raise InputError(f"{path} has {len(times)} times, but its series have shape {series.shape}.")
    values = _named(path, optional("parameters"), optional("parameter"), parameters, len(series))
    values |= {name: arrays[name].ravel() for name in parameters if name in keys}
    return Recording(times, _as_series(series), _as_text(optional("channel", "channels")), parameters=values)


def from_labelled(path: Path, parameters: Sequence[str], variable: str | None) -> Recording:
    with open_labelled(path) as data:
        return _from_dataset(path, data, parameters, variable)


def _from_dataset(path: Path, data: Any, parameters: Sequence[str], variable: str | None) -> Recording:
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
    return (
        None
        if names is None
        else [
            (name.decode() if isinstance(name, bytes) else str(name)).strip() for name in np.atleast_1d(names).tolist()
        ]
    )
