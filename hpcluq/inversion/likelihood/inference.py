"""The whole inference as one function of a predictor and a problem, with no store and no workers."""

from dataclasses import dataclass

import numpy as np

from hpcluq.inversion.likelihood import population, record
from hpcluq.inversion.likelihood.maths import tempering
from hpcluq.inversion.likelihood.maths.noise import Noise
from hpcluq.inversion.likelihood.problem import Problem
from hpcluq.models.predictor import Predictor
from hpcluq.numerics.arrays import Floats
from hpcluq.numerics.designs import stream

NOISE_DRAWS = 64


@dataclass(frozen=True)
class Inference:
    parameters: Floats  # (draw, parameter): equally weighted. A population's come series by series, in equal numbers.
    noise: Noise  # A typical draw; each field is (channel,).
    log_evidence: float = np.nan  # of one record, up to a constant that depends only on the problem


def infer(predictor: Predictor, problem: Problem, seed: int, rough: bool = False) -> Inference | None:
    """None if no parameters can give the observations. A `rough` one takes a quarter of the time, or less."""
    if not problem.is_record:
        fit = population.fit(problem, predictor, seed, rough)
        if fit is None:
            return None
        return Inference(problem.initial.parameters(fit.scores.reshape(-1, len(problem.initial))), fit.noise.typical())

    effort = record.effort_for(problem, rough)
    likelihood = record.prepare(problem, predictor, effort, seed, tempering.in_turn)
    swarm = tempering.sample(likelihood, len(problem.initial), effort, seed)
    if not len(swarm.draws):
        return None
    noise = likelihood.draw_noise(swarm.scores[:NOISE_DRAWS], stream(seed, "likelihood", "noise"))
    return Inference(problem.initial.parameters(swarm.draws), noise.typical(), swarm.log_evidence)
