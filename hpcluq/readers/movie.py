"""Frames of a movie, or particle positions, from arrays, tables and folders of images."""

import re
from collections.abc import Hashable, Iterator, Sequence
from pathlib import Path

import numpy as np

from hpcluq.errors import InputError
from hpcluq.numerics.arrays import Floats
from hpcluq.readers.arrays import BARE, LABELLED, kind_of, open_labelled, read_bare, reading, values_of
from hpcluq.readers.folders import in_natural_order
from hpcluq.readers.labels import read_labels
from hpcluq.readers.names import find_names, folded, is_remarks
from hpcluq.readers.table import Coded, Table, read_table
from hpcluq.readers.time_columns import is_time_name
from hpcluq.readers.times import read_times_as_written

IMAGES = ".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".pgm"
ARRAYS = ".npy", *BARE, *LABELLED
MOST_JITTER = 0.05  # The share by which the steps between frames may differ.

_NUMBERED = re.compile(r"(?P<before>\D*)(?P<number>\d{1,9})(?P<after>\D*)$")


def read_array(path: Path, variable: str | None = None) -> Floats:
    """An image's brightness, an npy file, a table of numbers, or a variable in a file of several."""
    kind = kind_of(path)
    with reading(path):
        if kind == ".npy":
            return np.load(path).astype(float, casting="same_kind")
        if kind in BARE:
            arrays = read_bare(path)
            return arrays[_choose(list(arrays), variable, path)].astype(float, casting="same_kind")
        if kind in LABELLED:
            with open_labelled(path) as data:
                array = data[_choose(list(map(str, data.data_vars)), variable, path)]
                return values_of(array.transpose(*sorted(array.dims, key=_dimension_order)))
        if kind in IMAGES:
            from PIL import Image

            with Image.open(path) as image:
                return np.asarray(image.convert("F"), float)
        table = read_table(path, lambda name: False, indexed=False)
    return np.column_stack([table.numbers(column) for column in table.used])


def _choose(names: list[str], variable: str | None, path: Path) -> str:
    if len(names) == 1 and not variable:
        return names[0]
    [place] = find_names([variable or "frames"], names, str(path))
    return names[place]


def _is_frame_name(name: str) -> bool:
    return is_time_name(name) or name.lower() in ("frame", "step", "t")


def _dimension_order(dimension: Hashable) -> int:
    """Its place in (release, frame, y, x)."""
    name = str(dimension).lower()
    if name == "release":
        return 0
    if _is_frame_name(name):
        return 1
    return 3 if name in ("x", "lon", "longitude") else 2


def read_movies(paths: Sequence[Path], variable: str | None, states: bool) -> Iterator[Iterator[Floats]]:
    """The frames of each release of each file, shaped (y, x). States with no grid make one row."""
    state_names: list[str] = []  # The first table's. A later one may have them in another order.
    for path in paths:
        if path.is_dir() and kind_of(path) != ".zarr":
            for folder in [inner for inner in in_natural_order(path) if inner.is_dir()] or [path]:
                yield (read_array(file) for file in in_natural_order(folder) if file.suffix.lower() in IMAGES)
        elif kind_of(path) in ARRAYS:
            array = read_array(path, variable)
            if states or array.ndim == 2:
                array = array[..., None, :]
            yield from map(iter, _as_releases(path, array, "(frame, y, x) or (frame, state)"))
        else:
            table = _read_table(path, [])
            columns = _state_columns(table, state_names)
            state_names = state_names or [table.title(column) for column in columns]
            for release in _by_release(table, columns):
                if any(len(rows) > 1 for rows in release):
                    raise InputError(f"{path} has a frame on several rows. For particles, set positions = true.")
                yield iter(release)


