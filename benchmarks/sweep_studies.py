"""A study of each kind, at any size. Each function writes its inputs into the working folder."""

import runpy
import sys
import tomllib
from functools import partial
from pathlib import Path

import common  # isort: skip
import numpy as np
import pandas as pd
import sweep_models as models
from scipy.integrate import odeint

sys.path.append(str(common.ROOT / "tests"))
import known_answers as known

CONFIGS = common.ROOT / "configs"
SEED = 31
RING = known.uniforms(damping=(0.1, 0.8), frequency=(1.0, 2.0))


def code(name):
    return f"{models.__file__}:{name}"


def span(stop, count, start=0):
    return {"start": start, "stop": stop, "count": count}


def write_table(name, times, values, columns):
    pd.DataFrame(values, pd.Index(times, name="time"), columns).to_csv(name, float_format="%.8g")
    return str(Path(name).resolve())


def record(count, **inversion):
    times = np.linspace(0, 60, count)
    truth = odeint(models.seir, [5000, 10, 5], times, (0.7, 0.3, 0.2), tfirst=True)[:, 1:]
    noisy = truth + np.random.default_rng(SEED).normal(0, 15, truth.shape)
    model = {"kind": "ode", "rhs": code("seir"), "initial": {"S": 5000, "E": 10, "I": 5}, "channels": ["E", "I"]}
    return {
        "model": model | {"times": span(60, count)},
        "parameters": known.uniforms(contact=(0.3, 1.5), onset=(0.1, 0.8), recovery=(0.05, 0.5)),
        "predicted": {"members": 300},
        "observed": {"file": write_table("record.csv", times, noisy, ["E", "I"])},
        "inversion": inversion,
        "forecast": {"thresholds": [900]},
    }


def population(subjects):
    rng = np.random.default_rng(SEED)
    times = np.sort(rng.uniform(0.2, 24, (subjects, 6)).round(2) + np.arange(6) * 1e-3)
    dose = rng.uniform(2, 6, (subjects, 1)).round(1)
    level = models.drug(times, rng.lognormal(0.3, 0.25, dose.shape), rng.lognormal(-2.2, 0.2, dose.shape), dose)
    columns = {"subject": np.arange(subjects)[:, None], "time": times, "dose": dose, "level": rng.normal(level, 0.1)}
    pd.DataFrame({name: np.broadcast_to(x, times.shape).ravel() for name, x in columns.items()}).to_csv(
        "trial.csv", index=False
    )
    return {
        "model": {"kind": "function", "function": code("drug"), "vectorised": True, "times": span(25, 126)},
        "parameters": known.uniforms(absorption=(0.5, 3.0), elimination=(0.04, 0.3)),
        "predicted": {"members": 1000},
        "observed": {"file": "trial.csv", "series": "subject", "columns": ["level"], "covariates": ["dose"]},
        "inversion": {},
    }


def rings(members, observed=100, **sections):
    laws = known.uniforms(damping=(0.3, 0.5), frequency=(1.3, 1.6))
    return {
        "model": {"kind": "function", "function": code("ring"), "times": span(6, 200)},
        "parameters": RING,
        "predicted": {"members": members},
        "observed": {"members": observed, "noise": 0.02, "parameters": laws},
        "inversion": {},
    } | sections


def ratio(members):
    study = rings(members, 300, inversion={"method": "ratio"}, dynamics={"clusters": "auto"})
    study["model"]["vectorised"] = True
    return study


def untidy(series):
    """A long table with decimal commas and a title."""
    rng = np.random.default_rng(SEED)
    times = np.linspace(0, 6, 200)
    values = models.ring(times, rng.uniform(0.3, 0.5, (series, 1)), rng.uniform(1.3, 1.6, (series, 1)))
    wide = pd.DataFrame(rng.normal(values, 0.02).T.round(4), pd.Index(times, name="time")).add_prefix("s")
    table = wide.reset_index().melt("time", var_name="series").to_csv(sep=";", decimal=",", index=False)
    Path("rings.csv").write_text(f"Ring-down tests\n\n{table}")
    study = rings(2000)
    study["model"]["vectorised"] = True
    return study | {"observed": {"file": "rings.csv"}}


def ensemble(model, parameters, members):
    return {"model": model, "parameters": parameters, "predicted": {"members": members}}


def stiff(members, solver="rk45"):
    model = {"kind": "ode", "rhs": code("enzyme"), "initial": [1.0, 0, 0], "times": span(40, 81), "solver": solver}
    return ensemble(model, known.uniforms(binding=(0.5, 2), turnover=(0.2, 1)), members)


def function(members):
    return ensemble(rings(members)["model"], RING, members)


def shipped(name, members):
    study = tomllib.loads((CONFIGS / f"{name}.toml").read_text())
    for file in CONFIGS.glob(f"{name}.*"):
        Path(file.name).write_bytes(file.read_bytes())
    return ensemble(study["model"], study["parameters"], members)


def oscillators(count):
    frequencies = np.random.default_rng(SEED).normal(0, 1, count).tolist()
    model = {"kind": "kuramoto", "frequencies": frequencies, "times": span(20, 101)}
    return ensemble(model, known.uniforms(K=(0, 4 / count)), 500)


