"""The control cost on one core beside the MOCU paper's method, a whole campaign, and the GPU if there is one."""

import math
import tempfile
import tomllib
from contextlib import chdir
from functools import partial

import common  # isort: skip
import numba
import numpy as np
from numba import cuda

import hpcluq

REFERENCE = np.load(common.ROOT / "tests/data/kuramoto_reference.npz")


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


def baseline_on_gpu(n):
    @cuda.jit
    def each(omega, couplings, out):
        if (sample := cuda.grid(1)) < len(out):
            out[sample] = bisect(omega, couplings[sample], cuda.local.array((4, n), np.float64))

    return lambda omega, couplings: each[-(-len(couplings) // 64), 64](omega, couplings, np.empty(len(couplings)))


def costs():
    rows = []
    for name in "n5", "n9":
        omega, control, lower, upper = (
            REFERENCE[f"{name}_{key}"] for key in ("frequencies", "control_frequency", "lower", "upper")
        )
        unit = np.triu(np.random.default_rng(7).random((200_000, *lower.shape)), 1)
        couplings, everyone = lower + (unit + unit.mT) * (upper - lower), np.append(omega, control)
        ours = partial(hpcluq.control_cost, omega, control_frequency=float(control))
        theirs, values = common.best_time(partial(baseline_on_cpu, everyone, couplings[:20]), 3)
        np.testing.assert_allclose(ours(couplings[:20], criterion="horizon"), values, atol=5e-4)
        rows.append([f"{len(omega)}", f"{theirs / 20 * 1e6:,.0f}"])
        for criterion, count in ("locked", 20_000), ("horizon", 4000):
            seconds = common.best_time(partial(ours, couplings[:count], criterion=criterion), 3)[0] / count
            rows[-1] += [f"{seconds * 1e6:.1f}", f"{theirs / 20 / seconds:,.0f}"]
        if cuda.is_available():
            mine = common.best_time(partial(ours, couplings, criterion="horizon", device="cuda"), 3)[0]
            other = common.best_time(partial(baseline_on_gpu(len(everyone)), everyone, couplings), 2)[0]
            print(f"GPU, {len(omega)} oscillators: {mine * 5:.2f} µs a sample, {other / mine:.1f} times as fast.")
    common.show(["Oscillators", "Baseline, µs a sample", "locked", "Speed-up", "horizon", "Speed-up"], rows)


def campaign():
    """As a lab would: a whole run after each outcome, until no experiment can help."""
    section = tomllib.loads((common.ROOT / "configs/kuramoto9.toml").read_text())["design"] | {"campaign": None}
    rng, outcomes = np.random.default_rng(0), {}
    with tempfile.TemporaryDirectory() as out, chdir(common.ROOT / "configs"):
        while chosen := hpcluq.run({"design": section | {"outcomes": outcomes}}, out)["design"].attrs[
            "next_experiment"
        ]:
            outcomes[chosen] = bool(rng.random() < 0.5)
    return len(outcomes)


if __name__ == "__main__":
    costs()
    total, count = common.best_time(campaign, 1)
    print(f"A re-ranked campaign of {count} experiments on nine oscillators, 20,000 samples: {total:.1f} s.")
