"""Weigh members from a table or a file, so that they stand for the initial distribution that the study states.

A method that reweights the predicted members starts from these weights. Members that the study drew have equal ones.
"""

from collections.abc import Mapping
from functools import partial

import numpy as np

from hpcluq.analysis import Inputs, Results
from hpcluq.display.finding import Finding
from hpcluq.engine.job import Job
from hpcluq.engine.stage import Stage, Step
from hpcluq.errors import InputError
from hpcluq.inversion.maths import raking
from hpcluq.inversion.maths.weights import effective_size
from hpcluq.models.distributions import Distribution
from hpcluq.numerics.arrays import Floats
from hpcluq.store.group import Layout

MOST_UNCOVERED = 0.05  # of the initial probability; the members' weights can't make up for more
REMEDY = "Add members there, or state in [parameters] the distribution that they were drawn from."


def initial_step(inputs: Inputs) -> Step:
    """The step that fills the group `initial`. Raises InputError if no weights can mend the mismatch."""
    predicted = inputs.predicted
    assert predicted
    weight = np.ones(predicted.members)
    findings: list[Finding] = []
    drawn_as_stated = predicted.settings.get("design", "table") != "table"
    if inputs.initial and not drawn_as_stated:
        laws = {name: inputs.initial[name] for name in predicted.names}
        weight, findings = weigh_to_laws(predicted.parameters, laws)
    stage = Stage("initial", {"initial": inputs.initial_settings}, ["predicted"])
    layout = Layout({"weight": (("member",), weight)}, {"findings": [str(finding) for finding in findings]})
    return Step("initial", partial(_store, stage, layout))


def _store(stage: Stage, layout: Layout, job: Job) -> None:
    job.whole(stage, lambda: layout)


def initial_weights(results: Results) -> Floats:
    """Shape (member,), with a mean of 1."""
    return results.store["initial"].read("weight")


def weigh_to_laws(parameters: Floats, laws: Mapping[str, Distribution]) -> tuple[Floats, list[Finding]]:
    """The weights of members (member, parameter), and a finding if they are not equal."""
    names = list(laws)
    levels = np.column_stack([laws[name].law.cdf(values) for name, values in zip(names, parameters.T, strict=True)])
    uneven = raking.uneven_columns(levels)
    margins = [raking.pair_margin(levels, pair) for pair in raking.dependent_pairs(levels)]
    margins += [raking.single_margin(levels, column) for column in uneven]
    if not margins:
        return np.ones(len(parameters)), []
    for column in uneven:
        _refuse_hole(names[column], laws[names[column]], levels[:, column])

    shares = raking.rake(margins)
    worst = max(margins, key=lambda margin: margin.misplaced(shares))
    if worst.misplaced(shares) > MOST_UNCOVERED:
        involved = " and ".join(names[column] for column in worst.columns)
        raise InputError(
            f"[parameters] makes the parameters independent, but the predicted members lack "
            f"{worst.misplaced(shares):.0%} of the initial distribution of {involved}. Add members with the other "
            "combinations, or leave out [parameters], so that the members as they are stand for the initial one."
        )
    mended = sorted({column for margin in margins for column in margin.columns})
    finding = Finding(
        f"The predicted members' {', '.join(names[column] for column in mended)} were not drawn as [parameters] "
        f"states, so they are weighted to match it. That leaves {effective_size(shares):,.0f} effective members of "
        f"{len(shares):,}."
    )
    return shares * len(shares), [finding]


def _refuse_hole(name: str, law: Distribution, levels: Floats) -> None:
    start, stop = raking.widest_hole(levels)
    if stop - start > MOST_UNCOVERED:
        low, high = law.law.ppf([start, stop])
        place = f"between {low:.4g} and {high:.4g}"
        if start == 0:
            place = f"below {high:.4g}"
        elif stop == 1:
            place = f"above {low:.4g}"
        raise InputError(
            f"The predicted members were not drawn as [parameters] states: none has {name} {place}, which is "
            f"{stop - start:.0%} of its initial distribution. {REMEDY}"
        )
