"""Time series from files of named arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from hpcluq.errors import InputError
from hpcluq.numerics.arrays import Floats
from hpcluq.readers.arrays import BARE, kind_of, open_labelled, read_bare, values_of
from hpcluq.readers.calendars import as_numbers, is_dated, times_of
from hpcluq.readers.keys import ReadingKeys
from hpcluq.readers.names import find_names, listed
from hpcluq.readers.recording import Origin, Recording
from hpcluq.readers.time_columns import is_time_name
from hpcluq.readers.units import unit_in
from hpcluq.readers.zones import to_utc

if TYPE_CHECKING:
    import xarray


def from_arrays(path: Path, keys: ReadingKeys, parameters: Sequence[str], channels: Sequence[str]) -> Recording:
    """`parameters` and `channels` are the model's names, where they are known."""
    for key in "where", "time_format":
        if getattr(keys, key):
            raise InputError(f"{path} is not a table, so `{key}` can't be used with it.")
    if kind_of(path) in BARE:
        recording = _from_bare(path, read_bare(path), keys, parameters)
    else:
        with open_labelled(path) as data:
            recording = _from_labelled(path, data, keys, parameters, channels)
    if recording.series.size == 0:
        raise InputError(f"{path} holds no series.")
    if recording.channels and len(recording.channels) != recording.channel_count:
        raise InputError(f"{path} names {len(recording.channels)} channels, but holds {recording.channel_count}.")
    for name, values in recording.covariates.items():
        if values.shape != (recording.members,):
            raise InputError(f"{path}: the covariate '{name}' needs one value for each of {recording.members} series.")
    return _in_order(path, recording)


def _in_order(path: Path, recording: Recording) -> Recording:
    if not np.isfinite(recording.times).all():
        raise InputError(
            f"{path} has a time that is not finite, was never written, or is skipped by its zone's clocks."
        )
    if (np.diff(recording.times) > 0).all():
        return recording
    order = np.argsort(recording.times)
    times = recording.times[order]
    repeated = times[1:][np.diff(times) == 0]
    if len(repeated):
        raise InputError(f"{path} has the time {repeated[0]:.15g} more than once.")
    return replace(recording, times=times, values=recording.series[:, order])


def _pick(path: Path, wanted: str, names: Sequence[str]) -> str:
    return names[find_names([wanted], names, str(path))[0]]


def _time_name(path: Path, keys: ReadingKeys, names: Sequence[str], likely: Sequence[str]) -> str:
    """The one that the study names, or the only likely one."""
    choices = keys.time or likely
    if len(choices) != 1:
        count = "more than one" if choices else "no"
        raise InputError(f"{path} has {count} variable for the time. Name it in `time`. It has: {listed(names)}.")
    return _pick(path, choices[0], names)


def _series_name(path: Path, keys: ReadingKeys, names: Sequence[str]) -> str:
    if not keys.variable and len(names) > 1 and "series" not in map(str.lower, names):
        raise InputError(f"{path} has no 'series'. Pick one of {listed(names)} with `variable`.")
    return _pick(path, keys.variable or (names[0] if len(names) == 1 else "series"), names)


def _from_bare(
    path: Path, arrays: Mapping[str, NDArray[Any]], keys: ReadingKeys, parameters: Sequence[str]
) -> Recording:
    """The arrays have no named dimensions, so their shapes must show which is the time."""
    names = list(arrays)
    in_any_case = {name.lower(): array for name, array in arrays.items()}
    likely = list(filter(is_time_name, names)) or [name for name in names if name == "T"]
    time_name = _time_name(path, keys, names, likely)
    times = as_numbers(arrays[time_name].ravel())
    dated = arrays[time_name].dtype.kind == "M"
    unit = "seconds" if arrays[time_name].dtype.kind in "Mm" else unit_in(time_name)
    if dated and keys.timezone and np.isfinite(times).all():
        times = to_utc(times, keys.timezone, np.zeros(len(times), np.int64))

    series_name = _series_name(path, keys, [name for name in names if name not in (time_name, *keys.covariates)])
    series = _with_time_second(path, series_name, arrays[series_name], len(times))
    values = _parameter_columns(
        path, in_any_case.get("parameters"), in_any_case.get("parameter"), parameters, len(series)
    )
    values |= {name: arrays[name].ravel() for name in parameters if name in arrays}
    return Recording(
        times,
        series.astype(float, casting="same_kind"),
        channels=_as_text(in_any_case.get("channel", in_any_case.get("channels"))),
        parameters=values,
        covariates={name: arrays[_pick(path, name, names)].astype(float).ravel() for name in keys.covariates},
        origin=Origin(f"'{time_name}'", dated, unit=unit),
    )


def _with_time_second(path: Path, name: str, array: NDArray[Any], times: int) -> NDArray[Any]:
    """Shape (member, time, channel)."""
    series = np.atleast_2d(array.squeeze() if array.ndim > 3 else array)
    if series.shape == (times, times) and times > 1:
        raise InputError(
            f"{path}: '{name}' is square, so its rows may be series or times. Save it as (member, time, 1), or as "
            "netCDF with named dimensions."
        )
    if series.shape[1] != times and series.shape[0] == times:
        series = series.swapaxes(0, 1)
    if series.ndim > 3 or series.shape[1] != times:
        raise InputError(f"{path} has {times} times, but its series have shape {array.shape}.")
    return np.atleast_3d(series)


