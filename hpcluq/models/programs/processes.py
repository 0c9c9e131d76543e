"""Run a member's program so that none of its processes outlives it, its time limit, or its worker."""

import io
import os
import select
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from hpcluq.errors import RunError

STDOUT, STDERR = "stdout.log", "stderr.log"
GRACE_SECONDS = 1.0

# Its input ends when this process dies. The file on its output then names the process group that is running, if any.
_WATCHDOG = """
trap '' INT TERM USR1
read -r _
read -r group <&1
[ -n "$group" ] && kill -s TERM -- "-$group" && sleep 1 && kill -s KILL -- "-$group"
"""
_local = threading.local()


def run_program(
    command: Sequence[str],
    folder: Path,
    timeout: float | None,
    stopping: Callable[[], bool],
    environment: dict[str, str] | None = None,
) -> str | None:
    """Returns why it failed, or None. Raises RunError if `stopping()` becomes true first."""
    deadline = time.monotonic() + (timeout or float("inf"))
    with (folder / STDOUT).open("wb", 0) as out, (folder / STDERR).open("wb", 0) as err:
        try:
            process = subprocess.Popen(
                command,
                executable=_find(command[0], os.environ.get("PATH")),
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                process_group=0,
            )
        except (FileNotFoundError, PermissionError) as error:
            return f"can't start {command[0]}: {error.strerror}"
    try:
        _tell_watchdog(str(process.pid))
        while not _ends_within(process, min(0.5, max(deadline - time.monotonic(), 0))):
            if stopping():
                raise RunError("The run was stopped.")
            if time.monotonic() >= deadline:
                return f"timed out after {timeout:g} s"
    finally:
        _end_group(process)
        _tell_watchdog("")
    status = process.returncode
    return (
        None if status == 0 else f"exit status {status}" if status > 0 else f"killed by {signal.Signals(-status).name}"
    )


def _ends_within(process: subprocess.Popen[bytes], seconds: float) -> bool:
    """Popen.wait sleeps between polls, which doubles a quick program's cost. Linux can say at once."""
    with suppress(AttributeError, OSError), io.FileIO(os.pidfd_open(process.pid)) as handle:
        watcher = select.poll()
        watcher.register(handle, select.POLLIN)
        seconds = 1.0 if watcher.poll(1000 * seconds) else 0.0
    with suppress(subprocess.TimeoutExpired):
        process.wait(seconds)
    return process.returncode is not None


def _end_group(process: subprocess.Popen[bytes]) -> None:
    """SIGTERM comes first, so that srun or mpiexec can end its ranks on other nodes."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGTERM)
        deadline = time.monotonic() + GRACE_SECONDS
        while time.monotonic() < deadline:
            time.sleep(0.01)
            process.poll()
            os.killpg(process.pid, 0)
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


class _Watchdog:
    """One for each thread. It ends when its thread does."""

    def __init__(self) -> None:
        self.note = tempfile.TemporaryFile()  # noqa: SIM115
        self.shell = subprocess.Popen(
            ["sh", "-c", _WATCHDOG], stdin=subprocess.PIPE, stdout=self.note, stderr=subprocess.DEVNULL, process_group=0
        )

    def __del__(self) -> None:
        self.shell.communicate()
        self.note.close()


def _tell_watchdog(line: str) -> None:
    if not hasattr(_local, "watchdog"):
        _local.watchdog = _Watchdog()
    os.pwrite(_local.watchdog.note.fileno(), f"{line}\n".encode(), 0)


@cache
def _find(program: str, path: str | None) -> str:
    return program if os.sep in program else shutil.which(program, path=path) or program
