"""Time series from a user's files: tables, wide or long, arrays, or a file for each series."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from pathlib import Path

import numpy as np

from hpcluq.errors import InputError
from hpcluq.readers.array_series import from_bare, from_labelled
from hpcluq.readers.arrays import BARE, LABELLED, kind_of, reading
from hpcluq.readers.folders import in_natural_order
from hpcluq.readers.keys import ReadingKeys
from hpcluq.readers.parameters import find_names
from hpcluq.readers.recording import Recording, compact
from hpcluq.readers.samples import Samples
from hpcluq.readers.table import Table, read_table
from hpcluq.readers.times import is_time_name, time_column

SERIES_FILES = ".csv", ".tsv", ".txt", ".dat", ".xlsx", *BARE, *LABELLED
_MEMBER = "member", "series", "id", "run", "subject", "replicate", "station", "gauge", "sensor"


def read_series(
    path: Path, keys: ReadingKeys | None = None, parameters: Sequence[str] = (), channels: Sequence[str] = ()
) -> Recording:
    """Read series, with their times in order. `parameters` and `channels` are the model's names, where known."""
    keys = keys or ReadingKeys()
    if path.is_dir() and kind_of(path) != ".zarr":
        files = [file for file in in_natural_order(path) if kind_of(file) in SERIES_FILES]
        return _joined(path, {file: read_series(file, keys) for file in files})
    with reading(path):
        if kind_of(path) in BARE + LABELLED:
            found = (from_bare if kind_of(path) in BARE else from_labelled)(path, parameters, keys.variable)
        else:
            named = {name.lower() for name in keys.time or ()}
            table = read_table(path, lambda name: name.lower() in named if named else is_time_name(name))
            found = _from_table(table, keys, channels)
    if found.members * len(found.times) * found.channel_count == 0:
        raise InputError(f"{path} holds no series. A table needs a time column, and a column for each series.")
    if found.channels and len(found.channels) != found.channel_count:
        raise InputError(f"{path} names {len(found.channels)} channels, but holds {found.channel_count}.")
    if not np.isfinite(found.times).all():
        raise InputError(f"{path} has a time that is not finite.")
    order = np.argsort(found.times)
    times = found.times[order]
    if len(repeated := times[1:][np.diff(times) == 0]):
        raise InputError(
            f"{path} has the time {repeated[0]:.15g} more than once. Give each time one row or, in a long table, name "
            "the column that tells the series apart 'series'."
        )
    return found if (np.diff(order) > 0).all() else replace(found, times=times, values=found.series[:, order])


def read_channels(files: Mapping[str, Path], keys: ReadingKeys) -> Recording:
    """One series, from a file for each channel."""
    recordings = [read_series(path, keys) for path in files.values()]
    times = np.unique(np.concatenate([recording.times for recording in recordings]))
    series = np.full((1, len(times), len(files)), np.nan)
    for channel, (path, recording) in enumerate(zip(files.values(), recordings, strict=True)):
        if recording.members * recording.channel_count > 1:
            raise InputError(f"{path} is one channel's file, but has several columns of values. Pick one with columns.")
        series[0, np.searchsorted(times, recording.times), channel] = recording.series.ravel()
    return Recording(times, series, list(files))


def _from_table(table: Table, keys: ReadingKeys, channels: Sequence[str]) -> Recording:
    """Wide, with a column for each series; or long, with a column that names each row's series, and one a channel."""
    where = str(table.path)
    zone = str(keys.timezone) if keys.timezone else None
    times, used = time_column(table, zone, find_names(keys.time or [], table.names, where))
    ids = [i for i, name in enumerate(table.names) if name.lower() in _MEMBER and i not in used]
    key = next((i for i in ids if len(set(table.columns[i])) < len(times) or len(np.unique(times)) < len(times)), None)
    if keys.series:
        key = find_names([keys.series], table.names, where)[0]
    known = find_names(keys.covariates, table.names, where)
    places = find_names(keys.columns, table.names, where) if keys.columns else range(len(table.names))
    columns = {index: table.numbers(index) for index in places if index not in (*used, key, *known)}
    if 0 in columns and table.names[0].lower() in ("", "index", "row") and (np.diff(columns[0]) == 1).all():
        del columns[0]  # Row numbers, as pandas and R write them.
    values = np.array(list(columns.values())).reshape(len(columns), len(times))
    values[np.isinf(values)] = np.nan
    names = [table.names[index] or f"column {index + 1}" for index in columns]
    is_record = len(channels) > 1 and {name.lower() for name in names} <= {name.lower() for name in channels}
    if key is None and not is_record and not known:
        return Recording(times, values[..., None], labels=names)

    cells = [table.path.stem] * len(times) if key is None else table.columns[key]
    labels = {label: index for index, label in enumerate(dict.fromkeys(cells))}
    members = np.array([labels[label] for label in cells])
    moments, which = np.unique(times, return_inverse=True)
    if len(repeated := _repeats(members * len(moments) + which)):
        raise table.error(int(repeated[0]), used[0], "is a time that this series has already. Keep one of the rows.")
    order = np.lexsort((times, members))
    samples = Samples(len(labels), members[order], times[order], values.T[order])
    covariates = {name: _covariate(table, column, members) for name, column in zip(keys.covariates, known, strict=True)}
    return Recording(moments, compact(moments, samples), names, list(labels), covariates=covariates)


def _covariate(table: Table, column: int, members: np.ndarray) -> np.ndarray:
    values = table.numbers(column)
    each = values[np.unique(members, return_index=True)[1]]
    if (values != each[members]).any():
        raise table.error(int((values != each[members]).argmax()), column, "is not this series' one value.")
    return each


def _repeats(keys: np.ndarray) -> np.ndarray:
    """The places whose key has come before."""
    order = np.argsort(keys, kind="stable")
    return order[1:][np.diff(keys[order]) == 0]


def _joined(folder: Path, found: dict[Path, Recording]) -> Recording:
    """Each file is one series, on times of its own. Its columns are the channels."""
    if not found:
        raise InputError(f"{folder} holds no data files ({', '.join(SERIES_FILES)}).")
    first, times = next(iter(found.values())), reduce(np.union1d, (one.times for one in found.values()))
    channels = first.channels or first.labels
    series = np.full((len(found), len(times), first.series[:, 0].size), np.nan)
    for member, (file, one) in enumerate(found.items()):
        values = one.series.transpose(1, 0, 2).reshape(len(one.times), -1)
        if channels and len(channels) > 1:
            values = values[:, find_names(channels, one.channels or one.labels or [], str(file))]
        if values.shape[1] != series.shape[2]:
            raise InputError(
                f"{file} has {values.shape[1]} columns of values, but the first file has {series.shape[2]}."
            )
        series[member, np.searchsorted(times, one.times)] = values
    return Recording(times, series, channels, [file.stem for file in found])
