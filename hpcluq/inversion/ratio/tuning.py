"""Choose the filter's knots and points where the study leaves them open, and check those that it gives."""

from functools import partial

import numpy as np

from hpcluq.engine.job import Job
from hpcluq.engine.stage import Stage
from hpcluq.ensemble.members import Members
from hpcluq.inversion.ratio.filter import Splines, scattered_rows, selected_series, stored_selection
from hpcluq.inversion.ratio.maths import following
from hpcluq.inversion.ratio.maths.unfiltered import at_times
from hpcluq.inversion.section import FilterSection
from hpcluq.inversion.selection import Selection
from hpcluq.numerics.arrays import Floats
from hpcluq.store.group import Layout
from hpcluq.store.store import Store

TRIED_MEMBERS = 48  # Enough to know their spread to a tenth.


def choose_knots(job: Job, predicted: Members, section: FilterSection, selection: Selection) -> None:
    """Fill the group `filter`, for a study that gives no knots."""
    settings = {"tolerance": section.tolerance, "window": selection.window, "channels": selection.channels}
    choose = partial(job.submit, "filter", _choose, predicted, section.tolerance, selection)
    job.whole(Stage("filter", settings, [predicted.name]), lambda: choose().result())


def _choose(predicted: Members, tolerance: float, selection: Selection) -> Layout:
    times, series = _trial_series(predicted, selection)
    knots = following.USUAL_KNOTS
    if len(series):
        knots = following.enough_knots(times, series, selection.window, tolerance)
    return Layout(attributes={"knots": list(knots)})


def _trial_series(predicted: Members, selection: Selection) -> tuple[Floats, Floats]:
    """The times in the window, and a few members' series (member, time, channel) with their gaps bridged."""
    rows = scattered_rows(predicted, predicted.done(), TRIED_MEMBERS)
    times, series = selected_series(predicted, selection, rows)
    has_samples = (np.isfinite(series).sum(axis=1) >= 2).all(axis=1)
    return times, at_times(times, series[has_samples], times)


def splines_for(store: Store, section: FilterSection) -> Splines:
    """The study's settings, with those that were chosen for it."""
    knots = section.knots
    if knots is None:
        least, most = store["filter"].attributes["knots"]
        knots = (least, most)
    return Splines(section.points or following.points_for(knots), section.tolerance, knots)


def missed_share(store: Store, predicted: Members) -> float:
    """What the stored filter misses of the members' series, as a share of the spread between them."""
    selection = stored_selection(store, predicted)
    splines = Splines.stored(store)
    times, series = _trial_series(predicted, selection)
    if not len(series):
        return 0.0
    return following.missed_share(times, series, selection.window, splines.points, splines.tolerance, splines.knots)
