"""Vectorised functions as predictors, and problems for them, so that the inference runs without a store."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import ndtri

from hpcluq.inversion.likelihood.maths.errors import ERRORS
from hpcluq.inversion.likelihood.maths.observations import Observations
from hpcluq.inversion.likelihood.maths.scores import NormalScores
from hpcluq.inversion.likelihood.problem import Problem
from hpcluq.models.predictor import Prediction

TIMES = np.linspace(0, 1, 21)
DESIGN = np.column_stack([np.ones(21), TIMES])
STANDARD = NormalScores.of_quantiles([ndtri] * 2, [(-np.inf, np.inf)] * 2)


@dataclass
class Formula:
    function: object
    times: np.ndarray
    error: object = None
    mode_variance: tuple = ()
    channels = ("y",)

    def predict(self, parameters, covariates=None):
        if covariates is not None:
            parameters = np.hstack([parameters, covariates])
        with np.errstate(all="ignore"):
            series = np.atleast_3d(self.function(self.times, *parameters.T[:, :, None]))
        return Prediction(series, np.tile(np.array(self.mode_variance, float), (len(parameters), 1)))


def line(times, a, b):
    return a + b * times


def concentration(times, log_ke, log_ka, log_clearance, dose=4.6):
    ke, ka, clearance = np.exp(log_ke), np.exp(log_ka), np.exp(log_clearance)
    return dose * ke * ka / (clearance * (ka - ke)) * (np.exp(-ke * times) - np.exp(-ka * times))


def box(*bounds):
    return NormalScores.of_quantiles([partial(np.interp, xp=[0, 1], fp=ends) for ends in bounds], bounds)


def problem(observed, initial, times=TIMES, noise=0.0, errors="normal", discrepancy=False, shared=()):
    """`observed` is Observations, or an array (series, time) or (series, time, channel)."""
    if not isinstance(observed, Observations):
        observed = Observations.on_grid(times, np.atleast_3d(observed).astype(float))
    stated = np.full(len(observed.outputs), noise)
    return Problem(observed, initial, ERRORS[errors], stated, discrepancy, np.isin(np.arange(len(initial)), shared))


def exact_posterior(design, observed, covariance):
    """The mean and the standard deviations, under a standard normal initial distribution."""
    weighted = np.linalg.solve(covariance, design).T
    posterior = np.linalg.inv(np.eye(design.shape[1]) + weighted @ design)
    return posterior @ weighted @ observed, np.sqrt(np.diag(posterior))


def assert_matches(draws, mean, std, tolerance):
    np.testing.assert_array_less(np.abs(draws.mean(axis=0) - mean) / std, tolerance)
    np.testing.assert_allclose(draws.std(axis=0), std, rtol=tolerance)
