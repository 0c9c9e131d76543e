"""Experimental design on Kuramoto networks.

    python benchmarks/kuramoto.py [costs] [campaign] [ranking] [gpu]

`costs` times the control cost on one core beside the MOCU paper's method, and `gpu` does so on a GPU, where it also
checks the answers. `campaign` is a lab's loop. `ranking` is the whole command on large networks.
"""

import json
import math
import os
import resource
import subprocess
import sys
import tempfile
import tomllib
from contextlib import chdir
from functools import partial
from itertools import product
from pathlib import Path

import common  # isort: skip
import numba
import numpy as np
from numba import cuda

import hpcluq

REFERENCE = np.load(common.ROOT / "tests/data/kuramoto_reference.npz")
AGREEMENT = 5e-4  # The baseline's bisection leaves 1.2e-4, and float32 about as much.


@numba.njit
def bisect(omega, a, work):
    """The paper's method: scalar float64 RK4, a sine for each ordered pair, and 15 bisections. The control is last."""
    n, low, high = len(omega), 0.0, 4.0
    theta, stage, rate, step = work[0], work[1], work[2], work[3]
    for _ in range(15):
        c, least, most = (low + high) / 2, math.inf, -math.inf
        for i in range(n):
            theta[i] = stage[i] = 0.0
        for k in range(800):
            for s in range(4):
                for i in range(n):
                    rate[i] = omega[i]
                    for j in range(n):
                        if i != j:
                            rate[i] += (c if max(i, j) == n - 1 else a[i, j]) * math.sin(stage[j] - stage[i])
                for i in range(n):
                    step[i] = (step[i] if s else 0.0) + rate[i] * (2.0 if 0 < s < 3 else 1.0) / 960
                    stage[i] = theta[i] + (rate[i] / (160 if s == 2 else 320) if s < 3 else step[i])
            for i in range(n):
                theta[i] = stage[i]
                if k > 400:
                    least, most = min(least, step[i]), max(most, step[i])
        low, high = (low, c) if most - least <= 1e-3 else (c, high)
    return high


def baseline_on_cpu(omega, couplings):
    return np.array([bisect(omega, a, np.empty((4, len(omega)))) for a in couplings])


def baseline_kernel(n):
    @cuda.jit
    def each(omega, couplings, out):
        sample = cuda.grid(1)
        if sample < len(out):
            out[sample] = bisect(omega, couplings[sample], cuda.local.array((4, n), np.float64))

    return each


def baseline_on_gpu(kernel, omega, couplings):
    out = np.empty(len(couplings))
    kernel[math.ceil(len(out) / 64), 64](omega, couplings, out)
    return out


def paper_systems(samples):
    """For the five and the nine: all frequencies, with the control's last; sampled couplings; and our cost of them."""
    for name in "n5", "n9":
        omega, control, lower, upper = (
            REFERENCE[f"{name}_{key}"] for key in ("frequencies", "control_frequency", "lower", "upper")
        )
        couplings = lower + symmetric(np.random.default_rng(7).random((samples, *lower.shape))) * (upper - lower)
        yield (
            np.append(omega, control),
            couplings,
            partial(hpcluq.control_cost, omega, control_frequency=float(control)),
        )


def symmetric(matrices):
    return np.triu(matrices, 1) + np.triu(matrices, 1).mT


def costs():
    rows = []
    for everyone, couplings, ours in paper_systems(20_000):
        theirs, values = common.best_time(partial(baseline_on_cpu, everyone, couplings[:20]), 3)
        np.testing.assert_allclose(ours(couplings[:20], criterion="horizon"), values, atol=AGREEMENT)
        rows.append([f"{len(everyone) - 1}", f"{theirs / 20 * 1e6:,.0f}"])
        for criterion, count in ("locked", 20_000), ("horizon", 4000):
            seconds = common.best_time(partial(ours, couplings[:count], criterion=criterion), 3)[0] / count
            rows[-1] += [f"{seconds * 1e6:.1f}", f"{theirs / 20 / seconds:,.0f}"]
    common.show(["Oscillators", "Baseline, µs a sample", "locked", "Speed-up", "horizon", "Speed-up"], rows)


