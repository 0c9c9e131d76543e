"""The contract in docs/reliability.md, on local workers."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import urllib.request

import numpy as np
import pytest
from conftest import ROOT, command, run, uniform
from distributed import Client, LocalCluster
from running import MPIEXEC, listening, needs_mpi, until
from soak import alive, soak

from hpcluq import RunError
from hpcluq.store import lock
from hpcluq.store.group import Column, Layout
from hpcluq.store.store import Store

SELKOV = ROOT / "configs/selkov.toml"


def test_a_short_soak(tmp_path):
    assert {victim for victim, _ in soak(tmp_path, 8, 1, ["ratio", "rounds"], kills_a_run=4)} == {"driver", "worker"}


def test_two_workers_and_a_running_scheduler_agree_with_one_worker(tmp_path, assert_same_as_one_worker):
    command("run", SELKOV, "--out", tmp_path / "two", "--workers", 2, "--no-report", "--set", "model.block=300")
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        command("run", SELKOV, "--out", tmp_path / "address", "--cluster", cluster.scheduler_address, "--no-report")
        with Client(cluster, set_as_default=False) as client:
            run(SELKOV, tmp_path / "client", client=client)
            assert client.status == "running"
            assert {"predicted", "filter_observed", "ratio"} <= cluster.scheduler.task_prefixes.keys()
    for name in "two", "address", "client":
        assert_same_as_one_worker(tmp_path / name)


def test_a_scheduler_that_is_absent_or_goes_away(slow):
    arguments = slow.write(members=200, seconds=0.1)
    with LocalCluster(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        driver = slow.start(*arguments, "--cluster", address := cluster.scheduler_address)
        until(slow.done)
    assert "scheduler went away" in driver.communicate(timeout=60)[0]
    assert driver.returncode == 1
    assert "Can't reach a Dask scheduler" in command(*arguments, "--cluster", address, status=1)


@pytest.mark.parametrize(("number", "send"), [(signal.SIGINT, os.killpg), (signal.SIGTERM, os.kill)])
def test_a_signal_stops_soon_and_keeps_even_part_of_a_block(slow, number, send):
    arguments = slow.write(members=120, seconds=0.05, extra="block = 60")
    driver = slow.start(*arguments)
    until(lambda: len(slow.calls()) > 10)
    family = driver.children(recursive=True)
    send(driver.pid, number)
    said = driver.communicate(timeout=10)[0]
    assert (driver.returncode, slow.status()["state"]) == (1, "stopped")
    assert "Stopped" in said
    assert "Traceback" not in said
    until(lambda: not any(map(alive, family)), 3)
    assert 10 < slow.done() == len(slow.calls()) < 120
    command(*arguments)
    assert slow.done() == len(slow.calls()) == 120


def test_a_stop_does_not_wait_for_a_long_member(slow):
    driver = slow.start(*slow.write(members=5, seconds=600), "--workers", 2)
    until(lambda: len(slow.calls()) == 2)  # The pilot has not held the other members back.
    family = driver.children(recursive=True)
    driver.terminate()
    assert driver.wait(10) == 1
    until(lambda: not any(map(alive, family)), 3)


def test_a_slow_first_member_is_kept(slow):
    command(*slow.write(members=2, seconds=5.5), "--workers", 2)
    assert slow.done() == len(slow.calls()) == 2


def test_a_live_run_excludes_another_and_shows_its_status(slow):
    arguments = *slow.write(members=300, seconds=0.2), "--workers", 2
    driver = slow.start(*arguments)
    until(slow.done)
    assert f"Another run is using {slow.out}: process {driver.pid}" in command(*arguments, status=1)
    status = json.loads(command("status", slow.out, "--json"))
    assert (status["state"], status["stages"]["predicted"]["total"]) == ("running", 300)
    assert status["dashboard"] in command("status", slow.out)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(status["dashboard"], timeout=30) as page:
        assert b"Bokeh" in page.read()
    assert listening([driver, *driver.children(recursive=True)]) == {"127.0.0.1"}

    driver.kill()
    driver.wait()
    assert (slow.status()["state"], slow.status()["dashboard"]) == ("killed", None)
    kept = slow.finished_parameters()
    command(*slow.write(members=300, seconds=0.2), "--set", f"predicted.members={len(kept) + 30}", "--discard")
    assert slow.status()["complete"]
    assert sum(k in kept for k, _ in slow.calls()) == len(kept)


def test_thread_workers_listen_on_loopback_only(slow):
    driver = slow.start("run", SELKOV, "--out", slow.out, "--set", "predicted.members=100000")
    until(slow.done)
    assert listening([driver]) == {"127.0.0.1"}


def test_without_shared_locks_a_heartbeat_decides(tmp_path, monkeypatch):
    monkeypatch.setattr(lock, "_lock", lambda *_, **__: True)  # As on a file system whose locks are each node's own.
    monkeypatch.setattr(lock, "BEAT_SECONDS", 0.1)
    monkeypatch.setattr(lock, "DEAD_SECONDS", 1.0)
    with lock.own(tmp_path) as first:
        first.note(host="another-node")
        with pytest.raises(RunError, match="on another-node"), lock.own(tmp_path):
            pass
    first.note(state="running")  # It died without a word.
    with lock.own(tmp_path):
        assert lock.last_run(tmp_path)["host"] == socket.gethostname()


def test_a_dead_runs_task_cannot_write_once_another_run_has_started(tmp_path):
    with lock.own(tmp_path) as lease:
        group = Store.open_or_create(tmp_path, lease)["predicted"]
        group.create(Layout(columns={"x": Column()}, members=1), {"inputs": []})
    group.write_block(0, {"x": np.ones(1)})
    with lock.own(tmp_path), pytest.raises(RunError, match="taken over"):
        group.write_block(0, {"x": np.zeros(1)})
    assert group.read("x") == 1


def test_a_member_that_crashes_the_interpreter_fails_alone(write, tmp_path):
    file = write("m.py", "import os\ndef f(t, k):\n    if k == 3: os.abort()\n    return k * t")
    table = write("design.csv", "k\n1\n2\n3\n4\n5\n6")
    tree = run(
        {
            "model": {"kind": "function", "function": f"{file}:f", "times": [1], "block": 3},
            "predicted": {"table": table},
        },
        tmp_path,
    )
    np.testing.assert_array_equal(tree["predicted"].series[:, 0], [1, 2, np.nan, 4, 5, 6])
    assert "crashed its process (Aborted)" in tree.attrs["said"]
    assert "predicted member 2: it crashed" in command("status", tmp_path)


def test_workers_get_one_thread_and_the_callers_environment_is_untouched(write, tmp_path, monkeypatch):
    source = """
        import numba, scipy.linalg, sklearn.cluster, threadpoolctl
        def f(t, k):
            return [numba.config.NUMBA_NUM_THREADS, max(one["num_threads"] for one in threadpoolctl.threadpool_info())]
    """
    monkeypatch.setenv("OMP_NUM_THREADS", "8")
    before, model = dict(os.environ), {"kind": "function", "function": f"{write('m.py', source)}:f", "times": [0, 1]}
    tree = run({"model": model, "parameters": {"k": uniform(0, 1)}, "predicted": {"members": 4}}, tmp_path)
    assert (tree["predicted"].series == 1).all()
    assert dict(os.environ) == before


def test_processes_that_start_together_compile_once(tmp_path):
    script = "import hpcluq; hpcluq.filter_series([0, 1, 2], [[0, 1, 0]], points=2, tolerance=1)"
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_DEBUG_CACHE": "1"}
    started = [
        subprocess.Popen([sys.executable, "-c", script], env=environment, stdout=subprocess.PIPE, text=True)
        for _ in range(4)
    ]
    said = "".join(process.communicate(timeout=200)[0] for process in started)
    assert (said.count("data saved"), said.count("data loaded")) == (1, 3)


@pytest.fixture
def small_disk(tmp_path):
    """A file system of its own, and a function that changes its mount options."""
    (disk := tmp_path / "disk").mkdir()
    if (
        not shutil.which("mount")
        or subprocess.run(["mount", "-t", "tmpfs", "tmpfs", disk], capture_output=True).returncode
    ):
        pytest.skip("needs the right to mount a tmpfs")
    yield disk, lambda options: subprocess.run(["mount", "-o", f"remount,{options}", disk], check=True)
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_disk_that_is_too_small_full_or_read_only(small_disk, assert_same_as_one_worker):
    disk, remount = small_disk
    arguments = "run", SELKOV, "--out", disk / "out", "--set", "model.block=500", "--no-report"
    remount("size=5m")
    assert "The series need 17 MiB" in command(*arguments, status=2)
    remount("size=19m")
    assert "No space left" in command(*arguments, status=1)
    first = (disk / "out/store.zarr/predicted/series/c.0.0").stat().st_mtime_ns
    remount("size=50m,ro")
    assert "Read-only file system" in command(*arguments, status=1)
    remount("rw")
    command(*arguments)
    assert_same_as_one_worker(disk / "out")
    assert (disk / "out/store.zarr/predicted/series/c.0.0").stat().st_mtime_ns == first


def test_a_read_only_install_with_no_home_still_runs(small_disk, tmp_path):
    disk, remount = small_disk
    shutil.copytree(ROOT / "hpcluq", disk / "hpcluq", ignore=shutil.ignore_patterns("__pycache__"))
    remount("ro")
    environment = {"PYTHONPATH": str(disk), "HOME": str(disk), "PATH": os.environ["PATH"]}
    assert "95% interval" in command("run", SELKOV, "--no-report", cwd=tmp_path, env=environment)


def test_an_output_folder_that_cannot_be_made(write):
    assert "Can't write to" in command("run", SELKOV, "--out", write("file", "") / "out", status=1)


def test_check_tries_a_member_and_stores_nothing(slow):
    slow.write(members=1000, seconds=0.3)
    said = command("check", slow.file, cwd=slow.folder)
    assert 1 <= len(slow.calls()) <= 2
    assert "min of one core to simulate 1,000" in said
    assert not (slow.folder / "results").exists()
    assert "trial member failed: ValueError" in command(
        "check", slow.file, "--set", "model.constants.seconds=-1", status=1
    )


@needs_mpi
def test_a_member_that_kills_its_rank_is_named_and_passed(write, slow):
    write("m.py", "import os\ndef f(t, k):\n    if k == 3: os.abort()\n    return k * t")
    write("k.csv", "k\n1\n2\n3\n4\n5\n6")
    model = 'model = { kind = "function", function = "m.py:f", times = [1], block = 2 }'
    study = write("crash.toml", f'{model}\npredicted.table = "k.csv"')
    arguments = "run", study, "--out", slow.out, "--no-report", "--cluster", "mpi"
    assert slow.start(*arguments, launcher=(MPIEXEC, "-n", "2")).wait(200) != 0
    again = slow.start(*arguments, launcher=(MPIEXEC, "-n", "2"))
    assert "these predicted members: 2 to 3" in again.communicate(timeout=200)[0]
    (failure,) = slow.status()["failures"]
    assert (again.returncode, slow.done(), failure["member"]) == (0, 5, 2)
    assert "crashed its process" in failure["reason"]
