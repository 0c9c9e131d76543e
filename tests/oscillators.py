"""Recorded oscillators, which the tests of both methods invert."""

import numpy as np
from conftest import oscillator_exact, run

TIMES = np.linspace(1, 6, 201)


def from_files(folder, parameters, predicted, observed, times=TIMES, observed_times=None, **sections):
    np.savez(
        folder / "predicted.npz",
        time=times,
        series=predicted,
        parameters=np.transpose([*parameters.values()]),
        parameter=[*parameters],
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
