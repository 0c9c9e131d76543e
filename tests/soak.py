"""Kill drivers and workers at random moments of every stage, and check that nothing is lost, repeated or changed.

Three studies take turns: the density ratio, rounds with an emulator, and the likelihood's sampler.

Usage: python tests/soak.py [KILLS [SEED]]
"""

import itertools
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil

from hpcluq.store.store import Store

KILLS_A_RUN = 10
PATIENCE = 900  # seconds, for a busy machine
ENSEMBLES = ("predicted", "observed", "rounds")
GROWING = ("emulator/rounds", "sampler")  # These groups are rewritten as their stages go on.
MODEL = """
import time
import numpy as np

def wave(times, c, omega0):
    return 3 * np.exp(-c * times) * np.cos(omega0 * times)

def slow(times, c, omega0):
    time.sleep(0.02)
    return wave(times, c, omega0)

def logged(times, c, omega0, seconds):
    with open("calls", "a") as log:
        print(c, file=log)
    time.sleep(seconds)
    return wave(times, c, omega0)
"""
PARAMETERS = """
parameters.c = { distribution = "uniform", low = 0.1, high = 0.5 }
parameters.omega0 = { distribution = "uniform", low = 0.5, high = 1.0 }
model.kind = "function"
"""
STUDIES = {
    "ratio": """
model.function = "model.py:logged"
model.constants.seconds = 0.0005
model.times = { start = 1, stop = 6, count = 2000 }
model.block = 100
predicted = { members = 2500 }
observed = { members = 600, noise = 0.1 }
dynamics = { clusters = 2 }
inversion = {}
""",
    "rounds": """
model.function = "model.py:logged"
model.constants.seconds = 0.3
model.times = { start = 1, stop = 6, count = 30 }
predicted = { members = 8, design = "sobol" }
observed = { members = 1, noise = 0.02 }
inversion = { budget = 16, batch = 4, discrepancy = "none" }
""",
    "sampler": """
model.function = "model.py:slow"
model.vectorised = true
model.times = { start = 1, stop = 6, count = 200 }
predicted = { members = 200 }
observed = { members = 1, noise = 0.05 }
inversion = {}
""",
}
# The sampler saves its swarm every few seconds, which is longer than it needs here.
SAVING_OFTEN = """
from hpcluq.cli import app
from hpcluq.inversion.likelihood import sampling
sampling.SAVE_SECONDS = 0.05
app()
"""
LONG_STAGES = ("predicted", "rounds", "likelihood")  # They get more of the kills.


def start(folder, study):
    folder.mkdir(exist_ok=True)
    (folder / "model.py").write_text(MODEL)
    (folder / "study.toml").write_text(PARAMETERS + STUDIES[study])
    program = ["-c", SAVING_OFTEN] if study == "sampler" else ["-m", "hpcluq"]
    command = [sys.executable, *program, "run", "study.toml", "--out", ".", "--workers", "2", "--no-report"]
    with (folder / "log").open("a") as log:
        return psutil.Popen(command, cwd=folder, stdout=log, stderr=subprocess.STDOUT)


def workers_of(driver):
    return [worker for server in driver.children() for worker in server.children()]


def alive(process):
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


@dataclass(frozen=True)
class Calm:
    """An undisturbed run: its variables, and for each stage the seconds from the last one's end to its own."""

    study: str
    variables: dict
    seconds: dict

    @classmethod
    def run(cls, folder, study):
        store = Store(folder)
        assert start(folder, study).wait(PATIENCE) == 0, (folder / "log").read_text()
        stages = [name for name in store.expected_stages() if name not in GROWING]
        ends = [max(path.stat().st_mtime for path in store[name].records.folder.iterdir()) for name in stages]
        begun = (store[stages[0]].path / "time/zarr.json").stat().st_mtime
        return cls(study, variables(store), dict(zip(stages, np.abs(np.diff([begun, *ends])), strict=True)))


def variables(store):
    return {
        (node.path.removeprefix("/"), name): variable.to_numpy()
        for node in store.tree().subtree
        for name, variable in node.to_dataset(inherit=False).variables.items()
    }


def completed(store):
    """Every complete block's record, as (stage, block): its chunks' sizes, times and checksums."""
    records = {}
    for name in set(store.attributes.get("stages", [])) - set(GROWING):
        for index, rows in enumerate(store[name].blocks):
            record = store[name].completed(index, rows)
            if record:
                records[name, index] = record["chunks"]
        whole = store[name].records.read("variables")
        if whole and store[name].attributes and not store[name].blocks:
            records[name, "whole"] = whole["chunks"]
    return records


