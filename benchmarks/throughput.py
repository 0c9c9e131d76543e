"""What the driver costs: trivial members beside libEnsemble, two workers beside one, and the time for each task."""

import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir
from pathlib import Path

import common  # isort: skip
import numpy as np
import xarray  # noqa: F401

import hpcluq
import hpcluq.cluster.local
import hpcluq.study.api

MEMBERS = 10_000
MODELS = """
import time

def trivial(times, k):
    return k * times

def busy(times, k):
    return sum(i * k for i in range(2_000_000)) * times
"""


def study(function, members, **model):
    return {
        "model": {"kind": "function", "function": f"models.py:{function}", "times": [1.0], **model},
        "parameters": {"k": {"distribution": "uniform", "low": 0, "high": 1}},
        "predicted": {"members": members},
    }


def ours(settings, **options):
    """Wall seconds from the call to the opened store, with the workers' start and end, and the driver's CPU seconds."""
    out = tempfile.mkdtemp(dir=".")  # Nothing is deleted until the end: that slows the file system's next creations.
    began, cpu = time.perf_counter(), time.process_time()
    status = hpcluq.run(settings, out, **options)["predicted"].status
    cost = time.perf_counter() - began, time.process_time() - cpu
    assert (status == 1).all()
    return cost


def trivial(k):
    return k * np.ones(1)


def process_pool():
    with ProcessPoolExecutor(2) as pool:
        return list(pool.map(trivial, range(MEMBERS)))


def libensemble(simulate, members):
    """Its fastest set-up: sampled beforehand, forked local workers, no logs, and saved only at the end."""
    from libensemble.alloc_funcs.give_pregenerated_work import give_pregenerated_sim_work
    from libensemble.libE import libE

    history = np.zeros(members, [("k", float), ("sim_id", int), ("sim_started", bool)])
    history["k"], history["sim_id"] = np.random.default_rng(0).random(members), range(members)

    def member(rows):
        return np.array([(simulate(rows["k"][0])[0],)], [("y", float)])

    specs = {"sim_f": member, "in": ["k"], "out": [("y", float)]}
    options = {"comms": "local", "nworkers": 2, "disable_log_files": True}
    allocate = {"alloc_f": give_pregenerated_sim_work}
    np.save("history.npy", libE(specs, {}, {"sim_max": members}, {}, allocate, options, history)[0])


def main():
    Path("models.py").write_text(MODELS)
    rates = {"A bare process pool, storing nothing": common.best_time(process_pool, 3)[0]}
    if common.installed("libensemble"):
        rates["libEnsemble"] = common.best_time(lambda: libensemble(trivial, MEMBERS), 3)[0]
    rates["hpcluq.run, the first call: its workers import"] = ours(study("trivial", MEMBERS), workers=2)[0]
    rates["hpcluq.run"] = min(ours(study("trivial", MEMBERS), workers=2)[0] for _ in range(4))
    rows = [
        [name, f"{MEMBERS / seconds:,.0f}", f"{seconds / rates['hpcluq.run']:.1f}"] for name, seconds in rates.items()
    ]
    common.show(["10,000 trivial members, two workers", "Members a second", "Time, over hpcluq's"], rows)

    one, two = (ours(study("busy", 600), workers=count)[0] for count in (1, 2))
    print(f"Compute-bound: {one:.1f} s on one worker, {two:.1f} s on two: {one / two:.2f} times as fast.")
    few, many = (ours(study("trivial", count, block=1), workers=2)[1] for count in (500, 3500))
    print(f"The driver, with its scheduler, spends {(many - few) / 3:.2f} ms of CPU on a task.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        main()
