import os
import signal
import subprocess

import pytest
from conftest import ROOT, command
from running import MPIEXEC, needs_mpi, until
from soak import alive

pytestmark = needs_mpi
LAUNCHER = MPIEXEC, "-n", "3"


def test_ranks_agree_with_one_worker_and_only_one_speaks(slow, assert_same_as_one_worker):
    job = slow.start("run", ROOT / "configs/selkov.toml", "--out", slow.out, "--cluster", "mpi", launcher=LAUNCHER)
    said = job.communicate(timeout=200)[0]
    assert (job.returncode, said.count("Diagnostics")) == (0, 1), said
    assert_same_as_one_worker(slow.out)


def test_bad_input_ends_every_rank_cleanly(slow):
    job = slow.start(*slow.write(1, 0), "--cluster", "mpi", "--set", "sed=1", launcher=LAUNCHER)
    said = job.communicate(timeout=60)[0]
    assert (job.returncode, said.count("Did you mean 'seed'"), "Traceback" in said) == (2, 1, False)


def test_one_rank_is_refused(slow):
    assert "needs two ranks" in command(*slow.write(1, 0), "--cluster", "mpi", status=2)


@pytest.mark.parametrize("seconds", [0.1, 600])
def test_a_signal_stops_every_rank(slow, seconds):
    job = slow.start(*slow.write(200, seconds, "block = 50"), "--cluster", "mpi", launcher=LAUNCHER)
    until(lambda: len(slow.calls()) >= (10 if seconds < 1 else 2))
    family = job.children(recursive=True)
    job.terminate()
    said = job.communicate(timeout=60)[0]
    assert job.returncode != 0
    # Open MPI's launcher drops its ranks' output from the moment that it is signalled.
    assert "Stopped" in said or "Open MPI" in subprocess.check_output([MPIEXEC, "--version"], text=True)
    until(lambda: not any(map(alive, family)), 30)
    assert slow.done() == (len(slow.calls()) if seconds < 1 else 0)


def test_a_dead_rank_ends_the_job_and_the_study_resumes(slow):
    arguments = *slow.write(60, 0.1), "--cluster", "mpi"
    job = slow.start(*arguments, launcher=LAUNCHER)
    until(lambda: slow.done() > 10)
    os.kill(slow.calls()[-1][1], signal.SIGKILL)
    assert job.wait(60) != 0
    assert "The run ended during predicted members" in command("status", slow.out)
    kept = slow.finished_parameters()
    assert slow.start(*arguments, launcher=LAUNCHER).wait(200) == 0
    assert slow.done() == 60
    assert sum(k in kept for k, _ in slow.calls()) == len(kept)