def _from_labelled(
    path: Path, data: "xarray.Dataset", keys: ReadingKeys, parameters: Sequence[str], channels: Sequence[str]
) -> Recording:
    """Only the variables that are needed are read."""
    names = [str(name) for name in data.variables]
    time = data[_time_name(path, keys, names, _likely_times(data))]
    if time.ndim != 1:
        raise InputError(f"{path}: '{time.name}' must have one dimension, but has {time.ndim}.")
    timed = [str(name) for name, array in data.data_vars.items() if time.dims[0] in array.dims and name != time.name]
    of_the_model = [name for name in timed if name.lower() in map(str.lower, channels)]
    chosen = [_pick(path, name, timed) for name in keys.column_names if not keys.variable and len(timed) > 1]
    if not keys.variable and len(timed) > 1:
        chosen = chosen or of_the_model
    arrays = [data[name] for name in chosen or [_series_name(path, keys, timed)]]
    member, channel = _dimensions(path, arrays[0], str(time.dims[0]), keys)
    if chosen and channel:
        raise InputError(f"{path}: '{arrays[0].name}' has channels of its own. Pick it alone, with `variable`.")

    order = [*member, str(time.dims[0]), *channel]
    members = data.sizes[member[0]] if member else 1
    parts = [values_of(array.transpose(*order, ...)).reshape(members, len(time), -1) for array in arrays]
    values: dict[str, Floats] = {}
    if "parameters" in data:
        table = data["parameters"].transpose(*member, ...)
        columns = table.coords.get(table.dims[-1])
        values = _parameter_columns(path, values_of(table).reshape(members, -1), columns, parameters, members)
    values |= {name: values_of(data[name]).ravel() for name in parameters if name in data.variables}
    return Recording(
        times_of(time),
        np.concatenate(parts, axis=2) if chosen else parts[0],
        channels=chosen or (_as_text(data.coords.get(channel[0])) if channel else None),
        labels=_labels(data, member[0]) if member else None,
        parameters=values,
        covariates={name: values_of(data[_pick(path, name, names)]).ravel() for name in keys.covariates},
        origin=_origin_of(time),
    )


def _origin_of(time: "xarray.DataArray") -> Origin:
    if is_dated(time):
        calendar = time.attrs.get("calendar", "standard")
        return Origin(f"'{time.name}' ({calendar} calendar)", dated=True, unit="seconds")
    return Origin(f"'{time.name}'", unit=unit_in(str(time.attrs.get("units", time.name))))


def _likely_times(data: "xarray.Dataset") -> list[str]:
    """The vectors that are named as times or, failing that, declared to be. A dimension outranks another variable."""
    vectors = [str(name) for name, variable in data.variables.items() if variable.ndim == 1]
    named = list(filter(is_time_name, vectors))
    declared = [name for name in vectors if is_dated(data[name]) or data[name].attrs.get("axis") == "T"]
    likely = named or declared or [name for name in vectors if name == "T" and name in data.dims]
    return [name for name in likely if name in data.dims] or likely


def _dimensions(path: Path, array: "xarray.DataArray", time: str, keys: ReadingKeys) -> tuple[list[str], list[str]]:
    """The dimension of the members, and that of the channels. Each list has one name or none."""
    named = {"member", "channel", "station", *(keys.series or [])}
    others = [
        str(name) for name, size in array.sizes.items() if name != time and (size > 1 or str(name).lower() in named)
    ]
    if keys.series:
        member = [_pick(path, keys.series[0], others)]
        channel = [name for name in others if name not in member]
    else:
        channel_names = ("channel", "station") if len(others) > 1 or "member" in array.dims else ("channel",)
        channel = [name for name in others if name.lower() in channel_names]
        member = [name for name in others if name not in channel]
    if len(member) > 1 or len(channel) > 1:
        raise InputError(
            f"{path}: '{array.name}' has dimensions {array.dims}. It may have one for series and one for channels, "
            "beside the time. Name the first in `series`."
        )
    return member, channel


def _labels(data: "xarray.Dataset", member: str) -> list[str] | None:
    """The members' names, unless they only count them."""
    if member not in data.coords:
        return None
    coordinate = data[member].to_numpy()
    if coordinate.dtype.kind == "f" or (coordinate.dtype.kind in "iu" and (np.diff(coordinate) == 1).all()):
        return None
    return _as_text(coordinate)


def _parameter_columns(path: Path, table: Any, names: Any, wanted: Sequence[str], members: int) -> dict[str, Floats]:
    """The columns of a (member, parameter) array: by the file's names if it has them, else in the study's order."""
    if table is None:
        return {}
    table = np.asarray(table, float).reshape(len(table), -1)
    names = _as_text(names) or list(wanted) or [f"p{place + 1}" for place in range(table.shape[1])]
    if table.shape != (members, len(names)):
        raise InputError(f"{path}: parameters has shape {table.shape}, not {members} members by {', '.join(names)}.")
    wanted = wanted or names
    return dict(zip(wanted, table.T[find_names(wanted, names, str(path))], strict=True))


def _as_text(names: Any) -> list[str] | None:
    if names is None:
        return None
    return [(name.decode() if isinstance(name, bytes) else str(name)).strip() for name in np.atleast_1d(names).tolist()]
