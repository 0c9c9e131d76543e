"""Whole studies on a real SLURM.

Those marked `aside` spend their time waiting, so they all start with the first test, on nodes of their own, and are
collected at the end.
"""

import json
import os
import re
import shutil
import signal
import socket
import ssl
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import psutil
import pytest
from conftest import ROOT, command
from running import ScriptStudy, SlowStudy, awkward_site, listening, needs_mpi, needs_slurm, until

from hpcluq.cluster import squeue
from hpcluq.cluster.commands import slurm

pytestmark = needs_slurm

SELKOV = ROOT / "configs/selkov.toml"
AWKWARD_NAME = "a b$(touch x)'\"%j#;"
LATE_SECONDS = 30
# The ranks of a member must make one world, or the script fails.
TWO_RANKS = f"""{{{{ launcher }}}} {sys.executable} -c 'from mpi4py.MPI import COMM_WORLD as w; assert w.size == 2'\n"""
ASIDE = {}


def aside(kind, *marks, **cases):
    """Registers a function of a study of this kind, once for each named case, for `test_aside`."""

    def register(scenario):
        for name, options in (cases or {"": {}}).items():
            ASIDE[f"{scenario.__name__}-{name}".rstrip("-")] = (kind, partial(scenario, **options), marks)
        return scenario

    return register


@pytest.fixture(scope="module", autouse=True)
def started_aside(request, tmp_path_factory):
    """The futures of the scenarios that are selected, and not skipped."""
    chosen = [
        item.callspec.params["name"]
        for item in request.session.items
        if getattr(item, "originalname", "") == "test_aside"
        and not any(mark.args[0] for mark in item.iter_markers("skipif"))
    ]
    studies = {name: ASIDE[name][0](tmp_path_factory.mktemp("aside")) for name in chosen}
    with ThreadPoolExecutor(len(ASIDE)) as threads:
        yield {name: threads.submit(ASIDE[name][1], study) for name, study in studies.items()}
        for study in studies.values():
            study.clean_up()


@pytest.fixture
def script(tmp_path):
    study = ScriptStudy(tmp_path)
    yield study
    study.clean_up()


def submit(run_arguments, *more, **options):
    """The ids of the jobs."""
    return re.findall(r"Submitted job (\d+)", command("submit", *run_arguments[1:], *more, **options))


def study_log(study, job):
    return (study.out / f"logs/study-{job}.log").read_text()


def finish(driver, status=0):
    said = driver.communicate(timeout=300)[0]
    assert driver.returncode == status, said
    return said


def show_late_files(study):
    """Give each file that was renamed *.late its name back, when its time has come. Output comes after its outcome."""
    for hidden in study.out.glob("members/predicted/*/*.late"):
        delay = LATE_SECONDS + 4 if hidden.name.startswith("out.csv") else LATE_SECONDS
        if time.time() - hidden.stat().st_ctime > delay:
            hidden.rename(hidden.with_suffix(""))
    time.sleep(0.5)


@aside(SlowStudy)
def a_worker_job_starts_no_member_that_it_cannot_finish(study):
    finish(study.start(*study.write(8, 8), "--cluster", "slurm", *study.profile(partition="aside", walltime=1)))
    assert study.done() == len(study.calls()) == 8
    assert len({pid for _, pid in study.calls()}) >= 2


@aside(SlowStudy)
def a_job_stops_at_its_real_time_limit_and_requeues(study):
    arguments = *study.write(1000, 0.5), "--workers", 1, *study.profile(partition="aside", walltime=1, requeues=1)
    (job,) = submit(arguments)
    until(lambda: [job for job in study.jobs() if job.reason == "BeginTime"], 200, pause=0.5)
    assert (study.status()["state"], study.status()["job"]) == ("queued", job)
    kept = study.done()
    slurm("scontrol", "update", f"job={job}", "StartTime=now")
    until(lambda: study.done() > kept, pause=0.5)
    slurm("scancel", "--batch", "--signal=USR1", job)  # What SLURM sent the first time.
    study.wait_for_jobs()
    log = study_log(study, job)
    assert (log.count("Stopped."), log.count("requeueing, 1 of at most 1"), log.count("after 1 requeues")) == (2, 1, 1)
    assert 0 < study.done() == len(study.calls())


