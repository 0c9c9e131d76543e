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
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from hpcluq.errors import RunError

STDOUT = "stdout.log"
STDERR = "stderr.log"
GRACE_SECONDS = 1.0  # between SIGTERM and SIGKILL
POLL_SECONDS = 0.01  # while processes end
STOP_CHECK_SECONDS = 0.5  # How often a running program's worker asks whether the run is stopping.
NO_WRAP_SECONDS = 0.2  # No system uses up its process ids this quickly.

# Its input ends when this process dies. The file on its output then names the process group that is running, if any.
# Its argument is the mark in the environment of processes that have left that group.
_WATCHDOG = r"""
trap '' INT TERM USR1
read -r _
read -r group <&1
[ -n "$group" ] || exit
for signal in TERM KILL; do
    kill -s $signal -- "-$group" $(grep -l "$1" /proc/[0-9]*/environ | cut -d/ -f3)
    [ $signal = KILL ] || sleep 1
done
"""
_local = threading.local()

Environment = Mapping[str, str] | Mapping[bytes, bytes]


def run_program(
    command: Sequence[str],
    folder: Path,
    timeout: float | None,
    stopping: Callable[[], bool],
    environment: Mapping[str, str] | None = None,
) -> str | None:
    """Returns why it failed, or None. Raises RunError if `stopping()` becomes true first."""
    watchdog = _Watchdog.of_this_thread()
    began = time.monotonic()
    deadline = began + (timeout or float("inf"))
    try:
        process = _start(command, folder, watchdog.marking(environment))
    except (FileNotFoundError, PermissionError) as error:
        return f"can't start {command[0]}: {error.strerror}"
    try:
        watchdog.watch(process.pid)
        while not _ends_within(process, min(STOP_CHECK_SECONDS, max(deadline - time.monotonic(), 0))):
            if stopping():
                raise RunError("The run was stopped.")
            if time.monotonic() >= deadline:
                return f"timed out after {timeout:g} s"
    finally:
        _end_group(process)
        _end_strays(watchdog.mark, process.pid, time.monotonic() - began)
        watchdog.watch(None)
    if process.returncode < 0:
        return f"killed by {_signal_name(-process.returncode)}"
    if process.returncode > 0:
        return f"exit status {process.returncode}"
    return None


def _signal_name(number: int) -> str:
    with suppress(ValueError):
        return signal.Signals(number).name
    return f"signal {number}"


def _start(command: Sequence[str], folder: Path, environment: Environment) -> subprocess.Popen[bytes]:
    with (folder / STDOUT).open("wb", 0) as stdout, (folder / STDERR).open("wb", 0) as stderr:
        return subprocess.Popen(
            command,
            executable=_find(command[0], os.environ.get("PATH")),
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            process_group=0,
        )


def _ends_within(process: subprocess.Popen[bytes], seconds: float) -> bool:
    """Popen.wait sleeps between polls, which doubles a quick program's cost. Linux can say at once."""
    with suppress(AttributeError, OSError), io.FileIO(os.pidfd_open(process.pid)) as handle:
        watcher = select.poll()
        watcher.register(handle, select.POLLIN)
        ended = watcher.poll(1000 * seconds)
        seconds = GRACE_SECONDS if ended else 0.0
    with suppress(subprocess.TimeoutExpired):
        process.wait(seconds)
    return process.returncode is not None


def _end_group(process: subprocess.Popen[bytes]) -> None:
    """SIGTERM comes first, so that srun or mpiexec can end its ranks on other nodes."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGTERM)
        deadline = time.monotonic() + GRACE_SECONDS
        while time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
            process.poll()
            os.killpg(process.pid, 0)
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def _end_strays(mark: str, first_id: int, seconds: float) -> None:
    """End the processes that left the program's group, as daemons do. They still have its environment."""
    strays = _marked(mark, _started_since(first_id, seconds))
    deadline = time.monotonic() + GRACE_SECONDS
    _signal(strays, signal.SIGTERM)
    while strays and time.monotonic() < deadline + GRACE_SECONDS:
        time.sleep(POLL_SECONDS)
        strays = _marked(mark, _started_since(first_id, float("inf")))
        if time.monotonic() > deadline:
            _signal(strays, signal.SIGKILL)


def _started_since(first_id: int, seconds: float) -> Sequence[int]:
    """At least the processes that are younger than this one. Only Linux lists them.

    For a quick program, reading every process's environment would cost more than running it did.
    """
    try:
        if seconds < NO_WRAP_SECONDS:
            newest = int(Path("/proc/loadavg").read_bytes().split()[-1])
            if newest >= first_id:
                return range(first_id + 1, newest + 1)
        return [int(path.name) for path in Path("/proc").iterdir() if path.name.isdigit()]
    except FileNotFoundError:
        return []


def _marked(mark: str, process_ids: Sequence[int]) -> list[int]:
    marked = []
    for process_id in process_ids:
        with suppress(OSError), io.FileIO(f"/proc/{process_id}/environ") as environment:
            if f"{mark}=".encode() in environment.readall():
                marked.append(process_id)
    return marked


def _signal(process_ids: Sequence[int], number: signal.Signals) -> None:
    for process_id in process_ids:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(process_id, number)


class _Watchdog:
    """A shell that ends a program if its worker is killed. Each thread has one, which ends when the thread does."""

    def __init__(self) -> None:
        self.mark = f"HPCLUQ_MEMBER_{uuid.uuid4().hex}"  # a variable that only this thread's programs have
        self._note = tempfile.TemporaryFile()  # noqa: SIM115
        self._shell = subprocess.Popen(
            ["sh", "-c", _WATCHDOG, "sh", self.mark],
            stdin=subprocess.PIPE,
            stdout=self._note,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )

    @classmethod
    def of_this_thread(cls) -> "_Watchdog":
        if not hasattr(_local, "watchdog"):
            _local.watchdog = cls()
        return _local.watchdog

    def marking(self, environment: Mapping[str, str] | None) -> Environment:
        """These variables, or else this process's, with the mark. As bytes, those need no decoding and encoding."""
        if environment:
            return {**environment, self.mark: "1"}
        return {**os.environb, self.mark.encode(): b"1"}

    def watch(self, group: int | None) -> None:
        os.pwrite(self._note.fileno(), f"{group or ''}\n".encode(), 0)

    def __del__(self) -> None:
        self._shell.communicate()
        self._note.close()


@cache
def _find(program: str, path: str | None) -> str:
    if os.sep in program:
        return program
    return shutil.which(program, path=path) or program
