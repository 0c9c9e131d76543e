"""A store's results as CSV tables or one netCDF file."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray

from hpcluq.ensemble.members import planned_members
from hpcluq.errors import InputError, RunError
from hpcluq.store.store import Store
from hpcluq.study.analyses import ANALYSES


def export(store: Store, target: Path | None, form: str, series: bool) -> list[Path]:
    """Returns the files written. The members' series, which may be large, are left out unless asked for."""
    if form not in ("csv", "netcdf"):
        raise InputError(f"--format must be csv or netcdf, not '{form}'.")
    tree = store.tree()
    results = [name for analysis in ANALYSES for name in analysis.exports]
    groups = {name: tree[name].to_dataset() for name in results if store[name].is_complete()}
    unwanted = [] if series else ["series", "time", "channel"]
    for members in planned_members(store):
        groups[members.name] = tree[members.name].to_dataset().drop_vars(unwanted, errors="ignore")
    if not groups:
        raise InputError(f"{store.path} has no results yet.")
    try:
        if form == "netcdf":
            plain = {name: _with_plain_text(data) for name, data in groups.items()}
            xarray.DataTree.from_dict(plain).to_netcdf(path := target or store.folder / "results.nc", engine="netcdf4")
            return [path]
        (folder := target or store.folder / "csv").mkdir(parents=True, exist_ok=True)
        tables = _tables(groups)
        for name, table in tables.items():
            _as_text(table).to_csv(folder / f"{name}.csv", index=False)
        return [folder / f"{name}.csv" for name in tables]
    except OSError as error:
        raise RunError(f"Can't write the export: {error}") from None


def _with_plain_text(data: xarray.Dataset) -> xarray.Dataset:
    """netCDF4 does not take NumPy's variable-width strings."""
    text = {
        name: (one.dims, np.array(one.values.tolist(), object))
        for name, one in data.variables.items()
        if one.dtype.kind == "T"
    }
    return data.drop_encoding().assign(text)


def _tables(groups: dict[str, xarray.Dataset]) -> dict[str, pd.DataFrame]:
    """One table for each group's variables that share their dimensions. An ensemble has its parameters as columns."""
    tables = {}
    for name, data in ((name, _with_plain_text(data)) for name, data in groups.items()):
        if "status" in data:
            weights = _by_member(groups) if name == "predicted" else {}
            members = (
                data[[key for key in ("label", "status") if key in data]].merge(weights).to_dataframe().reset_index()
            )
            tables[name] = pd.concat(
                [members, pd.DataFrame(data["parameters"].to_numpy(), columns=data["parameter"].values)], axis=1
            )
            data = data[["series"] if "series" in data else []]
        for dimensions in dict.fromkeys(array.dims for array in data.data_vars.values()):
            part = data[[key for key, array in data.data_vars.items() if array.dims == dimensions]]
            table = (
                part.to_dataframe(list(dimensions)).reset_index()
                if dimensions
                else part.expand_dims("row").to_dataframe()
            )
            tables["_by_".join([name, "_".join(map(str, dimensions))]) if dimensions else name] = table
    return tables


def _by_member(groups: dict[str, xarray.Dataset]) -> dict[str, xarray.DataArray]:
    """What the analyses have found of each predicted member."""
    return {
        variable: groups[name][variable]
        for analysis in ANALYSES
        for name, variables in analysis.by_member.items()
        for variable in variables
        if variable in groups.get(name, {})
    }


def _as_text(table: pd.DataFrame) -> pd.DataFrame:
    """A leading apostrophe keeps a spreadsheet from running a name as a formula, or reading "1-2" as a date."""

    def guarded(value: Any) -> Any:
        return f"'{value}" if isinstance(value, str) and not (value[:1].isalpha() or value == "") else value

    table = table.rename(columns=guarded)
    for place, kind in enumerate(table.dtypes):
        if not pd.api.types.is_numeric_dtype(kind):
            table.isetitem(place, table.iloc[:, place].map(guarded))
    return table
