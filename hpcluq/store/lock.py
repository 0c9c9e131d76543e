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
DEAD_SECONDS = 20.0  # An owner whose heartbeat has been still for this long is dead.
WATCH_SECONDS = 0.25  # How often another run looks for that heartbeat.
LOCK_TRIES = 10
LOCK_PAUSE_SECONDS = 0.05
LIVE_STATES = ("running", "stopping")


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
    run_folder = folder.absolute() / "run"
    run_folder.mkdir(parents=True, exist_ok=True)
    lease = Lease(run_folder / "owner.json", uuid.uuid4().hex)
    with (run_folder / "lock").open("a") as lock_file:
        _refuse_if_in_use(folder, lease.path, _lock(lock_file, fcntl.LOCK_EX))
        write_json(lease.path, {"token": lease.token, "state": "running", **_this_process()})
        ended = threading.Event()
        threading.Thread(target=_beat, args=(lease.path, ended), daemon=True).start()
        outcome = {"state": "done"}
        try:
            yield lease
        except KeyboardInterrupt:
            outcome = {"state": "stopped"}
            raise
        except BaseException as error:
            outcome = {"state": "failed", "error": str(error)}
            raise
        finally:
            ended.set()
            with suppress(OSError, RunError):
                lease.note(**outcome, dashboard=None, tunnel=None)


def _this_process() -> dict[str, Any]:
    return {
        "started": datetime.now().astimezone().isoformat(timespec="seconds"),
        "host": socket.gethostname(),
        "pid": os.getpid(),
        "job": os.environ.get("SLURM_JOB_ID"),
    }


def _refuse_if_in_use(folder: Path, owner_file: Path, locked: bool | None) -> None:
    """Winning the lock proves nothing against an owner on another host. Its heartbeat decides."""
    owner = read_json(owner_file) or {}
    in_use = locked is False
    if not in_use and owner.get("state") in LIVE_STATES:
        lock_decides = locked and owner.get("host") == socket.gethostname()
        in_use = not lock_decides and _beats(owner_file)
    if in_use:
        raise RunError(
            f"Another run is using {folder}: process {owner.get('pid')} on {owner.get('host')}. "
            "Wait for it, stop it, or use another --out folder."
        )


def last_run(folder: Path) -> dict[str, Any]:
    """The latest run. Its state is running, stopping, done, stopped, failed, or killed if it died without a word."""
    owner_file = folder / "run/owner.json"
    owner = read_json(owner_file) or {}
    owner.pop("token", None)
    if owner.get("state") in LIVE_STATES and _has_died(owner_file, owner["host"]):
        owner |= {"state": "killed", "dashboard": None, "tunnel": None}
    return owner


def _has_died(owner_file: Path, host: str) -> bool:
    with owner_file.with_name("lock").open() as lock_file:
        free = _lock(lock_file, fcntl.LOCK_SH, tries=1)
    if free is False:
        return False
    if free and host == socket.gethostname():
        return True
    return time.time() - owner_file.stat().st_mtime > DEAD_SECONDS


def _lock(file: IO[str], kind: int, tries: int = LOCK_TRIES) -> bool | None:
    """None if the file system has no locks. It tries for a moment, as `status` may be probing the lock."""
    for attempt in range(tries):
        if attempt:
            time.sleep(LOCK_PAUSE_SECONDS)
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

    last_beat = touched(path)
    clock = path.with_name("lock")
    os.utime(clock)
    still_seconds = max(touched(clock) - last_beat, 0.0)
    deadline = time.monotonic() + DEAD_SECONDS - still_seconds
    while time.monotonic() < deadline:
        time.sleep(WATCH_SECONDS)
        if touched(path) != last_beat:
            return (read_json(path) or {}).get("state") in LIVE_STATES
    return False
