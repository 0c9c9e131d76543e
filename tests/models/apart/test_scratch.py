import multiprocessing
import os
import time

import numpy as np
import psutil
import pytest
from running import until

HEADER = """
import os, subprocess, tempfile, time, netCDF4
from pathlib import Path
HERE = Path(__file__).parent
def sh(command): return subprocess.run(command, shell=True, capture_output=True, text=True).stdout
def f(times, k):
    with open(HERE / "calls", "a") as log:
        print(k, file=log)
"""
SHARING = {
    "python writes": "Path('in.txt').write_text(str(k)); answer = sh('sleep 0.02; cat in.txt')",
    "by its full path": "(HERE / 'in.txt').write_text(str(k)); time.sleep(0.02); answer = open('in.txt').read()",
    "a program writes": "sh(f'echo {k} > out.txt; sleep 0.02'); answer = Path('out.txt').read_text()",
    "only programs": "answer = sh(f'echo {k} > out.txt; sleep 0.02; cat out.txt')",
    "a library": "with netCDF4.Dataset('work.nc', 'w', format='NETCDF3_CLASSIC') as file: file.level = k\n"
    "    time.sleep(0.02)\n"
    "    with netCDF4.Dataset('work.nc') as file: answer = file.level",
    "both write": "Path('in.txt').write_text(str(k)); os.system('cp in.txt out.txt; sleep 0.02')\n"
    "    answer = Path('out.txt').read_text(); os.remove('out.txt')",
    "in either order": "names = sorted(['a.txt', 'b.txt'], reverse=bool(k % 2))\n"
    "    for name in names: Path(name).write_text(str(k)); time.sleep(0.01)\n"
    "    answer = sum(float(Path(name).read_text()) for name in names) / 2",
}


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def source(body):
    return f"{HEADER}    {body}\n    return float(answer) + times"


def in_processes(model, count, members):
    """Each process runs every `count`th member. Returns all the members' first values."""
    context = multiprocessing.get_context("fork")
    values = context.Array("d", members)

    def work(first):
        levels = np.arange(members, dtype=float)[first::count, None]
        values[first::count] = model.runner(["k"])(levels).series[:, 0, 0]

    processes = [context.Process(target=work, args=[first], daemon=True) for first in range(count)]
    for process in processes:
        process.start()
    for process in processes:
        process.join(60)
    return list(values)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("habit", SHARING)
def test_members_that_share_a_file_take_turns(model_of, tmp_path, habit):
    assert in_processes(model_of(source(SHARING[habit])), 3, 12) == list(range(12))
    run_again = len((tmp_path / "calls").read_text().split()) - 12
    assert run_again <= (0 if habit in ("python writes", "by its full path", "both write") else 6)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_members_with_files_of_their_own_run_side_by_side_and_once(model_of, tmp_path):
    body = """with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile(), open(os.devnull, "w"):
        Path(folder, "in.txt").write_text(str(k))
        sh(f"cp {folder}/in.txt {folder}/out.txt; touch began-{k}; echo {k} >> log.txt")
        answer = Path(folder, "out.txt").read_text()
        while len(list(HERE.glob("began-*"))) < 2:
            time.sleep(0.01)"""
    assert in_processes(model_of(source(body)), 2, 4) == [0, 1, 2, 3]
    assert len((tmp_path / "calls").read_text().split()) == 4


def test_a_member_whose_program_fails_does_not_read_anothers_output(model_of, capsys):
    body = "sh(f'[ {k} = 3.0 ] || echo {k} > out.txt'); answer = Path('out.txt').read_text()"
    batch = model_of(source(body)).runner(["k"])(np.arange(5.0)[:, None])
    assert batch.failures == {3: "its program did not write out.txt, so it would have read another member's"}
    assert capsys.readouterr().err.count("Members take turns") == 1


def test_data_and_caches_are_not_taken_for_scratch_files(model_of, write, capsys):
    os.utime(write("data.txt", "10"), (time.time() - 0.5,) * 2)
    body = """sh('[ -e mesh.txt ] || echo 5 > mesh.txt')
    answer = k + int(Path('data.txt').read_text()) + int(Path('mesh.txt').read_text())"""
    batch = model_of(source(body)).runner(["k"])(np.arange(5.0)[:, None])
    assert batch.series[:, 0, 0].tolist() == [15, 16, 17, 18, 19]
    assert capsys.readouterr().err == ""


def test_a_program_left_in_the_background_ends_with_its_member(model_of):
    model = model_of(source("answer = sh('sleep 100 >/dev/null 2>&1 & echo $!; sleep 0.05')"))
    pid = int(model.runner(["k"])(np.ones((1, 1))).series[0, 0, 0])

    def has_ended():
        try:
            return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    until(has_ended)


def test_a_member_that_changes_folder_does_not_move_the_next(model_of, tmp_path):
    model = model_of(source("os.mkdir(f'run-{k}'); os.chdir(f'run-{k}'); answer = k"))
    model.runner(["k"])(np.arange(3.0)[:, None])
    assert len(list(tmp_path.glob("run-*"))) == 3
