"""MPI members run side by side, each as one world, and not all on one core.

MPICH comes with the tests. Open MPI is tried too if $HPCLUQ_TEST_OPEN_MPI names the folder of its mpiexec.
"""

import os
import sys
from pathlib import Path

import pytest
from running import MPIEXEC, ScriptStudy, needs_mpi, needs_slurm

from hpcluq.models.programs.launch import Launcher

pytestmark = needs_mpi

OPEN_MPI = os.environ.get("HPCLUQ_TEST_OPEN_MPI")
RANK = """
import os, pathlib, sys, time
from mpi4py import MPI

assert MPI.COMM_WORLD.size == 2
assert sys.argv[1] in MPI.Get_library_version()
ranks = pathlib.Path(__file__).with_name("ranks")
with ranks.open("a") as log:
    print(pathlib.Path.cwd().name, os.environ.get("SLURMD_NODENAME"), len(os.sched_getaffinity(0)), file=log)
while len(ranks.read_text().splitlines()) < 4:  # Both members must be running.
    time.sleep(0.1)
"""
TWO_NODES = "salloc", "--nodes=2", "--ntasks-per-node=2", "--mem=1000"
# The command that starts hpcluq, its options, and the model's `launch`.
WAYS = {
    "alone": ((), ["--workers", 2], "worker"),
    "ranks": (("mpiexec", "--bind-to", "core", "-n", "3"), ["--cluster", "mpi"], "worker"),
    "workers": (TWO_NODES, ["--cluster", "allocation"], "worker"),
    "steps": (TWO_NODES, ["--workers", 50], "srun"),
    "steps_in_a_step": (("srun", "--ntasks=1", "--cpus-per-task=4"), ["--workers", 2], "srun"),
    "jobs": ((), [], "jobs"),
}
LIBRARIES = ["MPICH", pytest.param("Open MPI", marks=pytest.mark.skipif(not OPEN_MPI, reason="needs Open MPI"))]


def with_library(library):
    if library == "MPICH":
        return {"PATH": f"{Path(MPIEXEC).parent}{os.pathsep}{os.environ['PATH']}"}
    return {
        "PATH": f"{OPEN_MPI}{os.pathsep}{os.environ['PATH']}",
        "MPI4PY_LIBMPI": str(Path(OPEN_MPI).parent / "lib/libmpi.so.40"),
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    }


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize(
    "way", [pytest.param(way, marks=() if way in ("alone", "ranks") else needs_slurm) for way in WAYS]
)
def test_two_members_of_two_ranks_run_side_by_side(tmp_path, way, library):
    launcher, options, launch = WAYS[way]
    if way == "ranks" and library == "Open MPI":
        launcher = "mpiexec", "--map-by", "core:oversubscribe", "--bind-to", "core:overload-allowed", "-n", "3"
    (tmp_path / "rank.py").write_text(RANK)
    study = ScriptStudy(tmp_path)
    line = f"{{{{ launcher }}}} {sys.executable} {tmp_path}/rank.py '{library}'"
    arguments = study.write(2, line, f'ranks = 2\nlaunch = "{launch}"\ntimeout = 100')
    try:
        driver = study.start(*arguments, *options, launcher=launcher, env=os.environ | with_library(library))
        said = driver.communicate(timeout=200)[0]
    finally:
        study.clean_up()
    assert driver.returncode == 0, said
    study.assert_each_ran_once(2)
    ranks = [line.split() for line in (tmp_path / "ranks").read_text().splitlines()]
    assert len({(member, node) for member, node, _ in ranks}) == 2  # Each member is on one node.
    if launcher == TWO_NODES:
        assert len({node for _, node, _ in ranks}) == 2
    assert {int(cores) for _, _, cores in ranks} == {len(os.sched_getaffinity(0))}


def test_a_users_own_settings_and_launcher_are_kept(monkeypatch):
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    monkeypatch.setenv("SLURM_MPI_TYPE", "cray_shasta")
    monkeypatch.setenv("I_MPI_PIN", "1")
    launcher = Launcher("worker", 4, "ibrun")
    assert launcher.words() == ["ibrun", "-n", "4"]
    assert launcher.environment().items() >= {"SLURM_MPI_TYPE": "cray_shasta", "I_MPI_PIN": "1"}.items()


def test_only_a_step_on_another_node_waits_for_its_files(monkeypatch):
    monkeypatch.setenv("SLURMD_NODENAME", "n1")
    monkeypatch.setenv("SLURM_JOB_NODELIST", "n1")
    assert Launcher("srun", 1).file_wait() == 0
    monkeypatch.setenv("SLURM_JOB_NODELIST", "n[1-2]")
    assert (Launcher("srun", 1).file_wait(), Launcher("worker", 2).file_wait()) == (60, 0)
