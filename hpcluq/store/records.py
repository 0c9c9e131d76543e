"""Completion records: small JSON files, each written after the chunks that it vouches for are on the disk."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import google_crc32c

from hpcluq.store.files import flush, read_json, write_json

CHECKSUM_BYTES = 4  # Zarr's crc32c codec appends this many to a chunk, little-endian.

Record = dict[str, Any]


@dataclass(frozen=True)
class Records:
    """A group's records. Each lists its chunks, with their sizes, times of writing and checksums."""

    folder: Path
    group: Path  # Chunks are named relative to this.

    def write(self, key: int | str, chunks: list[Path], content: Record) -> None:
        flush(*chunks, *{chunk.parent for chunk in chunks})
        stamps = {str(chunk.relative_to(self.group)): [*_stamp(chunk), _stated_checksum(chunk)] for chunk in chunks}
        self.folder.mkdir(parents=True, exist_ok=True)
        write_json(self.folder / f"{key}.json", {**content, "chunks": stamps})

    def read(self, key: int | str, thorough: bool = False) -> Record | None:
        """The record, if its chunks are all there. Those touched since, or all if `thorough`, are checksummed."""
        record = read_json(self.folder / f"{key}.json")
        if record is None:
            return None
        try:
            for name, (*stamp, checksum) in record["chunks"].items():
                chunk = self.group / name
                suspect = thorough or _stamp(chunk) != stamp
                if suspect and not _has_checksum(chunk, checksum):
                    return None
        except FileNotFoundError:
            return None
        return record

    def audit(self) -> None:
        """Checksum every chunk, and withdraw the records of those that fail."""
        for path in self.folder.glob("*.json"):
            if self.read(path.stem, thorough=True) is None:
                path.unlink()


def _stamp(path: Path) -> list[int]:
    status = path.stat()
    return [status.st_size, status.st_mtime_ns]


def _stated_checksum(path: Path) -> int:
    with path.open("rb") as chunk:
        chunk.seek(-CHECKSUM_BYTES, os.SEEK_END)
        return int.from_bytes(chunk.read(), "little")


def _has_checksum(path: Path, checksum: int) -> bool:
    content = path.read_bytes()
    stated = int.from_bytes(content[-CHECKSUM_BYTES:], "little")
    return google_crc32c.value(content[:-CHECKSUM_BYTES]) == checksum == stated
