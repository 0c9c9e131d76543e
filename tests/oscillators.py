"""Recorded oscillators, which the tests of both methods invert."""

from concurrent.futures import ThreadPoolExecutor

import conftest
import numpy as np
from conftest import oscillator_exact

TIMES = np.linspace(1, 6, 201)


def run(study, out):
    """On two plain threads, which start far sooner than a cluster does."""
    with ThreadPoolExecutor(2) as threads:
        return conftest.run(study, out, client=threads)


def from_files(folder, values, predicted, observed, times=TIMES, observed_times=None, **sections):
    np.savez(
        folder / "predicted.npz",
        time=times,
        series=predicted,
        parameters=np.transpose([*values.values()]),
        parameter=[*values],
    )
    np.savez(folder / "observed.npz", time=times if observed_times is None else observed_times, series=observed)
    files = {name: {"file": folder / f"{name}.npz"} for name in ("predicted", "observed")}
    return run({**files, "inversion": {"method": "ratio"}, **sections}, folder / "out")


def oscillators(count, c, omega0, noise=0.0, times=TIMES, seed=0):
    rng = np.random.default_rng([seed, count])
    parameters = {"c": rng.uniform(*c, count), "omega0": rng.uniform(*omega0, count)}
    series = oscillator_exact(times, parameters["c"][:, None], parameters["omega0"][:, None])
    return parameters, series + rng.normal(0, noise, series.shape)


WIDE = oscillators(1500, (0.1, 1), (0.5, 1))

NARROW = {"c": (0.3, 0.5), "omega0": (0.7, 0.9), "noise": 0.05}
