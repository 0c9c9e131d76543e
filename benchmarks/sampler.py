"""The sampler on the lynx and hare: against the reference posterior, and against emcee and zeus where installed.

Usage: python benchmarks/sampler.py SHARED [reference] [peers]

SHARED is the folder that holds examples/lynx_hare.toml and data/public. The peers get the same log density as we do:
the compiled solver, vectorised, with the noise integrated out. Each is run from the initial distribution, as we are,
and from a small ball about the reference mean, which a user would not know. Time includes burn-in.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import common  # isort: skip
import numpy as np
import pandas as pd
import xarray

from hpcluq.inversion.likelihood import record
from hpcluq.inversion.likelihood.maths import tempering
from hpcluq.inversion.likelihood.maths.errors import ERRORS
from hpcluq.inversion.likelihood.maths.observations import Observations
from hpcluq.inversion.likelihood.maths.scores import NormalScores, log_standard_normal
from hpcluq.inversion.likelihood.problem import Problem
from hpcluq.models.predictor import ModelPredictor
from hpcluq.study.load import load_study

SHARED = Path(sys.argv[1]).resolve()
STUDY = SHARED / "examples/lynx_hare.toml"
REFERENCE = pd.read_csv(SHARED / "data/public/lynx_hare_reference.csv")[:6]
SEEDS = range(100, 105)


def errors(draws):
    """The worst shift of a mean, in reference standard deviations, and the worst error of a width."""
    shift = np.abs(draws.mean(axis=0) - REFERENCE["mean"]) / REFERENCE["std"]
    return shift.max(), np.abs(draws.std(axis=0) / REFERENCE["std"] - 1).max()


def reference():
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        study = Path(folder) / "study.toml"
        text = STUDY.read_text().replace('"lynx_hare.py', f'"{STUDY.parent}/lynx_hare.py')
        for seed in SEEDS:
            study.write_text(f"seed = {seed}\n" + text.replace('"../data', f'"{SHARED}/data'))
            out = Path(folder) / str(seed)
            began = time.perf_counter()
            subprocess.run(
                [sys.executable, "-m", "hpcluq", "run", study, "--out", out], check=True, capture_output=True
            )
            seconds = time.perf_counter() - began
            draws = xarray.open_zarr(out / "store.zarr", group="updated", consolidated=False).parameters.to_numpy()
            rows.append([seed, *(f"{error:.3f}" for error in errors(draws)), f"{seconds:.1f}"])
    common.show(["Seed", "Worst shift of a mean", "Worst error of a width", "Seconds, the whole command"], rows)


def likelihood():
    study = load_study(STUDY)
    table = pd.read_csv(SHARED / "data/public/lynx_hare.csv", comment="#", skipinitialspace=True)
    observations = Observations.on_grid(table.Year.to_numpy(float), table[["Hare", "Lynx"]].to_numpy()[None])
    laws = study.parameters.values()
    initial = NormalScores.of_quantiles([law.quantile for law in laws], [law.support for law in laws])
    problem = Problem(observations, initial, ERRORS["lognormal"], np.zeros(2), False, np.zeros(6, bool))
    return record.RecordLikelihood(problem, ModelPredictor(study.model, list(study.parameters)), problem.noise_model())


def ours(log_likelihood):
    """Its effective size is measured, by how far the means of independent runs scatter."""
    effort = record.effort_for(log_likelihood.problem)
    began = time.process_time()
    swarms = [tempering.sample(log_likelihood, 6, effort, seed) for seed in range(100, 116)]
    seconds = (time.process_time() - began) / len(swarms)
    draws = log_likelihood.problem.initial.parameters(np.array([swarm.draws for swarm in swarms]))
    size = 1 / np.mean(draws.mean(axis=1).var(axis=0, ddof=1) / draws.var(axis=(0, 1)))
    return size, seconds, max(errors(run)[0] for run in draws)


def peer(name, log_likelihood, start, steps):
    import emcee

    def log_density(scores):
        return log_likelihood(np.atleast_2d(scores)) + log_standard_normal(scores)

    np.random.seed(0)
    if name == "zeus":
        import zeus

        sampler = zeus.EnsembleSampler(*start.shape, log_density, vectorize=True, verbose=False)
    else:
        moves = emcee.moves.DEMove() if name == "emcee, differential evolution" else None
        sampler = emcee.EnsembleSampler(*start.shape, log_density, vectorize=True, moves=moves)
    began = time.process_time()
    sampler.run_mcmc(start, steps, progress=False)
    seconds = time.process_time() - began
    chain = log_likelihood.problem.initial.parameters(sampler.get_chain()[steps // 5 :])
    size = chain[..., 0].size / emcee.autocorr.integrated_time(chain, tol=0).mean()
    return size, seconds, errors(chain.reshape(-1, 6))[0]


def peers():
    log_likelihood = likelihood()
    rng = np.random.default_rng(0)
    centre = log_likelihood.problem.initial.scores(REFERENCE["mean"].to_numpy()[None])
    broad = rng.normal(size=(400, 6))
    broad = broad[np.isfinite(log_likelihood(broad))][:256]  # This also compiles the solver.
    results = {"hpcluq, from the initial distribution": ours(log_likelihood)}
    for name, steps in [("emcee, stretch", 1500), ("emcee, differential evolution", 1000), ("zeus", 250)]:
        if common.installed(name.partition(",")[0]) and common.installed("emcee"):
            starts = {"initial distribution": broad, "answer": rng.normal(centre, 0.01, (256, 6))}
            for origin, start in starts.items():
                results[f"{name}, from the {origin}"] = peer(name, log_likelihood, start, steps)
    rows = [
        [name, f"{size:,.0f}", f"{seconds:.1f}", f"{size / seconds:,.0f}", f"{shift:.2f}"]
        for name, (size, seconds, shift) in results.items()
    ]
    common.show(["Sampler", "Effective draws", "CPU seconds", "A second", "Worst shift of a mean"], rows)


if __name__ == "__main__":
    for part in sys.argv[2:] or ["reference", "peers"]:
        {"reference": reference, "peers": peers}[part]()
