"""One stage's Zarr group. Per-member arrays are cut into blocks, one chunk to a block, so a chunk has one writer."""

import json
import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray
from zarr.codecs import Crc32cCodec

from hpcluq.errors import RunError
from hpcluq.numerics.arrays import Ints, blocks
from hpcluq.store.files import flush, read_json, write_json
from hpcluq.store.lock import Lease
from hpcluq.store.records import Record, Records

RECORDS = "records"
_VARIABLES = "variables"  # The record of the arrays that are not cut into blocks.

Arrays = Mapping[str, NDArray[Any]]
Variables = Mapping[str, tuple[tuple[str, ...], Any]]  # name: (dimensions, values)


class DamagedError(RunError):
    """A chunk that should be complete is missing or corrupt. The arguments are its group's name and a message."""

    def __str__(self) -> str:
        return self.args[1]


@dataclass(frozen=True)
class Column:
    """An array whose first dimension is `member`. Rows that are not written read as `fill`."""

    shape: Mapping[str, int] = field(default_factory=dict)
    fill: Any = np.nan  # Its type is the array's.
    attributes: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Layout:
    """What a group holds: variables that are written whole, and columns that tasks fill a block at a time."""

    variables: Variables = field(default_factory=dict)
    attributes: Mapping[str, Any] = field(default_factory=dict)
    columns: Mapping[str, Column] = field(default_factory=dict)
    members: int = 0
    block: int = 1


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
        stored = (read_json(self.path / "zarr.json") or {}).get("attributes", {})
        return {key: json.loads(value) if str(value)[:1] in ("{", "[") else value for key, value in stored.items()}

    @property
    def blocks(self) -> list[slice]:
        attributes = self.attributes
        return blocks(attributes.get("members", 0), attributes.get("block", 1))

    def __contains__(self, name: str) -> bool:
        return (self.path / name / "zarr.json").exists()

    def stopping(self) -> bool:
        """Whether the run has asked its tasks to save what they have, and return."""
        return bool(self.lease and self.lease.stopping())

    def _check_lease(self) -> None:
        if self.lease:
            self.lease.check()

    def remove(self) -> None:
        self._check_lease()
        (self.path / "zarr.json").unlink(missing_ok=True)  # From here on, it counts as absent.
        for folder in (self.records.folder, self.path):
            if folder.exists():
                shutil.rmtree(folder)

    def create(self, layout: Layout, fingerprint: Mapping[str, Any]) -> None:
        """Replace the group. Its attributes are written last, and mark it as created."""
        self.remove()
        zarr.open_group(self.store, path=self.name, mode="a", zarr_format=3)
        for name, column in layout.columns.items():
            rest = tuple(column.shape.values())
            self._create(name, ("member", *column.shape), (layout.members, *rest), (layout.block, *rest), column)
        self.write_variables(layout.variables)
        sizes = {"members": layout.members, "block": layout.block} if layout.columns else {}
        self.update({**layout.attributes, **sizes, **fingerprint})

    def write_variables(self, variables: Variables) -> None:
        for name, (dimensions, values) in variables.items():
            data = np.asarray(values)
            column = Column(fill="" if data.dtype.kind in "UTO" else data.dtype.type(0))
            array = self._create(name, dimensions, data.shape, tuple(max(n, 1) for n in data.shape), column)
            if data.size:
                array[...] = data
        flush(*self.path.glob("*/zarr.json"), *self.path.glob("*/"))
        self.records.write(_VARIABLES, [chunk for name in variables for chunk in (self.path / name).glob("c*")], {})

    def variables_intact(self) -> bool:
        return self.records.read(_VARIABLES) is not None

    def update(self, attributes: Mapping[str, Any]) -> None:
        """Lists and tables are kept as JSON text, so that xarray can save any group as netCDF."""
        flat = {
            key: json.dumps(value) if isinstance(value, list | dict) else value for key, value in attributes.items()
        }
        metadata = read_json(self.path / "zarr.json")
        write_json(self.path / "zarr.json", {**metadata, "attributes": metadata["attributes"] | flat})

    def resize(self, columns: Iterable[str], members: int) -> None:
        for name in columns:
            if (array := self._open(name, "r+")).shape[0] != members:
                array.resize((members, *array.shape[1:]))
                flush(self.path / name / "zarr.json")
        self.update({"members": members})

    def read(self, name: str, rows: slice | Ints = slice(None)) -> NDArray[Any]:
        """Rows that must have been written. Zarr alone would read a lost chunk as the fill value."""
        try:
            array = self._open(name)
            if array.ndim == 0:
                self._chunk(name, array, 0).stat()
                return np.asarray(array[...])
            wanted = np.arange(*rows.indices(array.shape[0])) if isinstance(rows, slice) else rows
            out = np.empty((len(wanted), *array.shape[1:]), array.dtype)
            if out.size == 0:
                return out
            for index in np.flatnonzero(np.bincount(wanted // array.chunks[0])):
                self._chunk(name, array, int(index)).stat()
            return np.asarray(array.oindex[rows])
        except (FileNotFoundError, ValueError) as error:
            raise DamagedError(self.name, f"{self.path / name} is damaged or incomplete: {error}") from None

    def peek(self, name: str) -> NDArray[Any]:
        """A whole column of a group that may be unfinished. Missing and corrupt chunks read as the fill value."""
        array = self._open(name)
        out = np.full(array.shape, array.fill_value, array.dtype)
        for rows in blocks(len(out), array.chunks[0]):
            with suppress(ValueError):
                out[rows] = array[rows]
        return out

    def write_block(self, index: int, arrays: Arrays, partial: Any = None, complete: bool = True) -> None:
        """Write one block's chunks in the order given, and then its record, which keeps the task's `partial`."""
        self._check_lease()
        chunks = []
        for name, values in arrays.items():
            array = self._open(name, "r+")
            start = index * array.chunks[0]
            array[start : start + len(values)] = values
            chunks.append(self._chunk(name, array, index))
        self.records.write(index, chunks, {"rows": len(values), "complete": complete, "partial": partial})

    def completed(self, index: int, rows: slice) -> Record | None:
        """A block's record, if the block is complete."""
        record = self.records.read(index)
        return record if record and record["complete"] and record["rows"] == rows.stop - rows.start else None

    def partials(self, complete: bool = True) -> dict[int, Any]:
        """The partial result of each complete block, or of each block that has any, by the block's index."""
        records = (self.completed(i, rows) if complete else self.records.read(i) for i, rows in enumerate(self.blocks))
        return {index: record["partial"] for index, record in enumerate(records) if record}

    def is_complete(self) -> bool:
        return bool(self.attributes) and self.variables_intact() and len(self.partials()) == len(self.blocks)

    def _create(self, name: str, dimensions: tuple[str, ...], shape: Any, chunk: Any, column: Column) -> zarr.Array:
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

    def _open(self, name: str, mode: Any = "r") -> zarr.Array:
        return zarr.open_array(self.path / name, mode=mode, zarr_format=3).with_config({"write_empty_chunks": True})

    def _chunk(self, name: str, array: zarr.Array, index: int) -> Path:
        return self.path / name / array.metadata.encode_chunk_key((index, *[0] * array.ndim)[: array.ndim])
