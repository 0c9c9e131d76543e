"""The stage `matrices`: an ensemble of transition matrices, by the chosen method."""

from functools import partial

import numpy as np

from hpcluq.engine.job import Job
from hpcluq.engine.stage import Stage
from hpcluq.numerics.designs import stream
from hpcluq.store.group import Arrays, Column
from hpcluq.transfer.maths.least_squares import least_squares
from hpcluq.transfer.movie import Movie
from hpcluq.transfer.passes import PASSES, member_layout, member_settings, pass_name
from hpcluq.transfer.problem import PriorKind, Problem
from hpcluq.transfer.section import Method, TransferSection

MEMBER_ITERATIONS = 300  # A bound. Most fits stop sooner, when they no longer gain.
# Each member is a whole optimisation, so blocks are small, and smaller for a large matrix.
LARGEST_BLOCK = 10
BLOCK_ENTRIES = 100_000


def fit_members(job: Job, section: TransferSection, movie: Movie) -> None:
    source = "prior"
    if section.is_kalman:
        source = pass_name(PASSES)
    stage = Stage("matrices", member_settings(section, job.seed), [source])
    column = Column({"entry": movie.support.size}, np.float32(np.nan))
    if section.method == "least_squares":
        column = Column({"entry": movie.support.size}, np.float64(np.nan))
    largest_block = max(1, min(LARGEST_BLOCK, BLOCK_ENTRIES // movie.support.size))
    layout = member_layout(section, movie, {"entries": column}, largest_block)
    problem = Problem(job.store, PriorKind.of(section, movie))
    job.by_blocks(stage, layout, partial(_member_block, problem, section.method, job.seed))


def _member_block(problem: Problem, method: Method, seed: int, rows: slice) -> tuple[Arrays, None]:
    posterior = problem.posterior()
    support = posterior.prior.support
    if method == "least_squares":
        entries = np.array([least_squares(support, posterior.pairs)])
    elif method == "rml":
        mode = problem.store["prior"].read("mode")
        streams = [stream(seed, "rml", str(member)) for member in range(rows.start, rows.stop)]
        entries = np.array([posterior.matrix(posterior.fit(mode, MEMBER_ITERATIONS, rng)) for rng in streams])
    else:
        states = problem.store[pass_name(PASSES)].read("alr", rows)
        entries = np.array([support.softmax(state.copy()) for state in states])
    return {"entries": entries}, None
