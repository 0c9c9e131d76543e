"""Files of named arrays: npz and MATLAB, which have bare arrays, and netCDF and Zarr, whose dimensions have names."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from hpcluq.errors import InputError

if TYPE_CHECKING:
    import xarray

BARE = ".npz", ".mat"
LABELLED = ".nc", ".nc4", ".cdf", ".netcdf", ".zarr"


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
    except (OSError, ValueError, TypeError, EOFError, KeyError, NotImplementedError, zipfile.BadZipFile) as error:
        raise InputError(f"Can't read {path}: {error}") from None


def read_bare(path: Path) -> dict[str, Any]:
    if kind_of(path) == ".npz":
        with np.load(path) as archive:
            return dict(archive)
    from scipy.io.matlab import MatReadError, loadmat

    try:
        return {name: np.asarray(array) for name, array in loadmat(path, simplify_cells=True).items() if name[0] != "_"}
    except (MatReadError, NotImplementedError):
        raise InputError(f"{path} is not a MATLAB file of version 7 or earlier. Save it with -v7.") from None


def open_labelled(path: Path) -> "xarray.Dataset":
    """Its variables are read when they are used. Close it afterwards."""
    import xarray

    if kind_of(path) != ".zarr":
        return xarray.open_dataset(path, engine="netcdf4", decode_timedelta=False)
    return xarray.open_dataset(zarr_source(path), engine="zarr", consolidated=False, decode_timedelta=False)


def read_labelled(path: Path) -> "xarray.Dataset":
    with open_labelled(path) as data:
        return data.load()


def zarr_source(path: Path) -> Any:
    """What xarray needs to read a Zarr folder. A bare path would be parsed as a URL, and cut at any #."""
    from zarr.storage import LocalStore

    return LocalStore(path, read_only=True)
