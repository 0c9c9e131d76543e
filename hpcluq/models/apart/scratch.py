"""Members that use one scratch file take turns, in whichever processes they run.

Members share the working folder, so that a model finds its files just as it does when the user calls it. A member
locks each file that it writes, until it ends. What another program writes can't be foreseen: if the member reads such
a file, and other members would use the same name, it is run again while no other member runs a program.
"""

import errno
import fcntl
import hashlib
import os
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from functools import cache
from pathlib import Path

from hpcluq.models.base import MemberError

CLOCK_TICK = 0.02  # seconds by which a file's time may lag the clock
CLOCK_SKEW = 2.0  # the same, where a file server keeps the time, or keeps whole seconds
MOST_REMEMBERED = 10_000  # Members may each write files of their own, and there may be millions.


class MustRunAlone(BaseException):
    """The member must start again. It is no Exception, so that the model's own handlers let it through."""


class ScratchFiles:
    """What one process has learned of a model's files, and the locks of the member that it is running."""

    def __init__(self, code_text: str, code_files: list[Path]) -> None:
        self.code_text = code_text
        self.working_folder = Path.cwd()
        places = [self.working_folder, Path.home(), Path(tempfile.gettempdir()), *code_files]
        self.common_names = {name for place in places for name in place.resolve().parts}
        self.alone = False  # Whether programs write files that the members share.
        self.warned = False
        self.used_earlier: set[Path] = set()
        self.rewrites: Counter[Path] = Counter()  # how many versions of each shared file programs have written
        self.last_version: dict[Path, int] = {}  # the time of the last of them
        self._reset()

    def _reset(self) -> None:
        self.entered = False
        self.launched_at: float | None = None
        self.locked: set[Path] = set()
        self.outputs: set[Path] = set()  # the files that this member's programs wrote
        self.old_outputs: dict[Path, int] = {}  # the times of the files that they should replace

    def before_writing(self, path: Path) -> None:
        if path in self.locked or (path.exists() and not path.is_file()):
            return
        self._enter()
        self._lock(str(path), fcntl.LOCK_EX, path)
        self.locked.add(path)

    def before_launching(self) -> None:
        if self.launched_at is not None:
            return
        self._enter()
        for path, count in self.rewrites.items():
            if count > 1 and path.is_file():  # A file that was made only once is a cache.
                self._note_old_output(path)
        self.launched_at = time.time()

    def _note_old_output(self, path: Path) -> None:
        written = path.stat().st_mtime_ns
        if written % 10**9:  # Otherwise the file system keeps whole seconds, and can't tell old from new.
            self.old_outputs[path] = written
            if abs(time.time() - written / 1e9) < CLOCK_TICK:
                time.sleep(CLOCK_TICK)

    def before_reading(self, path: Path) -> None:
        if self.launched_at is None or path in self.locked or not path.is_file() or path.is_relative_to("/proc"):
            return
        status = path.stat()
        if status.st_mtime_ns == self.old_outputs.get(path):
            raise MemberError(f"its program did not write {path.name}, so it would have read another member's")
        is_new = status.st_mtime_ns != self.last_version.get(path)
        if status.st_mtime < self.launched_at - (CLOCK_SKEW if is_new or self.rewrites[path] > 1 else CLOCK_TICK):
            return
        if not self._is_shared(path):
            self.outputs.add(path)
            return
        if is_new and path not in self.outputs:
            self.rewrites[path] += 1
            self.last_version[path] = status.st_mtime_ns
        self.outputs.add(path)
        if not self.alone and not any(self._is_shared(locked) for locked in self.locked):
            raise MustRunAlone

    def end_member(self) -> None:
        if not self.entered:
            return
        fcntl.lockf(_lock_file(), fcntl.LOCK_UN)
        if self.alone:
            shared = [*self.locked, *(path for path, count in self.rewrites.items() if count > 1)]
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
