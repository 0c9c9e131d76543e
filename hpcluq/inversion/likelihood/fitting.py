"""The group `likelihood`: fit the observations in whichever way suits the study, and store what came of it."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import partial

import numpy as np

from hpcluq.analysis import Inputs, Results
from hpcluq.display.finding import Finding
from hpcluq.engine.job import Job
from hpcluq.engine.stage import Stage
from hpcluq.inversion.initial import initial_weights
from hpcluq.inversion.likelihood import findings, sampling, weighing
from hpcluq.inversion.likelihood.answer import Answer
from hpcluq.inversion.likelihood.description import Fit, fit_variables, noise_variables
from hpcluq.inversion.likelihood.maths.tempering import Swarm
from hpcluq.inversion.likelihood.population import Progress, Rounds
from hpcluq.inversion.likelihood.reading import Reading, read_problem
from hpcluq.inversion.likelihood.record import RecordLikelihood
from hpcluq.inversion.likelihood.resolution import blind_stretches
from hpcluq.inversion.section import InversionSections
from hpcluq.models.predictor import Predictor
from hpcluq.store.group import Group, Layout, Variables
from hpcluq.store.store import Store

GROUP = "likelihood"


@dataclass(frozen=True)
class Source:
    """Where predictions come from."""

    inputs: Sequence[str]  # The groups that they depend on, beside `predicted`.
    load: Callable[[Store], Predictor | None]  # None if the members are used alone, which needs the group `initial`.
    verdicts: Sequence[str] = ()  # Groups whose judgements withhold the answer, if any of them is unsound.


def fit(sections: InversionSections, inputs: Inputs, source: Source, job: Job) -> None:
    stage = Stage(GROUP, settings_of(sections, inputs, job.seed), ["predicted", "observed", *source.inputs])
    job.whole(stage, lambda: _fit(job, stage, read_problem(job.store, sections, inputs), source.load(job.store)))
    job.store[sampling.SAMPLER].remove()


def settings_of(sections: InversionSections, inputs: Inputs, seed: int) -> dict[str, object]:
    """All in the study that decides the `Problem`."""
    assert sections.inversion
    assert inputs.observed
    windows = sections.inversion.windows  # A number of them leaves no values out.
    compared = sections.filter.model_dump(mode="json", include={"window", "channels"}) if sections.filter else {}
    return {
        **sections.inversion.model_dump(mode="json", include={"errors", "discrepancy", "shared", "unpredictable"}),
        **{key: value for key, value in compared.items() if value is not None},
        **({"windows": windows} if isinstance(windows, list) else {}),
        "noise": inputs.observed.noise,
        "initial": inputs.initial_settings,
        "seed": seed,
    }


def predicted_runs(results: Results) -> weighing.Runs:
    weights = initial_weights(results)
    rows = results.predicted.done()
    rows = rows[weights[rows] > 0]
    return weighing.Runs(results.predicted, rows, np.log(weights[rows]))


def _fit(job: Job, stage: Stage, reading: Reading, predictor: Predictor | None) -> Layout:
    results = Results.of(job.store)
    problem = reading.problem
    obstacle = findings.too_few_values(reading)
    if obstacle:
        return _withheld(obstacle)

    if predictor is None:
        if problem.shared.any() and not problem.is_record:
            return _withheld(findings.SHARED_NEEDS_MODEL)
        answer = weighing.weigh(problem, predicted_runs(results), job.seed, partial(job.map, GROUP))
        return job.submit(GROUP, _layout, results, reading, answer, None).result()
    if problem.is_record:
        likelihood, swarm = sampling.run_sampler(job, stage, problem, predictor)
        return job.submit(GROUP, _describe_record, results, reading, likelihood, swarm, job.seed).result()
    settled = sampling.settle_population(job, stage, problem, predictor)
    if settled is None:
        return _withheld(findings.NOTHING_FITS)
    return job.submit(GROUP, _describe_population, results, reading, *settled).result()


def _describe_record(
    results: Results, reading: Reading, likelihood: RecordLikelihood, swarm: Swarm, seed: int
) -> Layout:
    if not np.isfinite(swarm.log_likelihood).any():
        return _withheld(findings.NOTHING_FITS)
    obstacle = findings.unsettled_sampler(swarm.effective_draws)
    if obstacle:
        return _withheld(obstacle)
    return _layout(results, reading, sampling.record_answer(likelihood, swarm, seed), likelihood.predictor)


def _describe_population(results: Results, reading: Reading, rounds: Rounds, progress: Progress) -> Layout:
    return _layout(results, reading, sampling.population_answer(rounds, progress, reading.is_whole), rounds.predictor)


def _withheld(obstacle: Finding) -> Layout:
    return Layout({}, {"withheld": 1, "judgements": [asdict(obstacle)]})


def _layout(results: Results, reading: Reading, answer: Answer | None, predictor: Predictor | None) -> Layout:
    if answer is None:
        return _withheld(findings.NOTHING_FITS)
    problem = reading.problem
    predicted = results.predicted
    names = predicted.parameter_names
    times = predicted.times if predictor is None else predictor.times
    fit = Fit.of(problem, answer, times, max(len(predicted.channels), 1))
    variables = {
        "parameter": (("parameter",), names),
        "channel": (("channel",), reading.reader.names),
        "effective_size": ((), answer.effective_size),
        **noise_variables(problem, answer.noise),
        **fit_variables(reading, answer, fit, times),
        **_draw_variables(reading, answer),
        **answer.variables,
    }
    if answer.population:
        variables["blind"] = (
            ("parameter", "end"),
            blind_stretches(problem, answer.noise.typical(), predictor, predicted),
        )

    if predictor is None:
        obstacle = findings.too_few_members(answer.effective_size, predicted.count_done())
    else:
        obstacle = findings.unsettled_sampler(answer.effective_size)
    judgements = [obstacle]
    if obstacle is None:
        judgements = [
            *findings.fit_findings(reading, answer, fit, is_exact=predictor is None or predictor.error is None),
            *findings.confounding_findings(names, answer),
            *findings.edge_findings(problem, names, answer),
            *findings.failure_findings(predicted, problem, answer),
        ]
    attributes = {
        "withheld": int(obstacle is not None),
        "judgements": [asdict(finding) for finding in judgements if finding],
        "errors": problem.errors.name,
        "predictions": _origin(predictor),
        "answer": "posterior" if problem.is_record else "population",
    }
    return Layout(variables, attributes)


def _origin(predictor: Predictor | None) -> str:
    if predictor is None:
        return "members"
    return "model" if predictor.error is None else "emulator"


def _draw_variables(reading: Reading, answer: Answer) -> Variables:
    variables: dict[str, tuple[tuple[str, ...], object]] = {"used": (("used",), reading.rows[answer.used])}
    if answer.population is None:
        return variables | {"draws": (("draw", "parameter"), answer.draws[0])}
    variables |= {
        "draws": (("used", "draw", "parameter"), answer.draws),
        "outlying": (("outlying",), reading.rows[~answer.used]),
        "information": (("parameter",), answer.information),
        **sampling.population_variables(answer.population, answer.noise.typical()),
    }
    if answer.members is not None:
        variables["drawn_member"] = ("used", "draw"), answer.members
    return variables


def stored_judgements(group: Group) -> list[Finding]:
    return [Finding(**fields) for fields in group.attributes["judgements"]]
