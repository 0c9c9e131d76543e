"""Check that the ensemble can predict each observation and, where it can't, work out the likely cause."""

from functools import partial

import numpy as np

from hpcluq.engine.job import Job
from hpcluq.engine.stage import Stage
from hpcluq.errors import RunError
from hpcluq.inversion.filter import per_member, sample
from hpcluq.inversion.maths.coverage import Ensemble, edges
from hpcluq.numerics.arrays import Ints, Mask, at_most
from hpcluq.store.group import Arrays, Column
from hpcluq.store.store import Store

REFERENCE = 20_000  # Observations are compared with at most this many members.
FEWEST = 0.2  # If a smaller share can be predicted, those probably fit by chance.


def check_coverage(job: Job) -> None:
    """Each observation's nearest predicted member, and its misfit: above 1, no member predicts it."""
    layout = per_member(job.store, "observed", {"nearest": Column(fill=np.int64(-1)), "misfit": Column()}, most=2**13)
    stage = Stage("coverage", {}, ["filter/predicted", "filter/observed"])
    job.by_blocks(stage, layout, partial(_match_block, job.store))


def _reference(store: Store) -> tuple[Ints, Ensemble]:
    members, values = sample(store, REFERENCE)
    return members, Ensemble(values, store["filter/predicted"].read("error", members))


def _match_block(store: Store, rows: slice) -> tuple[Arrays, None]:
    values, error, usable = (store["filter/observed"].read(name, rows) for name in ("filtered", "error", "usable"))
    members, ensemble = _reference(store)
    match = ensemble.match(values[usable], error[usable])
    nearest, misfit = np.full(len(values), -1), np.full(len(values), np.nan)
    nearest[usable], misfit[usable] = members[match.nearest], match.misfit
    return {"nearest": nearest, "misfit": misfit}, None


def used_observations(store: Store, keep: bool) -> Mask:
    """Those that the inversion takes: the predictable ones or, with `keep`, all that could be filtered."""
    misfit = store["coverage"].read("misfit")
    used, filtered = np.isfinite(misfit) if keep else misfit <= 1, np.isfinite(misfit).sum()
    if used.sum() < FEWEST * filtered:
        raise RunError(
            f"The ensemble can't predict {filtered - used.sum():,} of the {filtered:,} observations. The likely cause: "
            f'{likely_cause(store)}. To invert them regardless, set unpredictable = "keep" in [inversion].'
        )
    return used


def likely_cause(store: Store) -> str:
    """Why the unpredictable observations are so. There must be some."""
    misfit = store["coverage"].read("misfit")
    rows = at_most(np.flatnonzero(misfit > 1), 200)
    values, error = (store["filter/observed"].read(name, rows) for name in ("filtered", "error"))
    members, ensemble = _reference(store)

    causes = []
    if (factor := ensemble.factor(values, error)) is not None:
        causes.append(f"they are about {factor:.3g} times the predictions, so check their units")
    if (offset := ensemble.offset(values, error)) is not None:
        shift = ", ".join(f"{value:+.3g}" for value in offset)
        causes.append(f"they differ from the predictions by a constant of about {shift}, so check their datum or zero")
    names, parameters = store["predicted"].read("parameter"), store["predicted"].read("parameters", members)
    if ends := edges(parameters, ensemble.match(values, error).nearest):
        where = " and ".join(f"the {end} end of {names[column]}" for column, end in ends)
        narrow = f"the initial distribution is too narrow, as their nearest members lie at {where}"
        # Wrong units or a wrong datum would affect nearly all the observations.
        causes.insert(len(causes) if (misfit > 1).sum() > 0.7 * np.isfinite(misfit).sum() else 0, narrow)
    return "; or ".join(causes) or (
        "no member has their shape, so the model lacks a process, or their times or channels don't match the model's"
    )
