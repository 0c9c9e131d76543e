"""The stage `transfer`: what the ensemble says as a whole, by cell and with intervals."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hpcluq.engine.job import Job
from hpcluq.engine.stage import Stage
from hpcluq.numerics.arrays import Floats, Ints, blocks
from hpcluq.store.group import Layout, Variables
from hpcluq.store.store import Store
from hpcluq.transfer.findings import doubts, unclear_sets
from hpcluq.transfer.maths.clarity import clear_counts
from hpcluq.transfer.maths.coherent import aligned, clusters, spectrum
from hpcluq.transfer.movie import Movie
from hpcluq.transfer.section import TransferSection

LEVELS = (0.05, 0.95)
ENTRIES_AT_ONCE = 2**15  # A quantile sorts a copy of its input, and all the entries may take a gigabyte.
FEWEST_MODES = 10  # The spectrum is shown past the sets, so that the gap after them can be seen.
SPARE_MODES = 3


@dataclass(frozen=True)
class Band:
    mean: Floats
    lower: Floats
    upper: Floats

    @classmethod
    def over_members(cls, values: Floats) -> "Band":
        """From shape (member, ...). Weibull's quantiles are those that a further member falls between at this rate."""
        lower, upper = np.quantile(values, LEVELS, axis=0, method="weibull").astype(float)
        return cls(values.mean(axis=0, dtype=float), lower, upper)


def summarise_transfer(job: Job, section: TransferSection) -> None:
    stage = Stage("transfer", {}, ["transport"])
    job.whole(stage, lambda: job.submit("transfer", _summarise, job.store, section.sets).result())


def _summarise(store: Store, sets: int) -> Layout:
    movie = Movie.stored(store)
    matrix = _matrix_band(store, movie)
    transport = store["transport"]
    forecasts = transport.read("forecast").transpose(0, 3, 1, 2)  # (member, release, step, state)
    mean_matrix = movie.support.sparse(matrix.mean)
    modes = spectrum(mean_matrix, min(max(FEWEST_MODES, sets + SPARE_MODES), movie.support.states))
    membership = _membership(store, clusters(modes.vectors[:, :sets]), sets)
    never_visited = movie.pairs.x.sum(axis=1) == 0
    variables: Variables = {
        "membership": (("cell", "set"), _by_cell(movie, membership).T),
        "prior_only": (("cell",), _by_cell(movie, never_visited, on_land=False)),
        "eigenvalue": (("mode",), modes.values),
        "matrix": (("source", "target"), _between_cells(movie, matrix.mean)),
        "lower": (("source", "target"), _between_cells(movie, matrix.lower)),
        "upper": (("source", "target"), _between_cells(movie, matrix.upper)),
        **_with_band(movie, "stationary", ("cell",), transport.read("stationary")),
        **_with_band(movie, "forecast", ("release", "step", "cell"), forecasts),
    }
    clear = clear_counts(mean_matrix, modes)
    unclear = unclear_sets(clear, membership)
    findings = [str(finding) for finding in (unclear, *doubts(store, movie, matrix.mean)) if finding]
    is_clear = int(unclear is None)  # netCDF has no booleans.
    attributes = {"findings": findings, "clear_sets": is_clear, "supported_sets": next(iter(clear), 1)}
    return Layout(variables, attributes)


def _matrix_band(store: Store, movie: Movie) -> Band:
    """Each part has shape (entry,)."""
    entries = store["matrices"].read("entries")
    parts = [Band.over_members(entries[:, part]) for part in blocks(entries.shape[1], ENTRIES_AT_ONCE)]
    return Band(
        mean=movie.support.normalised(np.concatenate([part.mean for part in parts])),
        lower=np.concatenate([part.lower for part in parts]),
        upper=np.concatenate([part.upper for part in parts]),
    )


def _membership(store: Store, reference: Ints, sets: int) -> Floats:
    """The share of the members that put each state in each of the reference's sets, shape (set, state)."""
    labels = np.array([aligned(own, reference, sets) for own in store["transport"].read("set").astype(int)])
    return np.array([(labels == label).mean(axis=0) for label in range(sets)])


def _by_cell(movie: Movie, values: NDArray[np.generic], on_land: float = np.nan) -> NDArray[np.generic]:
    """From shape (..., state) to (..., cell)."""
    by_cell = np.full((*values.shape[:-1], movie.cells), on_land, values.dtype)
    by_cell[..., movie.grid.water] = values
    return by_cell


def _between_cells(movie: Movie, entries: Floats) -> NDArray[np.generic]:
    """Shape (source cell, target cell). Nothing moves onto land, and the rows of land are NaN."""
    to_cells = _by_cell(movie, movie.support.dense(entries), on_land=0.0)
    return _by_cell(movie, to_cells.T).T


def _with_band(movie: Movie, name: str, dimensions: tuple[str, ...], values: Floats) -> Variables:
    """From `values` of shape (member, ..., state)."""
    band = Band.over_members(values)
    return {
        name: (dimensions, _by_cell(movie, band.mean)),
        f"{name}_lower": (dimensions, _by_cell(movie, band.lower)),
        f"{name}_upper": (dimensions, _by_cell(movie, band.upper)),
    }
