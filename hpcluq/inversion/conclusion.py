"""From a method's estimate to the groups that all methods share: `inversion`, `updated` and `summary`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from hpcluq.analysis import Inputs, Results
from hpcluq.display.finding import stored_findings
from hpcluq.engine.job import Job
from hpcluq.engine.stage import Stage, Step
from hpcluq.ensemble.members import DONE
from hpcluq.inversion import findings
from hpcluq.inversion.estimate import Estimate, Sample
from hpcluq.inversion.maths.weights import accept, effective_size, onto_nearest, resample
from hpcluq.inversion.method import Method
from hpcluq.inversion.section import InversionSections
from hpcluq.inversion.summary import is_withheld, summarise
from hpcluq.models.distributions import Distribution
from hpcluq.numerics.arrays import Floats
from hpcluq.numerics.designs import stream
from hpcluq.store.group import Layout
from hpcluq.store.store import Store

# A weighted sample gives as many draws as it is worth, within these. The fewest resolve a probability of a thousandth.
FEWEST_DRAWS = 10_000
MOST_DRAWS = 100_000
# Events change only the summary. The others decide which runs there are, and the stages that read those say so.
NOT_SETTINGS = {"events", "budget", "batch", "results"}


@dataclass(frozen=True)
class Conclusion:
    """The three groups. A withheld estimate has no `updated`."""

    inversion: Layout
    updated: Layout | None
    summary: Layout


def concluding_steps(
    method: Method, sections: InversionSections, inputs: Inputs, sources: Sequence[str]
) -> Iterator[Step]:
    """`sources` are the method's own stages. Whichever step finds work to do does it for all three."""
    run = partial(_conclude, method, sections, inputs, sources)
    yield Step("inversion", run)
    yield Step("updated", run, optional=True)
    yield Step("summary", run)


def _conclude(method: Method, sections: InversionSections, inputs: Inputs, sources: Sequence[str], job: Job) -> None:
    section = sections.inversion
    assert section
    store = job.store
    initial = inputs.initial_settings
    settings = section.model_dump(exclude=NOT_SETTINGS) | {"method": method.name, "seed": job.seed, "initial": initial}
    inversion = Stage("inversion", settings, sources)
    updated = Stage("updated", {}, ["inversion"])
    summary = Stage("summary", {"events": section.events}, ["inversion", "updated"])
    summarised = _is_current(inversion, store) and _is_current(summary, store)
    if summarised and (is_withheld(store) or _is_current(updated, store)):
        return

    estimate = method.estimate(job, sections, inputs)
    arguments = Results.of(store), estimate, inputs.initial, section.events, job.seed
    conclusion = job.submit("summary", _lay_out, *arguments).result()
    job.whole(inversion, lambda: conclusion.inversion)
    draws = conclusion.updated
    if draws:
        job.whole(updated, lambda: draws)
    job.whole(summary, lambda: conclusion.summary)


def _is_current(stage: Stage, store: Store) -> bool:
    return stage.is_in(store) and store[stage.name].is_complete()


def _lay_out(
    results: Results, estimate: Estimate, initial: Mapping[str, Distribution], events: Mapping[str, str], seed: int
) -> Conclusion:
    inversion = _on_members(results, estimate, seed)
    if estimate.weight is not None:  # Otherwise the answer does not come from the members' weights.
        estimate = replace(estimate, findings=[*stored_findings(results.store["initial"]), *estimate.findings])
    if estimate.sample:
        draws = _draws(estimate.sample, seed)
        doubts = list(findings.of_support(estimate.sample, draws, results.predicted, initial))
        estimate = replace(estimate, findings=[*estimate.findings, *doubts])
        if all(doubt.sound for doubt in doubts):
            names = results.predicted.parameter_names
            updated = Layout({"parameter": (("parameter",), names), "parameters": (("draw", "parameter"), draws)})
            return Conclusion(inversion, updated, summarise(results, estimate, draws, initial, events, seed))
    withheld = replace(estimate, sample=None)
    return Conclusion(inversion, None, summarise(results, withheld, None, initial, events, seed))


def _draws(sample: Sample, seed: int) -> Floats:
    """Equally weighted, shape (draw, parameter)."""
    if sample.weight is None:
        return sample.parameters
    count = int(np.clip(sample.worth, FEWEST_DRAWS, MOST_DRAWS))
    return sample.parameters[resample(sample.weight, count, stream(seed, "updated"))]


def _on_members(results: Results, estimate: Estimate, seed: int) -> Layout:
    """The group `inversion`. If the method gave neither weights nor a sample, its weights are NaN."""
    sample = estimate.sample
    done = results.predicted.status() == DONE
    weight = np.full(len(done), np.nan)
    if estimate.weight is not None:
        weight = estimate.weight
    elif sample:
        weight = np.zeros(len(done))
        weight[done] = onto_nearest(sample.parameters, sample.shares, results.predicted.parameters()[done])
    used = estimate.used
    if used is None:
        used = results.observed.status() == DONE
    variables = {
        "weight": (("member",), weight),
        "ratio": (("member",), np.where(done, weight * done.sum(), np.nan)),
        "accepted": (("member",), accept(weight, stream(seed, "accept"))),
        "observation_cluster": (("observation",), np.where(used, 0, -1).astype(np.int16)),
        "effective_sample_size": ((), sample.worth if sample else effective_size(weight)),
    }
    return Layout({**variables, **estimate.variables}, estimate.attributes)
