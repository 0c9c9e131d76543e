"""A store's results as CSV tables or one netCDF file. Each file is replaced whole, or not at all."""

import re
from collections.abc import Hashable, Iterable
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd
import xarray

from hpcluq.analysis import Results
from hpcluq.display.table import are_dates
from hpcluq.ensemble.fields import stored_mesh
from hpcluq.ensemble.members import planned_members
from hpcluq.errors import InputError, RunError
from hpcluq.report.maps import write_maps
from hpcluq.store.files import remove_drafts, replacing
from hpcluq.store.store import CSV_EXPORT, MAPS_EXPORT, NETCDF_EXPORT, Store, table_name
from hpcluq.study.analyses import ANALYSES

SERIES_VARIABLES = ["series", "time", "channel", "sample_member", "sample_time", "sample_value"]
WIDE_VARIABLES = {"parameters": "parameter", "covariates": "covariate"}  # They get a column for each name.
ESTIMATES = ["mean", "std", "lower", "median", "upper"]  # They lead a table, in this order.
PLAIN_NUMBER = re.compile(r"0|[1-9]\d{0,10}")  # A spreadsheet keeps such a name as it is written.

Groups = dict[str, xarray.Dataset]


def export(store: Store, target: Path | None, form: str, series: bool) -> list[Path]:
    """Returns the files written. The members' series, which may be large, are left out unless asked for."""
    if form not in ("csv", "netcdf"):
        raise InputError(f"--format must be csv or netcdf, not '{form}'.")
    groups = exported_groups(store, series)
    if not groups:
        raise InputError(f"{store.path} has no results yet.")
    without_maps = {name: data.drop_dims("node", errors="ignore") for name, data in groups.items()}
    try:
        if form == "netcdf":
            paths = _write_netcdf(without_maps, target or store.folder / NETCDF_EXPORT)
        else:
            paths = _write_tables(_tables(without_maps), target or store.folder / CSV_EXPORT)
        if any("node" in data.dims for data in groups.values()):
            paths.append(_write_maps(store, groups, target, form))
        return paths
    except OSError as error:
        raise RunError(f"Can't write the export: {error}") from None


def exported_groups(store: Store, series: bool) -> Groups:
    """The analyses' finished results, and every set of members."""
    nodes = {node.path.removeprefix("/"): node for node in store.tree().subtree}
    results = [name for analysis in ANALYSES for name in analysis.exported_groups(Results.of(store))]
    groups = {name: nodes[name].to_dataset() for name in results if store[name].is_complete()}
    for members in planned_members(store):
        unwanted = [] if series else SERIES_VARIABLES
        groups[members.name] = nodes[members.name].to_dataset().drop_vars(unwanted, errors="ignore")
    return {name: _with_plain_text(data) for name, data in groups.items()}


def _with_plain_text(data: xarray.Dataset) -> xarray.Dataset:
    """netCDF4 does not take NumPy's variable-width strings."""
    text = {
        name: (variable.dims, np.array(variable.values.tolist(), object))
        for name, variable in data.variables.items()
        if variable.dtype.kind == "T"
    }
    return data.drop_encoding().assign(text)


def _write_netcdf(groups: Groups, path: Path) -> list[Path]:
    remove_drafts(path)
    with replacing(path) as draft:
        xarray.DataTree.from_dict(groups).to_netcdf(draft, engine="netcdf4")
    return [path]


def _write_maps(store: Store, groups: Groups, target: Path | None, form: str) -> Path:
    """Results over a mesh get a file of their own in either format, as map programs read neither tables nor groups."""
    if target is None:
        path = store.folder / MAPS_EXPORT
    elif form == "csv":
        path = target / MAPS_EXPORT
    else:
        path = target.with_name(f"{target.stem}.{MAPS_EXPORT}")
    remove_drafts(path)
    with replacing(path) as draft:
        write_maps(draft, stored_mesh(store), groups)
    return path


