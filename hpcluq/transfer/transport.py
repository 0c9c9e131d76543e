"""The stage `transport`: each matrix's almost-invariant sets, stationary density and forecasts."""

from functools import partial

import numpy as np

from hpcluq.engine.job import Job
from hpcluq.engine.stage import Stage
from hpcluq.numerics.arrays import Floats
from hpcluq.store.group import Arrays, Column, Layout
from hpcluq.store.store import Store
from hpcluq.transfer.maths.coherent import almost_invariant_sets, stationary
from hpcluq.transfer.maths.support import Support
from hpcluq.transfer.movie import Movie
from hpcluq.transfer.section import TransferSection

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
    job.by_blocks(stage, layout, partial(_analyse_block, job.store, section.sets, section.forecast))


def _analyse_block(store: Store, sets: int, steps: int, rows: slice) -> tuple[Arrays, None]:
    movie = Movie.stored(store)
    support = movie.support
    last_frames = movie.last_frames
    # The stored rows sum to 1 only in float32.
    matrices = [support.normalised(entries) for entries in store["matrices"].read("entries", rows).astype(float)]
    columns = {
        "set": np.array([almost_invariant_sets(support.sparse(entries), sets) for entries in matrices]),
        "stationary": np.array([stationary(support.dense(entries)) for entries in matrices]),
        "forecast": np.array([_forecast(support, entries, last_frames, steps) for entries in matrices]),
    }
    return columns, None


def _forecast(support: Support, entries: Floats, frames: Floats, steps: int) -> Floats:
    """From `frames` of shape (state, release) to those that follow, shape (step, state, release)."""
    following = []
    for _ in range(steps):
        frames = support.push(entries, frames)
        following.append(frames)
    return np.array(following)
