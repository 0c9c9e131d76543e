"""How good the answer is after few model runs, and how long hpcluq itself takes between rounds.

Usage: python benchmarks/few_runs.py [populations] [narrow] [broad] [tide] [irene] [peers] [pause]

All but `populations` read reference data from ../shared. `peers` runs those of iterative_ensemble_smoother, PyVBMC and
GPry that are installed. In the environment, SEEDS=3 shortens a part, FIRST_SEED moves it, and
PEERS=gpry picks peers.
"""

import os
import sys
import tempfile
import time
import tomllib
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import common  # isort: skip
import numpy as np
import pandas as pd
from scipy import interpolate

from hpcluq.engine.job import Observer
from hpcluq.study.driver import Options, execute
from hpcluq.study.load import load_study
from hpcluq.study.plan import plan_study

SHARED = common.ROOT.parent / "shared"
FIRST_SEED = int(os.environ.get("FIRST_SEED", 300))
NARROW_CENTRES = {"alpha": 0.6, "beta": 0.03, "gamma": 0.7, "delta": 0.02, "hare0": 30, "lynx0": 5}
NARROW_SIGMA = 0.35
LYNX_NOISE = 0.25
RIGHT = 0.25  # An answer is right if every mean is within this many reference deviations, and every width this share.


def seeds(count):
    return range(FIRST_SEED, FIRST_SEED + int(os.environ.get("SEEDS", count)))


def uniform(low, high):
    return {"distribution": "uniform", "low": low, "high": high}


def run(study, observer=None):
    """The summary, the draws if there are any, and how many runs they took."""
    with tempfile.TemporaryDirectory() as out, ThreadPoolExecutor(1) as executor:
        store = execute(plan_study(load_study(study)), Options(Path(out), executor), observer or Observer())
        runs = sum(store[name].attributes.get("members", 0) for name in ("predicted", "rounds"))
        draws = store["updated"].read("parameters") if store["updated"].attributes else None
        return store.tree()["summary"].to_dataset().load(), draws, runs


def in_rounds(study, members, runs, seed, **inversion):
    inversion = {**study.get("inversion", {}), "budget": runs - members, **inversion}
    return study | {"seed": seed, "predicted": {"members": members, "design": "sobol"}, "inversion": inversion}


def shipped(name, *sections):
    study = tomllib.loads((common.ROOT / f"configs/{name}.toml").read_text())
    return {section: study[section] for section in sections}


@cache
def recorded_bay():
    runs = np.load(common.ROOT / "tests/data/wind_drag_predicted.npz")
    return runs["time"], interpolate.RBFInterpolator(
        wind_unit(runs["parameters"]), runs["series"][..., 0], kernel="linear"
    )


def wind_unit(parameters):
    return parameters / [0.067, 0.0025]


def bay_east(times, slope, cap):
    """It passes through each of 1,000 ADCIRC runs."""
    return recorded_bay()[1](wind_unit(np.column_stack([slope, cap])))


def wind_study():
    model = {"kind": "function", "function": bay_east, "vectorised": True, "channels": ["bay_east"]}
    return {
        "model": model | {"times": recorded_bay()[0].tolist()},
        "parameters": {"slope": uniform(0.0335, 0.1005), "cap": uniform(0.00125, 0.00375)},
        "observed": {"file": common.ROOT / "tests/data/wind_drag_observed.npz", "noise": 0.005},
    }


def populations():
    """The L1 distance from the observations' true marginals."""
    sections = "model", "parameters", "observed"
    studies = {
        "Oscillator": (shipped("few_runs", *sections), 16, 32),
        "Sel'kov": (shipped("selkov", *sections), 32, 64),
        "Wind drag": (wind_study(), 16, 32),
    }
    rows = []
    for name, (study, members, most) in studies.items():
        results = [run(in_rounds(study, members, most, seed)) for seed in seeds(5)]
        unlimited = [run(in_rounds(study, members, members, seed)) for seed in seeds(5)]  # With no budget.
        used = " ".join(str(runs) for _, _, runs in results)
        rows.append([name, most, used, median_distances(results), median_distances(unlimited)])
    common.show(["Study", "Runs allowed", "Runs used", "Median distances", "Sampling the model freely"], rows)


def median_distances(results):
    """A withheld estimate counts as infinitely far."""
    distances = np.array([summary.l1_distance for summary, _, _ in results])
    print(distances.round(3).tolist(), flush=True)
    return ", ".join(f"{value:.3f}" for value in np.median(np.nan_to_num(distances, nan=np.inf), axis=0))


