"""The `[transfer]` section, and the movie that it names: checked, put on a grid, and copied into the store."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt, model_validator

from hpcluq.errors import InputError
from hpcluq.numerics.arrays import Floats, Ints, Mask, at_most
from hpcluq.numerics.binning import coarsen, count_particles, particles_behind
from hpcluq.readers.movie import read_array, read_frames, read_positions
from hpcluq.section import File, FileOrFolder, Keyword, Section, file_digest
from hpcluq.stages.job import Job, Stage
from hpcluq.store.group import Layout
from hpcluq.store.store import Store

if TYPE_CHECKING:
    from hpcluq.numerics.priors import Grid
    from hpcluq.numerics.transition import Pairs, Support

MOST_CELLS, MOST_FRAMES, MOST_ENTRIES = 4096, 20_000, 300_000_000
ANY_MOVE = 256  # Up to this many states, every move may be allowed.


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
        from hpcluq.numerics.priors import Grid

        shape: Any = self.frames.shape[1:]
        cell: Any = tuple((np.ptp(self.extent, axis=1) / shape / self.unit).round(9).tolist())
        return Grid(shape, cell, tuple(self.periodic.tolist()), np.flatnonzero(np.isfinite(self.frames[0])))

    @cached_property
    def support(self) -> "Support":
        from hpcluq.numerics.transition import Support

        states = np.arange(len(self.grid.water))
        return Support.of(np.hypot(*self.grid.offsets(states[:, None], states)) <= self.reach / self.unit * (1 + 1e-6))

    @property
    def columns(self) -> Floats:
        """The frames as (state, frame)."""
        return self.frames.reshape(len(self.frames), -1)[:, self.grid.water].T

    @cached_property
    def pairs(self) -> "Pairs":
        from hpcluq.numerics.transition import Pairs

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


def load_movie(section: TransferSection) -> Movie:
    frames: list[Floats] = []
    release, extent = [], section.extent
    land = None if section.mask is None else np.atleast_2d(read_array(section.mask)) != 0
    shape = section.grid and section.grid[::-1]
    if shape and shape[0] * shape[1] > MOST_CELLS:
        raise InputError(f"[transfer] grid is over the limit of {MOST_CELLS:,} cells.")
    if section.positions and shape:
        releases, extent = _count_positions(section, shape)
    else:
        releases = (raw for path in section.file for raw in read_frames(path, section.variable, section.states))
    pixels = None
    for number, raws in enumerate(releases):
        for index, raw in enumerate(raws):
            where = f"Frame {index} of release {number}"
            if raw.shape != (pixels := pixels or raw.shape) or len(frames) == MOST_FRAMES:
                raise InputError(f"{where} has shape {raw.shape}. All must be {pixels}, and at most {MOST_FRAMES:,}.")
            frames.append(_on_grid(raw, land, shape, where))
            release.append(number)
            if (np.isnan(frames[-1]) != np.isnan(frames[0])).any():
                raise InputError(f"{where} is NaN in other cells than the first frame. NaN must mark land only.")
    if pixels is None or not (np.diff(release) == 0).any():
        raise InputError("[transfer] file needs at least two frames of one release.")

    stack = np.array(frames)
    particles = np.array([section.particles or particles_behind(frame[np.isfinite(frame)]) for frame in stack])
    bounds = np.array([extent.y, extent.x] if extent else [(0, pixels[0]), (0, pixels[1])], float)
    periodic, reach = np.isin(["y", "x"], section.periodic), np.array(section.max_displacement or np.inf)
    movie = Movie(
        stack / np.nansum(stack, axis=(1, 2), keepdims=True), np.array(release), particles, bounds, periodic, reach
    )
    _check(movie, section)
    return movie


def _count_positions(section: TransferSection, shape: tuple[int, int]) -> tuple[Iterator[Any], Extent]:
    releases = [release for path in section.file for release in read_positions(path, section.variable)]
    everyone = np.concatenate([frame for release in releases for frame in release])
    if len(everyone) == 0 or not np.ptp(everyone, axis=0).all():
        raise InputError("The positions are missing, or all lie on one line of the grid.")
    (left, bottom), (right, top) = everyone.min(axis=0), everyone.max(axis=0)
    box = section.extent or Extent(x=(left, right), y=(bottom, top))
    if left < box.x[0] or right > box.x[1] or bottom < box.y[0] or top > box.y[1]:
        raise InputError(
            f"Particles lie outside [transfer] extent: x is {left:g} to {right:g}, y {bottom:g} to {top:g}."
        )
    return ((count_particles(frame, shape, box.x, box.y) for frame in release) for release in releases), box


def _on_grid(raw: Floats, land: Any, shape: tuple[int, int] | None, where: str) -> Floats:
    """A mask may match the raw frames or the grid. A cell is land if all its pixels are."""
    if land is not None and land.shape not in (raw.shape, shape):
        raise InputError(f"[transfer] mask has shape {land.shape}, but the frames have {raw.shape}.")
    frame = np.where(land, np.nan, raw) if land is not None and land.shape == raw.shape else raw
    if (frame < 0).any() or np.isinf(frame).any():
        raise InputError(f"{where} has negative or infinite values.")
    if shape and shape != frame.shape:
        if shape[0] > frame.shape[0] or shape[1] > frame.shape[1]:
            raise InputError(
                f"[transfer] grid is finer than the frames, which are {frame.shape[1]} by {frame.shape[0]}."
            )
        frame = np.where(coarsen(np.isfinite(frame) * 1.0, shape) > 1e-9, coarsen(np.nan_to_num(frame), shape), np.nan)
    frame = np.where(land, np.nan, frame) if land is not None and land.shape == frame.shape else frame
    if frame.size > MOST_CELLS:
        raise InputError(f"The frames have over {MOST_CELLS:,} cells. Coarsen them with grid = [columns, rows].")
    if not np.nansum(frame) > 0:
        raise InputError(f"{where} is empty.")
    return frame


def _check(movie: Movie, section: TransferSection) -> None:
    from hpcluq.numerics.coherent import stranded_share

    states = len(movie.grid.water)
    if not section.max_displacement and states > ANY_MOVE:
        raise InputError(f"With over {ANY_MOVE} cells, [transfer] needs max_displacement: the longest move in a frame.")
    if states < max(section.sets, 2):
        raise InputError(f"The movie has {states} cells, too few for {section.sets} sets.")
    support, pairs = movie.support, movie.pairs
    limit = MOST_ENTRIES // (1 if section.method == "rml" else 6)
    if len(support.targets) * section.member_count > limit:
        raise InputError(f"Members times allowed moves is over {limit:,}. Lower members, grid or max_displacement.")
    if len(support.targets) == states**2:
        return
    allowed = support.sparse(np.ones(len(support.targets)))
    for pair in at_most(np.arange(len(pairs.particles)), max(4, 3_000_000 // len(support.targets))):
        share = stranded_share(allowed, pairs.x[:, pair], pairs.y[:, pair])
        if share > 0.005 + 3 / np.sqrt(pairs.particles[pair]):
            raise InputError(
                f"The data contradict max_displacement = {section.max_displacement:g}: in pair {pair} of frames, at "
                f"least {share:.0%} of the mass moves further. A cell is {movie.unit:.3g} wide, in the same units."
            )


def prior_matrices(path: Path, movie: Movie) -> Floats:
    """A user's matrices as entries on the support, shape (member, entry), with rows summing to 1."""
    matrices, cells, support = read_array(path), movie.frames[0].size, movie.support
    if matrices.ndim != 3 or matrices.shape[1:] != (cells, cells):
        raise InputError(f"{path} must have shape (member, {cells}, {cells}), not {matrices.shape}.")
    entries = matrices[:, movie.grid.water[support.sources], movie.grid.water[support.targets]]
    if not (np.isfinite(entries) & (entries >= 0)).all():
        raise InputError(f"{path} has negative or missing entries.")
    return (entries + 1e-12) / support.row_sums(entries + 1e-12)[:, support.sources]
