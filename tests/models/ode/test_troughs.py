"""States that sink far below the absolute tolerance, and come back."""

import numpy as np
import pytest
from scipy.integrate import odeint

PREDATION = "def f(t, y, k): return [(k - 0.05 * y[1]) * y[0], (0.2 * y[0] - 0.3) * y[1]]"
# The state falls to exp(-k) at t = 1, and is back at t = 2. The second state, if fast, makes the member stiff.
DIP = "def f(t, y, k, fast): return [2 * k * (t - 1) * y[0], fast * (t - y[1])]"
TREATMENT = """
def f(t, y, k):
    dose = 5.0 if t % 10 < 1 and t < 20 else 0.0
    return [dose - 4 * y[0], (2 - k * y[0]) * y[1] * (1 - y[1])]
"""
DOSES = "def f(t, y, k): return [(1e7 if 10 < t % 20 < 11 else 0.0) - k * y[0]]"


@pytest.mark.parametrize("solver", ["rk45", "stiff"])
def test_a_population_that_crashes_returns_on_time(model_of, solver):
    times = np.linspace(0, 60, 241)
    k = np.array([[0.5], [2.0], [4.0], [6.0]])
    run = model_of(PREDATION, "ode", initial=[30.0, 4.0], times=list(times), solver=solver).runner(["k"])
    batch = run(k)

    def logarithms(y, t, k):
        return [k - 0.05 * np.exp(y[1]), 0.2 * np.exp(y[0]) - 0.3]

    truth = np.array([odeint(logarithms, np.log([30, 4]), times, tuple(row), rtol=1e-13, atol=1e-13) for row in k])
    assert truth.min() < -60
    truth = np.exp(truth)
    assert (np.abs(batch.series - truth) < 1e-3 * truth.max(axis=1, keepdims=True)).all()
    np.testing.assert_array_equal(run(k[2:3]).series, batch.series[2:3])


@pytest.mark.parametrize("fast", [1.0, 1e7])
def test_a_dip_of_any_depth_is_followed_or_the_member_fails(model_of, fast):
    depths = np.array([[3.0], [20], [30], [60], [200], [600], [900]])
    model = model_of(DIP, "ode", initial=[1.0, 0.0], times=[2.0], constants={"fast": fast}, max_step=1.0)
    batch = model.runner(["k"])(depths)
    np.testing.assert_allclose(batch.series[:-1, 0, 0], 1.0, rtol=1e-4)
    assert list(batch.failures) == [6]
    assert "logarithm" in batch.failures[6]


def test_bacteria_grow_back_after_doses_that_wash_out(model_of):
    times = np.arange(101.0)
    series = model_of(TREATMENT, "ode", initial=[0.0, 0.5], times=list(times)).runner(["k"])(np.array([[60.0]])).series
    log_odds = 2 * times[35:] - 60 * 2 * 5 / 4  # Each dose's area under the curve is 5 / 4.
    np.testing.assert_allclose(series[0, 35:, 1], 1 / (1 + np.exp(-log_odds)), rtol=1e-4)


def test_a_state_seeded_from_zero_grows_at_its_true_rate(model_of):
    mutation = "def f(t, y, k): return [0.0, 1e-18 * y[0] + k * y[1]]"
    series = model_of(mutation, "ode", initial=[1.0, 0.0], times=[40.0]).runner(["k"])(np.array([[1.0]])).series
    assert series[0, 0, 1] == pytest.approx(1e-18 * np.expm1(40), rel=1e-5)


def test_a_compartment_that_is_refilled_keeps_its_first_answer(model_of):
    times = np.arange(61.0)
    k = np.array([[0.1], [1.0], [8.0]])
    default = model_of(DOSES, "ode", initial=[0.0], times=list(times)).runner(["k"])(k)
    stated = model_of(DOSES, "ode", initial=[0.0], times=list(times), atol=1e-3 * 1e-8).runner(["k"])(k)
    np.testing.assert_array_equal(default.series, stated.series)
    np.testing.assert_allclose(default.series[:, 11], 1e7 * -np.expm1(-k) / k, rtol=1e-6)


def test_a_return_between_sparse_output_times_is_not_early(model_of):
    source = "def f(t, y, k): return [(-k if t < 10 else 2.0) * y[0] * (1 - y[0])]"
    k = np.linspace(1, 40, 40)[:, None]
    times = np.array([100.0, 200.0])
    series = model_of(source, "ode", initial=[0.5], times=list(times)).runner(["k"])(k).series
    np.testing.assert_allclose(series[..., 0], 1 / (1 + np.exp(10 * k - 2 * (times - 10))), atol=1e-4)