def lynx_study(narrow):
    examples = SHARED / "examples"
    study = tomllib.loads((examples / "lynx_hare.toml").read_text())
    study["model"]["rhs"] = str(examples / study["model"]["rhs"])
    study["observed"]["file"] = examples / study["observed"]["file"]
    if narrow:
        law = {"distribution": "log_normal", "sigma": NARROW_SIGMA}
        study["parameters"] = {name: law | {"mu": np.log(centre)} for name, centre in NARROW_CENTRES.items()}
    return study


@cache
def reference(narrow):
    """Means and standard deviations: posteriordb's or, for the narrow priors, from sampling the model itself."""
    if narrow:
        draws = np.vstack([run(lynx_study(narrow) | {"seed": seed})[1] for seed in (0, 1)])
        return draws.mean(axis=0), draws.std(axis=0)
    table = pd.read_csv(SHARED / "data/public/lynx_hare_reference.csv")[:6]
    return table["mean"].to_numpy(), table["std"].to_numpy()


def shift(draws, narrow=True):
    mean, std = reference(narrow)
    return np.abs((draws.mean(axis=0) - mean) / std).max()


def lynx(narrow, members, most, count):
    rows = []
    for seed in seeds(count):
        _, draws, runs = run(in_rounds(lynx_study(narrow), members, most, seed))
        if draws is None:
            rows.append([seed, runs, "", "", "withheld"])
        else:
            width = np.abs(draws.std(axis=0) / reference(narrow)[1] - 1).max()
            verdict = "right" if max(shift(draws, narrow), width) <= RIGHT else "WRONG"
            rows.append([seed, runs, f"{shift(draws, narrow):.2f}", f"{width:.0%}", verdict])
        print(*rows[-1], flush=True)
    common.show(["Seed", "Runs used", "Worst shift", "Worst error of a width", ""], rows)


def narrow():
    lynx(True, 40, 200, 5)


def broad():
    lynx(False, 60, 300, 20)


def coverage(parameters, cases):
    """`cases` yields a true parameter vector, its series, and the file of runs. Noise and offsets are not stated."""
    held, widths, withheld = [], [], 0
    with tempfile.TemporaryDirectory() as folder:
        for seed, (truth, series, runs) in enumerate(cases, FIRST_SEED):
            rng = np.random.default_rng(seed)
            record = series + 0.02 * rng.normal(size=series.shape) + 0.03 * rng.normal(size=series.shape[1])
            np.savez(f"{folder}/record.npz", time=runs["time"], channel=runs["channel"], series=record[None])
            np.savez(f"{folder}/runs.npz", **runs)
            files = {"predicted": {"file": f"{folder}/runs.npz"}, "observed": {"file": f"{folder}/record.npz"}}
            summary, draws, _ = run({"seed": seed, "parameters": parameters, **files, "inversion": {}})
            withheld += draws is None
            held.append((summary.lower <= truth) & (truth <= summary.upper))
            widths.append(summary.upper - summary.lower)
    rows = zip(parameters, np.sum(held, axis=0), np.nanmedian(widths, axis=0), strict=True)
    rows = [[name, f"{count} of {len(held)}", withheld, f"{width:.2g}"] for name, count, width in rows]
    common.show(["Parameter", "Intervals that hold the truth", "Withheld", "Median width"], rows)


def tide():
    """The truths lie between the 50 runs, on a cubic spline through them."""
    runs = dict(np.load(SHARED / "faults/inference/tide/pred.npz"))
    order = np.argsort(runs["parameters"][:, 0])
    friction = runs["parameters"][order, 0]
    spline = interpolate.CubicSpline(friction, runs["series"][order])
    truths = np.random.default_rng(FIRST_SEED).uniform(friction[0], friction[-1], len(seeds(40)))
    coverage({"CF": uniform(0.001, 0.005)}, ((truth, spline(truth), runs) for truth in truths))


def irene():
    """The example's record, and then each run as the truth for the other 47."""
    summary, _, _ = run(SHARED / "examples/irene_friction.toml")
    print(summary[["lower", "upper"]].to_dataframe())
    runs = dict(np.load(SHARED / "data/irene/friction.npz"))

    def without(member):
        return runs | {key: np.delete(runs[key], member, axis=0) for key in ("parameters", "series")}

    members = range(len(seeds(48)))
    cases = ((runs["parameters"][member], runs["series"][member], without(member)) for member in members)
    coverage(dict.fromkeys(runs["parameter"].tolist(), uniform(0.015, 0.04)), cases)


