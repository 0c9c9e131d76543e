"""Transition matrices: accuracy over fresh seeds, the cost of estimation, and least squares beside QP solvers.

Usage: python benchmarks/transfer.py [accuracy] [forecasts] [methods] [speed] [large] [qp]
"""

import os
import runpy
import sys
import tempfile
import time
from dataclasses import replace
from functools import cache
from pathlib import Path
from unittest.mock import patch

import common  # isort: skip
import numpy as np
from flows import FLOWS
from scipy import sparse

import hpcluq
from hpcluq.study.load import load_study
from hpcluq.transfer.load import load_movie
from hpcluq.transfer.maths.coherent import aligned, almost_invariant_sets
from hpcluq.transfer.maths.least_squares import least_squares

CHAIN = runpy.run_path(common.ROOT / "configs/chain.make.py")
RING = {"states": True, "periodic": ["x"], "max_displacement": 2, "sets": 3}
FIRST_SEED = 100  # Settings were tuned on seeds below 20.
CHAIN_SEEDS = 20
FLOW_SEEDS = 4
COLUMNS = ["Hellinger", "Coverage", "Agreement", "Sets called clear", "Seconds"]


@cache
def truth_of(name):
    if name == "Chain":
        return CHAIN["matrix"]()
    return FLOWS[name].ulam(np.random.default_rng(0))


def section_of(name, seed, folder):
    rng = np.random.default_rng(seed)
    file = Path(folder) / "movie.npy"
    if name == "Chain":
        np.save(file, CHAIN["movie"](rng))
        return {"file": file, **RING}
    np.save(file, FLOWS[name].movie(rng))
    return {"file": file, **FLOWS[name].section}


def score(section, truth, out):
    """The figures in COLUMNS. For a flow, coverage is of the true entries over 0.01."""
    began = time.perf_counter()
    with common.quiet():
        found = hpcluq.run({"transfer": section}, out)["transfer"]
    seconds = time.perf_counter() - began
    distance = np.linalg.norm(np.sqrt(found.matrix) - np.sqrt(truth), axis=1).mean() / np.sqrt(2)
    least = 0 if section.get("states") else 0.01
    covered = ((found.lower <= truth) & (truth <= found.upper)).to_numpy()[truth > least]
    count = found.sizes["set"]
    sets = almost_invariant_sets(sparse.csr_array(truth), count)
    agreement = (aligned(found.membership.to_numpy().argmax(axis=1), sets, count) == sets).mean()
    return distance, covered.mean(), agreement, found.attrs["clear_sets"], seconds


def mean_scores(name, method, seeds):
    scores = []
    for seed in range(FIRST_SEED, FIRST_SEED + (CHAIN_SEEDS if name == "Chain" else seeds)):
        with tempfile.TemporaryDirectory() as folder:
            scores.append(score({**section_of(name, seed, folder), "method": method}, truth_of(name), folder))
    distance, coverage, agreement, clear, seconds = np.mean(scores, axis=0)
    return [f"{distance:.3f}", f"{coverage:.2f}", f"{agreement:.3f}", f"{clear:.0%}", f"{seconds:.1f}"]


def accuracy():
    """The default method on every problem."""
    common.show(["Problem", *COLUMNS], [[name, *mean_scores(name, "rml", FLOW_SEEDS)] for name in ["Chain", *FLOWS]])


def forecasts():
    """How often the bands hold shares over 0.001, and the mean's Hellinger distance, at each lead."""
    rows = []
    for name in "Gyre", "Faster gyre", "Eddies", "Rolls", "Convergence", "Jet, 30 by 9, 18 hours":
        flow = replace(FLOWS[name], particles=200_000)
        seen, truth = flow.past_and_future(np.random.default_rng(FIRST_SEED))
        with tempfile.TemporaryDirectory() as folder, common.quiet():
            section = {"file": Path(folder) / "movie.npy", "forecast": truth.shape[1], **flow.section}
            np.save(section["file"], seen)
            found = hpcluq.run({"transfer": section}, folder)["transfer"].load()
        held = ((found.forecast_lower <= truth) & (truth <= found.forecast_upper)).to_numpy()
        distance = np.linalg.norm(np.sqrt(found.forecast) - np.sqrt(truth), axis=2).mean(axis=0) / np.sqrt(2)
        rows.append([name, held.mean(axis=(0, 2), where=truth > 1e-3).round(2), distance.round(3)])
    common.show(["Flow", "Coverage", "Hellinger"], rows)


