"""Fields and their meshes, in the layouts that ADCIRC and other solvers write."""

import numpy as np
import pytest
import xarray

from hpcluq import InputError
from hpcluq.readers.fields import open_field

MAXELE = """ a title
          2          4   0.0000000E+000        0     1 FileFmtVersion:    1050624
    8.6400000000E+004           7200
       1     1.2500000000E+000
       2    -9.9999000000E+004
       5     3.0000000000E-001
       7     0.0000000000E+000
    8.6400000000E+004           7200
       1     4.0000000000E+004
       2    -9.9999000000E+004
       5     4.1000000000E+004
       7     0.0000000000E+000
"""
FORT14 = """a mesh
2 4 ! NE, NP
1 0.0 0.0 5.0
2 1.0 0.0 -1.0
5 1.0 1.0 5.0
7 0.0 1.0 5.0
1 3 1 2 5
2 3 1 5 7
0 = Number of open boundaries
"""


def read(path, name, members=None):
    with open_field(path, name, members) as source:
        return source.values(slice(None)), source.mesh()


def test_adcircs_text_file_and_its_mesh(write):
    write("fort.14", FORT14)
    values, mesh = read(write("maxele.63", MAXELE), "zeta_max")
    np.testing.assert_array_equal(values, np.float32([[1.25, -np.inf, 0.3, 0]]))
    assert mesh.faces.tolist() == [[0, 1, 2], [0, 2, 3]]
    assert mesh.y.tolist() == [0, 0, 1, 1]


def test_a_file_that_was_cut_short(write):
    with pytest.raises(InputError, match="ends after 2 of its 4 nodes"):
        read(write("maxele.63", "".join(MAXELE.splitlines(True)[:5])), "zeta_max")


def test_adcircs_netcdf_file(tmp_path):
    topology = {"cf_role": "mesh_topology", "node_coordinates": "x y", "face_node_connectivity": "element"}
    variables = {
        "zeta_max": ("node", [1.0, np.nan, 2.0]),
        "element": (("nele", "nvertex"), [[1, 2, 3]], {"start_index": 1}),
        "adcirc_mesh": ("mesh", [0], topology),
        "x": ("node", [-76.0, -75.0, -75.0], {"units": "degrees_east"}),
        "y": ("node", [35.0, 35.0, 36.0]),
    }
    xarray.Dataset(variables).to_netcdf(tmp_path / "maxele.63.nc", encoding={"zeta_max": {"_FillValue": -99999.0}})
    values, mesh = read(tmp_path / "maxele.63.nc", "zeta_max")
    assert values.tolist() == [[1, -np.inf, 2]]
    assert mesh.faces.tolist() == [[0, 1, 2]]
    assert mesh.degrees


def test_a_grid_with_its_members_last_and_a_gap(tmp_path):
    rain = np.arange(24.0).reshape(1, 2, 3, 4)
    rain[0, 0, 0, 0] = np.nan
    data = xarray.Dataset({"rain": (("time", "lat", "lon", "run"), rain)}, {"lat": [50, 51], "lon": [0, 1, 2]})
    data.to_netcdf(tmp_path / "rain.nc")
    values, mesh = read(tmp_path / "rain.nc", "rain", members=4)
    np.testing.assert_array_equal(values, rain.reshape(6, 4).T)
    assert (mesh.x.tolist(), mesh.y.tolist()) == ([0, 1, 2] * 2, [50] * 3 + [51] * 3)


def test_a_movie_is_not_a_field(tmp_path):
    xarray.Dataset({"zeta": (("time", "node"), np.zeros((5, 3)))}).to_netcdf(tmp_path / "fort.63.nc")
    with pytest.raises(InputError, match="such as the peak over time"):
        read(tmp_path / "fort.63.nc", "zeta")
