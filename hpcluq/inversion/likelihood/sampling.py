"""Where there is a predictor to call: the tempered sampler as a stage that resumes, and populations by their chains."""

import time
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial

import numpy as np

from hpcluq.engine.job import Job
from hpcluq.engine.stage import Stage
from hpcluq.inversion.likelihood import population, record
from hpcluq.inversion.likelihood.answer import Answer
from hpcluq.inversion.likelihood.maths import tempering
from hpcluq.inversion.likelihood.maths.tempering import Swarm
from hpcluq.inversion.likelihood.problem import Problem
from hpcluq.inversion.likelihood.record import RecordLikelihood
from hpcluq.models.predictor import Predictor
from hpcluq.numerics.arrays import Floats, Ints
from hpcluq.numerics.designs import stream
from hpcluq.store.group import Group, Layout

SAMPLER = "sampler"
SAVE_SECONDS = 5.0  # How much work an interruption may lose. It has no bearing on the result.
NOISE_DRAWS = 256
_ARRAYS = {"scores": ("particle", "parameter"), "log_likelihood": ("particle",), "draws": ("draw", "parameter")}


def run_sampler(
    job: Job, problem: Problem, predictor: Predictor, settings: dict[str, object], inputs: Sequence[str]
) -> tuple[RecordLikelihood, Swarm]:
    """Each step is a map over blocks of particles. It goes on from the swarm that the store holds, if there is one."""
    stage = Stage(SAMPLER, settings, inputs)
    group = job.store[SAMPLER]
    run = partial(job.map, SAMPLER)
    effort = record.effort_for(problem)
    likelihood = record.prepare(problem, predictor, effort, job.seed, run)
    if stage.is_in(job.store) and group.variables_intact():
        swarm = _stored(group)
    else:
        swarm = tempering.start(likelihood, len(problem.initial), effort, job.seed, run)

    saved = time.monotonic()
    for swarm in tempering.steps(likelihood, swarm, effort, job.seed, run):  # noqa: B020
        if time.monotonic() - saved > SAVE_SECONDS:
            job.create(stage, _layout(swarm))
            saved = time.monotonic()
        job.progress(SAMPLER, int(80 * swarm.power + 20 * len(swarm.draws) / effort.draws), 100)
    return likelihood, swarm


def _layout(swarm: Swarm) -> Layout:
    fields = asdict(swarm)
    variables = {name: (dimensions, fields.pop(name)) for name, dimensions in _ARRAYS.items()}
    return Layout(variables, {"swarm": fields})


def _stored(group: Group) -> Swarm:
    return Swarm(group.read("scores"), group.read("log_likelihood"), group.read("draws"), **group.attributes["swarm"])


def record_answer(likelihood: RecordLikelihood, swarm: Swarm, seed: int) -> Answer:
    problem = likelihood.problem
    draws = problem.initial.parameters(swarm.draws)
    covariates = problem.observations.covariates

    def outputs(series: Ints, chosen: Ints) -> Floats:
        return _predict(likelihood.predictor, draws[chosen], covariates[series])

    return Answer(
        draws=draws[None],
        used=np.ones(problem.observations.series_count, bool),
        noise=likelihood.draw_noise(swarm.draws[:NOISE_DRAWS], stream(seed, "likelihood", "noise")),
        outputs=outputs,
        effective_size=swarm.effective_draws,
        variables={"model_calls": ((), swarm.calls)},
    )


def population_answer(problem: Problem, predictor: Predictor, seed: int) -> Answer | None:
    fit = population.fit(problem, predictor, seed)
    if fit is None:
        return None
    draws = problem.initial.parameters(fit.scores)
    covariates = problem.observations.covariates[fit.used]

    def outputs(series: Ints, chosen: Ints) -> Floats:
        return _predict(predictor, draws[series, chosen], covariates[series])

    moved = (np.diff(fit.scores, axis=1) != 0).any(axis=2).sum()
    return Answer(draws, fit.used, fit.noise, outputs, float(moved / 2), fit.information, fit.population)


def _predict(predictor: Predictor, parameters: Floats, covariates: Floats) -> Floats:
    return predictor.predict(parameters, covariates if covariates.size else None).series
