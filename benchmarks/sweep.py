"""Every kind of study, small and large, through the command and through Python. Seconds, with a warm compile cache.

Usage: python benchmarks/sweep.py [words in the names of the studies to time]
"""

import json
import re
import runpy
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import common  # isort: skip
import numpy as np
import pandas as pd
from accuracy import oscillator

import hpcluq
from hpcluq.study.load import load_study

CONFIGS = common.ROOT / "configs"
FUNCTION = "import numpy as np\ndef f(t, c, omega0):\n    return np.exp(-c * t) * np.cos(omega0 * t)"


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {toml(one)}" for key, one in value.items()) + "}"
    return json.dumps(value)


def inputs():
    rng, times = np.random.default_rng(9), np.linspace(1, 6, 400)
    Path("f.py").write_text(FUNCTION)
    for count in 50, 5000:
        series = oscillator(times, rng.uniform(0.2, 0.6, (count, 1)), rng.uniform(0.6, 0.9, (count, 1)))
        table = pd.DataFrame((series + rng.normal(0, 0.1, series.shape)).T, pd.Index(times, name="time")).round(4)
        table.add_prefix("s").to_csv(f"wide{count}.csv")
        table.add_prefix("s").to_csv(f"comma{count}.csv", sep=";", decimal=",")
        table.add_prefix("s").reset_index().melt("time", var_name="series").to_csv(f"long{count}.csv", index=False)
    make = runpy.run_path(CONFIGS / "gyre.make.py")
    for rows in 6, 16:
        np.save(f"movie{rows}.npy", make["movie"](make["gyre"](0.13, 0.2, 0.1), rng, rows))


def network(n):
    rng = np.random.default_rng(n)
    omega = rng.normal(0, 2, n)
    gap = np.abs(omega - omega[:, None]) / 2 * np.minimum(1, 4 / n)
    return {"frequencies": omega.tolist(), "lower": (0.1 * gap + 0.02).tolist(), "upper": (0.3 * gap + 0.4).tolist()}


def cases():
    """Name, study, and the small and the large overrides."""
    here = Path.cwd()
    members = [{"predicted.members": count} for count in (700, 70_000)]
    model = {"kind": "function", "function": f"{here}/f.py:f", "times": {"start": 1, "stop": 6, "count": 300}}
    yield "Own ODE, ratio: 700, 70,000 members", "predator_prey", members
    yield "The same by likelihood", "predator_prey", [one | {"inversion.method": "likelihood"} for one in members]
    yield "The same, clusters automatic", "predator_prey", [one | {"dynamics.clusters": "auto"} for one in members]
    yield "Stiff solver: 700, 7,000", "selkov", [{"model.solver": "stiff", "predicted.members": n} for n in (700, 7000)]
    yield "Python function: 700, 70,000", "oscillator", [one | {"model": model} for one in members]
    yield "External program: 300, 3,000", "decay", [{"predicted.members": count} for count in (300, 3000)]
    for form, name in (
        ("wide", "Wide CSV: 50, 5,000 observed series"),
        ("comma", "With decimal commas"),
        ("long", "As a long table"),
    ):
        yield name, "oscillator", [{"observed": {"file": f"{here}/{form}{count}.csv"}} for count in (50, 5000)]
    yield "MOCU, locked: 4, 16 oscillators", "kuramoto5", [{"design": network(n)} for n in (4, 16)]
    yield "MOCU, horizon: 4, 8", "kuramoto5", [{"design": network(n) | {"criterion": "horizon"}} for n in (4, 8)]
    yield "Transfer: 12 by 6, 32 by 16", "gyre", [{"transfer.file": f"{here}/movie{rows}.npy"} for rows in (6, 16)]


def through_command(*arguments):
    line = [sys.executable, "-m", "hpcluq", *map(str, arguments)]
    return common.best_time(lambda: subprocess.run(line, check=True, capture_output=True), 1)[0]


def measure(file, settings):
    overrides, out = [f"{key}={toml(value)}" for key, value in settings.items()], tempfile.mkdtemp(dir=".")
    with common.quiet():
        python = common.best_time(lambda: hpcluq.run(load_study(file, overrides), tempfile.mkdtemp(dir=".")), 1)[0]
    run = through_command("run", file, "--out", out, "--no-report", *(f"--set={one}" for one in overrides))
    return run, python, through_command("report", out), through_command("export", out)


def main():
    inputs()
    with common.quiet():
        hpcluq.run(CONFIGS / "oscillator.toml", "warm")
    rows = []
    for name, study, sizes in cases():
        if not re.search("|".join(sys.argv[1:]), name):
            continue
        small, large = (measure(CONFIGS / f"{study}.toml", settings) for settings in sizes)
        rows.append([name, *(f"{a:.1f}, {b:.1f}" for a, b in zip(small, large, strict=True))])
    common.show(["Study: small, large", "`run`", "`hpcluq.run`", "`report`", "`export`"], rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as top, chdir(top):
        main()
