"""The accuracy of both inversion methods: on the paper's studies, under broken assumptions, and in their bands.

Usage: python benchmarks/accuracy.py [papers] [stress] [bands]
"""

import contextlib
import sys
import tempfile
import tomllib

import common  # isort: skip
import numpy as np
import xarray

import hpcluq

METHODS = "ratio", "likelihood"


def burgers(times, a, x):
    """The exact solution of the paper's shock problem, at the point x."""
    left, right = 3.25 - a + 1.5 * times, 3.25 + a + times
    with np.errstate(all="ignore"):
        ramp = np.clip(1.5 - 0.5 * (x - left) / (right - left), 1.0, 1.5)
    return np.where(times < 4 * a, ramp, np.where(x < 3.25 + 1.25 * times, 1.5, 1.0))


def burgers_study(x, window):
    a = {"low": 0.75, "high": 3.0}
    times = {"start": 0, "stop": 10, "count": 1000}
    model = {"kind": "function", "function": f"{__file__}:burgers", "vectorised": True, "constants": {"x": x}}
    return {
        "model": {**model, "times": times},
        "parameters": {"a": {"distribution": "uniform", **a}},
        "predicted": {"members": 1000, "noise": 0.025},
        "observed": {
            "members": 500,
            "noise": 0.025,
            "parameters": {"a": {"distribution": "beta", "a": 2, "b": 2, **a}},
        },
        "filter": {"window": window, "points": 500, "tolerance": 0.0125, "knots": [3, 10]},
        "dynamics": {"clusters": 2},
        "inversion": {},
    }


def oscillator(times, c, omega0):
    root = np.sqrt(c**2 - omega0**2 + 0j)
    return (3 * np.exp(-c * times) * (np.cosh(root * times) + c * np.sinh(root * times) / root)).real


def summary(study, out, method):
    if method == "likelihood":
        study = {key: section for key, section in study.items() if key not in ("dynamics", "qoi")}
    with common.quiet():
        return hpcluq.run({**study, "inversion": {"method": method}}, out)["summary"].to_dataset().load()


def shipped(name):
    return tomllib.loads((common.ROOT / f"configs/{name}.toml").read_text())


def papers():
    wind = {name: {"file": common.ROOT / f"tests/data/wind_drag_{name}.npz"} for name in ("predicted", "observed")}
    wind["observed"]["noise"] = 0.005
    studies = {
        "Oscillator": shipped("oscillator"),
        "Oscillator, untuned": shipped("oscillator") | {"filter": {}, "dynamics": {}, "qoi": {}},
        "Sel'kov": shipped("selkov"),
        "Sel'kov, untuned": shipped("selkov") | {"filter": {}, "dynamics": {}, "qoi": {}},
        "Burgers, x = 6.5": burgers_study(6.5, [0, 5]),
        "Burgers, x = 9.5": burgers_study(9.5, [2.5, 7.5]),
        "Recorded ADCIRC": {key: shipped("shinnecock")[key] for key in ("parameters", "filter")} | wind,
    }
    rows = []
    for name, study in studies.items():
        found = []
        for seed in range(100, 110) if "model" in study else [0]:
            with tempfile.TemporaryDirectory() as out:
                found.append([summary({**study, "seed": seed}, out, method).l1_distance for method in METHODS])
        medians = [", ".join(f"{value:.3f}" for value in row) for row in np.median(found, axis=0)]
        rows.append([name, ", ".join(study["parameters"]), *medians])
    common.show(["Study", "Parameters", *METHODS], rows)


