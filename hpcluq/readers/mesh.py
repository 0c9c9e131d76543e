"""Where a field's nodes lie: on a UGRID mesh, on a grid, or in ADCIRC's fort.14."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from hpcluq.errors import InputError
from hpcluq.numerics.arrays import Floats, Ints

if TYPE_CHECKING:
    import xarray

# The names, or CF standard names, that mark each coordinate.
EASTINGS = {"x", "lon", "longitude", "projection_x_coordinate"}
NORTHINGS = {"y", "lat", "latitude", "projection_y_coordinate"}
NO_CORNER = -1  # Pads a face that has fewer corners than the others.


@dataclass(frozen=True)
class Mesh:
    x: Floats  # (node,)
    y: Floats  # (node,); all zero for nodes along a line
    faces: Ints  # (face, corner): nodes, counted from 0. There may be none.
    degrees: bool = False  # Whether x and y are known to be longitude and latitude.


def regular_mesh(shape: tuple[int, ...]) -> Mesh:
    """For an array of shape (node,) or (y, x) that has no coordinates: its indices stand in for them."""
    y, x = np.indices((1, *shape)[-2:], float)
    return Mesh(x.ravel(), y.ravel(), _grid_faces(shape))


def _grid_faces(shape: tuple[int, ...]) -> Ints:
    nodes = np.arange(np.prod(shape)).reshape((1, *shape)[-2:])
    corners = nodes[:-1, :-1], nodes[:-1, 1:], nodes[1:, 1:], nodes[1:, :-1]
    return np.column_stack([corner.ravel() for corner in corners])


def labelled_mesh(data: "xarray.Dataset", field: "xarray.DataArray") -> Mesh:
    """The mesh of one member's field, which is a variable of `data`."""
    topology = next((one.attrs for one in data.variables.values() if "node_coordinates" in one.attrs), {})
    declared = topology.get("node_coordinates", "").split()
    x = _coordinate(data, field, {*declared[:1]}) or _coordinate(data, field, EASTINGS)
    y = _coordinate(data, field, {*declared[1:2]}) or _coordinate(data, field, NORTHINGS)
    indices = regular_mesh(field.shape)
    if x is None:
        return indices

    def by_node(name: str) -> Floats:
        return data[name].variable.set_dims(field.sizes).to_numpy().astype(float).ravel()

    faces = indices.faces
    if x in declared and topology.get("face_node_connectivity") in data:
        faces = _ugrid_faces(data[topology["face_node_connectivity"]], topology.get("face_dimension"))
    degrees = str(data[x].attrs.get("units")).startswith("degree") or x.lower().startswith("lon")
    return Mesh(by_node(x), by_node(y) if y else indices.y, faces, degrees)


def _coordinate(data: "xarray.Dataset", field: "xarray.DataArray", names: set[str]) -> str | None:
    """The variable that has one of these names, and lies along the field's dimensions."""
    for name, variable in data.variables.items():
        is_named = {name, str(name).lower(), variable.attrs.get("standard_name")} & names
        if is_named and variable.dims and set(variable.dims) <= set(field.dims):
            return str(name)
    return None


def _ugrid_faces(connectivity: "xarray.DataArray", face_dimension: str | None) -> Ints:
    corners = connectivity.transpose(face_dimension or connectivity.dims[0], ...).to_numpy()
    corners = corners - connectivity.attrs.get("start_index", 0)
    return np.where(corners >= 0, corners, NO_CORNER).astype(np.int64)


def fort14_mesh(path: Path) -> Mesh:
    """ADCIRC's mesh file: a title, the counts, a line for each node, and a line for each triangle."""
    with path.open(encoding="latin-1") as file:
        file.readline()
        faces, nodes = np.loadtxt(file, int, usecols=(0, 1), max_rows=1)
        labels, x, y = np.loadtxt(file, usecols=(0, 1, 2), max_rows=nodes, unpack=True)
        corners = np.loadtxt(file, usecols=(2, 3, 4), max_rows=faces, ndmin=2)
    if len(labels) < nodes or len(corners) < faces or not np.isin(corners, labels).all():
        raise InputError(f"{path} does not hold the {nodes:,} nodes and {faces:,} triangles that its header counts.")
    order = np.argsort(labels)
    return Mesh(x, y, order[np.searchsorted(labels, corners, sorter=order)])
