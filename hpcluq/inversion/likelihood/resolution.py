"""Stretches of a parameter's range that the series of a population can't tell apart."""

import numpy as np

from hpcluq.ensemble.members import Members
from hpcluq.inversion.likelihood import search
from hpcluq.inversion.likelihood.maths.noise import Noise
from hpcluq.inversion.likelihood.maths.pairs import Frame, Quadratics
from hpcluq.inversion.likelihood.problem import BATCH_VALUES, Problem
from hpcluq.inversion.likelihood.weighing import outputs_of
from hpcluq.inversion.maths.resolution import Resolution
from hpcluq.models.predictor import Predictor
from hpcluq.numerics.arrays import Floats, at_most

POINTS = 1500
SERIES = 50  # whose times stand for all


def blind_stretches(problem: Problem, noise: Noise, predictor: Predictor | None, predicted: Members) -> Floats:
    """Shape (parameter, 2): the ends of each parameter's longest such stretch, or NaN."""
    observations = problem.observations
    times = predicted.times if predictor is None else predictor.times
    count = min(POINTS, 2 * BATCH_VALUES // (len(times) * max(len(predicted.channels), 1)) + 1)
    if predictor is None:
        rows = at_most(predicted.done(), count)
        parameters = predicted.parameters(rows)
        series = outputs_of(predicted, rows)
    else:
        parameters = problem.initial.parameters(np.random.default_rng(0).standard_normal((count, len(problem.initial))))
        covariates = np.tile(observations.covariates[0], (count, 1)) if observations.covariates.size else None
        series = predictor.predict(parameters, covariates).series
    runs = np.isfinite(series[:, :, observations.outputs]).all(axis=(1, 2))
    if runs.sum() < 2:
        return np.full((len(problem.initial), 2), np.nan)

    series = search.tamed(series[runs], problem)
    frame = Frame.fit(
        series[: search.FRAME_RUNS], problem.errors, search.channel_scale(problem, noise, series.shape[2])
    )
    some = observations.of_series(np.arange(observations.series_count) < SERIES)
    variances, axes = np.linalg.eigh(Quadratics.of(frame, times, some, noise).gram.mean(axis=0))
    # The difference of two noisy series has twice the noise's variance.
    points = frame.coordinates(series) @ axes * np.sqrt(np.maximum(variances, 0) / 2)
    blind = Resolution.of_points(points, parameters[runs]).blind
    assert blind is not None
    return blind
