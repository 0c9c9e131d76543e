"""The files that a program's members share. They see a copy, so nothing that they do can alter the user's own.

A study copies each once. Members get links to that copy or, if it is small or they write to it, copies of it.
"""

import shutil
import stat
from dataclasses import dataclass
from pathlib import Path

from hpcluq.errors import InputError, RunError
from hpcluq.models.programs.program import Program
from hpcluq.section import file_digest
from hpcluq.store.files import read_json, remove_folder, write_json

SHARED_FOLDER = "shared"
SMALL_BYTES = 2**18  # Up to this size, a copy for each member costs little more than the rest of its folder.
LISTING = "listing.json"  # It is written once the copy is whole.

Listing = dict[str, list[int]]  # each file's size and time of writing


@dataclass(frozen=True)
class SharedFiles:
    model: Program
    root: Path

    def _home(self, name: str) -> Path:
        return self.root / self.model.shared_digests[name]

    def _copy_of(self, name: str) -> Path:
        return self._home(name) / "copy" / self.model.shared_files[name].name

    def _listing_file(self, name: str) -> Path:
        return self._home(name) / f"{self.model.shared_files[name].name}.{LISTING}"

    def make(self) -> None:
        """Bring the study's copies up to date, and remove those of earlier studies."""
        for home in set(self.root.glob("*/")) - {self._home(name) for name in self.model.shared_files}:
            remove_folder(home)
        for name, original in self.model.shared_files.items():
            copy = self._copy_of(name)
            if copy.exists() and read_json(self._listing_file(name)) == _listing(copy):
                continue
            if self.root.resolve().is_relative_to(original.resolve()):
                raise InputError(f"The shared folder {original} holds the members' own folders. Share only its inputs.")
            self._listing_file(name).unlink(missing_ok=True)
            if copy.is_dir():
                remove_folder(copy)
            copy.parent.mkdir(parents=True, exist_ok=True)
            _copy(original, copy)
            if file_digest(copy) != self.model.shared_digests[name]:
                raise RunError(f"{original} changed while the study ran. Run the study again.")
            write_json(self._listing_file(name), _listing(copy))

    def place(self, folder: Path) -> None:
        """Put them in a member's folder."""
        for name in self.model.shared_files:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            size = sum(size for size, _ in self._checked_listing(name).values())
            if size <= SMALL_BYTES or self.model.is_written(name):
                _copy(self._copy_of(name), folder / name)
            else:
                (folder / name).symlink_to(self._copy_of(name))

    def check(self) -> None:
        """Call when a member has run. If a copy has changed, it may have read what another member wrote."""
        for name in self.model.shared_files:
            self._checked_listing(name)

    def _checked_listing(self, name: str) -> Listing:
        listing = _listing(self._copy_of(name))
        if listing != read_json(self._listing_file(name)):
            raise RunError(
                f"A member wrote to '{name}', which all the members share. Your {self.model.shared_files[name]} is "
                "unharmed, and no member that could have read the change is kept. "
                f"List it in [model] copies, and not in links, to give each member its own."
            )
        return listing


def _listing(path: Path) -> Listing:
    listing = {}
    for file in [path, *path.rglob("*")]:
        if file.is_file():
            status = file.stat()
            listing[str(file.relative_to(path))] = [status.st_size, status.st_mtime_ns]
    return listing


def _copy(source: Path, target: Path) -> None:
    """Links are followed, so that none leads back to a user's file. The copy can be written, and so removed."""
    if source.is_dir():
        target.mkdir()
        for child in source.iterdir():
            _copy(child, target / child.name)
    else:
        shutil.copy2(source, target)
        target.chmod(target.stat().st_mode | stat.S_IWUSR)
