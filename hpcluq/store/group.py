"""One stage's Zarr group. Per-member arrays are cut into blocks, one chunk to a block, so a chunk has one writer.

Zarr is imported only where an array is touched, as `check` and `status` can do without it.
"""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from hpcluq.errors import RunError
from hpcluq.numerics.arrays import Ints, blocks
from hpcluq.store.files import flush, read_json, remove_folder, write_bytes, write_json
from hpcluq.store.lock import Lease
from hpcluq.store.records import Record, Records

if TYPE_CHECKING:
    import zarr

RECORDS = "records"
_VARIABLES = "variables"  # The record of the arrays that are not cut into blocks.
_EVERY = slice(None)

Arrays = Mapping[str, NDArray[Any]]
Variables = Mapping[str, tuple[tuple[str, ...], Any]]  # name: (dimensions, values)


class DamagedError(RunError):
    """A chunk that should be complete is missing or corrupt. The arguments are its group's name and a message."""

    def __str__(self) -> str:
        return self.args[1]


@dataclass(frozen=True)
class Column:
    """An array with a row for each member, or for each node. Rows that are not written read as `fill`."""

    shape: Mapping[str, int] = field(default_factory=dict)
    fill: Any = np.nan  # Its type is the array's.
    attributes: Mapping[str, Any] = field(default_factory=dict)
    chunk: Mapping[str, int] = field(default_factory=dict)  # Further cuts, so that a few nodes can be read alone.


@dataclass(frozen=True)
class Layout:
    """What a group holds: variables that are written whole, and columns that tasks fill a block at a time."""

    variables: Variables = field(default_factory=dict)
    attributes: Mapping[str, Any] = field(default_factory=dict)
    columns: Mapping[str, Column] = field(default_factory=dict)
    members: int = 0
    block: int = 1
    by_node: bool = False  # Whether `members` and `block` count a mesh's nodes, which are the columns' last dimension.

    def dimensions(self, column: Column, length: int) -> dict[str, int]:
        """A column's, in order, with this length along the one that is cut into blocks."""
        if self.by_node:
            return {**column.shape, "node": length}
        return {"member": length, **column.shape}