def calls(folder):
    return (folder / "calls").read_text().split() if (folder / "calls").exists() else []


def current_stage(store, calm):
    if store["sampler"].attributes:
        return "sampler"
    if "rounds" in calm.seconds and store["observed"].is_complete() and not store["emulator/choice"].attributes:
        return "rounds"
    return next((name for name in calm.seconds if not store[name].is_complete()), "after")


def kill_during(driver, store, calm, stage, share, rng):
    """Wait for the stage, and up to this share of it. Returns the victim and its stage, or None if the run ended."""
    stages = list(calm.seconds)
    before = stages[: stages.index(stage)][-1:]

    def has_begun():
        with suppress(psutil.NoSuchProcess):  # One of the driver's helpers may end while they are listed.
            return workers_of(driver) and all(store[name].is_complete() for name in before)

    with suppress(psutil.Error, IndexError):
        while driver.poll() is None and not has_begun():
            time.sleep(0.01)
        time.sleep(rng.uniform(0, share * max(calm.seconds[stage], 0.05)))
        family = driver.children(recursive=True)
        victim, process = rng.choice([("driver", driver), ("worker", rng.choice(workers_of(driver)))])
        process.kill()
        if victim == "driver":
            driver.wait()
            deadline = time.monotonic() + 60
            while any(map(alive, family)):
                assert time.monotonic() < deadline, "workers outlived their driver"
                time.sleep(0.02)
        return victim, current_stage(store, calm)
    return None


def disturb(folder, calm, kills, rng):
    """One study from start to end, with up to `kills` kills. Returns them."""
    store = Store(folder)
    stages = list(calm.seconds)
    weights = [10 if name in LONG_STAGES else 1 for name in stages]
    targets = sorted(rng.choices(stages, weights, k=kills), key=stages.index)
    driver = start(folder, calm.study)
    made = []
    checkpoints = []
    for stage in targets:
        kill = kill_during(driver, store, calm, stage, 1 / targets.count(stage), rng)
        if kill:
            made.append(kill)
            checkpoints.append((completed(store), len(calls(folder))))
        if kill and kill[0] == "driver":
            driver = start(folder, calm.study)
    assert driver.wait(PATIENCE) == 0, (folder / "log").read_text()
    check_results(variables(store), calm.variables)
    check_nothing_repeated(store, checkpoints)
    return made


def check_results(results, truth):
    assert results.keys() == truth.keys()
    for key, values in results.items():
        if key[0] in ENSEMBLES or values.dtype.kind != "f":
            np.testing.assert_array_equal(values, truth[key], str(key))
        else:
            np.testing.assert_allclose(values, truth[key], rtol=1e-9, atol=1e-12, err_msg=str(key))


def check_nothing_repeated(store, checkpoints):
    final = completed(store)
    called = calls(store.folder)
    for blocks, count in checkpoints:
        later = set(map(float, called[count:]))
        for (name, index), chunks in blocks.items():
            assert final[name, index] == chunks, f"{name} block {index} was written again"
            if name in ENSEMBLES:
                own = store[name].read("parameters", store[name].blocks[index])[:, 0]
                assert later.isdisjoint(own), f"{name} block {index} was computed again"


def soak(folder, kills, seed, studies=("rounds", "sampler", "ratio"), kills_a_run=KILLS_A_RUN):
    """Returns each kill's victim and stage."""
    rng = random.Random(seed)
    calm_runs = {}
    made = []
    turns = itertools.cycle(studies)
    while len(made) < kills:
        study = next(turns)
        if study not in calm_runs:
            calm_runs[study] = Calm.run(folder / study, study)
        scratch = Path(tempfile.mkdtemp(dir=folder))
        latest = disturb(scratch, calm_runs[study], min(kills_a_run, kills - len(made)), rng)
        made += latest
        print(f"{len(made)} kills; {study}: {latest}", flush=True)
    return made


if __name__ == "__main__":
    kill_count = int(sys.argv[1]) if len(sys.argv) > 1 else 100
    seed = int(sys.argv[2]) if len(sys.argv) > 2 else 0
    with tempfile.TemporaryDirectory() as top:
        victims, moments = zip(*soak(Path(top), kill_count, seed), strict=True)
    print(f"Every study resumed to the undisturbed result after {len(victims)} kills.")
    print(dict(Counter(victims)), dict(Counter(moments)), sep="\n")