@aside(SlowStudy, local={"cluster": "local"}, slurm={"cluster": "slurm"})
def a_member_may_hold_the_gil_past_dasks_time_limits(study, cluster):
    """Dask's limits are set as low as they go: 5 s without a heartbeat."""
    arguments = *study.write(2, 12, "block = 1"), "--cluster", cluster, "--workers", 1
    model = study.folder / "model.py"
    hold_the_gil = "__import__('ctypes').PyDLL(None).sleep(int(seconds))"
    model.write_text(model.read_text().replace("time.sleep(seconds)", hold_the_gil))
    impatient = os.environ | {
        "DASK_DISTRIBUTED__SCHEDULER__WORKER_TTL": "1s",
        "DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "5s",
    }
    finish(study.start(*arguments, *study.profile(partition="aside"), env=impatient))
    assert study.done() == len(study.calls()) == 2


@aside(SlowStudy, needs_mpi, mpi={"cluster": "mpi", "nodes": 1}, allocation={"cluster": "allocation", "nodes": 2})
def a_chain_goes_on_until_the_study_is_done(study, cluster, nodes):
    arguments = *study.write(60, 0.3), *study.profile(partition="aside"), "--cluster", cluster
    first, second, third = submit(arguments, "--workers", 2, "--nodes", nodes, "--chain", 3)
    until(lambda: study.done() > 5, 240, pause=0.3)
    slurm("scancel", "--batch", "--signal=USR1", first)  # What SLURM sends as the limit nears.
    study.wait_for_jobs()
    assert "Out of time." in study_log(study, first)
    assert (study.status()["state"], study.status()["job"]) == ("done", second)
    assert not (study.out / f"logs/study-{third}.log").exists()
    assert study.done() == len(study.calls()) == 60


@aside(
    ScriptStudy,
    needs_mpi,
    allocation={"options": ["--nodes", 2, "--workers", 3], "model": "ranks = 2"},
    steps={"options": ["--workers", 3], "model": 'ranks = 2\nlaunch = "srun"'},
    mpi={"options": ["--cluster", "mpi", "--workers", 3], "model": ""},
)
def one_job_on_an_awkward_site(study, options, model):
    """Its first submission times out, though it has gone through."""
    shell = os.environ | awkward_site(study.folder, "landed down ok ok")
    lines = study.together(3) + (TWO_RANKS if model else "")
    directives = []
    if "srun" in model:
        directives = ["--mem=1000"]  # Each step would take it all.
        lines += "{% if member == 0 %}mv out.csv out.csv.late{% endif %}"
    profile = study.profile(partition="aside", directives=directives)
    (job,) = submit(study.write(5, lines, f"block = 1\ntimeout = 200\n{model}"), *options, *profile, env=shell)
    while study.jobs():
        show_late_files(study)
    study.assert_each_ran_once(5)
    assert (study.folder / "site/submitted").read_text().split() == [job]
    assert not (study.folder / "site/nested").exists()
    if "--nodes" in options:
        assert len({node for _, node in study.calls()}) == 2


@aside(ScriptStudy)
def worker_jobs_on_an_awkward_site(study):
    shell = os.environ | awkward_site(study.folder, "landed ok down ok ok", limit=2)
    arguments = *study.write(6, study.together(2), "block = 1"), "--cluster", "slurm", "--workers", 3
    finish(study.start(*arguments, *study.profile(partition="aside"), env=shell))
    study.assert_each_ran_once(6)
    assert len((study.folder / "site/submitted").read_text().split()) == 2
    assert study.jobs() == []


@aside(ScriptStudy)
def member_jobs_on_an_awkward_site(study):
    """Arrays hold 8 tasks and the queue 7. Each outcome shows 30 s after its job ends, and its output later still."""
    shell = os.environ | awkward_site(study.folder, "ok ok landed ok down ok ok lost ok ok ok ok ok", limit=7)
    hide = f"""exec() {{
        "$@" && cd "$(cat {study.folder}/$SLURM_JOB_ID)" && mv out.csv out.csv.late && mv outcome.json outcome.json.late
    }}"""
    arguments = study.write(10, f"pwd > {study.folder}/$SLURM_JOB_ID", 'launch = "jobs"')
    driver = study.start(*arguments, *study.profile(partition="aside", setup=[hide]), env=shell)
    while driver.poll() is None:
        show_late_files(study)
    finish(driver)
    study.assert_each_ran_once(10)


