"""Trivial external members beside EasyVVUQ and libEnsemble, and reading fort.61 beside pandas."""

import itertools
import os
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir
from pathlib import Path

import common  # isort: skip
import numpy as np
import pandas as pd
from throughput import libensemble, ours

from hpcluq.models.adcirc.fort61 import read_fort61

MEMBERS = 2000
SCRIPT = "read k < input.txt\nprintf 't,y\\n0,%s\\n' $k > output.csv\n"
STUDY = {
    "model": {
        "kind": "external",
        "script": "run.sh",
        "inputs": {"input.txt": "input.j2"},
        "output": {"file": "output.csv", "time": "t", "columns": ["y"]},
    },
    "parameters": {"k": {"distribution": "uniform", "low": 0, "high": 1}},
    "predicted": {"members": MEMBERS},
}
runs = itertools.count()


def by_hand(k):
    """The least that a member needs: a folder, an input, the command, and its number read back."""
    (folder := Path(f"run-{os.getpid()}-{next(runs)}")).mkdir()
    (folder / "input.txt").write_text(f"{k}\n")
    subprocess.run(["sh", "../run.sh"], cwd=folder, check=True)
    return [float((folder / "output.csv").read_text().split(",")[-1])]


def thread_pool():
    with ThreadPoolExecutor(2) as pool:
        return [*pool.map(by_hand, range(MEMBERS))]


def easyvvuq():
    import chaospy
    import easyvvuq as uq
    from easyvvuq import actions

    steps = actions.Actions(
        actions.CreateRunDirectory(str(Path.cwd()), flatten=True),
        actions.Encode(uq.encoders.JinjaEncoder("input.j2", "input.txt")),
        actions.ExecuteLocal(f"sh {Path('run.sh').absolute()}"),
        actions.Decode(uq.decoders.SimpleCSV("output.csv", ["y"])),
    )
    campaign = uq.Campaign(f"campaign{next(runs)}", {"k": {"type": "float", "default": 0}}, steps)
    campaign.set_sampler(uq.sampling.RandomSampler({"k": chaospy.Uniform(0, 1)}))
    with ThreadPoolExecutor(2) as pool:
        campaign.execute(MEMBERS, pool).collate()
    assert len(campaign.get_collation_result()) == MEMBERS


def members():
    Path("run.sh").write_text(SCRIPT)
    Path("input.j2").write_text("{{ k }}\n")
    tools = {"hpcluq": lambda: ours(STUDY, workers=2), "A bare thread pool, storing nothing": thread_pool}
    if common.installed("easyvvuq"):
        tools["EasyVVUQ"] = easyvvuq
    if common.installed("libensemble"):
        tools["libEnsemble, calling subprocess"] = lambda: libensemble(by_hand, MEMBERS)
    # They take turns, as the file system's speed drifts.
    rounds = [[common.best_time(tool, 1)[0] for tool in tools.values()] for _ in range(7)]
    seconds = dict(zip(tools, np.median(rounds, axis=0), strict=True))
    rows = [[name, f"{MEMBERS / one:,.0f}", f"{one / seconds['hpcluq']:.2f}"] for name, one in seconds.items()]
    common.show(["2,000 trivial programs, two workers", "Members a second", "Time, over hpcluq's"], rows)


def stations():
    """A month of one-minute records for 100 stations."""
    values, path = np.random.default_rng(0).normal(size=100), Path("fort.61")
    record = "".join(
        f"{i:10}    {value:17.10E}\n".replace("E+", "E+0").replace("E-", "E-0") for i, value in enumerate(values, 1)
    )
    path.write_text(
        "title\n43200 100 60 5 1\n" + "".join(f"{60.0 * k:22.10E}{5 * k:15}\n{record}" for k in range(1, 43201))
    )
    mine = common.best_time(lambda: read_fort61(path))[0]
    theirs = common.best_time(lambda: pd.read_csv(path, sep=r"\s+", skiprows=2, header=None, dtype=float))[0]
    print(f"fort.61: {mine:.2f} s, against {theirs:.2f} s for pandas.read_csv: {theirs / mine:.1f} times as fast.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as top, chdir(top):
        members()
        stations()
