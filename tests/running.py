"""Helpers for tests that watch a run from outside."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from conftest import COMMAND
from soak import alive

from hpcluq.report.status import study_status
from hpcluq.store.store import Store

MODEL = """
import os, pathlib, time
import numpy as np

def model(times, k, seconds):
    with open(pathlib.Path(__file__).with_name("calls"), "a") as log:
        print(k, os.getpid(), file=log)
    time.sleep(seconds)
    return np.exp(-k * times)
"""
STUDY = """
[model]
kind = "function"
function = "model.py:model"
times = [0, 1]
constants.seconds = {seconds}
{extra}
[parameters]
k = {{ distribution = "uniform", low = 0, high = 1 }}
[predicted]
members = {members}
"""
MPIEXEC = shutil.which("mpiexec", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")


def _works(*command):
    return bool(shutil.which(command[0])) and subprocess.run(command, capture_output=True).returncode == 0


needs_mpi = pytest.mark.skipif(
    not (MPIEXEC and _works(sys.executable, "-c", "from mpi4py import MPI")), reason="needs mpi4py and mpiexec"
)
needs_slurm = pytest.mark.skipif(
    "HPCLUQ_TEST_SLURM" not in os.environ, reason="needs the throwaway SLURM of .ci/slurm-up.sh"
)


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return value


class SlowStudy:
    """A study whose members sleep, and log that they were called."""

    def __init__(self, folder):
        self.folder, self.out, self.started = folder, folder / "out", []
        self.file = folder / "study.toml"
        (folder / "model.py").write_text(MODEL)

    def write(self, members, seconds, extra=""):
        self.file.write_text(STUDY.format(members=members, seconds=seconds, extra=extra))
        return "run", self.file, "--out", self.out, "--no-report"

    def profile(self, **settings):
        (self.folder / "profile.toml").write_text("\n".join(f"{k} = {json.dumps(v)}" for k, v in settings.items()))
        return "--profile", self.folder / "profile.toml"

    def start(self, *arguments, launcher=()):
        command = [*launcher, *COMMAND, *map(str, arguments)]
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        self.started.append(psutil.Popen(command, cwd=self.folder, start_new_session=True, **output))
        return self.started[-1]

    def calls(self):
        """(parameter, process id) for each call."""
        path = self.folder / "calls"
        return (
            [(float(k), int(pid)) for k, pid in map(str.split, path.read_text().splitlines())] if path.exists() else []
        )

    def status(self):
        return study_status(Store(self.out))

    def done(self):
        return self.status()["stages"].get("predicted", {}).get("done", 0)

    def finished_parameters(self):
        predicted = Store(self.out).tree()["predicted"]
        return set(predicted.parameters[(predicted.status == 1).to_numpy(), 0].to_numpy())

    def clean_up(self):
        for process in filter(alive, self.started):
            for one in [*process.children(recursive=True), process]:
                one.kill()


def listening(processes):
    return {one.laddr.ip for process in processes for one in process.net_connections() if one.status == "LISTEN"}
