"""Members that use one scratch file take turns, in whichever processes they run.

Members share the working folder, so that a model finds its files just as it does when the user calls it. A member
locks each file that it writes, until it ends. What a program or a compiled library writes can't be foreseen. If that
turns out to be a file that other members would use too, the member is run again, alone, and so are the later ones.
"""

import errno
import fcntl
import hashlib
import os
import re
import signal
import stat
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from functools import cache
from pathlib import Path

from hpcluq.models.base import MemberError

CLOCK_TICK = 0.02  # seconds by which a file's time may lag the clock
MOST_REMEMBERED = 10_000  # Members may each write files of their own, and there may be millions.

_LIBRARY_FILE = re.compile(r"[\w./-]+\.(?:nc4?|h5|hdf5?)\b")  # netCDF and HDF5 open these without Python's knowing.
_LOG_IN_COMMAND = re.compile(r"(?:>>|2>)\s*\S+|\S+\.(?:log|err)\b")


class MustRunAlone(BaseException):
    """The member must start again. It is no Exception, so that the model's own handlers let it through."""


class ScratchFiles:
    """What one process has learned of a model's files, and the locks of the member that it is running."""

    def __init__(self, code_text: str, code_files: list[Path]) -> None:
        self.code_text = code_text
        self.working_folder = Path.cwd()
        folders = {self.working_folder, *(file.parent for file in code_files)}
        self.library_files = {
            (folder / name).resolve() for folder in folders for name in _LIBRARY_FILE.findall(code_text)
        }
        folders |= {Path.home(), Path(tempfile.gettempdir())}
        self.common_names = {name for folder in folders for name in folder.resolve().parts}
        self.alone = False
        self.warned = False
        self.used_earlier: set[Path] = set()
        self.rewrites: Counter[Path] = Counter()  # how many versions of each shared file programs have written
        self.last_version: dict[Path, int] = {}  # the time of the last of them
        self._reset()

    def _reset(self) -> None:
        self.entered = False
        self.unwatched_since: float | None = None  # when the member first did what may write files unseen
        self.locked: set[Path] = set()
        self.suspects: set[Path] = set()  # the files that may be written unseen
        self.outputs: set[Path] = set()  # those that were
        self.old_outputs: dict[Path, int] = {}  # the times of the files that its programs should replace

    def begin_member(self) -> None:
        if self.library_files:
            self._enter()
            self.unwatched_since = time.time()
            self.suspects |= self.library_files

    def before_writing(self, path: Path) -> None:
        if path in self.locked or (path.exists() and not path.is_file()):
            return
        if path in self.suspects:  # It may be about to go.
            self._examine(path)
        self._enter()
        self._lock(str(path), fcntl.LOCK_EX, path)
        self.locked.add(path)

    def before_launching(self, command: str, folder: Path) -> None:
        words = re.findall(r"[\w./-]+", _LOG_IN_COMMAND.sub("", command))
        self.suspects.update(Path(os.path.realpath(folder / word)) for word in words)
        if self.unwatched_since is not None:
            return
        self._enter()
        for path, count in self.rewrites.items():
            written = _written(path)
            if count > 1 and written and _is_precise(written):  # A file that was made only once is a cache.
                self.old_outputs[path] = written
                if abs(time.time() - written / 1e9) < CLOCK_TICK:  # A new version must get another time.
                    time.sleep(CLOCK_TICK)
        self.unwatched_since = time.time()

    def before_reading(self, path: Path) -> None:
        if path not in self.locked and path in self.old_outputs and self.old_outputs[path] == _written(path):
            raise MemberError(f"its program did not write {path.name}, so it would have read another member's")
        self._examine(path)

    def examine_suspects(self) -> None:
        for path in self.suspects:
            self._examine(path)

    def _examine(self, path: Path) -> None:
        """Raise MustRunAlone if the file was written unseen, is shared, and no lock kept other members from it."""
        if self.unwatched_since is None or path in self.locked or path in self.outputs:
            return
        written = _written(path)
        slack = CLOCK_TICK if _is_precise(written) else 1.0
        if written / 1e9 < self.unwatched_since - slack:
            return
        self.outputs.add(path)
        if not self._is_shared(path):
            return
        if written != self.last_version.get(path):
            self.rewrites[path] += 1
            self.last_version[path] = written
        if not self.alone and not any(self._is_shared(locked) for locked in self.locked):
            raise MustRunAlone

    def end_member(self) -> None:
        if not self.entered:
            return
        fcntl.lockf(_lock_file(), fcntl.LOCK_UN)
        if self.alone:
            shared = [path for path, count in self.rewrites.items() if count > 1] or list(self.locked)
            self.alone = bool(shared)  # Otherwise the file was only new, and no program rewrites it.
            if shared:
                self._warn(shared[0])
        if len(self.used_earlier) < MOST_REMEMBERED:
            self.used_earlier |= self.locked | self.outputs
        self._reset()

    def _is_shared(self, path: Path) -> bool:
        """Whether an earlier member used the path, or the code spells it out. Otherwise it is the member's own."""
        spelt_out = all(name in self.common_names or name in self.code_text for name in path.parts)
        return spelt_out or path in self.used_earlier

    def _enter(self) -> None:
        """This lock comes before any other. Members hold it together, unless they must run alone."""
        if not self.entered:
            self.entered = True
            self._lock(f"members in {self.working_folder}", fcntl.LOCK_EX if self.alone else fcntl.LOCK_SH)

    def _lock(self, name: str, mode: int, path: Path | None = None) -> None:
        """Each name has one byte of the lock file. Waiting does not count towards the member's timeout."""
        byte = int.from_bytes(hashlib.sha256(os.fsencode(name)).digest()[:6])
        with suppress(BlockingIOError, PermissionError):
            fcntl.lockf(_lock_file(), mode | fcntl.LOCK_NB, 1, byte)
            return
        if path:
            self._warn(path)
        time_left = signal.setitimer(signal.ITIMER_REAL, 0)
        try:
            fcntl.lockf(_lock_file(), mode, 1, byte)
        except OSError as error:
            if error.errno == errno.EDEADLK:  # Two members write the same files, in different orders.
                raise MustRunAlone from None
            raise
        finally:
            signal.setitimer(signal.ITIMER_REAL, *time_left)

    def _warn(self, path: Path) -> None:
        if not self.warned:
            self.warned = True
            print(
                f"Members take turns, because each writes {path}. To run them side by side, "
                "let the model work in a tempfile.TemporaryDirectory().",
                file=sys.stderr,
            )


def _written(path: Path) -> int:
    """When an ordinary file was last written, in nanoseconds. Zero for anything else."""
    with suppress(OSError):
        status = path.stat()
        if stat.S_ISREG(status.st_mode) and not path.is_relative_to("/proc"):
            return status.st_mtime_ns
    return 0


def _is_precise(nanoseconds: int) -> bool:
    """Some file systems keep only whole seconds."""
    return nanoseconds % 10**9 != 0


@cache
def _lock_file() -> int:
    """In the user's cache, which a cluster's nodes share. Where that has no locks, only this node's members wait."""
    cache_folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "hpcluq"
    try:
        cache_folder.mkdir(parents=True, exist_ok=True)
        return _open_for_locking(cache_folder / "scratch.lock")
    except OSError:
        return _open_for_locking(Path(tempfile.gettempdir()) / f"hpcluq-{os.getuid()}.lock")


def _open_for_locking(path: Path) -> int:
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW, 0o600)
    fcntl.lockf(descriptor, fcntl.LOCK_SH, 1)  # It raises if the file system has no locks.
    return descriptor
