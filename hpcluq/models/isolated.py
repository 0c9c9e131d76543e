"""Run members in a process of their own, so that one which hangs, or crashes the interpreter, fails alone."""

import os
import signal
import subprocess
import sys
import threading
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection, Pipe
from pathlib import Path

import cloudpickle
import numpy as np

from hpcluq.errors import InputError, RunError
from hpcluq.models.base import Model, Runner
from hpcluq.models.batch import Batch
from hpcluq.models.request import Request, as_runner
from hpcluq.numerics.arrays import Floats, Ints

POLL_SECONDS = 0.2  # A process that a member forked may hold the pipe open, and so hide the helper's death.

# Its input ends when we close it, or die. It then kills its process group: the helper, and all that members started.
_WATCHDOG = "read -r _; kill -s KILL 0"
_this_thread = threading.local()


@dataclass(frozen=True)
class _Load:
    model: Model
    names: Sequence[str]
    working_folder: Path


class _HelperDied(Exception):
    def __init__(self, status: int) -> None:
        self.status = status


class _Helper:
    """A Python process that answers one message at a time. It can't outlive this object, or this process."""

    def __init__(self) -> None:
        self.connection, theirs = Pipe()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-c", f"from {__name__} import serve; serve({theirs.fileno()})"],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                process_group=0,
            )
        watchdog = subprocess.Popen(["sh", "-c", _WATCHDOG], stdin=subprocess.PIPE, process_group=self.process.pid)
        self.end = weakref.finalize(self, _end_group, self.process, watchdog)
        self.loaded: _Load | None = None

    def ask(self, message: _Load | Request) -> Batch:
        try:
            self.connection.send_bytes(cloudpickle.dumps(message))
            while not self.connection.poll(POLL_SECONDS):
                if self.process.poll() is not None:
                    raise EOFError
            answer = self.connection.recv()
        except (EOFError, OSError):
            raise _HelperDied(self.process.wait()) from None
        if isinstance(answer, InputError):
            raise answer
        return answer


def _end_group(process: subprocess.Popen[bytes], watchdog: subprocess.Popen[bytes]) -> None:
    watchdog.communicate()
    process.kill()
    process.wait()


class _IsolatedModel:
    """A model, loaded in this thread's helper. The helper is kept between blocks, as it takes a second to start."""

    def __init__(self, model: Model, names: Sequence[str]) -> None:
        self.model = model
        self.load = _Load(model, names, Path.cwd())
        self._helper()

    def run(self, request: Request) -> Batch:
        """A quick model's members go together. Only if that ends the helper do they go one by one."""
        if len(request) == 0:
            return Batch(np.empty((0, *self.model.output_shape)), {})
        if self.model.quick and len(request) > 1:
            try:
                return self._helper().ask(request)
            except _HelperDied:
                _dismiss_helper()
        return Batch.join(request.one_by_one(lambda row: self._run_member(request.take(slice(row, row + 1)))))

    def _run_member(self, member: Request) -> Batch:
        batch = self._attempt(member)
        if batch.failures.get(0, "").startswith("MemoryError"):  # Earlier members may have leaked the memory.
            _dismiss_helper()
            return self._attempt(member)
        return batch

    def _attempt(self, member: Request) -> Batch:
        try:
            return self._helper().ask(member)
        except _HelperDied as death:
            _dismiss_helper()
            return Batch.failed(self.model.output_shape, self._cause(death.status))

    def _cause(self, status: int) -> str:
        if status == -signal.SIGALRM and self.model.timeout:
            return f"timed out after {self.model.timeout:g} s"
        if status < 0:
            return f"it crashed its process ({signal.strsignal(-status)})"
        return f"it crashed its process (exit status {status})"

    def _helper(self) -> _Helper:
        helper = getattr(_this_thread, "helper", None)
        if helper is None or helper.process.poll() is not None:
            helper = _Helper()
            _this_thread.helper = helper
        if helper.loaded is not self.load:
            try:
                helper.ask(self.load)
            except _HelperDied as death:
                raise RunError(f"The model could not be loaded: {self._cause(death.status)}.") from None
            helper.loaded = self.load
        return helper


def _dismiss_helper() -> None:
    helper = vars(_this_thread).pop("helper", None)
    if helper:
        helper.end()


def isolated_runner(model: Model, names: Sequence[str]) -> Runner:
    """As `model.runner(names)`, in a process that is replaced when a member ends it, or finds no memory left."""
    return as_runner(names, _IsolatedModel(model, names).run)


def run_isolated(
    model: Model,
    names: Sequence[str],
    parameters: Floats,
    seeds: Ints | None = None,
    whole: Mapping[str, Ints] | None = None,
) -> Batch:
    """Run these members in a process that ends with them."""
    try:
        return isolated_runner(model, names)(parameters, seeds, whole)
    finally:
        _dismiss_helper()


def serve(descriptor: int) -> None:
    """The helper's side. A timer ends it when a member's time is up, which works inside compiled code too."""
    os.set_inheritable(descriptor, False)
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    connection = Connection(descriptor)
    while True:
        try:
            message = connection.recv()
        except (EOFError, OSError):
            return
        answer: Batch | InputError | None = None
        try:
            if isinstance(message, _Load):
                os.chdir(message.working_folder)
                timeout = message.model.timeout or 0.0
                run = message.model.model_copy(update={"timeout": None}).runner(message.names)
            else:
                signal.setitimer(signal.ITIMER_REAL, timeout)
                answer = run(message.parameters, message.seeds, message.whole)
        except InputError as error:
            answer = error
        signal.setitimer(signal.ITIMER_REAL, 0)
        sys.stdout.flush()
        connection.send(answer)
