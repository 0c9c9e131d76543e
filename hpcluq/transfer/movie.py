"""A movie on its grid, and the stage `movie` that stores it for the workers."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hpcluq.engine.job import Job
from hpcluq.engine.stage import Stage
from hpcluq.numerics.arrays import Floats, Ints, Mask
from hpcluq.section import file_digest
from hpcluq.store.group import Layout
from hpcluq.store.store import Store
from hpcluq.transfer.maths.grid import Grid
from hpcluq.transfer.maths.pairs import Pairs
from hpcluq.transfer.maths.support import Support

REACH_SLACK = 1e-6  # A move of just the longest length is allowed, whatever the rounding.
CELL_DECIMALS = 9  # A cell's sides are rounded, so that the user's unit of length changes no result.

DIMENSIONS = {
    "frames": ("frame", "y", "x"),
    "release": ("frame",),
    "particles": ("frame",),
    "extent": ("axis", "end"),
    "periodic": ("axis",),
    "reach": (),
}


@dataclass(frozen=True)
class Movie:
    """The cells that are not land are the states of a Markov chain."""

    frames: Floats  # (frame, y, x), each summing to 1; NaN on land
    release: Ints  # (frame,)
    particles: Floats  # (frame,)
    extent: Floats  # [[least y, most y], [least x, most x]]
    periodic: Mask  # along y, and along x
    reach: Floats  # the longest move allowed; infinite for any

    @classmethod
    def stored(cls, store: Store) -> "Movie":
        return cls(**{name: store["movie"].read(name) for name in DIMENSIONS})

    @property
    def cells(self) -> int:
        return self.frames[0].size

    @property
    def unit(self) -> float:
        """A cell's mean side, in the user's units."""
        return float(np.sqrt(np.ptp(self.extent, axis=1).prod() / self.cells))

    @cached_property
    def grid(self) -> Grid:
        _, rows, columns = self.frames.shape
        sides = np.ptp(self.extent, axis=1) / (rows, columns) / self.unit
        height, width = sides.round(CELL_DECIMALS).tolist()
        periodic_y, periodic_x = self.periodic.tolist()
        water = np.flatnonzero(np.isfinite(self.frames[0]))
        return Grid((rows, columns), (height, width), (periodic_y, periodic_x), water)

    @cached_property
    def support(self) -> Support:
        """The moves that are within reach."""
        states = np.arange(len(self.grid.water))
        lengths = self.grid.distances(states[:, None], states)
        return Support.of(lengths <= self.reach / self.unit * (1 + REACH_SLACK))

    @property
    def columns(self) -> Floats:
        """The frames as (state, frame)."""
        return self.frames.reshape(len(self.frames), -1)[:, self.grid.water].T

    @cached_property
    def pairs(self) -> Pairs:
        first = np.flatnonzero(np.diff(self.release) == 0)
        return Pairs(self.columns[:, first], self.columns[:, first + 1], self.particles[first + 1])

    @property
    def is_last(self) -> Mask:
        """Whether each frame ends its release."""
        return np.append(np.diff(self.release) != 0, True)

    @cached_property
    def last_frames(self) -> Floats:
        """Each release's, as (state, release)."""
        return np.ascontiguousarray(self.columns[:, self.is_last])


def store_movie(job: Job, movie: Movie) -> None:
    variables = {name: (dimensions, getattr(movie, name)) for name, dimensions in DIMENSIONS.items()}
    content = b"".join(np.asarray(values).tobytes() for _, values in variables.values())
    stage = Stage("movie", {"content": file_digest(content), "shape": movie.frames.shape})
    job.whole(stage, lambda: Layout(variables))