def methods():
    rows = []
    for name in "Chain", "Gyre", "Faster gyre", "Eddies", "Jet, 20 by 6, a day", "Sine flow":
        for method in "tempered_kalman", "kalman", "least_squares":
            rows.append([name, method, *mean_scores(name, method, 2)])
    common.show(["Problem", "Method", *COLUMNS], rows)


def write_study(flow, folder):
    np.save(Path(folder) / "movie.npy", flow.movie(np.random.default_rng(FIRST_SEED)))
    extent = f"{{ x = [0, {flow.size[0]}], y = [0, {flow.size[1]}] }}"
    study = Path(folder) / "study.toml"
    study.write_text(f'[transfer]\nfile = "movie.npy"\nextent = {extent}\nmax_displacement = {flow.reach}\n')
    return study


def speed():
    """The whole command on all cores: first with nothing compiled, and then the median of five runs."""
    rows = []
    for name, flow in ("Gyre", FLOWS["Gyre, 32 by 16"]), ("Rolls", replace(FLOWS["Rolls"], grid=(48, 16))):
        with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ, NUMBA_CACHE_DIR=f"{folder}/compiled"):
            study = write_study(flow, folder)
            first, *later = (common.cost_of_run(study, "--out", f"{folder}/{run}")[0] for run in range(6))
        rows.append([f"{name}, {flow.grid[0]} by {flow.grid[1]}", f"{first:.1f}", f"{np.median(later):.1f}"])
    common.show(["Movie", "First run, seconds", "Later runs"], rows)


def large():
    flow = replace(FLOWS["Gyre"], grid=(64, 32))
    with tempfile.TemporaryDirectory() as folder:
        seconds, peak = common.cost_of_run(write_study(flow, folder), "--out", folder)
        section = {"file": Path(folder) / "movie.npy", **flow.section}
        scores = score(section, flow.ulam(np.random.default_rng(0), 25), folder)
    print(f"64 by 32: {seconds:.0f} s, {peak:.2f} GiB; Hellinger, coverage, agreement: {np.round(scores[:3], 3)}")


def qp():
    import clarabel
    import osqp

    with tempfile.TemporaryDirectory() as folder:
        movie = load_movie(load_study({"transfer": section_of("Gyre", FIRST_SEED, folder)}).transfer)
    support, pairs, count = movie.support, movie.pairs, len(movie.support.targets)
    gram = (pairs.x @ pairs.x.T)[np.ix_(support.sources, support.sources)] * (
        support.targets == support.targets[:, None]
    )
    hessian, linear = sparse.csc_matrix(np.triu(gram)), -(pairs.x @ pairs.y.T)[support.sources, support.targets]
    rows = sparse.vstack(
        [sparse.csc_matrix((np.ones(count), (support.sources, range(count)))), -sparse.eye(count)], "csc"
    )
    bound = np.append(np.ones(support.states), np.zeros(count))

    def with_clarabel():
        (settings := clarabel.DefaultSettings()).verbose = False
        cones = [clarabel.ZeroConeT(support.states), clarabel.NonnegativeConeT(count)]
        return clarabel.DefaultSolver(hessian, linear, rows, bound, cones, settings).solve().x

    def with_osqp():
        lower = np.where(bound > 0, 1, -np.inf)
        (solver := osqp.OSQP()).setup(
            hessian, linear, rows, lower, bound, verbose=False, eps_abs=1e-7, eps_rel=1e-7, max_iter=10**5
        )
        return solver.solve().x

    table = []
    for name, solve in {
        "hpcluq": lambda: least_squares(support, pairs),
        "Clarabel": with_clarabel,
        "OSQP": with_osqp,
    }.items():
        seconds, entries = common.best_time(solve, 2)
        table.append(
            [name, f"{seconds:.2f}", f"{0.5 * ((support.dense(entries).T @ pairs.x - pairs.y) ** 2).sum():.8f}"]
        )
    common.show(["Solver", "Seconds", "Objective"], table)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (large, speed, accuracy, forecasts, methods, qp)}
    for part in sys.argv[1:] or parts:
        parts[part]()