@dataclass(frozen=True)
class Group:
    """A handle that is cheap to send to a worker."""

    store: Path
    name: str
    lease: Lease | None = None

    @property
    def path(self) -> Path:
        return self.store / self.name

    @property
    def records(self) -> Records:
        return Records(self.store / RECORDS / self.name.replace("/", "."), self.path)

    @property
    def attributes(self) -> dict[str, Any]:
        """Empty unless the group was fully created."""
        metadata = read_json(self.path / "zarr.json") or {}
        return {key: _unflattened(value) for key, value in metadata.get("attributes", {}).items()}

    @property
    def blocks(self) -> list[slice]:
        attributes = self.attributes
        return blocks(attributes.get("members", 0), attributes.get("block", 1))

    def __contains__(self, name: str) -> bool:
        return (self.path / name / "zarr.json").exists()

    def stopping(self) -> bool:
        """Whether the run has asked its tasks to save what they have, and return."""
        return self.lease is not None and self.lease.stopping()

    def _check_lease(self) -> None:
        if self.lease:
            self.lease.check()

    def remove(self) -> None:
        self._check_lease()
        (self.path / "zarr.json").unlink(missing_ok=True)  # From here on, it counts as absent.
        remove_folder(self.records.folder)
        remove_folder(self.path)

    def create(self, layout: Layout, fingerprint: Mapping[str, Any]) -> None:
        """Replace the group. Its attributes are written last, and mark it as created."""
        import zarr

        self.remove()
        zarr.open_group(self.store, path=self.name, mode="a", zarr_format=3)
        for name, column in layout.columns.items():
            shape = layout.dimensions(column, layout.members)
            chunk = layout.dimensions(column, layout.block) | dict(column.chunk)
            self._create(name, tuple(shape), tuple(shape.values()), tuple(chunk.values()), column)
        self.write_variables(layout.variables)
        attributes = dict(layout.attributes)
        if layout.columns:
            attributes |= {"members": layout.members, "block": layout.block}
        self.update({**attributes, **fingerprint})

    def write_variables(self, variables: Variables) -> None:
        """Write all the arrays that are not cut into blocks, and then their one record."""
        for name, (dimensions, values) in variables.items():
            data = np.asarray(values)
            one_chunk = tuple(max(length, 1) for length in data.shape)
            array = self._create(name, dimensions, data.shape, one_chunk, Column(fill=_blank(data)))
            if data.size:
                array[...] = data
        flush(*self.path.glob("*/zarr.json"), *self.path.glob("*/"))
        chunks = [chunk for name in variables for chunk in (self.path / name).glob("c*")]
        self.records.write(_VARIABLES, chunks, {})

    def variables_intact(self) -> bool:
        return self.records.read(_VARIABLES) is not None

    def update(self, attributes: Mapping[str, Any]) -> None:
        """Add or replace these attributes, all at once."""
        metadata = read_json(self.path / "zarr.json")
        metadata["attributes"] |= {key: _flattened(value) for key, value in attributes.items()}
        write_json(self.path / "zarr.json", metadata)

    def resize(self, columns: Iterable[str], members: int) -> None:
        for name in columns:
            array = self._open(name, "r+")
            if array.shape[0] != members:
                array.resize((members, *array.shape[1:]))
                flush(self.path / name / "zarr.json")
        self.update({"members": members})

    def read(self, name: str, rows: slice | Ints = _EVERY, nodes: slice = _EVERY) -> NDArray[Any]:
        """Rows that must have been written. Zarr alone would read a lost chunk as the fill value.

        `nodes` narrows the last dimension of an array that has several.
        """
        try:
            array = self._open(name)
            selection: list[slice | Ints] = [rows, *[_EVERY] * (array.ndim - 2), nodes][: array.ndim]
            for key in _chunk_keys(array, selection):
                (self.path / name / key).stat()
            return np.asarray(array.oindex[tuple(selection)])
        except (FileNotFoundError, ValueError) as error:
            raise DamagedError(self.name, f"{self.path / name} is damaged or incomplete: {error}") from None

    def peek(self, name: str) -> NDArray[Any]:
        """A whole column of a group that may be unfinished. Missing and corrupt chunks read as the fill value."""
        array = self._open(name)
        with suppress(ValueError):
            return np.asarray(array[...])
        column = np.full(array.shape, array.fill_value, array.dtype)
        for rows in blocks(len(column), array.chunks[0]):
            with suppress(ValueError):
                column[rows] = array[rows]
        return column

    def write_block(self, index: int, arrays: Arrays, partial: Any = None, complete: bool = True) -> None:
        """Write one block's chunks in the order given, and then its record, which keeps the task's `partial`."""
        self._check_lease()
        chunks = []
        for name, values in arrays.items():
            files, rows = self._write_chunks(name, index, values)
            chunks += files
        self.records.write(index, chunks, {"rows": rows, "complete": complete, "partial": partial})

    def rewrite_chunk(self, index: int, name: str, values: NDArray[Any]) -> None:
        """Replace a block of a two-dimensional column, if it is written. The block stays as complete as it was."""
        self._check_lease()
        if not (self.path / name / f"c.{index}.0").exists():
            return
        record = self.records.read(index)
        self._write_chunks(name, index, values)
        if record:
            self.records.write(index, [self.path / chunk for chunk in record["chunks"]], record)

    def completed(self, index: int, rows: slice) -> Record | None:
        """A block's record, if the block is complete."""
        record = self.records.read(index)
        if record and record["complete"] and record["rows"] == rows.stop - rows.start:
            return record
        return None

    def partials(self, complete: bool = True) -> dict[int, Any]:
        """The partial result of each complete block, or of each block that has any, by the block's index."""
        partials = {}
        for index, rows in enumerate(self.blocks):
            record = self.completed(index, rows) if complete else self.records.read(index)
            if record:
                partials[index] = record["partial"]
        return partials

    def is_complete(self) -> bool:
        return bool(self.attributes) and self.variables_intact() and len(self.partials()) == len(self.blocks)

    def _create(
        self, name: str, dimensions: tuple[str, ...], shape: tuple[int, ...], chunk: tuple[int, ...], column: Column
    ) -> "zarr.Array":
        import zarr
        from zarr.codecs import Crc32cCodec

        return zarr.create_array(
            self.path / name,
            shape=shape,
            chunks=chunk,
            dtype=str if isinstance(column.fill, str) else np.asarray(column.fill).dtype,
            fill_value=column.fill,
            dimension_names=dimensions,
            attributes=dict(column.attributes),
            compressors=[Crc32cCodec()],
            chunk_key_encoding={"name": "default", "separator": "."},
            config={"write_empty_chunks": True},
            overwrite=True,
        )

    def _open(self, name: str, mode: Literal["r", "r+"] = "r") -> "zarr.Array":
        import zarr

        return zarr.open_array(self.path / name, mode=mode, zarr_format=3)

    def _write_chunks(self, name: str, index: int, values: NDArray[Any]) -> tuple[list[Path], int]:
        """Write a block of one column. Returns its files, and its length.

        Zarr encodes it in memory. On a disk, Zarr would replace the old chunk before the new one was flushed.
        """
        import zarr

        metadata = json.loads((self.path / name / "zarr.json").read_bytes())
        encoded: dict[str, Any] = {}
        array = zarr.Array.from_dict(zarr.storage.StorePath(zarr.storage.MemoryStore(encoded)), metadata)
        array = array.with_config({"write_empty_chunks": True})
        axis = 0 if metadata["dimension_names"][0] == "member" else array.ndim - 1
        start = index * array.chunks[axis]
        array[(*[_EVERY] * axis, slice(start, start + values.shape[axis]))] = values
        for key, chunk in encoded.items():
            write_bytes(self.path / name / key, memoryview(chunk.as_numpy_array()))
        return [self.path / name / key for key in encoded], values.shape[axis]


def _chunk_keys(array: "zarr.Array", selection: list[slice | Ints]) -> list[str]:
    """The chunks that hold a selection, which has an entry for each dimension."""
    touched = []
    for wanted, length, chunk in zip(selection, array.shape, array.chunks, strict=True):
        indices = np.arange(*wanted.indices(length)) if isinstance(wanted, slice) else wanted
        touched.append(np.flatnonzero(np.bincount(indices // chunk)).tolist())
    return [array.metadata.encode_chunk_key(coordinates) for coordinates in product(*touched)]


def _blank(data: NDArray[Any]) -> Any:
    """The fill value for an array of this type."""
    if data.dtype.kind in "UTO":
        return ""
    return data.dtype.type(0)


def _flattened(attribute: Any) -> Any:
    """Lists and tables are kept as JSON text, so that xarray can save any group as netCDF."""
    if isinstance(attribute, list | dict):
        return json.dumps(attribute)
    return attribute


def _unflattened(attribute: Any) -> Any:
    if isinstance(attribute, str) and attribute.startswith(("{", "[")):
        with suppress(ValueError):  # A user's name may start with a bracket too.
            return json.loads(attribute)
    return attribute