def coast(count, members, times=100):
    """A costly model of some gauges, and one storm's record."""
    channels = [f"gauge{n}" for n in range(count)]
    hours = np.linspace(0, 1, times)
    levels = np.random.default_rng(SEED).normal(models.gauges(hours, 1.1, 0.1, 0.35, count), 0.03)
    model = {"kind": "function", "function": code("gauges"), "channels": channels, "times": span(1, times)}
    return {
        "model": model | {"constants": {"count": count}},
        "parameters": known.STORM,
        "predicted": {"members": members, "design": "sobol"},
        "observed": {"file": write_table("storm.csv", hours, levels, channels)},
    }


def rounds(count):
    return coast(count, 16) | {"inversion": {"budget": 32, "batch": 8}}


def recorded(runs):
    study = coast(runs // 10, runs, 300)
    hours = np.linspace(0, 1, 300)
    parameters = known.design(known.STORM, runs, SEED)
    series = [models.gauges(hours, *row, runs // 10) for row in parameters]
    np.savez("runs.npz", time=hours, series=series, parameters=parameters, channel=study.pop("model")["channels"])
    return study | {"predicted": {"file": "runs.npz"}, "inversion": {}}


def monitoring(count):
    study = coast(count, 64)
    del study["observed"]
    return study | {"monitoring": {"noise": 0.3, "windows": 8}}


def forecast(count):
    study = coast(count, 64, 500)
    del study["observed"]
    return study | {"forecast": {"thresholds": [1.0]}}


def sensitivity(parameters, vectorised):
    model = {"kind": "function", "function": code("modes"), "vectorised": vectorised, "times": span(3, 100)}
    laws = known.uniforms(**{f"a{n}": (0, 1) for n in range(parameters)})
    return ensemble(model, laws, 15 * parameters) | {"sensitivity": {}}


def maps(side):
    study = known.recorded_flood("runs.nc", side, 64, SEED)
    return study | {"forecast": {"thresholds": [1.0]}, "sensitivity": {}}


def network(count, **keys):
    omega = np.random.default_rng(count).normal(0, 2, count)
    gap = np.abs(omega - omega[:, None]) / 2 * np.minimum(1, 4 / count)
    bounds = {"lower": (0.1 * gap + 0.02).tolist(), "upper": (0.3 * gap + 0.4).tolist()}
    return {"design": {"frequencies": omega.tolist()} | bounds | keys}


def own_cost(count):
    bounds = {f"load{n}": [1.0, 2.0 + n / count] for n in range(count)}
    experiments = {name: {"parameter": name, "threshold": 1.6} for name in bounds}
    return {"design": {"cost": code("dyke"), "bounds": bounds, "experiments": experiments}}


def movie(rows, method):
    make = runpy.run_path(CONFIGS / "gyre.make.py")
    np.save("movie.npy", make["movie"](make["gyre"](0.12, 0.25, 0.12), np.random.default_rng(SEED), rows))
    extent = {"x": [0.0, 2.0], "y": [0.0, 1.0]}
    return {"transfer": {"file": "movie.npy", "extent": extent, "max_displacement": 0.55, "method": method}}


# What is timed, what its size counts, the study of a size, and the small and large sizes.
STUDIES = [
    ("One record and its forecast", "times", record, 30, 3000),
    ("The same, in five windows", "times", partial(record, windows=5), 30, 600),
    ("Sparse subjects with doses", "subjects", population, 15, 1500),
    ("A population in an untidy file", "series", untidy, 40, 4000),
    ("The density ratio", "members", ratio, 600, 60_000),
    ("Rounds of a costly model", "gauges", rounds, 2, 40),
    ("One storm, from finished runs", "runs", recorded, 40, 400),
    ("An emulated forecast", "gauges", forecast, 3, 300),
    ("Sobol indices, quick model", "parameters", partial(sensitivity, vectorised=True), 3, 30),
    ("Sobol indices, emulated", "parameters", partial(sensitivity, vectorised=False), 3, 20),
    ("Monitoring", "gauges", monitoring, 4, 100),
    ("Maps", "nodes a side", maps, 40, 500),
    ("A stiff ODE", "members", stiff, 500, 100_000),
    ("The same by LSODA", "members", partial(stiff, solver="stiff"), 50, 2000),
    ("A Kuramoto network", "oscillators", oscillators, 5, 100),
    ("A Python function", "members", function, 100, 100_000),
    ("An external program", "members", partial(shipped, "decay"), 20, 2000),
    ("PyClaw", "members", partial(shipped, "burgers"), 4, 100),
    ("MOCU", "oscillators", network, 6, 24),
    ("MOCU by `horizon`", "oscillators", partial(network, criterion="horizon"), 4, 10),
    ("MOCU campaigns", "oscillators", partial(network, campaign={}), 4, 8),
    ("MOCU of a user's cost", "parameters", own_cost, 3, 30),
    ("Transport", "rows of cells", partial(movie, method="rml"), 6, 20),
    ("Transport by `tempered_kalman`", "rows of cells", partial(movie, method="tempered_kalman"), 6, 14),
]