def gpu(samples=200_000):
    if not cuda.is_available():
        print("No GPU was found. It needs an NVIDIA card and the `cuda` extra.")
        return
    rows = []
    for everyone, couplings, ours in paper_systems(samples):
        baseline = partial(baseline_on_gpu, baseline_kernel(len(everyone)), everyone, couplings)
        their_seconds, theirs = common.best_time(baseline, 2)
        seconds, values = common.best_time(partial(ours, couplings, criterion="horizon", device="cuda"), 2)
        np.testing.assert_allclose(values, theirs, atol=AGREEMENT)
        np.testing.assert_allclose(values, ours(couplings, criterion="horizon"), atol=AGREEMENT)
        times = [f"{total / samples * 1e6:.2f}" for total in (their_seconds, seconds)]
        rows.append([len(everyone) - 1, *times, f"{their_seconds / seconds:.1f}"])
    common.show(["Oscillators", "Baseline on the GPU, µs a sample", "horizon", "Speed-up"], rows)


def labs_loop():
    """As a lab would: a whole run after each outcome, until no experiment can help."""
    section = tomllib.loads((common.ROOT / "configs/kuramoto9.toml").read_text())["design"] | {"campaign": None}
    rng, outcomes = np.random.default_rng(0), {}
    with tempfile.TemporaryDirectory() as out, chdir(common.ROOT / "configs"):
        while chosen := hpcluq.run({"design": section | {"outcomes": outcomes}}, out)["design"].attrs[
            "next_experiment"
        ]:
            outcomes[chosen] = bool(rng.random() < 0.5)
    return len(outcomes)


def campaign():
    total, count = common.best_time(labs_loop, 1)
    print(f"A re-ranked campaign of {count} experiments on nine oscillators, 20,000 samples: {total:.1f} s.")


def network(kind, n):
    """The keys of `[design]`. An experiment is open if its threshold lies within its pair's bounds."""
    rng = np.random.default_rng(n)
    omega = rng.normal(0, 2, n)
    threshold = np.abs(omega - omega[:, None]) / 2
    if kind == "complete":
        lower = 0.4 * threshold / n + 0.02
        upper = 1.2 * threshold / n + 0.4
    elif kind == "ring":
        links = symmetric(np.eye(n, k=1) + np.eye(n, k=n - 1))
        lower = links * 0.5 * threshold
        upper = links * (1.5 * threshold + 0.1)
    else:  # Every experiment is open, and the bounds are so wide that the cost has many peaks.
        lower = threshold * symmetric(rng.uniform(0.3, 1.7, (n, n))) / n
        upper = 1.15 * threshold
    return {"frequencies": omega.tolist(), "lower": lower.tolist(), "upper": upper.tolist()}


def command_seconds(section, cache):
    """The CPU time of `hpcluq run`, with its report."""
    with tempfile.TemporaryDirectory() as folder:
        keys = [f"{key} = {json.dumps(value)}" for key, value in section.items()]
        Path(folder, "study.toml").write_text("\n".join(["[design]", *keys]))
        line = [sys.executable, "-m", "hpcluq", "run", "study.toml"]
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        subprocess.run(line, cwd=folder, env=os.environ | {"NUMBA_CACHE_DIR": cache}, check=True, capture_output=True)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def ranking():
    common.show(["Network", "Oscillators", "CPU seconds"], [])
    with tempfile.TemporaryDirectory() as cache:
        print(f"| complete, compiling | 30 | {command_seconds(network('complete', 30), cache):.1f} |", flush=True)
        for kind, n in product(("complete", "ring", "wide"), (30, 50)):
            print(f"| {kind} | {n} | {command_seconds(network(kind, n), cache):.1f} |", flush=True)


if __name__ == "__main__":
    for part in sys.argv[1:] or ["costs", "campaign", "ranking", "gpu"]:
        {"costs": costs, "campaign": campaign, "ranking": ranking, "gpu": gpu}[part]()
