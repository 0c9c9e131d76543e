"""Where there is a predictor to call: one record's sampler and a population's rounds, as stages that resume."""

import time
from dataclasses import asdict, replace
from functools import partial

import numpy as np

from hpcluq.engine.job import Job
from hpcluq.engine.stage import Stage
from hpcluq.inversion.likelihood import population, record
from hpcluq.inversion.likelihood.answer import Answer
from hpcluq.inversion.likelihood.maths import tempering
from hpcluq.inversion.likelihood.maths.mixture import Mixture
from hpcluq.inversion.likelihood.maths.noise import Noise
from hpcluq.inversion.likelihood.maths.population import Population
from hpcluq.inversion.likelihood.maths.tempering import Swarm
from hpcluq.inversion.likelihood.population import Progress, Rounds
from hpcluq.inversion.likelihood.problem import Problem
from hpcluq.inversion.likelihood.record import RecordLikelihood
from hpcluq.models.predictor import Predictor
from hpcluq.numerics.arrays import Floats, Ints
from hpcluq.numerics.designs import stream
from hpcluq.store.group import Group, Layout, Variables

SAMPLER = "sampler"
SAVE_SECONDS = 5.0  # How much work an interruption may lose. It has no bearing on the result.
NOISE_DRAWS = 256
_ARRAYS = {"scores": ("particle", "parameter"), "log_likelihood": ("particle",), "draws": ("draw", "parameter")}
_COUNTERS = "rounds", "gain", "is_settled"


class _Checkpoint:
    """The group `sampler`, which holds how far a fit has come."""

    def __init__(self, job: Job, fit: Stage) -> None:
        self.job = job
        self.stage = replace(fit, name=SAMPLER)
        self.saved = time.monotonic()

    def exists(self) -> bool:
        return self.stage.is_in(self.job.store) and self.job.store[SAMPLER].variables_intact()

    def offer(self, layout: Layout) -> None:
        """It is saved if the last one is old."""
        if time.monotonic() - self.saved > SAVE_SECONDS:
            self.job.create(self.stage, layout)
            self.saved = time.monotonic()


def run_sampler(job: Job, stage: Stage, problem: Problem, predictor: Predictor) -> tuple[RecordLikelihood, Swarm]:
    """Each step is a map over blocks of particles. It goes on from the swarm that the store holds, if there is one."""
    checkpoint = _Checkpoint(job, stage)
    run = partial(job.map, SAMPLER)
    effort = record.effort_for(problem)
    likelihood = record.prepare(problem, predictor, effort, job.seed, run)
    if checkpoint.exists():
        swarm = _stored_swarm(job.store[SAMPLER])
    else:
        swarm = tempering.start(likelihood, len(problem.initial), effort, job.seed, run)

    for swarm in tempering.steps(likelihood, swarm, effort, job.seed, run):  # noqa: B020
        checkpoint.offer(_swarm_layout(swarm))
        job.progress(SAMPLER, int(80 * swarm.power + 20 * len(swarm.draws) / effort.draws), 100)
    return likelihood, swarm


def _swarm_layout(swarm: Swarm) -> Layout:
    fields = asdict(swarm)
    variables = {name: (dimensions, fields.pop(name)) for name, dimensions in _ARRAYS.items()}
    return Layout(variables, {"swarm": fields})


def _stored_swarm(group: Group) -> Swarm:
    return Swarm(group.read("scores"), group.read("log_likelihood"), group.read("draws"), **group.attributes["swarm"])


def settle_population(job: Job, stage: Stage, problem: Problem, predictor: Predictor) -> tuple[Rounds, Progress] | None:
    """Each round is a task. It goes on from the round that the store holds. None if the model can fit no series."""
    checkpoint = _Checkpoint(job, stage)
    progress: Progress | None
    if checkpoint.exists():
        progress = _stored_progress(job.store[SAMPLER])
    else:
        progress = job.submit(SAMPLER, population.start, problem, predictor, job.seed).result()
    if progress is None:
        return None

    rounds = Rounds(problem, predictor, progress.used, job.seed)
    while True:
        checkpoint.offer(_progress_layout(progress))
        if progress.is_settled:
            return rounds, progress
        progress = job.submit(SAMPLER, rounds.advance, progress).result()


def _progress_layout(progress: Progress) -> Layout:
    variables = {
        "used": (("series",), progress.used),
        "best_fits": (("used_series", "parameter"), progress.best_fits),
        "scores": (("used_series", "parameter"), progress.scores),
        "information": (("parameter",), progress.information),
        **population_variables(progress.population, progress.noise),
    }
    return Layout(variables, {"progress": {name: getattr(progress, name) for name in _COUNTERS}})


def _stored_progress(group: Group) -> Progress:
    fitted, noise = stored_population(group)
    used, best_fits, scores, information = map(group.read, ["used", "best_fits", "scores", "information"])
    return Progress(used, best_fits, scores, noise, fitted, information, **group.attributes["progress"])


def population_variables(fitted: Population, noise: Noise) -> Variables:
    """With its typical noise."""
    return {
        "basis": (("own_parameter", "direction"), fitted.basis),
        "component_weight": (("component",), fitted.seen.weights),
        "component_mean": (("component", "direction"), fitted.seen.means),
        "component_covariance": (("component", "direction", "other_direction"), fitted.seen.covariances),
        "typical_noise": (("noise_field", "channel"), noise.as_array()),
    }


def stored_population(group: Group) -> tuple[Population, Noise]:
    seen = Mixture(*(group.read(f"component_{name}") for name in ("weight", "mean", "covariance")))
    return Population(group.read("basis"), seen), Noise(*group.read("typical_noise"))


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


def population_answer(rounds: Rounds, progress: Progress, is_whole: bool) -> Answer:
    problem = rounds.problem
    fit = rounds.finish(progress, is_whole)
    draws = problem.initial.parameters(fit.scores)
    covariates = problem.observations.covariates[fit.used]

    def outputs(series: Ints, chosen: Ints) -> Floats:
        return _predict(rounds.predictor, draws[series, chosen], covariates[series])

    moved = (np.diff(fit.scores, axis=1) != 0).any(axis=2).sum()
    best_fits = problem.initial.parameters(progress.best_fits)
    return Answer(draws, fit.used, fit.noise, outputs, float(moved / 2), fit.information, fit.population, best_fits)


def _predict(predictor: Predictor, parameters: Floats, covariates: Floats) -> Floats:
    return predictor.predict(parameters, covariates if covariates.size else None).series
