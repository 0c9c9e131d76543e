"""The emulator against functions that are known everywhere."""

from dataclasses import fields

import numpy as np
import pytest
from conftest import oscillator_exact
from scipy.optimize import approx_fprime
from scipy.stats import qmc
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern

from hpcluq.emulator.maths import regression
from hpcluq.emulator.maths.emulation import Emulator, learn
from hpcluq.emulator.maths.kernel import SMOOTHNESSES, Kernel, _Likelihood
from hpcluq.emulator.maths.placement import place_runs

TIMES = np.linspace(1, 6, 101)


def design(count, dimensions=2, seed=0):
    return qmc.Halton(dimensions, rng=seed).random(count)


def oscillator(unit):
    return oscillator_exact(TIMES, 0.1 + 0.9 * unit[:, :1], 0.5 + 0.5 * unit[:, 1:])


def kinked(unit):
    return np.minimum(unit[:, :1] * TIMES, 1 + 3 * unit[:, 1:])


def error_share(emulator, function, dimensions=2):
    unseen = np.random.default_rng(1).random((500, dimensions))
    truth = function(unseen)
    return np.sqrt(np.mean((emulator.predict(unseen)[0] - truth) ** 2) / truth.var(axis=0).mean())


@pytest.mark.parametrize("smoothness", SMOOTHNESSES)
def test_the_regression_and_its_held_out_errors_are_scikit_learns(smoothness, monkeypatch):
    monkeypatch.setattr(regression, "NUGGET_FACTORS", np.ones(1))
    points = design(25)
    values = np.sin(4 * points)
    slack = np.linspace(0, 2, 25)
    kernel = Kernel(smoothness, np.diag([2.0, 3.0]), 1e-4, 1e-2)
    fit = regression.regress(kernel, points, values, slack)

    def reference(rows, at):
        matern = Matern([1 / 2, 1 / 3], nu=smoothness)
        process = GaussianProcessRegressor(matern, alpha=kernel.nuggets(slack[rows]), optimizer=None)
        return process.fit(points[rows], values[rows]).predict(at, return_std=True)

    unseen = design(9, seed=1)
    mean, std = reference(np.arange(25), unseen)
    correlations = kernel(unseen, points[fit.centres])
    np.testing.assert_allclose(correlations @ fit.weights, mean, atol=1e-7)
    np.testing.assert_allclose(1 - ((correlations @ fit.explainer) ** 2).sum(axis=1), std[:, 0] ** 2, atol=1e-7)
    mean, std = reference(np.arange(24), points[24:])
    np.testing.assert_allclose(fit.held_out_errors[24], values[24] - mean[0], atol=1e-7)
    np.testing.assert_allclose(fit.held_out_variances[24], std[0, 0] ** 2 + kernel.nuggets(2.0), rtol=1e-5)


@pytest.mark.parametrize("smoothness", SMOOTHNESSES)
def test_the_likelihoods_gradient_is_its_slope(smoothness):
    rng = np.random.default_rng(0)
    likelihood = _Likelihood(rng.normal(size=(20, 3)), rng.normal(size=(20, 2)), rng.random(20), sheared=True)
    vector = rng.normal(size=8) - [3, 3, 0, 0, 0, 0, 0, 0]
    slope = approx_fprime(vector, lambda at: likelihood.cost(at, smoothness)[0], 1e-6)
    np.testing.assert_allclose(likelihood.cost(vector, smoothness)[1], slope, atol=1e-4)


@pytest.mark.parametrize(("function", "smooth", "most"), [(oscillator, True, 0.01), (kinked, False, 0.05)])
def test_it_is_accurate_and_knows_its_error(function, smooth, most):
    points = design(40)
    emulator = learn(points, function(points))
    assert error_share(emulator, function) < most
    assert (emulator.smoothness == np.inf) == smooth

    unseen = np.random.default_rng(2).random((500, 2))
    outputs, sizes = emulator.predict(unseen)
    stated = sizes * np.linalg.norm(emulator.error_modes)
    ratios = np.linalg.norm(outputs - function(unseen), axis=1) / stated
    assert 0.5 < np.sqrt(np.mean(ratios**2)) < 2