@aside(ScriptStudy)
def a_study_that_fails_cancels_the_rest_of_its_chain(study):
    first, second = submit(study.write(2, "exit 9"), "--chain", 2, *study.profile(partition="aside"))
    study.wait_for_jobs()
    assert (study.status()["state"], study.status()["job"]) == ("failed", first)
    assert not (study.out / f"logs/study-{second}.log").exists()


@pytest.mark.parametrize(
    "options",
    [["--cluster", "slurm"], ["--nodes", 2], pytest.param(["--cluster", "mpi"], marks=needs_mpi)],
    ids=["slurm", "allocation", "mpi"],
)
def test_a_submitted_study_agrees_with_one_worker(slow, options, assert_same_as_one_worker):
    slow.out = slow.folder / "results" / AWKWARD_NAME
    arguments = "run", SELKOV, "--out", slow.out, "--workers", 2, "--set", "inversion.events.it's=a < b", "--no-report"
    (job,) = submit(arguments, *options, cwd=slow.folder)
    slow.wait_for_jobs()
    assert "it's" in study_log(slow, job)
    assert_same_as_one_worker(slow.out)
    assert [path.name for path in slow.out.parent.iterdir()] == [AWKWARD_NAME]
    assert not list(slow.folder.rglob("x"))


def test_status_follows_a_job_that_waits_and_then_fails_to_start(slow):
    arguments = *slow.write(2, 0), *slow.profile(directives=["--hold"], setup=["echo no such module; exit 1"])
    (job,) = submit(arguments)
    assert f"State: queued (job {job})\nWaiting: JobHeld" in command("status", slow.out)
    assert "queued or running" in command("submit", *arguments[1:], status=2)
    (follower,) = submit(arguments, "--chain", 1)
    slurm("scontrol", "release", job)
    until(lambda: slow.status()["job"] == follower)
    slurm("scancel", follower)
    slow.wait_for_jobs()
    status = json.loads(command("status", slow.out, "--json"))
    assert (status["state"], status["job"]) == ("failed", job)
    assert "no such module" in status["error"]


def test_workers_use_tls_are_replaced_and_go_when_the_run_stops(slow):
    driver = slow.start(*slow.write(900, 0.3), "--cluster", "slurm", "--workers", 2, *slow.profile(interface="lo"))
    until(lambda: len({pid for _, pid in slow.calls()}) == 2)
    assert re.fullmatch(r"ssh -N -L (\d+):127.0.0.1:\1 \S+", slow.status()["tunnel"])
    assert {path.stat().st_mode & 0o777 for path in slow.out.rglob("*.pem")} == {0o600}
    worker = psutil.Process(slow.calls()[-1][1])
    nanny = next(parent for parent in worker.parents() if "hpcluq.cluster.node" in parent.cmdline())
    assert listening([driver, worker, nanny]) == {"127.0.0.1"}
    port = re.search(r"tls://127.0.0.1:(\d+)", " ".join(nanny.cmdline()))[1]
    context = ssl.create_default_context(cafile=next(slow.out.rglob("certificate.pem")))
    context.check_hostname = False
    context.verify_flags = ssl.VERIFY_DEFAULT
    with (
        pytest.raises(ssl.SSLError, match="certificate required"),
        context.wrap_socket(socket.create_connection(("127.0.0.1", port), 30)) as keyless,
    ):
        keyless.recv(1)

    squeue.cancel(slow.jobs())
    until(lambda: len({pid for _, pid in slow.calls()}) >= 4)
    driver.terminate()
    finish(driver, 1)
    assert slow.jobs() == []
    assert not list(slow.out.rglob("*.pem"))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"partition": "nowhere"}, "(?i)invalid partition"),
        ({"directives": ["--hold"], "queue_wait": "0:02"}, r"No worker job started.*JobHeld"),
        ({"setup": ["echo no such module; exit 1"]}, r"3 worker jobs in a row ended(.|\n)*no such module"),
        ({"setup": ["echo stuck; exec sleep 100"], "connect_wait": "0:02"}, r"without connecting(.|\n)*stuck"),
    ],
    ids=["partition", "held", "setup", "stuck"],
)
def test_workers_that_never_come_end_in_a_clear_error(slow, settings, message):
    assert re.search(message, command(*slow.write(2, 0), "--cluster", "slurm", *slow.profile(**settings), status=1))
    assert slow.jobs() == []


