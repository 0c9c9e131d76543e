"""Helpers for tests that watch a run from outside."""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from conftest import COMMAND
from soak import alive

from hpcluq.cluster import squeue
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


def until(condition, seconds=120, pause=0.05):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(pause)
    return value


class SlowStudy:
    """A study whose members sleep, and log that they were called."""

    def __init__(self, folder):
        self.folder = folder
        self.out = folder / "out"
        self.started = []
        self.file = folder / "study.toml"
        (folder / "model.py").write_text(MODEL)

    def write(self, members, seconds, extra=""):
        self.file.write_text(STUDY.format(members=members, seconds=seconds, extra=extra))
        return "run", self.file, "--out", self.out, "--no-report"

    def profile(self, **settings):
        (self.folder / "profile.toml").write_text("\n".join(f"{k} = {json.dumps(v)}" for k, v in settings.items()))
        return "--profile", self.folder / "profile.toml"

    def jobs(self):
        """This study's jobs of every kind that are in the queue."""
        roles = ("study", self.out), ("worker", self.out), ("member", self.out / "members/predicted")
        return squeue.unended(squeue.look(",".join(squeue.job_name(*role) for role in roles)))

    def wait_for_jobs(self, seconds=240):
        until(lambda: not self.jobs(), seconds, pause=0.3)

    def start(self, *arguments, launcher=(), env=None):
        command = [*launcher, *COMMAND, *map(str, arguments)]
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        self.started.append(psutil.Popen(command, cwd=self.folder, start_new_session=True, env=env, **output))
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
            for relative in [*process.children(recursive=True), process]:
                with suppress(psutil.NoSuchProcess):
                    relative.kill()
        if "HPCLUQ_TEST_SLURM" in os.environ and self.out.exists():
            squeue.cancel(self.jobs())


class ScriptStudy(SlowStudy):
    """A study of a shell script that writes out.csv. Member m has k = m, and logs each start."""

    def write(self, members, script="", model=""):
        log = f'echo {{{{ member }}}} "${{SLURMD_NODENAME:-here}}" >> {self.folder}/calls'
        (self.folder / "run.j2").write_text(f"#!/bin/bash\nset -e\n{log}\necho 0 {{{{ k }}}} > out.csv\n{script}\n")
        (self.folder / "k.csv").write_text("\n".join(["k", *map(str, range(members))]))
        external = 'kind = "external"\nscript = "run.j2"\noutput.file = "out.csv"'
        self.file.write_text(f'[predicted]\ntable = "k.csv"\n[model]\n{external}\n{model}')
        return "run", self.file, "--out", self.out, "--no-report"

    def calls(self):
        """(member, node) for each start."""
        path = self.folder / "calls"
        lines = path.read_text().splitlines() if path.exists() else []
        return [(int(member), node) for member, node in map(str.split, lines)]

    def values(self):
        return Store(self.out).tree()["predicted"].series.to_numpy().ravel().tolist()

    def assert_each_ran_once(self, members):
        status = self.status()
        assert (status["state"], status["failures"]) == ("done", []), status
        assert sorted(member for member, _ in self.calls()) == list(range(members))
        assert self.values() == list(range(members))

    def together(self, count):
        """Script lines that end only once `count` members have started, so those must run side by side."""
        return f"until [ $(wc -l < {self.folder}/calls) -ge {count} ]; do sleep 0.1; done\n"


def listening(processes):
    return {one.laddr.ip for process in processes for one in process.net_connections() if one.status == "LISTEN"}


def awkward_site(folder, faults="ok", limit=1000):
    """The variables of a shell on an awkward site, where a user has also exported some of SLURM's own."""
    site = folder / "site"
    site.mkdir()
    for name in "sbatch", "squeue", "sinfo", "scancel", "scontrol":
        (site / name).symlink_to(Path(__file__).parent / "cluster/awkward_site.sh")
    return {
        "PATH": f"{site}{os.pathsep}{os.environ['PATH']}",
        "SITE": str(site),
        "SITE_FAULTS": faults,
        "SITE_LIMIT": str(limit),
        "SQUEUE_PARTITION": "short",
        "SBATCH_PARTITION": "nowhere",
        "SBATCH_JOB_NAME": "mine",
        "SBATCH_WAIT": "1",
        "SLURM_MEM_PER_NODE": "100",
        "SLURM_MEM_PER_GPU": "100",
    }
