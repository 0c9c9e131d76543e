"""Kill drivers and workers at random moments of every stage, and check that nothing is lost, repeated or changed.

Usage: python tests/soak.py [KILLS [SEED]]
"""

import json
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

from hpcluq.store.store import Store

KILLS_A_STUDY = 5
MODEL = """
import time
import numpy as np

def model(times, c, omega0):
    with open("calls", "a") as log:
        print(c, file=log)
    time.sleep(0.0005)
    return 3 * np.exp(-c * times) * np.cos(omega0 * times)
"""
STUDY = """
model = { kind = "function", function = "model.py:model", times = { start = 1, stop = 6, count = 2000 }, block = 100 }
parameters.c = { distribution = "uniform", low = 0.1, high = 0.5 }
parameters.omega0 = { distribution = "uniform", low = 0.5, high = 1.0 }
predicted = { members = 2500 }
observed = { members = 600, noise = 0.1 }
dynamics = { clusters = 2 }
inversion = {}
"""


def start(folder):
    folder.mkdir(exist_ok=True)
    (folder / "model.py").write_text(MODEL)
    (folder / "study.toml").write_text(STUDY)
    command = [sys.executable, "-m", "hpcluq", "run", "study.toml", "--out", ".", "--workers", "2", "--no-report"]
    with (folder / "log").open("a") as log:
        return psutil.Popen(command, cwd=folder, stdout=log, stderr=subprocess.STDOUT)


def workers_of(driver):
    return [worker for server in driver.children() for worker in server.children()]


def completed(store):
    """Every complete block's record, as (stage, block): its chunks' sizes, times and checksums."""
    found = {}
    for name in store.attributes.get("stages", []):
        for index, rows in enumerate(store[name].blocks):
            if record := store[name].completed(index, rows):
                found[name, index] = record["chunks"]
        if not store[name].blocks and store[name].is_complete():
            found[name, "whole"] = store[name].records.read("variables")["chunks"]
    return found


def calls(folder):
    return (folder / "calls").read_text().split() if (folder / "calls").exists() else []


def kill_during(driver, store, stages, stage, rng):
    """Returns the victim and the stage that it died in, or None if the run ended first."""
    before = stages[: stages.index(stage)]
    with suppress(psutil.Error, IndexError):
        while driver.poll() is None and not (
            workers_of(driver) and all(store[name].is_complete() for name in before[-1:])
        ):
            time.sleep(0.002)
        time.sleep(rng.uniform(0, 1.5) if stage == "predicted" else rng.choice([0.02, 0.3]) * rng.random())
        family, (victim, process) = (
            driver.children(recursive=True),
            rng.choice([("driver", driver), ("worker", rng.choice(workers_of(driver)))]),
        )
        process.kill()
        if victim == "driver":
            driver.wait()
            deadline = time.monotonic() + 10
            while any(map(alive, family)):
                assert time.monotonic() < deadline, "workers outlived their driver"
                time.sleep(0.02)
        return victim, next((name for name in stages if not store[name].is_complete()), "after")
    return None


def alive(process):
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def disturb(folder, truth, kills, rng):
    """One study from start to end, with up to `kills` kills. Returns them."""
    store, stages = Store(folder), json.loads(truth.attrs["stages"])
    driver, made, checkpoints = start(folder), [], []
    for stage in sorted(rng.sample(stages, kills), key=stages.index):
        if kill := kill_during(driver, store, stages, stage, rng):
            made.append(kill)
            checkpoints.append((completed(store), len(calls(folder))))
            driver = start(folder) if kill[0] == "driver" else driver
    assert driver.wait(120) == 0, (folder / "log").read_text()

    tree, final, called = store.tree(), completed(store), calls(folder)
    for name in "predicted", "observed":
        np.testing.assert_array_equal(tree[name].series, truth[name].series)
    np.testing.assert_allclose(tree["inversion"].weight, truth["inversion"].weight, rtol=1e-9)
    for blocks, count in checkpoints:
        later = set(map(float, called[count:]))
        for (name, index), chunks in blocks.items():
            assert final[name, index] == chunks, f"{name} block {index} was written again"
            if name in ("predicted", "observed"):
                own = tree[name].parameters[store[name].blocks[index], 0].to_numpy()
                assert later.isdisjoint(own), f"{name} block {index} was computed again"
    return made


def soak(folder, kills, seed):
    rng, made = random.Random(seed), []
    assert start(folder / "calm").wait(300) == 0, (folder / "calm/log").read_text()
    truth = Store(folder / "calm").tree().load()
    while len(made) < kills:
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            made += disturb(Path(scratch), truth, min(KILLS_A_STUDY, kills - len(made)), rng)
    return made


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as top:
        kills, seed = [*map(int, sys.argv[1:]), *(100, 0)[len(sys.argv) - 1 :]]
        victims, moments = zip(*soak(Path(top), kills, seed), strict=True)
    print(f"Every study resumed to the undisturbed result after {len(victims)} kills.")
    print(dict(Counter(victims)), dict(Counter(moments)), sep="\n")