def _write_tables(tables: dict[str, pd.DataFrame], folder: Path) -> list[Path]:
    """No table is replaced until all have been written."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{name}.csv" for name in tables]
    with ExitStack() as drafts:
        for path, table in zip(paths, tables.values(), strict=True):
            remove_drafts(path)
            _as_text(table).to_csv(drafts.enter_context(replacing(path)), index=False)
    return paths


def _tables(groups: Groups) -> dict[str, pd.DataFrame]:
    """One table for each group's variables that share their dimensions. Members and draws get a wide one."""
    tables = {}
    for name, data in groups.items():
        if _has_rows_of_parameters(data):
            findings = _by_member(groups) if name == "predicted" else {}
            tables[table_name(name)], used = _wide_table(data.assign(findings))
            data = data.drop_vars(used, errors="ignore")
        for dimensions in sorted({array.dims for array in data.data_vars.values()}):
            labels = ["label"] if "label" in groups[name] and "member" in dimensions else []
            part = groups[name][labels].assign(data[_in_reading_order(_variables_over(data, dimensions))])
            long_name = table_name(name, [str(dimension) for dimension in dimensions])
            if long_name in tables:  # The group's single numbers, beside its wide table.
                long_name += "_by_group"
            tables[long_name] = _long_table(part, dimensions)
    return tables


def _variables_over(data: xarray.Dataset, dimensions: tuple[Hashable, ...]) -> list[Hashable]:
    return [name for name, array in data.data_vars.items() if array.dims == dimensions]


def _in_reading_order(names: list[Hashable]) -> list[Hashable]:
    """The estimates first, and the rest by name. Zarr lists them in no fixed order."""
    others = sorted(set(names).difference(ESTIMATES), key=str)
    return [*(name for name in ESTIMATES if name in names), *others]


def _has_rows_of_parameters(data: xarray.Dataset) -> bool:
    return "parameters" in data and data["parameters"].dims[1:] == ("parameter",)


def _wide_table(data: xarray.Dataset) -> tuple[pd.DataFrame, list[Hashable]]:
    """A row for each member or draw, and a column for each parameter. Also returns the variables that it holds."""
    row = data["parameters"].dims[0]
    leading = [name for name in ("label", "status") if name in data]
    used = list(dict.fromkeys([*leading, *_variables_over(data, (row,))]))
    columns: dict[Hashable, np.ndarray] = {row: data[row].to_numpy()}
    columns |= {name: data[name].to_numpy() for name in used}
    for variable, dimension in WIDE_VARIABLES.items():
        if variable in data:
            used.append(variable)
            names = data[dimension].to_numpy().tolist()
            for name, values in zip(names, data[variable].to_numpy().T, strict=True):
                columns[_free_name(name, dimension, columns, names)] = values
    return pd.DataFrame(columns), used


def _free_name(name: str, prefix: str, taken: Iterable[Hashable], others: list[str]) -> str:
    """A parameter called status, say, becomes parameter_status."""
    if name not in taken:
        return name
    while name in taken or name in others:
        name = f"{prefix}_{name}"
    return name


def _long_table(data: xarray.Dataset, dimensions: tuple[Hashable, ...]) -> pd.DataFrame:
    if not dimensions:
        return data.expand_dims("row").to_dataframe()
    table = data.to_dataframe(list(dimensions)).reset_index()
    if "time" in table and are_dates(table["time"].min(), table["time"].max()):
        table["date"] = pd.to_datetime(table["time"], unit="s", utc=True)
    return table


def _by_member(groups: Groups) -> dict[str, xarray.DataArray]:
    """What the analyses have found of each predicted member."""
    return {
        variable: groups[name][variable]
        for analysis in ANALYSES
        for name, variables in analysis.by_member.items()
        for variable in variables
        if variable in groups.get(name, {})
    }


def _as_text(table: pd.DataFrame) -> pd.DataFrame:
    table = table.rename(columns=_guarded)
    for place, kind in enumerate(table.dtypes):
        if kind.kind not in "biufM":
            table.isetitem(place, table.iloc[:, place].map(_guarded))
    return table


def _guarded(value: object) -> object:
    """A leading apostrophe keeps a spreadsheet from running a name as a formula, or reading "1-2" as a date."""
    if isinstance(value, str) and value and not value[0].isalpha() and not PLAIN_NUMBER.fullmatch(value):
        return f"'{value}"
    return value
