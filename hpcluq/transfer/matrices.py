"""Fit an ensemble of transition matrices under the chosen prior."""

from functools import partial

import numpy as np

from hpcluq.engine.job import Job, block_size
from hpcluq.engine.stage import Stage
from hpcluq.numerics.designs import member_noise, stream
from hpcluq.store.group import Arrays, Column, Layout
from hpcluq.transfer.movie import Movie, TransferSection
from hpcluq.transfer.prior import Problem

MEMBER_ITERATIONS = 300
PASSES = 8


def _by_members(section: TransferSection, movie: Movie, columns: dict[str, Column], most: int) -> Layout:
    entries, members = len(movie.support.targets), section.member_count
    return Layout(columns=columns, members=members, block=min(members, block_size(members, 4 * entries, most)))


def kalman_pass(job: Job, section: TransferSection, movie: Movie, step: int) -> None:
    """Pass 0 draws the prior's members. Each later one updates them."""
    shape = {"state": movie.support.states, "pair": len(movie.pairs.particles)}
    columns = {
        "alr": Column({"entry": len(movie.support.targets)}, np.float32(np.nan)),
        "misfit": Column(shape, np.float32(np.nan)),
    }
    settings = {"method": section.method, "members": section.member_count, "seed": job.seed}
    stage = Stage(f"kalman/{step}", settings, [f"kalman/{step - 1}" if step else "prior"])
    task = partial(_kalman_block, Problem.of(job.store, section, movie), step, section.method != "kalman", job.seed)
    job.by_blocks(stage, _by_members(section, movie, columns, 100), task)


def _kalman_block(problem: Problem, step: int, tempered: bool, seed: int, rows: slice) -> tuple[Arrays, None]:
    from hpcluq.transfer.maths import kalman

    posterior, members = problem.posterior(), range(rows.start, rows.stop)
    support = posterior.prior.support
    if step == 0:
        draws = member_noise(members, (posterior.prior.size,), seed, "prior").astype(np.float32)
        states = kalman.to_alr(support, np.array([posterior.prior.logits(theta) for theta in draws]))
    else:
        before, misfits = (problem.store[f"kalman/{step - 1}"].read(name) for name in ("alr", "misfit"))
        alpha, misfits = kalman.inflation(step - 1, PASSES, tempered), misfits.astype(float)
        innovations = np.sqrt(alpha) * member_noise(members, misfits.shape[1:], seed, f"pass {step}") - misfits[rows]
        if tempered:
            change = kalman.localised_update(support, posterior.pairs, before, misfits, innovations, alpha)
        else:
            change = kalman.update(
                before, misfits.reshape(len(before), -1), innovations.reshape(len(members), -1), alpha
            )
        states = (before[rows] + change).astype(np.float32)
    return {"alr": states, "misfit": np.array([posterior.misfit(support.softmax(one.copy())) for one in states])}, None


def fit_members(job: Job, section: TransferSection, movie: Movie) -> None:
    source = f"kalman/{PASSES}" if "kalman" in section.method else "prior"
    stage = Stage("matrices", {"method": section.method, "members": section.member_count, "seed": job.seed}, [source])
    entries, precision = len(movie.support.targets), np.float64 if section.method == "least_squares" else np.float32
    layout = _by_members(
        section, movie, {"entries": Column({"entry": entries}, precision(np.nan))}, max(1, min(10, 100_000 // entries))
    )
    job.by_blocks(
        stage, layout, partial(_member_block, Problem.of(job.store, section, movie), section.method, job.seed)
    )


def _member_block(problem: Problem, method: str, seed: int, rows: slice) -> tuple[Arrays, None]:
    from hpcluq.transfer.maths.least_squares import least_squares

    posterior = problem.posterior()
    support = posterior.prior.support
    if method == "least_squares":
        entries = [least_squares(support, posterior.pairs)]
    elif method == "rml":
        mode, streams = (
            problem.store["prior"].read("mode"),
            (stream(seed, "rml", str(i)) for i in range(rows.start, rows.stop)),
        )
        entries = [posterior.matrix(posterior.fit(mode, MEMBER_ITERATIONS, rng)) for rng in streams]
    else:
        entries = [support.softmax(one.copy()) for one in problem.store[f"kalman/{PASSES}"].read("alr", rows)]
    return {"entries": np.array(entries)}, None
