"""From a study's `[transfer]` section to a movie: read the files, put the frames on a grid, and check them."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from hpcluq.errors import InputError
from hpcluq.numerics.arrays import Floats, at_most
from hpcluq.readers.movie import read_array, read_frames, read_positions
from hpcluq.transfer.maths.binning import coarsen, count_particles, particles_behind
from hpcluq.transfer.movie import Extent, Movie, TransferSection

MOST_CELLS, MOST_FRAMES, MOST_ENTRIES = 4096, 20_000, 300_000_000
ANY_MOVE = 256  # Up to this many states, every move may be allowed.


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
    from hpcluq.transfer.maths.coherent import stranded_share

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
