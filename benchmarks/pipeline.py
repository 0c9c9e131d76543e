"""The whole Sel'kov command, beside the same study done by LUQ, or else by the SciPy calls that it makes."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import common  # isort: skip
import baseline
import numpy as np
from scipy.integrate import solve_ivp

from hpcluq.models.ode.systems import selkov

COMMAND = Path(sys.executable).with_name("hpcluq")


def peer():
    """Simulation to ratios, with imports left out."""
    rng, times = np.random.default_rng(0), np.linspace(2, 6.5, 451)
    low, high = np.array([[0.01, 0.05], [0.124, 1.5]])
    parameters = low + (high - low) * np.vstack([rng.random((3000, 2)), rng.beta(2, 2, (500, 2))])
    series = np.array([solve_ivp(selkov, (0, 6.5), [1, 1], t_eval=times, args=tuple(p)).y[0] for p in parameters])
    series[3000:] += rng.normal(0, 0.0125, series[3000:].shape)
    if baseline.NAME != "LUQ":  # The filter is nine tenths of LUQ's time.
        baseline.filter_series(times, series, points=20, tolerance=0.05, knots=(3, 12))
        return
    with common.quiet():
        learn = baseline.luq(series[:3000], series[3000:], times)
        learn.filter_data(0, len(times) - 1, 20, 0.05, 3, 12)
        learn.dynamics(cluster_method="kmeans", kwargs={"n_clusters": 3, "n_init": 10})
        learn.learn_qois_and_transform(num_qoi=2)
        learn.generate_kdes()
        learn.compute_r()


def command(*arguments, **environment):
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        subprocess.run([COMMAND, *arguments], cwd=folder, env=os.environ | environment, check=True, capture_output=True)
        return time.perf_counter() - began


def main():
    study = "run", common.ROOT / "configs/selkov.toml", "--no-report"
    with tempfile.TemporaryDirectory() as cache:
        cold = command(*study, NUMBA_CACHE_DIR=cache)
        warm = np.median([command(*study, NUMBA_CACHE_DIR=cache) for _ in range(7)])
    theirs = common.best_time(peer, 1)[0]
    rows = [
        [baseline.NAME, f"{theirs:.1f}", 1],
        ["hpcluq, compile cache warm (median of 7)", f"{warm:.2f}", f"{theirs / warm:.0f}"],
        ["hpcluq, first run", f"{cold:.1f}", f"{theirs / cold:.0f}"],
        ["hpcluq --help", f"{np.median([command('--help') for _ in range(7)]):.2f}", ""],
    ]
    common.show(["Sel'kov study", "Seconds", "Speed-up"], rows)


if __name__ == "__main__":
    main()