def read_positions(path: Path, variable: str | None) -> list[list[Floats]]:
    """Each release's frames, shaped (particle, 2). A particle that is NaN is absent."""
    if path.suffix == ".npz":
        variable = variable or "positions"
    if kind_of(path) in ARRAYS:
        array = _as_releases(path, read_array(path, variable), "(frame, particle, 2)")
        if array.shape[-1] != 2:
            raise InputError(f"{path} must have shape (frame, particle, 2), perhaps after a release dimension.")
        releases = [list(release) for release in array]
    else:
        table = _read_table(path, ["x", "y"])
        if not _frame_columns(table):
            raise InputError(f"{path} needs a frame or time column, beside x and y.")
        releases = _by_release(table, table.find(["x", "y"]))
    return [[frame[np.isfinite(frame).all(axis=1)] for frame in release] for release in releases]


def _as_releases(path: Path, array: Floats, shape: str) -> Floats:
    """With four dimensions, of which the first is the release."""
    if array.ndim not in (3, 4):
        raise InputError(f"{path} must have shape {shape}, perhaps after a release dimension.")
    return array if array.ndim == 4 else array[None]


def _read_table(path: Path, wanted: list[str]) -> Table:
    with reading(path):
        return read_table(path, lambda name: _is_frame_name(name) or name.lower() in ("release", *wanted))


def _release_columns(table: Table) -> list[int]:
    return [column for column in table.used if table.names[column].lower() == "release"]


def _frame_columns(table: Table) -> list[int]:
    return [column for column in table.used if _is_frame_name(table.names[column])]


def _by_release(table: Table, columns: list[int]) -> list[list[Floats]]:
    """These columns' values, by the `release` column and then the frame or time column. Either may be absent."""
    frame_columns = _frame_columns(table)
    values = np.column_stack([table.numbers(column) for column in columns])
    times = read_times_as_written(table, frame_columns[0]) if frame_columns else np.arange(len(table), dtype=float)
    labels = read_labels(table, _release_columns(table)[:1])
    release = Coded.of(list(map(folded, labels.distinct))).codes[labels.codes]
    releases = np.split(np.argsort(release, kind="stable"), np.bincount(release).cumsum()[:-1])
    return [_by_frame(table.path, times[rows], values[rows]) for rows in releases]


def _state_columns(table: Table, earlier_names: list[str]) -> list[int]:
    """In the order of an earlier table that has the same names; or of the names' numbers; or else of the file.

    Under a header, a column with no name is an index.
    """
    taken = _release_columns(table) + _frame_columns(table)
    named = [column for column in table.used if table.names[column] or not any(table.names)]
    columns = [column for column in named if column not in taken and not is_remarks(table.names[column])]
    if not columns:
        raise InputError(f"{table.path} needs a column for each state.")
    names = [table.title(column) for column in columns]
    if names != earlier_names and sorted(map(folded, names)) == sorted(map(folded, earlier_names)):
        return table.find(earlier_names)
    return [columns[place] for place in _counting_order(names)]


def _counting_order(names: list[str]) -> list[int]:
    """The places of names that count, such as "state 0" to "state 11". Other names, such as stations' ids, stay put."""
    places = list(range(len(names)))
    matches = [match for match in map(_NUMBERED.match, map(folded, names)) if match]
    if len(matches) < len(names) or len({(match["before"], match["after"]) for match in matches}) > 1:
        return places
    numbers = np.array([int(match["number"]) for match in matches])
    if (np.diff(np.sort(numbers)) != 1).any():
        return places
    return np.argsort(numbers).tolist()


def _by_frame(path: Path, times: Floats, values: Floats) -> list[Floats]:
    frame_times, frame = np.unique(times, return_inverse=True)
    steps = np.diff(frame_times)
    if len(steps) > 1 and np.ptp(steps) > MOST_JITTER * np.median(steps):
        raise InputError(f"{path}: the frames are not evenly spaced in time. Start a new release after each gap.")
    return np.split(values[np.argsort(frame, kind="stable")], np.bincount(frame).cumsum()[:-1])
