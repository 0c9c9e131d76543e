import os
import re
import shutil
import signal
import socket
import ssl
import subprocess
import sys

import psutil
import pytest
from conftest import ROOT, command
from running import listening, needs_mpi, needs_slurm, until

from hpcluq import InputError
from hpcluq.cluster.sbatch import slurm
from hpcluq.study.load import load_profile

SELKOV = ROOT / "configs/selkov.toml"
AWKWARD = "a b$(touch x)'\"%j#;"


def jobs():
    return slurm("squeue", "--noheader", "--format=%i").split()


@pytest.fixture(autouse=True)
def empty_queue():
    yield
    if "HPCLUQ_TEST_SLURM" in os.environ and (left := jobs()):
        slurm("scancel", *left)
        until(lambda: not jobs())


def test_durations_and_profile_errors(write):
    spellings = {"90": 5400, "1:30": 90, "2:00:05": 7205, "1-12": 129600, "1-0:30": 88200}
    assert {text: load_profile(write("p.toml", f'walltime = "{text}"')).walltime for text in spellings} == spellings
    for text, message in ('walltime = "2h"', "as SLURM does"), ('acount = "x"', "Did you mean 'account'"):
        with pytest.raises(InputError, match=message):
            load_profile(write("p.toml", text))


def test_a_dry_run_prints_a_valid_script_with_the_sites_settings(slow):
    profile = slow.profile(
        account="ocean", partition="long", walltime="1-0", modules=["gcc/12"], memory="2G", launcher="ibrun"
    )
    script = command("submit", SELKOV, "--dry-run", "--cluster", "mpi", "--workers", 95, "--out", slow.out, *profile)
    for line in "--account=ocean", "--partition=long", "--time=1440", "--ntasks=96", "--mem-per-cpu=2G":
        assert f"\n#SBATCH {line}\n" in script
    assert "\nmodule load gcc/12" in script
    assert "\nibrun " in script
    assert subprocess.run(["bash", "-n"], input=script, text=True).returncode == 0
    assert not slow.out.exists()


@needs_slurm
@pytest.mark.parametrize("cluster", ["slurm", "local", pytest.param("mpi", marks=needs_mpi)])
def test_a_submitted_study_agrees_with_one_worker(tmp_path, cluster, assert_same_as_one_worker):
    out = tmp_path / AWKWARD
    arguments = (
        "submit",
        SELKOV,
        "--cluster",
        cluster,
        "--workers",
        2,
        "--out",
        out,
        "--set",
        "inversion.events.it's=a < b",
    )
    job = re.search(r"job (\d+)", command(*arguments, "--no-report", cwd=tmp_path))[1]
    until(lambda: not jobs(), 120)
    assert "it's" in (out / f"logs/study-{job}.log").read_text()
    assert_same_as_one_worker(out)
    assert [path.name for path in tmp_path.iterdir()] == [AWKWARD]


@needs_slurm
def test_workers_use_tls_are_replaced_and_go_when_the_run_stops(slow):
    driver = slow.start(*slow.write(500, 0.3), "--cluster", "slurm", "--workers", 2, *slow.profile(interface="lo"))
    until(lambda: len({pid for _, pid in slow.calls()}) == 2)
    assert re.fullmatch(r"ssh -N -L (\d+):127.0.0.1:\1 \S+", slow.status()["tunnel"])
    assert {path.stat().st_mode & 0o777 for path in slow.out.rglob("*.pem")} == {0o600}
    worker = psutil.Process(slow.calls()[-1][1])
    assert listening([driver, worker, worker.parent()]) == {"127.0.0.1"}
    port = re.search(r"tls://127.0.0.1:(\d+)", " ".join(worker.parent().cmdline()))[1]
    context = ssl.create_default_context(cafile=next(slow.out.rglob("certificate.pem")))
    context.check_hostname, context.verify_flags = False, ssl.VERIFY_DEFAULT
    with (
        pytest.raises(ssl.SSLError, match="certificate required"),
        context.wrap_socket(socket.create_connection(("127.0.0.1", port), 10)) as keyless,
    ):
        keyless.recv(1)

    slurm("scancel", *jobs())
    until(lambda: len({pid for _, pid in slow.calls()}) == 4)
    driver.terminate()
    assert driver.wait(30) == 1
    assert jobs() == []
    assert not list(slow.out.rglob("*.pem"))


