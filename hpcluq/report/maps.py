"""Results over a mesh as a UGRID netCDF file, which QGIS and xugrid open.

Each map is a variable of its own, along the nodes alone, as that is what such programs can draw.
"""

import re
from collections.abc import Iterator, Mapping
from itertools import product
from pathlib import Path

import netCDF4
import numpy as np
import xarray

from hpcluq.readers.mesh import NO_CORNER, Mesh

AXES = {
    True: {"x": ("longitude", "degrees_east"), "y": ("latitude", "degrees_north")},
    False: {"x": ("projection_x_coordinate", ""), "y": ("projection_y_coordinate", "")},
}


def write_maps(path: Path, mesh: Mesh, groups: Mapping[str, xarray.Dataset]) -> None:
    """Every variable of these groups that lies along `node`, one map at a time. A dry node holds the fill value."""
    with netCDF4.Dataset(path, "w") as file:
        file.Conventions = "CF-1.8 UGRID-1.0"
        _write_mesh(file, mesh)
        for words, layer in _layers(groups):
            name = re.sub(r"\W", "_", words.replace("-", "minus_"))
            while name in file.variables:
                name += "_"
            variable = file.createVariable(name, "f4", ("node",), fill_value=np.float32(np.nan))
            variable.setncatts({**layer.attrs, "long_name": words, "mesh": "mesh", "location": "node"})
            variable.coordinates = "x y"
            variable[:] = np.ma.masked_invalid(layer.to_numpy())


def _layers(groups: Mapping[str, xarray.Dataset]) -> Iterator[tuple[str, xarray.DataArray]]:
    """Each map, under words such as "forecast/initial zeta_max quantile 0.95"."""
    for group, data in groups.items():
        for name, array in data.data_vars.items():
            if "node" not in array.dims:
                continue
            others = array.dims[:-1]
            for place in product(*(range(array.sizes[dimension]) for dimension in others)):
                labels = [f"{key} {array[key].to_numpy()[index]}" for key, index in zip(others, place, strict=True)]
                yield " ".join([group, str(name), *labels]), array[place]


def _write_mesh(file: netCDF4.Dataset, mesh: Mesh) -> None:
    file.createDimension("node", len(mesh.x))
    for name, places in ("x", mesh.x), ("y", mesh.y):
        variable = file.createVariable(name, "f8", ("node",))
        variable.standard_name, units = AXES[mesh.degrees][name]
        if units:
            variable.units = units
        variable[:] = places
    if len(mesh.faces):
        kind = "face"
        corners = mesh.faces
    else:  # UGRID has no bare points, so they are joined in their order.
        kind = "edge"
        corners = np.column_stack([np.arange(len(mesh.x) - 1), np.arange(1, len(mesh.x))])
    role = f"{kind}_node_connectivity"
    file.createDimension(kind, len(corners))
    file.createDimension("corner", corners.shape[1])
    connectivity = file.createVariable(f"{kind}_nodes", "i4", (kind, "corner"), fill_value=NO_CORNER)
    connectivity.setncatts({"cf_role": role, "start_index": 0})
    connectivity[:] = corners
    file.createVariable("mesh", "i4").setncatts(
        {
            "cf_role": "mesh_topology",
            "topology_dimension": 2 if kind == "face" else 1,
            "node_coordinates": "x y",
            role: connectivity.name,
        }
    )
