"""The estimation problem, in a form that is cheap to send: a worker rebuilds the prior and the posterior from it."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from hpcluq.errors import InputError
from hpcluq.numerics.arrays import Floats
from hpcluq.readers.movie import read_array
from hpcluq.store.store import Store
from hpcluq.transfer.maths.binning import SMOOTH_PARTICLES
from hpcluq.transfer.maths.drift import first_drift
from hpcluq.transfer.maths.posterior import Errors, Posterior
from hpcluq.transfer.maths.priors import FromEnsemble, Independent, Scales
from hpcluq.transfer.movie import Movie
from hpcluq.transfer.section import TransferSection

# Where the roughness starts. A user's own matrices leave less to it.
INDEPENDENT_ROUGHNESS = 1.5
ENSEMBLE_ROUGHNESS = 0.6
LEAST_ENTRY = 1e-12  # Added to a user's matrices, so that a row with no mass on the support becomes uniform.


@dataclass(frozen=True)
class PriorKind:
    """The user's matrices if there are any, else the drift prior or the independent one."""

    drift: bool
    matrices: Path | None
    width_is_given: bool = False

    @classmethod
    def of(cls, section: TransferSection, movie: Movie) -> "PriorKind":
        if section.prior_matrices:
            return cls(drift=False, matrices=section.prior_matrices)
        drift = movie.frames.shape[1] > 1  # On a grid.
        if section.prior:
            drift = section.prior == "drift"
        return cls(drift, matrices=None, width_is_given=section.scales.width is not None)

    @property
    def is_smooth(self) -> bool:
        """Whether the data in one row say anything of other rows."""
        return self.drift or self.matrices is not None

    def counted(self, movie: Movie) -> Movie:
        """The drift prior takes no frame as more exact than a smooth one: its blobs' far tails are a guess."""
        if not self.drift:
            return movie
        return replace(movie, particles=np.minimum(movie.particles, SMOOTH_PARTICLES * movie.cells))

    def first_prior(self, movie: Movie) -> Independent:
        """With the scales from which their learning starts."""
        if self.matrices:
            return FromEnsemble.fit(movie.support, ENSEMBLE_ROUGHNESS, _read_matrices(self.matrices, movie))
        if self.drift:
            return first_drift(movie.support, movie.grid, self.width_is_given)
        return Independent(movie.support, INDEPENDENT_ROUGHNESS)


@dataclass(frozen=True)
class Problem:
    store: Store
    kind: PriorKind

    def movie(self) -> Movie:
        return self.kind.counted(Movie.stored(self.store))

    def posterior_with(self, scales: Scales, errors: Errors) -> Posterior:
        movie = self.movie()
        return Posterior(self.kind.first_prior(movie).with_scales(scales), movie.pairs, errors)

    def posterior(self) -> Posterior:
        """With the scales and the error level that the stage `prior` chose."""
        chosen = self.store["prior"].attributes
        return self.posterior_with(chosen["scales"], Errors(**chosen["errors"]))


def _read_matrices(path: Path, movie: Movie) -> Floats:
    """A user's matrices as entries on the support, shape (member, entry), with rows summing to 1."""
    matrices = read_array(path)
    if matrices.ndim != 3 or matrices.shape[1:] != (movie.cells, movie.cells):
        raise InputError(f"{path} must have shape (member, {movie.cells}, {movie.cells}), not {matrices.shape}.")
    water = movie.grid.water
    entries = matrices[:, water[movie.support.sources], water[movie.support.targets]]
    if not (np.isfinite(entries) & (entries >= 0)).all():
        raise InputError(f"{path} has negative or missing entries.")
    return movie.support.normalised(entries + LEAST_ENTRY)
