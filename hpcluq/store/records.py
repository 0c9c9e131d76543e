"""Completion records: small JSON files, each written after the chunks that it vouches for are on the disk."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import google_crc32c

from hpcluq.store.files import flush, read_json, write_json

Record = dict[str, Any]


@dataclass(frozen=True)
class Records:
    folder: Path
    group: Path  # Chunks are named relative to this.

    def write(self, key: int | str, chunks: list[Path], content: Record) -> None:
        flush(*chunks, *{chunk.parent for chunk in chunks})
        stamps = {str(chunk.relative_to(self.group)): [*_stamp(chunk), _checksum(chunk)] for chunk in chunks}
        self.folder.mkdir(parents=True, exist_ok=True)
        write_json(self.folder / f"{key}.json", {**content, "chunks": stamps})

    def read(self, key: int | str, thorough: bool = False) -> Record | None:
        """The record, if its chunks are all there. Those touched since, or all if `thorough`, are checksummed."""
        record = read_json(self.folder / f"{key}.json")
        try:
            intact = record is not None and all(
                (not thorough and _stamp(self.group / chunk) == stamp) or _holds(self.group / chunk, checksum)
                for chunk, (*stamp, checksum) in record["chunks"].items()
            )
        except FileNotFoundError:
            return None
        return record if intact else None

    def audit(self) -> None:
        """Checksum every chunk, and withdraw the records of those that fail."""
        for path in self.folder.glob("*.json"):
            if self.read(path.stem, thorough=True) is None:
                path.unlink()


def _stamp(path: Path) -> list[int]:
    status = path.stat()
    return [status.st_size, status.st_mtime_ns]


def _checksum(path: Path) -> int:
    """Zarr's crc32c codec appends it as four little-endian bytes."""
    with path.open("rb") as chunk:
        chunk.seek(-4, os.SEEK_END)
        return int.from_bytes(chunk.read(), "little")


def _holds(path: Path, checksum: int) -> bool:
    content = path.read_bytes()
    return google_crc32c.value(content[:-4]) == checksum == int.from_bytes(content[-4:], "little")
