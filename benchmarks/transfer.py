"""Transition matrices: accuracy over fresh seeds, the cost of estimation, and least squares beside QP solvers.

Usage: python benchmarks/transfer.py [accuracy] [large] [qp]
"""

import resource
import runpy
import sys
import tempfile
import time
from pathlib import Path

import common  # isort: skip
import numpy as np
from scipy import sparse

import hpcluq
from hpcluq.study.load import load_study
from hpcluq.transfer.load import load_movie
from hpcluq.transfer.maths.coherent import aligned, almost_invariant_sets
from hpcluq.transfer.maths.least_squares import least_squares

GYRE, CHAIN = (runpy.run_path(common.ROOT / f"configs/{name}.make.py") for name in ("gyre", "chain"))
FIRST_SEED = 100  # Settings were tuned on seeds below 10.


def eddies(t, x, y):
    """One large cell, and a pulsing lattice of eight small ones."""
    pulse, u, v = 0.08 * np.cos(2 * np.pi * t) ** 2, np.pi * x, np.pi * y
    large = 0.15 * np.array([-np.sin(u / 2) * np.cos(v), 0.5 * np.cos(u / 2) * np.sin(v)])
    return np.pi * (large + pulse * np.array([-np.sin(2 * u) * np.cos(2 * v), np.cos(2 * u) * np.sin(2 * v)]))


FLOWS = {"Gyre": (GYRE["gyre"](), 0.55), "Faster gyre": (GYRE["gyre"](0.25, 0, 0.25), 1.05), "Eddies": (eddies, 0.7)}


def problem(name, seed, folder, rows=8):
    """A study's section, and its true matrix."""
    rng, file = np.random.default_rng(seed), Path(folder) / "movie.npy"
    if name == "Chain":
        np.save(file, CHAIN["movie"](rng))
        return {"file": file, "states": True, "periodic": ["x"], "max_displacement": 2, "sets": 3}, CHAIN["matrix"]()
    velocity, reach = FLOWS[name]
    np.save(file, GYRE["movie"](velocity, rng, rows))
    section = {"file": file, "extent": {"x": [0, 2], "y": [0, 1]}, "max_displacement": reach}
    return section, GYRE["ulam"](velocity, rng, rows)


def score(section, truth, out):
    """Hellinger distance, coverage, agreement of the sets, and the run's CPU seconds."""
    began = time.process_time()
    with common.quiet():
        found = hpcluq.run({"transfer": section}, out)["transfer"]
    seconds, count = time.process_time() - began, found.sizes["set"]
    distance = np.linalg.norm(np.sqrt(found.matrix) - np.sqrt(truth), axis=1).mean() / np.sqrt(2)
    covered = ((found.lower <= truth) & (truth <= found.upper)).to_numpy()[truth > (0 if len(truth) == 12 else 0.01)]
    sets = almost_invariant_sets(sparse.csr_array(truth), count)
    agreement = (aligned(found.membership.to_numpy().argmax(axis=1), sets, count) == sets).mean()
    return distance, covered.mean(), agreement, seconds


def accuracy(methods=("rml", "least_squares", "kalman", "tempered_kalman"), seeds=(20, 8, 4, 4), first=FIRST_SEED):
    rows = []
    for name, count in zip(["Chain", *FLOWS], seeds, strict=True):
        scores = {method: [] for method in methods[: None if name in ("Chain", "Gyre") else 2]}
        for seed in range(first, first + count):
            with tempfile.TemporaryDirectory() as folder:
                section, truth = problem(name, seed, folder)
                for method, found in scores.items():
                    found.append(score({**section, "method": method}, truth, folder))
        for method, found in scores.items():
            distance, coverage, agreement, seconds = np.mean(found, axis=0)
            coverage, seconds = (
                "" if method == "least_squares" else f"{coverage:.2f}",
                f"{seconds:.1f}" * (method == "rml"),
            )
            rows.append([name, method, f"{distance:.3f}", coverage, f"{agreement:.3f}", seconds])
    common.show(["Problem", "Method", "Hellinger", "Coverage", "Agreement", "CPU seconds"], rows)


def large():
    with tempfile.TemporaryDirectory() as folder:
        file, rng = Path(folder) / "movie.npy", np.random.default_rng(FIRST_SEED)
        np.save(file, GYRE["movie"](FLOWS["Gyre"][0], rng, 32))
        section = {"file": file, "extent": {"x": [0, 2], "y": [0, 1]}, "max_displacement": 0.55}
        with common.quiet():
            seconds = common.best_time(lambda: hpcluq.run({"transfer": section}, folder), 1)[0]
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        scores = score(section, GYRE["ulam"](FLOWS["Gyre"][0], rng, 32, 25), folder)
    print(f"64 by 32: {seconds:.0f} s, {peak:.2f} GiB; Hellinger, coverage, agreement: {np.round(scores[:3], 3)}")


def qp():
    import clarabel
    import osqp

    with tempfile.TemporaryDirectory() as folder:
        movie = load_movie(load_study({"transfer": problem("Gyre", FIRST_SEED, folder)[0]}).transfer)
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
    for part in sys.argv[1:] or ["large", "accuracy", "qp"]:
        {"accuracy": accuracy, "large": large, "qp": qp}[part]()