def test_noise_is_smoothed_away():
    points = design(64)
    noise = 0.25 * np.random.default_rng(0).normal(size=(64, len(TIMES)))
    emulator = learn(points, oscillator(points) + noise)
    assert error_share(emulator, oscillator) < 0.12  # The noise is 0.37 of the spread.


def test_gaps_and_failed_members_cost_little():
    points = design(64)
    outputs = oscillator(points)
    outputs[np.random.default_rng(0).random(outputs.shape) < 0.1] = np.nan
    outputs[::5, 60:] = np.nan
    outputs[[3, 17]] = np.nan
    before = outputs.copy()
    emulator = learn(points, outputs)
    assert error_share(emulator, oscillator) < 0.01
    assert np.flatnonzero(np.isnan(emulator.held_out_error)).tolist() == [3, 17]
    np.testing.assert_array_equal(outputs, before)


def test_an_output_that_no_member_has_stays_a_gap_and_constants_stay_constant():
    points = np.column_stack([design(12, 1), np.full(12, 7.0)])
    outputs = np.column_stack([np.full(12, np.nan), np.full(12, 2.5), points[:, 0]])
    predicted, _ = learn(points, outputs).predict(np.array([[0.5, 7.0]]))
    np.testing.assert_allclose(predicted, [[np.nan, 2.5, 0.5]], atol=1e-4)
    flat = learn(points, outputs[:, 1:2])
    np.testing.assert_allclose(flat.predict(points)[0], 2.5)
    np.testing.assert_allclose(flat.error_modes, 0, atol=1e-9)


def test_twenty_parameters_and_five_thousand_members():
    mixing = np.cos(np.outer(np.arange(20), np.linspace(0, 3, 30))) / np.arange(1, 21)[:, None]

    def function(unit):
        return np.sin(unit @ mixing)

    points = np.random.default_rng(0).random((5000, 20))
    emulator = learn(points, function(points))
    assert error_share(emulator, function, 20) < 0.01
    assert len(emulator.centres) <= regression.MOST_CENTRES


def test_units_change_nothing_and_nor_does_learning_again():
    points = design(30)
    emulator = learn(points, kinked(points))
    again = learn(points, kinked(points))
    for field in fields(Emulator):
        np.testing.assert_array_equal(getattr(emulator, field.name), getattr(again, field.name))

    def moved(unit):
        return np.column_stack([1e6 + unit[:, 0], 1e-9 * np.exp(20 * unit[:, 1])])

    rescaled = learn(moved(points), 1e-8 * kinked(points), logged=np.array([False, True]))
    unseen = design(20, seed=1)
    np.testing.assert_allclose(1e8 * rescaled.predict(moved(unseen))[0], emulator.predict(unseen)[0], atol=2e-3)


def test_wild_members_with_slack_do_not_spoil_it_elsewhere():
    points = design(60)
    wild = points[:, 0] > 0.8
    outputs = oscillator(points) + 5 * wild[:, None] * np.random.default_rng(0).normal(size=(60, 1))
    calm = design(100, seed=1) * [0.7, 1]
    errors = [
        np.abs(learn(points, outputs, slack=slack).predict(calm)[0] - oscillator(calm)).mean()
        for slack in (None, 100.0 * wild)
    ]
    assert errors[1] < 0.05 * errors[0]


def test_placed_runs_remove_more_error_at_the_targets_than_drawn_ones():
    points = design(16)
    emulator = learn(points, kinked(points))
    targets = 0.3 + 0.3 * design(200, seed=1)
    candidates = np.random.default_rng(0).random((300, 2))

    def variance_after(added):
        both = np.vstack([points, added])
        return np.mean(learn(both, kinked(both), like=emulator).predict(targets)[1] ** 2)

    chosen = place_runs(emulator, targets, candidates, 6, planned=np.empty((0, 2)))
    assert len(set(chosen)) == 6
    assert variance_after(candidates[chosen]) < min(variance_after(rows) for rows in candidates.reshape(50, 6, 2))
    rest = place_runs(emulator, targets, candidates, 4, planned=candidates[chosen[:2]])
    assert rest.tolist() == chosen[2:].tolist()
