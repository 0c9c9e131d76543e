"""A study's store: its format version, and the groups in it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hpcluq.errors import InputError
from hpcluq.store.files import DRAFT_SUFFIX, read_json
from hpcluq.store.group import RECORDS, Group
from hpcluq.store.lock import Lease

if TYPE_CHECKING:
    import xarray

FORMAT = 1
STORE = "store.zarr"

# Copies of the results, which lie beside the store.
REPORT = "report.html"
NETCDF_EXPORT = "results.nc"
CSV_EXPORT = "csv"
MAPS_EXPORT = "maps.nc"


@dataclass(frozen=True)
class Store:
    folder: Path  # the study's output folder
    lease: Lease | None = None  # A run's; readers have none.

    @property
    def path(self) -> Path:
        return self.folder / STORE

    @property
    def attributes(self) -> dict[str, Any]:
        return self[""].attributes

    def __getitem__(self, name: str) -> Group:
        return Group(self.path, name, self.lease)

    @classmethod
    def open(cls, folder: Path) -> "Store":
        """An existing store, named by its output folder or by its own path."""
        if folder.name == STORE:
            folder = folder.parent
        store = cls(folder.absolute())
        if not (store.path / "zarr.json").exists():
            raise InputError(f"There is no store at {store.path}. Name the folder that `hpcluq run` wrote.")
        store._check_format()
        return store

    @classmethod
    def open_or_create(cls, folder: Path, lease: Lease) -> "Store":
        import zarr

        store = cls(folder.absolute(), lease)
        if not any(path.suffix != DRAFT_SUFFIX for path in store.path.glob("*")):
            zarr.create_group(store.path, zarr_format=3, attributes={"hpcluq_format": FORMAT}, overwrite=True)
        store._check_format()
        if RECORDS not in store[""]:
            # Zarr warns of stray files in a group's folder, but never looks in an array's.
            comment: Any = {"comment": "The completion records are the JSON files in this array's folder."}
            zarr.create_array(store.path / RECORDS, shape=(), dtype="int8", attributes=comment)
        return store

    def _check_format(self) -> None:
        version = self.attributes.get("hpcluq_format")
        if version is None:
            raise InputError(f"{self.path} exists, but is not an hpcluq store. Choose another output folder.")
        if version > FORMAT:
            raise InputError(f"{self.path} has format {version}, but this hpcluq reads up to {FORMAT}. Upgrade hpcluq.")

    def describe(self, attributes: Mapping[str, Any]) -> None:
        self[""].update(attributes)

    def stages(self) -> dict[str, dict[str, Any]]:
        """The attributes of every stage's group, by its name."""
        stages = {}
        waiting = [self.path]
        while waiting:
            for path in waiting.pop().glob("*/zarr.json"):
                metadata = read_json(path) or {}
                if metadata.get("node_type") != "group":
                    continue
                waiting.append(path.parent)
                if "inputs" in metadata["attributes"]:
                    name = path.parent.relative_to(self.path).as_posix()
                    stages[name] = self[name].attributes
        return stages

    def expected_stages(self) -> list[str]:
        """The study's stages in order, less the optional ones that have no group."""
        attributes = self.attributes
        absent = {name for name in attributes.get("optional_stages", []) if not self[name].attributes}
        return [name for name in attributes.get("stages", []) if name not in absent]

    def remove_derived(self, name: str) -> None:
        """Remove all that was computed from a stage, furthest first, so that a stale result is never left to read."""
        stages = self.stages()
        self._remove_copies(stages)

        def visit(source: str) -> None:
            for other in list(stages):
                if other in stages and source in stages[other]["inputs"]:
                    del stages[other]
                    visit(other)
                    self[other].remove()

        visit(name)

    def _remove_copies(self, groups: Collection[str]) -> None:
        """The report and the exports in their default places. A user's own files among them stay."""
        for name in REPORT, NETCDF_EXPORT, MAPS_EXPORT:
            (self.folder / name).unlink(missing_ok=True)
        tables = {table_name(group) for group in groups}
        for path in (self.folder / CSV_EXPORT).glob("*.csv"):
            if path.stem.partition("_by_")[0] in tables:
                path.unlink()

    def tree(self) -> "xarray.DataTree":
        import xarray
        import zarr

        # A bare path would be parsed as a URL, and cut at any #.
        source: Any = zarr.storage.LocalStore(self.path, read_only=True)
        return xarray.open_datatree(source, engine="zarr", consolidated=False)


def table_name(group: str, dimensions: Collection[str] = ()) -> str:
    """What an export calls the table of a group's variables that have these dimensions."""
    name = group.replace("/", "_")
    if not dimensions:
        return name
    return f"{name}_by_{'_'.join(dimensions)}"
