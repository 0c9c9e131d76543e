"""Frames of a movie, or particle positions, from arrays, tables and folders of images."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from hpcluq.errors import InputError
from hpcluq.numerics.arrays import Floats
from hpcluq.readers.arrays import BARE, LABELLED, kind_of, read_bare, read_labelled, reading
from hpcluq.readers.folders import in_natural_order
from hpcluq.readers.parameters import find_names
from hpcluq.readers.table import read_table
from hpcluq.readers.times import is_time_name, read_times

IMAGES = ".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".pgm"
ARRAYS = ".npy", *BARE, *LABELLED


def read_array(path: Path, variable: str | None = None) -> Floats:
    """An image's brightness, an npy file, a table of numbers, or a variable in a file of several."""
    with reading(path):
        match kind_of(path):
            case ".npy":
                return np.load(path).astype(float, casting="same_kind")
            case kind if kind in BARE:
                arrays = read_bare(path)
                return arrays[_choose(list(arrays), variable, path)].astype(float, casting="same_kind")
            case kind if kind in LABELLED:
                data = read_labelled(path)
                array = data[_choose(list(map(str, data.data_vars)), variable, path)]
                return array.transpose(*sorted(array.dims, key=_dimension_order)).to_numpy().astype(float)
            case kind if kind in IMAGES:
                from PIL import Image

                with Image.open(path) as image:
                    return np.asarray(image.convert("F"), float)
    table = read_table(path, lambda name: False)
    return np.column_stack([table.numbers(column) for column in range(len(table.names))])


def _choose(names: list[str], variable: str | None, path: Path) -> str:
    return (
        names[0] if len(names) == 1 and not variable else names[find_names([variable or "frames"], names, str(path))[0]]
    )


def _is_frame_name(name: str) -> bool:
    return is_time_name(name) or name.lower() in ("frame", "step")


def _dimension_order(name: Any) -> int:
    name = str(name).lower()
    return 0 if name == "release" else 1 if _is_frame_name(name) else 3 if name in ("x", "lon", "longitude") else 2


def read_frames(path: Path, variable: str | None, states: bool) -> Iterator[Iterator[Floats]]:
    """Each release's frames, shaped (y, x). States with no grid make one row."""
    if path.is_dir() and kind_of(path) != ".zarr":
        for folder in [inner for inner in in_natural_order(path) if inner.is_dir()] or [path]:
            yield (read_array(file) for file in in_natural_order(folder) if file.suffix.lower() in IMAGES)
    elif kind_of(path) in ARRAYS:
        array = read_array(path, variable)
        states = states or array.ndim == 2
        if (array := array[..., None, :] if states else array).ndim not in (3, 4):
            raise InputError(
                f"{path} must have shape (frame, y, x) or (frame, state), perhaps after a release dimension."
            )
        yield from (iter(release) for release in (array if array.ndim == 4 else [array]))
    else:
        for release in _grouped(path, None):
            if any(len(rows) > 1 for rows in release):
                raise InputError(f"{path} has a frame on several rows. For particles, set positions = true.")
            yield iter(release)


def read_positions(path: Path, variable: str | None) -> list[list[Floats]]:
    """Each release's frames, shaped (particle, 2). A particle that is NaN is absent."""
    variable = variable or ("positions" if path.suffix == ".npz" else None)
    if kind_of(path) not in ARRAYS:
        releases = _grouped(path, ["x", "y"])
    elif (array := read_array(path, variable)).ndim in (3, 4) and array.shape[-1] == 2:
        releases = [list(release) for release in (array if array.ndim == 4 else [array])]
    else:
        raise InputError(f"{path} must have shape (frame, particle, 2), perhaps after a release dimension.")
    return [[frame[np.isfinite(frame).all(axis=1)] for frame in release] for release in releases]


def _grouped(path: Path, wanted: list[str] | None) -> list[list[Floats]]:
    """A table's rows, by its `release` column and then its frame or time column. Either may be absent."""
    table = read_table(path, lambda name: _is_frame_name(name) or name.lower() in ("release", *(wanted or ())))
    release = [index for index, name in enumerate(table.names) if name.lower() == "release"]
    frame = [index for index, name in enumerate(table.names) if _is_frame_name(name)]
    if wanted and not frame:
        raise InputError(f"{path} needs a frame or time column, beside x and y.")
    others = [i for i, name in enumerate(table.names) if i not in release + frame and (name or not any(table.names))]
    columns = find_names(wanted, table.names, str(path)) if wanted else others
    if not columns:
        raise InputError(f"{path} needs a column for each state.")
    values = np.column_stack([table.numbers(column) for column in columns])
    times = read_times(table, frame[:1]) if frame else np.arange(len(values), dtype=float)
    names, groups = np.array(table.columns[release[0]] if release else [""] * len(values)), []
    for name in dict.fromkeys(names):
        moments, which = np.unique(times[names == name], return_inverse=True)
        if len(moments) > 2 and np.ptp(np.diff(moments)) > 0.05 * np.median(np.diff(moments)):
            raise InputError(f"{path}: the frames are not evenly spaced in time. Start a new release after each gap.")
        groups.append(
            np.split(values[names == name][np.argsort(which, kind="stable")], np.bincount(which).cumsum()[:-1])
        )
    return groups