class Lynx:
    """The narrow problem for other tools, in the priors' normal scores. They are told the size of the noise."""

    def __init__(self):
        self.model = load_study(lynx_study(True)).model.runner(list(NARROW_CENTRES))
        self.data = np.log(pd.read_csv(SHARED / "data/public/lynx_hare.csv")[["Hare", "Lynx"]].to_numpy()).ravel()
        self.runs = 0

    def parameters(self, scores):
        return np.array(list(NARROW_CENTRES.values())) * np.exp(NARROW_SIGMA * np.atleast_2d(scores))

    def outputs(self, scores):
        series = self.model(self.parameters(scores)).series
        self.runs += len(series)
        return np.log(np.fmax(series, 1e-6)).reshape(len(series), -1)

    def log_posterior(self, scores):
        misfit = ((self.outputs(scores) - self.data) ** 2).sum() / LYNX_NOISE**2
        return -0.5 * (misfit + np.sum(np.square(scores)))


def smoother(problem, runs, seed):
    from iterative_ensemble_smoother import ESMDA

    passes = 5 if runs <= 1000 else 20
    method = ESMDA(np.full(len(problem.data), LYNX_NOISE**2), problem.data, alpha=passes, seed=seed)
    scores = np.random.default_rng(seed).normal(size=(6, runs // passes))
    for _ in range(passes):
        method.prepare_assimilation(Y=problem.outputs(scores.T).T)
        scores = method.assimilate_batch(X=scores)
    return scores.T


def vbmc(problem, runs, seed):
    from pyvbmc import VBMC

    np.random.seed(seed)
    ones = np.ones((1, 6))
    options = {"max_fun_evals": runs, "display": "off"}
    posterior, _ = VBMC(problem.log_posterior, 0 * ones, -np.inf * ones, np.inf * ones, -ones, ones, options).optimize()
    return posterior.sample(20_000)[0]


def gpry(problem, runs, seed):
    from gpry import Runner

    options = {"max_total": runs, "max_initial": runs * 3 // 4}
    bounds = {"bounds": [[-4, 4]] * 6, "ref_bounds": [[-1, 1]] * 6}
    runner = Runner(problem.log_posterior, **bounds, options=options, seed=seed, verbose=0)
    runner.run()
    sample = runner.last_mc_samples()
    weights = np.ones(len(sample["X"])) if sample["w"] is None else sample["w"]
    return np.random.default_rng(seed).choice(sample["X"], 20_000, p=weights / weights.sum())


def peers():
    trials = [("iterative_ensemble_smoother", smoother, runs) for runs in (200, 1000, 20_000)]
    trials += [("pyvbmc", vbmc, 200), ("gpry", gpry, 200)]
    rows = []
    for name, method, runs in trials:
        if not common.installed(name) or name not in os.environ.get("PEERS", name):
            continue
        shifts = []
        for seed in seeds(5):
            problem = Lynx()
            with common.quiet():
                shifts.append(shift(problem.parameters(method(problem, runs, seed))))
            print(name, seed, problem.runs, f"{shifts[-1]:.2f}", flush=True)
        rows.append([name, runs, f"{np.median(shifts):.2f}"])
    common.show(["Tool", "Runs allowed", "Median of the worst shift"], rows)


def pause():
    """From the end of a round's runs until the next round is chosen, with 200 runs in hand."""
    studies = {
        "Lynx and hare": lynx_study(False),
        "Sel'kov, 500 series": shipped("selkov", "model", "parameters", "observed"),
    }
    rows = []
    for name, study in studies.items():
        clocks = {}

        def note(stage, done, total, clocks=clocks):
            clocks[stage, done] = np.array([time.perf_counter(), time.process_time()])

        run(in_rounds(study, 190, 200, FIRST_SEED, batch=10), Observer(note))
        rows.append([name, *(f"{seconds:.1f}" for seconds in clocks["emulator/rounds", 2] - clocks["rounds", 10])])
    common.show(["Study", "Seconds", "CPU seconds"], rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (populations, narrow, broad, tide, irene, peers, pause)}
    for part in sys.argv[1:] or parts:
        parts[part]()
