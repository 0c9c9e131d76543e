"""Files of named arrays: npz and MATLAB, which have bare arrays, and netCDF and Zarr, whose dimensions have names."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from hpcluq.errors import InputError
from hpcluq.numerics.arrays import Floats

if TYPE_CHECKING:
    import xarray

BARE = ".npz", ".mat"
LABELLED = ".nc", ".nc4", ".cdf", ".netcdf", ".zarr"

_DAMAGE = EOFError, SyntaxError, zipfile.BadZipFile, zlib.error  # Broken XML in a workbook is a SyntaxError.
_LIBRARY_ERRORS = OSError, ValueError, TypeError, KeyError, OverflowError, NotImplementedError, *_DAMAGE


def kind_of(path: Path) -> str:
    """Its suffix. Any group of a Zarr store counts as .zarr."""
    return ".zarr" if any((path / name).exists() for name in ("zarr.json", ".zgroup")) else path.suffix.lower()


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn a library's complaint about a file into one that names it."""
    try:
        yield
    except InputError:
        raise
    except _LIBRARY_ERRORS as error:
        raise InputError(f"Can't read {path}: {error}") from None


def read_bare(path: Path) -> dict[str, NDArray[Any]]:
    """The arrays of an npz or MATLAB file, by name."""
    if kind_of(path) == ".npz":
        with np.load(path) as archive:
            return dict(archive)
    from scipy.io.matlab import MatReadError, loadmat

    try:
        variables = loadmat(path, simplify_cells=True)
    except (MatReadError, NotImplementedError):
        raise InputError(f"{path} is not a MATLAB file of version 7 or earlier. Save it with -v7.") from None
    return {name: np.asarray(array) for name, array in variables.items() if not name.startswith("_")}


def open_labelled(path: Path) -> "xarray.Dataset":
    """Its variables are read when they are used, and its times are left as numbers. Close it afterwards."""
    import xarray

    if kind_of(path) != ".zarr":
        return xarray.open_dataset(path, engine="netcdf4", decode_times=False, decode_timedelta=False)
    source = zarr_source(path)
    return xarray.open_dataset(source, engine="zarr", consolidated=False, decode_times=False, decode_timedelta=False)


def values_of(array: "xarray.DataArray") -> Floats:
    """A variable's values, with NaN where they were never written, or are outside the range that it declares valid.

    xarray masks only a fill value that the variable declares. netCDF also has a default one for each type.
    """
    from netCDF4 import default_fillvals

    values = array.to_numpy().astype(float, casting="same_kind")
    stored_type = np.dtype(array.encoding.get("dtype", array.dtype))
    stored = values
    if "scale_factor" in array.encoding or "add_offset" in array.encoding:
        stored = (values - array.encoding.get("add_offset", 0.0)) / array.encoding.get("scale_factor", 1.0)
        stored = np.round(stored) if stored_type.kind in "iu" else stored
    fill = default_fillvals.get(stored_type.str[1:])
    if fill is not None and stored_type.itemsize > 1:  # Any value of a byte may be data.
        values[stored == float(stored_type.type(fill))] = np.nan
    valid_range = array.attrs.get("valid_range", (-np.inf, np.inf))
    for key, bound, is_beyond in ("valid_min", valid_range[0], np.less), ("valid_max", valid_range[1], np.greater):
        limit = np.asarray(array.attrs.get(key, bound))
        # A limit of a packed variable is in packed units only if it has the packed type.
        values[is_beyond(values if limit.dtype.kind == "f" else stored, limit.astype(float))] = np.nan
    return values


def zarr_source(path: Path) -> Any:
    """What xarray needs to read a Zarr folder. A bare path would be parsed as a URL, and cut at any #."""
    from zarr.storage import LocalStore

    return LocalStore(path, read_only=True)
