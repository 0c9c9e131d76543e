"""Check that the ensemble can predict each observation and, where it can't, work out the likely cause."""

from functools import partial

import numpy as np

from hpcluq.analysis import Results
from hpcluq.engine.job import Job
from hpcluq.engine.stage import Stage
from hpcluq.errors import RunError
from hpcluq.inversion.ratio.filter import per_member, sample_filtered
from hpcluq.inversion.ratio.maths.coverage import Reference, crowded_ends
from hpcluq.inversion.ratio.survey import Survey, affordable_rows, observed_series
from hpcluq.numerics.arrays import Floats, Ints, Mask, at_most, blocks
from hpcluq.store.group import Arrays, Column
from hpcluq.store.store import Store

REFERENCE_MEMBERS = 20_000  # Observations are compared with at most this many members.
BLOCK = 2**13  # observations; each block builds its own search tree
FEWEST_PREDICTED = 0.2  # If a smaller share can be predicted, those probably fit by chance.
DIAGNOSED = 200  # The cause is sought in at most this many observations.
NEARLY_ALL = 0.7  # Wrong units or a wrong datum would affect more than this share of the observations.


def check_coverage(job: Job, results: Results) -> None:
    """Each observation's nearest predicted member, and its misfit: above 1, no member predicts it."""
    columns = {"nearest": Column(fill=np.int64(-1)), "misfit": Column()}
    layout = per_member(job.store, results.observed, columns, most=BLOCK)
    stage = Stage("coverage", {}, ["filter/predicted", "filter/observed"])
    job.by_blocks(stage, layout, partial(_match_block, results))


def _reference(store: Store) -> tuple[Ints, Reference]:
    members, values = sample_filtered(store, REFERENCE_MEMBERS)
    return members, Reference(values, store["filter/predicted"].read("error", members))


def _match_block(results: Results, rows: slice) -> tuple[Arrays, None]:
    store = results.store
    observed = store["filter/observed"]
    usable = observed.read("usable", rows)
    members, reference = _reference(store)
    match = reference.match(observed.read("filtered", rows)[usable], observed.read("error", rows)[usable])
    nearest = np.full(len(usable), -1)
    nearest[usable] = members[match.nearest]
    misfit = np.full(len(usable), np.nan)
    misfit[usable] = match.misfit
    doubted = np.flatnonzero(misfit > 1)
    if len(doubted):
        misfit[doubted] = np.minimum(misfit[doubted], _unfiltered_misfit(results, rows.start + doubted))
    return {"nearest": nearest, "misfit": misfit}, None


def _unfiltered_misfit(results: Results, observations: Ints) -> Floats:
    """A second opinion, from the samples themselves. A spline may stray by chance, across a gap, or if they are few."""
    survey = Survey.of(results)
    misfits = []
    for rows in blocks(len(observations), affordable_rows(results)):
        series = observed_series(results, observations[rows])[1]
        misfits.append(survey.candidates.misfit(series, survey.residual_variance))
    return np.concatenate(misfits)


def used_observations(results: Results, keep: bool) -> Mask:
    """Those that the inversion takes: the predictable ones or, with `keep`, all that could be filtered."""
    misfit = results.store["coverage"].read("misfit")
    filtered = np.isfinite(misfit)
    if keep:
        return filtered
    predictable = misfit <= 1
    if predictable.sum() < FEWEST_PREDICTED * filtered.sum():
        raise RunError(
            f"The ensemble can't predict {(misfit > 1).sum():,} of the {filtered.sum():,} observations. The likely "
            f'cause: {likely_cause(results)}. To invert them regardless, set unpredictable = "keep" in [inversion].'
        )
    return predictable


def likely_cause(results: Results) -> str:
    """Why the unpredictable observations are so. There must be some."""
    store = results.store
    misfit = store["coverage"].read("misfit")
    rows = at_most(np.flatnonzero(misfit > 1), DIAGNOSED)
    values = store["filter/observed"].read("filtered", rows)
    error = store["filter/observed"].read("error", rows)
    members, reference = _reference(store)

    causes = []
    factor = reference.factor(values, error)
    if factor is not None:
        causes.append(f"they are about {factor:.3g} times the predictions, so check their units")
    offset = reference.offset(values, error)
    if offset is not None:
        shift = ", ".join(f"{value:+.3g}" for value in offset)
        causes.append(f"they differ from the predictions by a constant of about {shift}, so check their datum or zero")
    ends = crowded_ends(results.predicted.parameters(members), reference.match(values, error).nearest)
    if ends:
        names = results.predicted.parameter_names
        place = " and ".join(f"the {end} end of {names[column]}" for column, end in ends)
        narrow = f"the initial distribution is too narrow, as their nearest members lie at {place}"
        if (misfit > 1).sum() > NEARLY_ALL * np.isfinite(misfit).sum():
            causes.append(narrow)
        else:
            causes.insert(0, narrow)
    if causes:
        return "; or ".join(causes)
    return "no member has their shape, so the model lacks a process, or their times or channels don't match the model's"
