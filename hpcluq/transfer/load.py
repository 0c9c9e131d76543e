"""From a study's `[transfer]` section to a movie: read the files, and put the frames on a grid."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from hpcluq.errors import InputError
from hpcluq.numerics.arrays import Floats, Mask
from hpcluq.readers.movie import read_array, read_movies, read_positions
from hpcluq.transfer.feasible import check_feasible
from hpcluq.transfer.maths.binning import coarsen, count_particles, particles_behind
from hpcluq.transfer.movie import Movie
from hpcluq.transfer.section import Extent, TransferSection

MOST_CELLS = 4096  # The stored matrix is dense, and has the square of this many entries.
MOST_FRAMES = 20_000  # With the most cells, they take 650 MB.

Releases = Iterable[Iterable[Floats]]  # Raw frames may be large, so they are read one at a time.


@dataclass(frozen=True)
class _Gridded:
    frames: list[Floats]
    release: list[int]  # of each frame
    pixels: tuple[int, ...]  # the shape of a raw frame


def load_movie(section: TransferSection) -> Movie:
    shape = section.grid_shape
    if shape and shape[0] * shape[1] > MOST_CELLS:
        raise InputError(f"[transfer] grid is over the limit of {MOST_CELLS:,} cells.")
    land = None
    if section.mask:
        land = np.atleast_2d(read_array(section.mask)) != 0
    extent = section.extent
    if section.positions and shape:
        releases, extent = _count_positions(section, shape)
    else:
        releases = read_movies(section.file, section.variable, section.states)
    gridded = _put_on_grid(releases, land, shape)
    if extent is None:
        extent = Extent(y=(0, gridded.pixels[0]), x=(0, gridded.pixels[1]))

    frames = np.array(gridded.frames)
    particles = [section.particles or particles_behind(frame[np.isfinite(frame)]) for frame in frames]
    movie = Movie(
        frames=frames / np.nansum(frames, axis=(1, 2), keepdims=True),
        release=np.array(gridded.release),
        particles=np.array(particles),
        extent=np.array([extent.y, extent.x], float),
        periodic=np.isin(["y", "x"], section.periodic),
        reach=np.array(section.max_displacement or np.inf),
    )
    check_feasible(movie, section)
    return movie


def _count_positions(section: TransferSection, shape: tuple[int, int]) -> tuple[Releases, Extent]:
    """Histograms of the particles, and the extent that they cover. By default that just holds them all."""
    releases = [release for path in section.file for release in read_positions(path, section.variable)]
    positions = np.concatenate([frame for release in releases for frame in release])
    if len(positions) == 0 or not np.ptp(positions, axis=0).all():
        raise InputError("The positions are missing, or all lie on one line of the grid.")
    left, bottom = positions.min(axis=0)
    right, top = positions.max(axis=0)
    extent = section.extent or Extent(x=(left, right), y=(bottom, top))
    if left < extent.x[0] or right > extent.x[1] or bottom < extent.y[0] or top > extent.y[1]:
        raise InputError(
            f"Particles lie outside [transfer] extent: x is {left:g} to {right:g}, y {bottom:g} to {top:g}."
        )
    counts = ((count_particles(frame, shape, extent.x, extent.y) for frame in release) for release in releases)
    return counts, extent


def _put_on_grid(releases: Releases, land: Mask | None, shape: tuple[int, int] | None) -> _Gridded:
    frames: list[Floats] = []
    release = []
    pixels: tuple[int, ...] = ()
    for number, raw_frames in enumerate(releases):
        for index, raw in enumerate(raw_frames):
            where = f"Frame {index} of release {number}"
            if not frames:
                pixels = raw.shape
            if raw.shape != pixels or len(frames) == MOST_FRAMES:
                raise InputError(f"{where} has shape {raw.shape}. All must be {pixels}, and at most {MOST_FRAMES:,}.")
            frames.append(_frame_on_grid(raw, land, shape, where))
            release.append(number)
            if (np.isnan(frames[-1]) != np.isnan(frames[0])).any():
                raise InputError(f"{where} is NaN in other cells than the first frame. NaN must mark land only.")
    if len(set(release)) == len(release):
        raise InputError("[transfer] file needs at least two frames of one release.")
    return _Gridded(frames, release, pixels)


def _frame_on_grid(raw: Floats, land: Mask | None, shape: tuple[int, int] | None, where: str) -> Floats:
    """A mask may match the raw frames or the grid."""
    if land is not None and land.shape not in (raw.shape, shape):
        raise InputError(f"[transfer] mask has shape {land.shape}, but the frames have {raw.shape}.")
    frame = _masked(raw, land)
    if (frame < 0).any() or np.isinf(frame).any():
        raise InputError(f"{where} has negative or infinite values.")
    if shape and shape != frame.shape:
        frame = _masked(_coarsened(frame, shape), land)
    if frame.size > MOST_CELLS:
        raise InputError(f"The frames have over {MOST_CELLS:,} cells. Coarsen them with grid = [columns, rows].")
    if not np.nansum(frame) > 0:
        raise InputError(f"{where} is empty.")
    return frame


def _masked(frame: Floats, land: Mask | None) -> Floats:
    """With NaN on land, if the mask is for frames of this shape."""
    if land is None or land.shape != frame.shape:
        return frame
    return np.where(land, np.nan, frame)


def _coarsened(frame: Floats, shape: tuple[int, int]) -> Floats:
    """A cell is land if all its pixels are."""
    rows, columns = frame.shape
    if shape[0] > rows or shape[1] > columns:
        raise InputError(f"[transfer] grid is finer than the frames, which are {columns} by {rows}.")
    water_pixels = coarsen(np.isfinite(frame).astype(float), shape)
    return np.where(water_pixels > 1e-9, coarsen(np.nan_to_num(frame), shape), np.nan)
