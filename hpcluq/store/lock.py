"""One run at a time for each output folder, and what `status` can learn of that run.

A file lock settles it on one host, and wherever the file system shares locks. Some cluster file systems don't, so the
owner also touches its file as a heartbeat. Every write to the store first checks that its run is still the owner.
"""

import fcntl
import os
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import IO, Any

from hpcluq.errors import RunError
from hpcluq.store.files import read_json, write_json

BEAT_SECONDS = 2.0
DEAD_SECONDS = 20.0


@dataclass(frozen=True)
class Lease:
    """A run's right to write. Tasks carry it, so that those left over from a dead run can't disturb the next."""

    path: Path
    token: str

    def _owner(self) -> dict[str, Any]:
        owner = read_json(self.path) or {}
        if owner.get("token") != self.token:
            raise RunError(f"Another run has taken over {self.path.parents[1]}, or the folder was removed.")
        return owner

    def check(self) -> None:
        self._owner()

    def stopping(self) -> bool:
        """Whether tasks should save what they have, and return."""
        return self._owner()["state"] != "running"

    def note(self, **facts: Any) -> None:
        write_json(self.path, self._owner() | facts)


@contextmanager
def own(folder: Path) -> Iterator[Lease]:
    """Hold the folder for one run, and record how that run ends."""
    (run := folder.absolute() / "run").mkdir(parents=True, exist_ok=True)
    lease = Lease(run / "owner.json", uuid.uuid4().hex)
    with (run / "lock").open("a") as file:
        locked = _lock(file, fcntl.LOCK_EX)
        owner = read_json(lease.path) or {}
        unsure = locked is None or owner.get("host") != socket.gethostname()
        if locked is False or (unsure and owner.get("state") in ("running", "stopping") and _beats(lease.path)):
            raise RunError(
                f"Another run is using {folder}: process {owner.get('pid')} on {owner.get('host')}. "
                "Wait for it, stop it, or use another --out folder."
            )
        about = {"host": socket.gethostname(), "pid": os.getpid(), "job": os.environ.get("SLURM_JOB_ID")}
        started = datetime.now().astimezone().isoformat(timespec="seconds")
        write_json(lease.path, {"token": lease.token, "state": "running", "started": started, **about})
        ended, outcome = threading.Event(), {"state": "done"}
        threading.Thread(target=_beat, args=(lease.path, ended), daemon=True).start()
        try:
            yield lease
        except BaseException as error:
            stopped = isinstance(error, KeyboardInterrupt)
            outcome = {"state": "stopped"} if stopped else {"state": "failed", "error": str(error)}
            raise
        finally:
            ended.set()
            with suppress(OSError, RunError):
                lease.note(**outcome, dashboard=None, tunnel=None)


def last_run(folder: Path) -> dict[str, Any]:
    """The latest run. Its state is running, stopping, done, stopped, failed, or killed if it died without a word."""
    path = folder / "run/owner.json"
    owner = {key: value for key, value in (read_json(path) or {}).items() if key != "token"}
    if owner.get("state") in ("running", "stopping"):
        with (folder / "run/lock").open() as file:
            free = _lock(file, fcntl.LOCK_SH, tries=1)
        here = owner["host"] == socket.gethostname()
        if free is not False and ((free and here) or time.time() - path.stat().st_mtime > DEAD_SECONDS):
            owner |= {"state": "killed", "dashboard": None, "tunnel": None}
    return owner


def _lock(file: IO[str], kind: int, tries: int = 10) -> bool | None:
    """None if the file system has no locks. It tries for a moment, as `status` may be probing the lock."""
    for attempt in range(tries):
        time.sleep(0.05 if attempt else 0)
        try:
            fcntl.flock(file, kind | fcntl.LOCK_NB)
        except BlockingIOError:
            continue
        except OSError:
            return None
        return True
    return False


def _beat(path: Path, ended: threading.Event) -> None:
    while not ended.wait(BEAT_SECONDS):
        with suppress(OSError):
            os.utime(path)


def _beats(path: Path) -> bool:
    """Watch until the file is touched, or has been still for too long. Only the file system's clock is trusted."""

    def touched(file: Path) -> float:
        with file.open() as opened:  # NFS refreshes a file's attributes when it is opened.
            return os.fstat(opened.fileno()).st_mtime

    first, clock = touched(path), path.with_name("lock")
    os.utime(clock)
    deadline = time.monotonic() + min(DEAD_SECONDS, DEAD_SECONDS - (touched(clock) - first))
    while time.monotonic() < deadline:
        time.sleep(0.25)
        if touched(path) != first:
            return (read_json(path) or {}).get("state") in ("running", "stopping")
    return False
