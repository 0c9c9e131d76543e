"""The stage `transport`: each matrix's almost-invariant sets, stationary density and forecasts."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from hpcluq.engine.job import Job
from hpcluq.engine.stage import Stage
from hpcluq.numerics.arrays import Floats
from hpcluq.numerics.designs import stream
from hpcluq.store.group import Arrays, Column, Layout
from hpcluq.transfer.maths.coherent import almost_invariant_sets, stationary
from hpcluq.transfer.maths.forecasts import LeadErrors, behind_counts, forecast
from hpcluq.transfer.maths.pairs import ANSCOMBE
from hpcluq.transfer.matrices import member_motions
from hpcluq.transfer.movie import Movie
from hpcluq.transfer.problem import PriorKind, Problem
from hpcluq.transfer.section import TransferSection

Step = Callable[[Floats], Floats]  # From frames to the next, both of shape (state, release).

SOURCE_BLOCKS = 5  # Analysing a matrix is quicker than fitting it, so a block takes several of `matrices`.


def analyse_members(job: Job, section: TransferSection, movie: Movie) -> None:
    states, releases = movie.last_frames.shape
    columns = {
        "set": Column({"state": states}, np.int16(-1)),
        "stationary": Column({"state": states}),
        "forecast": Column({"step": section.forecast, "state": states, "release": releases}),
    }
    matrices = job.store["matrices"].attributes
    layout = Layout(columns=columns, members=matrices["members"], block=SOURCE_BLOCKS * matrices["block"])
    stage = Stage("transport", {"sets": section.sets, "forecast": section.forecast}, ["matrices"])
    problem = Problem(job.store, PriorKind.of(section, movie))
    job.by_blocks(stage, layout, partial(_analyse_block, problem, section, job.seed))


def _analyse_block(problem: Problem, section: TransferSection, seed: int, rows: slice) -> tuple[Arrays, None]:
    store = problem.store
    movie = problem.movie()
    support = movie.support
    # The stored rows sum to 1 only in float32.
    matrices = [support.normalised(entries) for entries in store["matrices"].read("entries", rows).astype(float)]
    if section.method == "rml":  # Its members know more than their matrices do: where in a cell the mass is.
        forecasts = list(_rml_forecasts(problem, movie, section.forecast, seed, rows))
    else:
        steps = [partial(support.push, entries) for entries in matrices]
        forecasts = [_following(step, movie.last_frames, section.forecast) for step in steps]
    columns = {
        "set": np.array([almost_invariant_sets(support.sparse(entries), section.sets) for entries in matrices]),
        "stationary": np.array([stationary(support.dense(entries)) for entries in matrices]),
        "forecast": np.array(forecasts),
    }
    return columns, None


def _rml_forecasts(problem: Problem, movie: Movie, leads: int, seed: int, rows: slice) -> Iterator[Floats]:
    """Each member's, shape (step, state, release), with the last frames' counting noise and the motion's own error."""
    store = problem.store
    prior = problem.kind.first_prior(movie).with_scales(store["prior"].attributes["scales"])
    likeliest = prior.motion(store["prior"].read("mode"))
    errors = LeadErrors.from_hindcasts(prior, likeliest, movie.columns, movie.is_last, movie.particles, leads)
    particles = movie.particles[movie.is_last]
    motions = member_motions(store, prior, seed, rows, store["matrices"].read("unknowns", rows))
    for member, motion in enumerate(motions, rows.start):
        rng = stream(seed, "forecast", str(member))
        step = partial(forecast, prior, motion, shift=ANSCOMBE / particles)
        start = behind_counts(movie.last_frames, particles, rng)
        yield errors.added(_following(step, start, leads), rng)


def _following(step: Step, frames: Floats, count: int) -> Floats:
    """From `frames` of shape (state, release) to those that follow, shape (step, state, release)."""
    following = []
    for _ in range(count):
        frames = step(frames)
        following.append(frames)
    return np.array(following)
