"""Outputs over a mesh or a grid, from netCDF, npz, and ADCIRC's text files of extremes such as maxele.63."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from hpcluq.errors import InputError, suggest
from hpcluq.numerics.arrays import Floats
from hpcluq.numerics.fields import DRY, Values
from hpcluq.readers.arrays import LABELLED, kind_of, open_labelled, reading
from hpcluq.readers.mesh import Mesh, fort14_mesh, labelled_mesh, regular_mesh

if TYPE_CHECKING:
    import xarray

MOST_NODES = 50_000_000  # Several times the largest operational meshes.
DRY_CODE = -99999  # ADCIRC's, at a node that the water never reached.
NETCDF_FILL = 9.9e36  # netCDF's default for a value that was never written is just above this.
ALWAYS_DRY_WHERE_MASKED = {"zeta_max"}  # ADCIRC writes every node, so a NaN here is a dry one that has been masked.

_one_reader = threading.Lock()  # The netCDF library is not safe in threads.


@dataclass(frozen=True)
class FieldFile:
    """An open file's field. Its values are read when they are asked for."""

    data: "xarray.Dataset"
    field: "xarray.DataArray"  # (member, node) or (member, y, x)
    mesh_file: Path | None = None

    @property
    def units(self) -> str:
        return str(self.field.attrs.get("units", ""))

    def values(self, rows: slice) -> Values:
        """Shape (member, node). A dry node is DRY, and a missing value is NaN."""
        values = self.field[rows].to_numpy().astype(np.float32)
        values = values.reshape(len(values), -1)
        values[values > NETCDF_FILL] = np.nan
        values[values == DRY_CODE] = DRY
        fill_values = {self.field.encoding.get(key) for key in ("_FillValue", "missing_value")}
        if DRY_CODE in fill_values or self.field.name in ALWAYS_DRY_WHERE_MASKED:
            masked = np.isnan(values)
            values[masked & ~masked.all(axis=1, keepdims=True)] = DRY  # A member with no values at all is missing.
        return values

    def mesh(self) -> Mesh:
        if self.mesh_file is None:
            return labelled_mesh(self.data, self.field[0])
        if self.mesh_file.exists():
            return fort14_mesh(self.mesh_file)
        return regular_mesh(self.field.shape[1:])


@contextmanager
def open_field(path: Path, name: str, members: int | None = None) -> Iterator[FieldFile]:
    """The variable `name`, in a file that holds this many members along a dimension, or else one member alone."""
    with _one_reader, reading(path), _open(path, name) as data:
        if name not in data.data_vars:
            raise InputError(f"{path} has no field '{name}'. {suggest(name, map(str, data.data_vars))}")
        field = _by_member(data[name], members, path)
        if field[0].size > MOST_NODES:
            raise InputError(f"{name} in {path} is over the limit of {MOST_NODES:,} nodes.")
        yield FieldFile(data, field, path.with_name("fort.14") if path.suffix == ".63" else None)


def _open(path: Path, name: str) -> "xarray.Dataset":
    import xarray

    if kind_of(path) in LABELLED:
        return open_labelled(path)
    if path.suffix == ".63":
        return xarray.Dataset({name: ("node", _extremes(path))})
    if kind_of(path) != ".npz":
        raise InputError(f"Fields are read from netCDF, Zarr, npz and ADCIRC's .63 files, not from {path}.")
    with np.load(path) as archive:
        if name not in archive:
            raise InputError(f"{path} has no field '{name}'. {suggest(name, archive)}")
        return _labelled(name, archive[name], {key: archive[key] for key in ("x", "y") if key in archive})


def _labelled(name: str, values: Floats, coordinates: dict[str, Floats]) -> "xarray.Dataset":
    """A bare array, with the arrays `x` and `y` that give a place to each node, or to each column and row."""
    import xarray

    dimensions = [f"axis_{axis}" for axis in range(values.ndim)]
    data = xarray.Dataset({name: (dimensions, values)})
    on_grid = [coordinates[key].shape for key in ("y", "x") if key in coordinates] == [(n,) for n in values.shape[-2:]]
    for key, places in coordinates.items():
        along = dimensions[-2:-1] if on_grid and key == "y" else dimensions[-places.ndim :]
        data = data.assign_coords({key: (along, places)})
    return data


def _extremes(path: Path) -> Floats:
    """A title; the counts of records and of nodes; the time; then `node value` for each. Their times may follow."""
    with path.open(encoding="latin-1") as file:
        file.readline()
        nodes = int(np.loadtxt(file, usecols=1, max_rows=1))
        file.readline()
        values = np.loadtxt(file, usecols=1, max_rows=nodes, ndmin=1)
    if len(values) < nodes:
        raise InputError(f"{path} ends after {len(values):,} of its {nodes:,} nodes.")
    return values


def _by_member(field: "xarray.DataArray", members: int | None, path: Path) -> "xarray.DataArray":
    """With the members first, and then one or two dimensions in space."""
    shape = ", ".join(f"{dimension}: {length:,}" for dimension, length in field.sizes.items())
    if members is None:
        field = field.squeeze().expand_dims("member")
    else:
        fitting = [dimension for dimension, length in field.sizes.items() if length == members]
        if not fitting:
            raise InputError(f"{field.name} in {path} has the dimensions ({shape}), but there are {members:,} members.")
        along = "member" if "member" in fitting else fitting[0]
        field = field.squeeze([key for key, length in field.sizes.items() if length == 1 and key != along])
        field = field.transpose(along, ...)
    if field.ndim not in (2, 3) or any(str(dimension).lower() == "time" for dimension in field.dims):
        raise InputError(
            f"{field.name} in {path} has the dimensions ({shape}). A field has one value at each node of a mesh or "
            "of a two-dimensional grid, such as the peak over time."
        )
    return field
