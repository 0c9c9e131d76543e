"""The stage `matrices`: an ensemble of transition matrices, by the chosen method."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from hpcluq.engine.job import Job
from hpcluq.engine.stage import Stage
from hpcluq.numerics.designs import stream
from hpcluq.store.group import Arrays, Column
from hpcluq.store.store import Store
from hpcluq.transfer.maths.least_squares import least_squares
from hpcluq.transfer.maths.priors import Independent, Motion
from hpcluq.transfer.maths.support import Singles
from hpcluq.transfer.maths.whitening import Whitening
from hpcluq.transfer.movie import Movie
from hpcluq.transfer.passes import PASSES, member_layout, member_settings, pass_name
from hpcluq.transfer.problem import PriorKind, Problem
from hpcluq.transfer.section import Method, TransferSection

# Each member is a whole optimisation, so blocks are small, and smaller for a large matrix.
LARGEST_BLOCK = 10
BLOCK_ENTRIES = 500_000


def fit_members(job: Job, section: TransferSection, movie: Movie) -> None:
    source = "prior"
    if section.is_kalman:
        source = pass_name(PASSES)
    stage = Stage("matrices", member_settings(section, job.seed), [source])
    entries = {"entry": movie.support.size}
    columns = {"entries": Column(entries, np.float32(np.nan))}
    if section.method == "least_squares":
        columns = {"entries": Column(entries, np.float64(np.nan))}
    if section.method == "rml":
        columns["unknowns"] = Column({"unknown": len(job.store["prior"].read("mode"))}, np.float32(np.nan))
    largest_block = max(1, min(LARGEST_BLOCK, BLOCK_ENTRIES // movie.support.size))
    layout = member_layout(section, movie, columns, largest_block)
    problem = Problem(job.store, PriorKind.of(section, movie))
    job.by_blocks(stage, layout, partial(_member_block, problem, section.method, job.seed))


def _member_block(problem: Problem, method: Method, seed: int, rows: slice) -> tuple[Arrays, None]:
    posterior = problem.posterior()
    support = posterior.prior.support
    if method == "least_squares":
        return {"entries": np.array([least_squares(support, posterior.pairs)])}, None
    if method != "rml":
        states = problem.store[pass_name(PASSES)].read("alr", rows)
        return {"entries": np.array([support.softmax(state.copy()) for state in states])}, None
    learned = problem.store["prior"]
    mode = learned.read("mode")
    whitening = Whitening(learned.read("spread"), learned.read("stiff_unknown"), learned.read("whitening"))
    streams = [stream(seed, "rml", str(member)) for member in range(rows.start, rows.stop)]
    unknowns = np.array([posterior.member(mode, whitening, posterior.perturbation(rng)) for rng in streams])
    motions = member_motions(problem.store, posterior.prior, seed, rows, unknowns)
    return {"entries": np.array([motion.entries() for motion in motions]), "unknowns": unknowns}, None


def member_motions(store: Store, prior: Independent, seed: int, rows: slice, unknowns: Singles) -> Iterator[Motion]:
    """Of these members of RML, whose `unknowns` have shape (member, unknown)."""
    unresolved = store["prior"].read("unresolved")
    for member, theta in enumerate(unknowns, rows.start):
        yield prior.member(theta, unresolved, stream(seed, "slips", str(member)))