def trial(folder, rng, members=2000, stated=0.25, memory=0.0, bias=None, noisy=0.0, modes=0):
    """A study from files. With `modes`, the parameters are the amplitudes of that many waves."""
    times, count = np.linspace(1, 6, 501), modes or 2
    low, high = np.array([[0.1, 0.5], [1, 1]]) if not modes else np.array([[0] * modes, [1] * modes])
    study = {
        "dynamics": {"clusters": 1 if modes or members < 1000 else 3},
        "filter": {"knots": [3, 24 if modes else 10]},
    }
    for name, unit in ("predicted", rng.random((members, count))), ("observed", rng.beta(2, 2, (300, count))):
        values = low + unit * (high - low)
        series = (
            values @ np.cos(np.outer(range(modes), times - 1) * 0.6)
            if modes
            else oscillator(times, *values.T[..., None])
        )
        noise = rng.normal(size=series.shape)
        for k in range(1, len(times)):
            noise[:, k] = memory * noise[:, k - 1] + np.sqrt(1 - memory**2) * noise[:, k]
        series = (
            series + noisy * noise if name == "predicted" else (bias(series, times) if bias else series) + 0.25 * noise
        )
        np.savez(f"{folder}/{name}.npz", time=times, series=series, parameters=values)
        study[name] = {"file": f"{folder}/{name}.npz", "noise": stated}
    laws = {
        f"p{i}": {"distribution": "uniform", "low": a, "high": b}
        for i, (a, b) in enumerate(zip(low, high, strict=True))
    }
    return study | {"parameters": laws}


def stress():
    cases = {
        "None": {},
        "Noise not stated": {"stated": 0.0},
        "Noise stated at half": {"stated": 0.125},
        "Noise stated at double": {"stated": 0.5},
        "Noise correlated over 10 samples": {"memory": 0.9},
        "Noise correlated over 50 samples": {"memory": 0.98},
        "Model lacks a wave of 0.02": {"bias": lambda y, t: y + 0.02 * np.sin(2 * t)},
        "Model lacks a wave of 0.1": {"bias": lambda y, t: y + 0.1 * np.sin(2 * t)},
        "Model 3% too small": {"bias": lambda y, t: 1.03 * y},
        "Model 10% too small": {"bias": lambda y, t: 1.1 * y},
        "Noisy predictions": {"noisy": 0.25},
        "5 parameters": {"modes": 5},
        "10 parameters": {"modes": 10},
        "100 members": {"members": 100},
    }
    rows = []
    for name, case in cases.items():
        found = {method: [] for method in METHODS}
        for seed in range(5):
            with tempfile.TemporaryDirectory() as out:
                study = trial(out, np.random.default_rng(100 + seed), **case)
                truth = np.load(study["observed"]["file"])["parameters"]
                for method, scores in found.items():
                    with contextlib.suppress(hpcluq.RunError):
                        result = summary(study, out, method)
                        if result["mean"].isnull().all():
                            continue
                        shift = np.abs(result["mean"] - truth.mean(axis=0)) / truth.std(axis=0)
                        scores.append([result.l1_distance.mean(), shift.max(), result.attrs["findings"] != "[]"])
        cells = [
            "{:.2f}, {:.2f}".format(*np.median(scores, axis=0)) + " (warns)" * int(np.median(scores, axis=0)[2])
            if len(scores) > 2
            else "refuses or withholds"
            for scores in found.values()
        ]
        rows.append([name, *cells])
    common.show(["Fault", *METHODS], rows)


def bands():
    """How often a point of the band holds the true Beta(2, 2) density, and the mean of all the estimates."""
    found = {method: [] for method in METHODS}
    for seed in range(100, 150):
        with tempfile.TemporaryDirectory() as out:
            for method, results in found.items():
                results.append(summary(shipped("oscillator") | {"seed": seed}, out, method))
    unit, rows = np.linspace(0, 1, 201), []
    for method, results in found.items():
        all_ = xarray.concat(results, "seed")
        targets = all_.updated_density.mean("seed").to_numpy(), 6 * unit * (1 - unit) / np.array([[0.9], [0.5]])
        holds = [((all_.updated_density_lower <= one) & (one <= all_.updated_density_upper)).mean() for one in targets]
        rows.append([method, *(f"{share.item():.2f}" for share in holds)])
    common.show(["Method", "Holds the mean estimate", "Holds the true density"], rows)


if __name__ == "__main__":
    for part in sys.argv[1:] or ["papers", "stress", "bands"]:
        {"papers": papers, "stress": stress, "bands": bands}[part]()