@needs_slurm
def test_time_limits_replace_workers_and_requeue_studies(slow, tmp_path):
    """Both at once, as each takes a real minute."""
    (tmp_path / "bounded").mkdir()
    bounded = type(slow)(tmp_path / "bounded")
    arguments = "submit", *bounded.write(1000, 0.5)[1:], "--cluster", "local", *bounded.profile(walltime=1, requeues=1)
    job = re.search(r"job (\d+)", command(*arguments))[1]
    assert "queued or running" in command(*arguments, status=2)

    driver = slow.start(*slow.write(9, 8), "--cluster", "slurm", *slow.profile(walltime=1))
    assert driver.wait(240) == 0
    assert slow.done() == len(slow.calls()) == 9  # No worker began a member that it could not finish.
    assert len({pid for _, pid in slow.calls()}) == 2

    if "BeginTime" in slurm("squeue", "--noheader", "--format=%r"):
        slurm("scontrol", "update", f"job={job}", "StartTime=now")
    until(lambda: not jobs(), 240)
    log = (bounded.out / f"logs/study-{job}.log").read_text()
    assert (log.count("Stopped."), log.count("requeueing, 1 of at most 1"), log.count("after 1 requeues")) == (2, 1, 1)
    assert 0 < bounded.done() == len(bounded.calls())


@needs_slurm
@needs_mpi
def test_an_mpi_job_requeues_itself_until_the_study_is_done(slow):
    job = re.search(r"job (\d+)", command("submit", *slow.write(60, 0.2)[1:], "--cluster", "mpi", "--workers", 2))[1]
    until(lambda: slow.done() > 5)
    slurm("scancel", "--batch", "--signal=USR1", job)  # What SLURM sends as the limit nears.
    until(lambda: not jobs(), 120)
    assert "requeueing, 1 of" in (slow.out / f"logs/study-{job}.log").read_text()
    assert slow.done() == len(slow.calls()) == 60


@needs_slurm
@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"partition": "nowhere"}, "(?i)invalid partition"),
        ({"directives": ["--hold"], "queue_wait": "0:03"}, r"No worker job started.*JobHeld"),
        ({"setup": ["echo no such module; exit 1"]}, r"3 worker jobs in a row ended(.|\n)*no such module"),
        (
            {"setup": ["echo stuck here; exec sleep 100"], "connect_wait": "0:02"},
            r"without connecting(.|\n)*stuck here",
        ),
    ],
)
def test_workers_that_never_come_end_in_a_clear_error(slow, settings, message):
    assert re.search(message, command(*slow.write(2, 0), "--cluster", "slurm", *slow.profile(**settings), status=1))
    assert jobs() == []


@needs_slurm
@needs_mpi
def test_srun_without_an_mpi_plug_in_is_refused(slow):
    job = slow.start(*slow.write(2, 0), "--cluster", "mpi", launcher=("srun", "-n", "3"))
    assert "Give srun an MPI plug-in" in job.communicate(timeout=60)[0]
    assert job.returncode == 2
    assert not slow.out.exists()


@needs_slurm
@needs_mpi
def test_a_dead_rank_does_not_hang_srun(slow):
    job = slow.start(*slow.write(500, 0.1), "--cluster", "mpi", launcher=("srun", "--mpi=pmi2", "-N", "2", "-n", "3"))
    until(slow.done)
    os.kill(slow.calls()[-1][1], signal.SIGKILL)
    assert re.search(r"MPI rank \d died", job.communicate(timeout=30)[0])
    assert job.returncode != 0


def test_the_scheduler_faces_the_nodes():
    """On a head node with two networks and no default route, in a network namespace of the test's own."""
    host = """
        ip link add public type veth peer name inner
        ip address add 192.0.2.1/24 dev public && ip address add 10.9.0.1/24 dev inner
        for device in lo public inner; do ip link set $device up; done
        "$@"
    """
    on_host = ["unshare", "--net", "sh", "-ec", host, "sh"]
    if not shutil.which("unshare") or subprocess.run([*on_host, "true"], capture_output=True).returncode:
        pytest.skip("needs root, unshare and ip")
    code = "from hpcluq.cluster.slurm import *; print(address_facing(['127.0.1.1', '10.8.0.2', '10.9.0.2']))"
    assert subprocess.check_output([*on_host, sys.executable, "-c", code], text=True) == "10.9.0.1\n"
