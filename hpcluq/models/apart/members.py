"""Run a Python model's members in this process, one at a time, each as if it were the only one."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from hpcluq.models.apart.children import Children
from hpcluq.models.apart.generators import Generators
from hpcluq.models.apart.scratch import MustRunAlone, ScratchFiles
from hpcluq.models.base import describe
from hpcluq.models.batch import Batch
from hpcluq.models.request import Request

_EVENTS = {"subprocess.Popen", "os.system", "os.posix_spawn", "open", "os.remove", "os.rename"}

# Generators, file locks and PyClaw's Fortran belong to the whole process, and a user's own workers may be threads.
_one_at_a_time = threading.RLock()
_this_thread = threading.local()


class Separator:
    """Seeds each member, and follows what it does to files and programs through Python's audit events."""

    def __init__(self, generators: Generators, scratch: ScratchFiles) -> None:
        self.generators = generators
        self.scratch = scratch
        self.children: Children | None = None
        _listen()

    def run_each(self, member: Callable[[int], Batch], request: Request, shape: tuple[int, int]) -> Batch:
        """`member(row)` gives a batch of one, shaped (time, channel). An exception fails that member alone."""

        def attempt(row: int) -> Batch:
            try:
                return self._call(partial(member, row), request.seed(row))
            except (Exception, SystemExit) as error:
                return Batch.failed(shape, describe(error))

        with _one_at_a_time, self.generators.lent():
            batches = request.one_by_one(attempt)
        return Batch.join([Batch(np.empty((0, *shape)), {}), *batches])

    def run_together(self, members: Callable[[], Batch]) -> Batch | None:
        """None if `members()` drew random numbers, as each member's would then depend on the others."""
        with _one_at_a_time, self.generators.lent():
            before = self.generators.state()
            batch = self._call(members, seed=None)
            if self.generators.state() != before:
                return None
        return batch

    def _call(self, work: Callable[[], Batch], seed: int | None) -> Batch:
        time_left = signal.getitimer(signal.ITIMER_REAL)
        while True:
            if seed is not None:
                self.generators.seed(seed)
            try:
                return self._followed(work)
            except MustRunAlone:
                self.scratch.alone = True
                signal.setitimer(signal.ITIMER_REAL, *time_left)

    def _followed(self, work: Callable[[], Batch]) -> Batch:
        working_folder = os.getcwd()  # noqa: PTH109  # A Path would cost a trivial member a fifth more.
        try:
            self.scratch.begin_member()
            _this_thread.separator = self
            try:
                batch = work()
            except Exception:  # Another member's files may be why it failed.
                self.scratch.examine_suspects()
                raise
            self.scratch.examine_suspects()
            return batch
        finally:
            _this_thread.separator = None
            os.chdir(working_folder)
            if self.children:
                self.children.end()
                self.children = None
            self.scratch.end_member()

    def notice(self, event: str, arguments: tuple[Any, ...]) -> None:
        """Called just before the member does what the event names. Python's manual lists each event's arguments."""
        match event, arguments:
            case "subprocess.Popen", (_, command, folder, _):
                self._notice_launch(command, folder or ".")
            case "os.posix_spawn", (_, command, _):
                self._notice_launch(command, ".")
            case "os.system", (command,):
                self._notice_launch([command], ".")
            case ("os.rename", (_, name, _, -1)) | ("os.remove", (name, -1)):  # Not relative to an open folder.
                self.scratch.before_writing(_resolved(name))
            case "open", (name, _, flags) if not isinstance(name, int):
                self._notice_opening(name, flags)

    def _notice_launch(self, command: Sequence[str | bytes], folder: str | bytes) -> None:
        self.scratch.before_launching(" ".join(map(os.fsdecode, command)), _resolved(folder))
        self.children = self.children or Children()

    def _notice_opening(self, name: str | bytes, flags: int) -> None:
        if flags & (os.O_APPEND | os.O_EXCL):  # Logs and new files overwrite nothing.
            return
        if flags & os.O_ACCMODE != os.O_RDONLY:
            self.scratch.before_writing(_resolved(name))
        elif self.children:
            self.scratch.before_reading(_resolved(name))


def _resolved(name: str | bytes) -> Path:
    return Path(os.fsdecode(name)).resolve()


@cache
def _listen() -> None:
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _EVENTS:
        return
    separator = getattr(_this_thread, "separator", None)
    if separator:
        _this_thread.separator = None  # It opens files itself.
        try:
            separator.notice(event, arguments)
        finally:
            _this_thread.separator = separator
