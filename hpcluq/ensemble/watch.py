"""Notice a file of the user's that changes while a study runs."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from hpcluq.errors import RunError
from hpcluq.section import file_digest

Stamp = tuple[int, int, int] | None  # A file's size and its two times of change; None if it is gone.


def stamp(path: Path) -> Stamp:
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


@dataclass(frozen=True)
class WatchedFile:
    """A file that members read where it lies, as it was when the study was planned."""

    path: Path
    stamp: Stamp
    digest: str

    @classmethod
    def of(cls, path: Path) -> "WatchedFile":
        return cls(path, stamp(path), file_digest(path))

    def check(self) -> None:
        """A file that was only touched has not changed."""
        now = stamp(self.path)
        if now == self.stamp:
            return
        if now is None or _digest_at(self.path, now) != self.digest:
            raise RunError(
                f"{self.path} changed while the study ran. The members that ended before that are kept, and no later "
                "one is. Put the file back and run again to resume, or give --discard to start over with the new one."
            )


@lru_cache
def _digest_at(path: Path, stamp: Stamp) -> str:
    """Each state of a file is read once, and not after every member."""
    return file_digest(path)


def paths_in(settings: Any) -> Iterator[Path]:
    """Every path among some nested lists and tables."""
    if isinstance(settings, Path):
        yield settings
    elif isinstance(settings, dict):
        yield from paths_in(list(settings.values()))
    elif isinstance(settings, list | tuple):
        for value in settings:
            yield from paths_in(value)