def test_an_allocation_whose_workers_cannot_start_ends_in_a_clear_error(slow, write):
    arguments = *slow.write(2, 0), "--cluster", "allocation"
    assert "inside a SLURM job" in command(*arguments, status=2)
    write("srun", "#!/bin/sh\necho srun is not allowed here; exit 1").chmod(0o755)
    driver = slow.start(
        *arguments, launcher=["salloc"], env=os.environ | {"PATH": f"{slow.folder}:{os.environ['PATH']}"}
    )
    assert re.search(r"srun has ended(.|\n)*not allowed here", finish(driver, 1))


@needs_mpi
def test_member_jobs_are_throttled_found_again_and_never_submitted_twice(script):
    lines = f"{TWO_RANKS}until [ -e {script.folder}/go ]; do sleep 0.1; done"
    arguments = *script.write(5, lines, 'launch = "jobs"\nranks = 2'), "--workers", 3
    driver = script.start(*arguments)
    until(lambda: len(script.calls()) == 3)
    driver.kill()
    driver.wait()
    assert len(script.jobs()) == 3
    driver = script.start(*arguments)
    until(lambda: script.status()["pid"] == driver.pid)
    (script.folder / "go").touch()
    while driver.poll() is None:
        assert len(script.jobs()) <= 3
        time.sleep(0.1)
    finish(driver)
    script.assert_each_ran_once(5)


def test_a_cancelled_member_job_fails_alone_and_a_stop_cancels_the_rest(script):
    driver = script.start(*script.write(5, "{% if member > 2 %}sleep 300{% endif %}", 'launch = "jobs"'))
    until(lambda: len(script.calls()) == 5 and script.done() == 3)
    squeue.cancel(job for job in script.jobs() if job.task == 4)
    (failure,) = until(lambda: script.status()["failures"])
    assert (failure["member"], script.done()) == (4, 3)
    assert "job ended early (CANCELLED)" in failure["reason"]
    driver.send_signal(signal.SIGINT)
    finish(driver, 1)
    assert script.jobs() == []


def test_a_job_whose_member_list_is_unreadable_is_waited_for(script):
    arguments = script.write(2, f"until [ -e {script.folder}/go ]; do sleep 0.1; done", 'launch = "jobs"')
    driver = script.start(*arguments)
    until(lambda: len(script.calls()) == 2)
    driver.kill()
    driver.wait()
    (script.out / "members/predicted/arrays" / script.jobs()[0].comment).write_bytes(b"\x80\x04chpcluq.stages\nGone\n.")
    driver = script.start(*arguments)
    assert any("Waiting for jobs of an earlier run" in line for line in driver.stdout)
    (script.folder / "go").touch()
    finish(driver)
    script.assert_each_ran_once(2)


@needs_mpi
def test_srun_without_an_mpi_plug_in_is_refused(slow):
    job = slow.start(*slow.write(2, 0), "--cluster", "mpi", launcher=("srun", "-n", "3"))
    assert "Give srun an MPI plug-in" in finish(job, 2)
    assert not slow.out.exists()


@needs_mpi
def test_a_dead_rank_does_not_hang_srun(slow):
    job = slow.start(*slow.write(900, 0.1), "--cluster", "mpi", launcher=("srun", "--mpi=pmi2", "-N", "2", "-n", "3"))
    until(slow.done)
    os.kill(slow.calls()[-1][1], signal.SIGKILL)
    assert re.search(r"MPI rank \d died", job.communicate(timeout=60)[0])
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
    code = "from hpcluq.cluster.scheduler import *; print(address_facing(['127.0.1.1', '10.8.0.2', '10.9.0.2']))"
    assert subprocess.check_output([*on_host, sys.executable, "-c", code], text=True) == "10.9.0.1\n"


@pytest.mark.parametrize("name", [pytest.param(name, marks=marks) for name, (_, _, marks) in ASIDE.items()])
def test_aside(started_aside, name):
    started_aside[name].result()
