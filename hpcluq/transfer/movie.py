"""The `[transfer]` section, and its movie as the store holds it."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt, model_validator

from hpcluq.engine.job import Job
from hpcluq.engine.stage import Stage
from hpcluq.errors import InputError
from hpcluq.numerics.arrays import Floats, Ints, Mask
from hpcluq.readers.movie import read_array
from hpcluq.section import File, FileOrFolder, Keyword, Section, file_digest
from hpcluq.store.group import Layout
from hpcluq.store.store import Store

if TYPE_CHECKING:
    from hpcluq.transfer.maths.priors import Grid
    from hpcluq.transfer.maths.transition import Pairs, Support


class Extent(Section):
    x: tuple[float, float]
    y: tuple[float, float]

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if not (self.x[0] < self.x[1] and self.y[0] < self.y[1]):
            raise ValueError("each must be [low, high]")
        return self


class Scales(Section):
    roughness: PositiveFloat | None = None
    speed: PositiveFloat | None = None
    length: PositiveFloat | None = None
    width: PositiveFloat | None = None


def rescaled(scales: dict[str, float], factor: float) -> dict[str, float]:
    """In another unit of length. Roughness alone has none."""
    return {name: value * (1 if name == "roughness" else factor) for name, value in scales.items()}


class TransferSection(Section):
    file: Annotated[list[FileOrFolder], BeforeValidator(lambda one: one if isinstance(one, list) else [one])] = Field(
        min_length=1
    )
    variable: str | None = None
    states: bool = False
    positions: bool = False
    particles: PositiveFloat | None = None
    grid: tuple[PositiveInt, PositiveInt] | None = None
    extent: Extent | None = None
    periodic: list[Literal["x", "y"]] = []
    mask: FileOrFolder | None = None
    max_displacement: PositiveFloat | None = None
    method: Annotated[Literal["rml", "kalman", "tempered_kalman", "least_squares"], Keyword] = "rml"
    prior: Annotated[Literal["drift", "independent"], Keyword] | None = None
    prior_matrices: File | None = None
    scales: Scales = Field(default_factory=Scales)
    members: int | None = Field(default=None, ge=2, le=10_000)
    sets: int = Field(default=2, ge=1, le=50)
    forecast: int = Field(default=5, ge=1, le=100)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.positions and not self.grid:
            raise ValueError("positions need grid = [columns, rows] to be counted on")
        if self.prior and self.prior_matrices:
            raise ValueError("give prior or prior_matrices, not both")
        return self

    @property
    def member_count(self) -> int:
        return 1 if self.method == "least_squares" else self.members or (50 if self.method == "rml" else 200)


@dataclass(frozen=True)
class Movie:
    frames: Floats  # (frame, y, x), each summing to 1; NaN on land
    release: Ints  # (frame,)
    particles: Floats  # (frame,)
    extent: Floats  # [[least y, most y], [least x, most x]]
    periodic: Mask  # along y, and along x
    reach: Floats  # the longest move allowed; infinite for any

    @property
    def unit(self) -> float:
        """A cell's mean side, in the user's units."""
        return float(np.sqrt(np.ptp(self.extent, axis=1).prod() / self.frames[0].size))

    @cached_property
    def grid(self) -> "Grid":
        from hpcluq.transfer.maths.priors import Grid

        shape: Any = self.frames.shape[1:]
        cell: Any = tuple((np.ptp(self.extent, axis=1) / shape / self.unit).round(9).tolist())
        return Grid(shape, cell, tuple(self.periodic.tolist()), np.flatnonzero(np.isfinite(self.frames[0])))

    @cached_property
    def support(self) -> "Support":
        from hpcluq.transfer.maths.transition import Support

        states = np.arange(len(self.grid.water))
        return Support.of(np.hypot(*self.grid.offsets(states[:, None], states)) <= self.reach / self.unit * (1 + 1e-6))

    @property
    def columns(self) -> Floats:
        """The frames as (state, frame)."""
        return self.frames.reshape(len(self.frames), -1)[:, self.grid.water].T

    @cached_property
    def pairs(self) -> "Pairs":
        from hpcluq.transfer.maths.transition import Pairs

        first = np.flatnonzero(np.diff(self.release) == 0)
        return Pairs(self.columns[:, first], self.columns[:, first + 1], self.particles[first + 1])

    @classmethod
    def stored(cls, store: Store) -> "Movie":
        return cls(*map(store["movie"].read, _DIMENSIONS))


_DIMENSIONS = {
    "frames": ("frame", "y", "x"),
    "release": ("frame",),
    "particles": ("frame",),
    "extent": ("axis", "end"),
    "periodic": ("axis",),
    "reach": (),
}


def store_movie(job: Job, movie: Movie) -> None:
    variables = {name: (dimensions, getattr(movie, name)) for name, dimensions in _DIMENSIONS.items()}
    digest = file_digest(b"".join(np.asarray(values).tobytes() for _, values in variables.values()))
    job.whole(Stage("movie", {"content": digest, "shape": movie.frames.shape}), lambda: Layout(variables))


def prior_matrices(path: Path, movie: Movie) -> Floats:
    """A user's matrices as entries on the support, shape (member, entry), with rows summing to 1."""
    matrices, cells, support = read_array(path), movie.frames[0].size, movie.support
    if matrices.ndim != 3 or matrices.shape[1:] != (cells, cells):
        raise InputError(f"{path} must have shape (member, {cells}, {cells}), not {matrices.shape}.")
    entries = matrices[:, movie.grid.water[support.sources], movie.grid.water[support.targets]]
    if not (np.isfinite(entries) & (entries >= 0)).all():
        raise InputError(f"{path} has negative or missing entries.")
    return (entries + 1e-12) / support.row_sums(entries + 1e-12)[:, support.sources]
