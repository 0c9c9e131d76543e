"""What the ensemble of matrices says: the mean and its intervals, the sets, the stationary density and forecasts."""

from functools import partial
from typing import Any

import numpy as np

from hpcluq.engine.job import Job
from hpcluq.engine.stage import Stage
from hpcluq.numerics.arrays import Floats, blocks
from hpcluq.store.group import Arrays, Column, Layout
from hpcluq.store.store import Store
from hpcluq.transfer.movie import Movie, TransferSection

LEVELS = 0.05, 0.95


def _last_frames(movie: Movie) -> Floats:
    """Each release's, as (state, release)."""
    return np.ascontiguousarray(movie.columns[:, np.append(np.diff(movie.release) != 0, True)])


def analyse_members(job: Job, section: TransferSection, movie: Movie) -> None:
    state, source = {"state": movie.support.states}, job.store["matrices"].attributes
    columns = {
        "set": Column(state, np.int16(-1)),
        "stationary": Column(state),
        "forecast": Column({"step": section.forecast, **state, "release": _last_frames(movie).shape[1]}),
    }
    stage = Stage("transport", {"sets": section.sets, "forecast": section.forecast}, ["matrices"])
    layout = Layout(columns=columns, members=source["members"], block=5 * source["block"])
    job.by_blocks(stage, layout, partial(_analyse_block, job.store, section.sets, section.forecast))


def _analyse_block(store: Store, sets: int, steps: int, rows: slice) -> tuple[Arrays, None]:
    from hpcluq.transfer.maths.coherent import almost_invariant_sets, stationary

    movie, found = Movie.stored(store), []
    support, last = movie.support, _last_frames(movie)
    for entries in store["matrices"].read("entries", rows).astype(float):
        entries /= support.row_sums(entries)[support.sources]
        frames = [last]
        for _ in range(steps):
            frames.append(support.push(entries, frames[-1]))
        found.append(
            (almost_invariant_sets(support.sparse(entries), sets), stationary(support.dense(entries)), frames[1:])
        )
    return dict(zip(("set", "stationary", "forecast"), map(np.array, zip(*found, strict=True)), strict=True)), None


def summarise_transfer(job: Job, section: TransferSection) -> None:
    job.whole(
        Stage("transfer", {}, ["transport"]),
        lambda: job.submit("transfer", _summarise, job.store, section.sets).result(),
    )


def _mean_and_band(values: Any) -> Floats:
    """Over the first dimension. The quantiles are those that a further member would fall between 90% of the time."""
    return np.stack([values.mean(axis=0, dtype=float), *np.quantile(values, LEVELS, axis=0, method="weibull")])


def _summarise(store: Store, sets: int) -> Layout:
    from hpcluq.transfer.maths.coherent import aligned, almost_invariant_sets, spectrum

    movie, entries, transport = Movie.stored(store), store["matrices"].read("entries"), store["transport"]
    support, water, cells = movie.support, movie.grid.water, movie.frames[0].size
    band = np.hstack([_mean_and_band(entries[:, part]) for part in blocks(entries.shape[1], 2**15)])
    del entries
    band[0] /= support.row_sums(band[0])[support.sources]
    reference = almost_invariant_sets(support.sparse(band[0]), sets)
    labels = np.array([aligned(one, reference, sets) for one in transport.read("set").astype(int)])

    def by_cell(values: Any, land: Any = np.nan) -> Any:
        """The last dimension, from states to cells."""
        out = np.full((*values.shape[:-1], cells), land, values.dtype)
        out[..., water] = values
        return out

    variables: dict[str, Any] = {
        "membership": (("cell", "set"), by_cell((labels[:, None] == np.arange(sets)[:, None]).mean(axis=0)).T),
        "prior_only": (("cell",), by_cell(~movie.pairs.x.any(axis=1), False)),
        "eigenvalue": (("mode",), spectrum(support.sparse(band[0]), min(max(10, sets + 3), support.states - 1))[0]),
    }
    for name, part in zip(("matrix", "lower", "upper"), band, strict=True):
        variables[name] = ("source", "target"), by_cell(by_cell(support.dense(part), 0.0).T).T
    for name, dimensions, values in (
        ("stationary", ("cell",), transport.read("stationary")),
        ("forecast", ("release", "step", "cell"), transport.read("forecast").transpose(0, 3, 1, 2)),
    ):
        for suffix, part in zip(("", "_lower", "_upper"), by_cell(_mean_and_band(values)), strict=True):
            variables[name + suffix] = dimensions, part
    return Layout(variables, {"findings": _findings(store, movie, band[0])})


def _findings(store: Store, movie: Movie, mean: Floats) -> list[str]:
    found, support, visits = [], movie.support, movie.pairs.x.mean(axis=1)
    if unvisited := int((visits == 0).sum()):
        found.append(f"The data never visit {unvisited:,} of {len(visits):,} cells. Their rows are the prior's alone.")
    lengths = np.hypot(*movie.grid.offsets(support.sources, support.targets))
    outermost = (visits[support.sources] * mean)[lengths > max(0.85 * movie.reach / movie.unit, 2.01)].sum()
    if outermost > 0.1:
        found.append(f"{outermost:.0%} of the mass moves nearly max_displacement, so that limit is probably too short.")
    errors = store["prior"].read("held_out_error")
    if errors.size and errors[0].mean() > 1.05 * errors[1:].mean(axis=1).min():
        found.append("The prior forecasts held-out frames worse than a baseline does. It may not suit this movie.")
    return found
