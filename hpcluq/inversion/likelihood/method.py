"""The likelihood as a method of inversion."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from hpcluq.analysis import Cost, Inputs, Results
from hpcluq.display.chart import Chart
from hpcluq.display.table import Table
from hpcluq.engine.job import Job
from hpcluq.engine.stage import Step
from hpcluq.ensemble.members import DONE
from hpcluq.ensemble.recorded import Recorded
from hpcluq.errors import InputError
from hpcluq.inversion.estimate import Estimate, Resolution, Sample
from hpcluq.inversion.initial import initial_step
from hpcluq.inversion.likelihood import figures, individual, tables
from hpcluq.inversion.likelihood.findings import unused_findings
from hpcluq.inversion.likelihood.fitting import GROUP, Source, fit, stored_judgements
from hpcluq.inversion.likelihood.individual import INDIVIDUAL
from hpcluq.inversion.likelihood.sampling import SAMPLER
from hpcluq.inversion.likelihood.windows import WINDOWS, follow_windows
from hpcluq.inversion.method import Method
from hpcluq.inversion.section import InversionSections
from hpcluq.models.predictor import ModelPredictor, is_quick

IMPORTS = ("hpcluq.inversion.likelihood.method", "hpcluq.inversion.likelihood.maths.kalman")
WORKER_BYTES = 300 * 2**20
EXPORTED_BY_CHANNEL = (
    "noise",
    "offset",
    "offset_probability",
    "correlated",
    "correlation_time",
    "correlated_probability",
)
MEMBERS_ALONE = Source(["initial"], lambda store: None)


def model_source(sections: InversionSections, inputs: Inputs) -> Source | None:
    """The model itself, if it can be sampled. Without [parameters] the members are the initial distribution."""
    assert sections.inversion
    assert inputs.predicted
    covariates = list(inputs.observed.covariates) if isinstance(inputs.observed, Recorded) else []
    if covariates and not is_quick(inputs.model):
        raise InputError(
            "[observed] covariates need a model that can be run afresh for each series: a compiled ODE, or a "
            "function with vectorised = true."
        )
    needs_model = covariates or sections.inversion.shared not in ([], "all")
    if not inputs.model or not is_quick(inputs.model) or not (inputs.initial or needs_model):
        return None
    predictor = ModelPredictor(inputs.model, inputs.predicted.names, covariates, inputs.whole_names)
    return Source([], lambda store: predictor)


def fitting_steps(sections: InversionSections, inputs: Inputs, source: Source) -> Iterator[Step]:
    yield Step(SAMPLER, lambda job: None, optional=True)  # The next step keeps its progress there.
    yield Step(GROUP, partial(fit, sections, inputs, source), imports=IMPORTS)
    yield Step(INDIVIDUAL, partial(individual.estimate_each, sections, inputs, source), optional=True)
    if sections.inversion and sections.inversion.windows:
        yield Step(WINDOWS, partial(follow_windows, sections, inputs, source), optional=True)


def _stages(sections: InversionSections, inputs: Inputs) -> Iterator[Step]:
    source = model_source(sections, inputs)
    if source is None:
        yield initial_step(inputs)
    yield from fitting_steps(sections, inputs, source or MEMBERS_ALONE)


def estimate(job: Job, sections: InversionSections, inputs: Inputs) -> Estimate:
    results = Results.of(job.store)
    group = job.store[GROUP]
    if group.attributes["withheld"]:
        return Estimate(sample=None, findings=stored_judgements(group))
    noise = {name: (("channel",), group.read(name)) for name in EXPORTED_BY_CHANNEL}
    noise["channel"] = ("channel",), np.array(group.read("channel").tolist())
    if group.attributes["answer"] == "population":
        return replace(_population(results), variables=noise)
    return replace(_record(results), variables=noise)


def _record(results: Results) -> Estimate:
    group = results.store[GROUP]
    used = np.isin(np.arange(results.observed.count), group.read("used"))
    empty = np.flatnonzero(~used & (results.observed.status() == DONE))
    findings = [*unused_findings(results.observed, np.arange(0), empty), *stored_judgements(group)]
    if "weight" in group:
        weight = group.read("weight")
        return Estimate(Sample(results.predicted.parameters(), weight), findings, weight=weight, used=used)
    sample = Sample(group.read("draws"), effective_size=float(group.read("effective_size")))
    return Estimate(sample, findings, used=used)


def _population(results: Results) -> Estimate:
    group = results.store[GROUP]
    series = results.store[INDIVIDUAL]
    use = series.read("use")
    used = use == individual.USED
    draws = series.read("draws")[used]
    sample = Sample(
        parameters=draws.reshape(-1, draws.shape[2]),
        effective_size=float(group.read("effective_size")),
        smoothing_size=float(used.sum()),
        source=np.repeat(np.flatnonzero(used), draws.shape[1]),
    )
    weight = None
    if "drawn_member" in series:
        drawn = series.read("drawn_member")[used].ravel()
        weight = np.bincount(drawn, minlength=results.predicted.count) / len(drawn)
    empty = np.flatnonzero((use == individual.EMPTY) & (results.observed.status() == DONE))
    unused = unused_findings(results.observed, np.flatnonzero(use == individual.OUTLYING), empty)
    resolution = Resolution(group.read("information"), group.read("blind"))
    return Estimate(sample, [*unused, *stored_judgements(group)], weight=weight, used=used, resolution=resolution)


def _tables(results: Results) -> Iterator[Table]:
    if "residual" in results.store[GROUP]:
        yield tables.noise(results.store[GROUP])
    if results.store[INDIVIDUAL].is_complete():
        table = tables.series(results.store[INDIVIDUAL])
        if table:
            yield table
    if results.store[WINDOWS].is_complete():
        yield tables.windows(results.store[WINDOWS])


def _charts(results: Results) -> Iterator[Chart]:
    group = results.store[GROUP]
    if "residual" in group:
        caption = "The observations, and the model's output with a 95% band. The band leaves out the noise."
        yield Chart("Fit", caption, figures.fit(group, results.observed))
        caption = "What the model leaves. A dashed line is an offset. Noise shows no pattern about it."
        yield Chart("Residuals", caption, figures.residuals(group))
    if results.store[WINDOWS].is_complete():
        caption = "The mean and the 95% interval, from all the values up to the end of each window."
        yield Chart("Window by window", caption, figures.windows(results.store[WINDOWS]))


LIKELIHOOD = Method(
    name="likelihood",
    stages=_stages,
    estimate=estimate,
    keys=("errors", "discrepancy", "shared", "windows", "budget", "batch", "results"),
    cost=lambda sections, inputs: Cost(worker_bytes=WORKER_BYTES),
    tables=_tables,
    charts=_charts,
    exports=(INDIVIDUAL, WINDOWS),
)
