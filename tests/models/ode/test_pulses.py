"""Pulses that are far briefer than an output interval."""

import numpy as np
import pytest

from hpcluq.models.ode.forcing import marks_between
from hpcluq.models.ode.pulses import meeting_pulses

DAYS = list(range(29))
MINUTE = 1 / 1440


@pytest.mark.parametrize("solver", ["rk45", "stiff"])
@pytest.mark.parametrize(
    ("inflow", "total"),
    [
        (f"k * (t % 1 < {5 * MINUTE})", 28 * 5 * MINUTE),
        (f"k * (100 * (3.3 < t < 3.3 + {2 * MINUTE}) + (17.6 < t < 17.61))", 200 * MINUTE + 0.01),
        ("k * (0.01 * t - 7 * (9.4 < t < 9.42))", 0.005 * 28**2 - 0.14),
        ("k * np.exp(-(((t - 11.37) / 0.002) ** 2))", 0.002 * np.sqrt(np.pi)),
    ],
    ids=["daily", "unequal", "on a slope", "smooth"],
)
def test_every_dose_of_a_fixed_schedule_is_given(model_of, solver, inflow, total):
    source = f"import numpy as np\ndef f(t, y, k): return [{inflow}]"
    k = np.array([[0.5], [30.0]])
    series = model_of(source, "ode", initial=[0.0], times=DAYS, solver=solver).runner(["k"])(k).series
    np.testing.assert_allclose(series[:, -1], k * total, rtol=1e-4)


def test_a_pulse_at_a_parameters_time_is_met_and_may_multiply_a_state_that_starts_at_zero(model_of):
    source = "def f(t, y, k): return [1.0 * (t < 1), 50 * y[0] * (k < t < k + 0.02)]"
    k = np.random.default_rng(0).uniform(2, 27, (50, 1))
    series = model_of(source, "ode", initial=[0.0, 0.0], times=DAYS).runner(["k"])(k).series
    np.testing.assert_allclose(series[:, -1, 1], 1.0, rtol=1e-5)


def test_a_parameter_may_count_the_doses_of_a_dated_model(model_of):
    source = """
        def f(t, y, k):
            rate = 0.0
            for dose in range(int(k)):
                rate += 0 < t - 1.7e9 - 1000 - 86400 * dose < 300
            return [rate]
    """
    model = model_of(source, "ode", initial=[0.0], start=1.7e9, times=[1.7e9 + 86400 * day for day in DAYS])
    k = np.array([[1.0], [20.0]])
    np.testing.assert_allclose(model.runner(["k"])(k).series[:, -1], 300 * k, rtol=1e-5)


def test_a_pulse_may_last_as_long_as_a_parameter_says(model_of):
    source = "def f(t, y, k): return [1.0 * ((t - 0.3) % 7 < k)]"
    k = np.geomspace(0.002, 3, 20)[:, None]
    series = model_of(source, "ode", initial=[0.0], times=DAYS).runner(["k"])(k).series
    np.testing.assert_allclose(series[:, -1], 4 * k, rtol=1e-5)


@pytest.mark.parametrize(
    "forcing",
    [
        lambda t: np.cos(t),
        lambda t: np.cos(t - 0.1),
        lambda t: np.sin(4.2 * t),
        lambda t: np.sin(300 * t),
        lambda t: np.interp(t, [0, 5.5, 9.2, 28], [0, 3, 1, 2]),
        lambda t: 1.0 * (t % 7 < 3) + 0.1 * t,
        lambda t: np.sin(t) ** 2 + np.cos(t) ** 2,
    ],
)
def test_forcing_that_cannot_be_missed_needs_no_more_steps(forcing):
    marks = marks_between(0.0, np.array(DAYS, float))
    np.testing.assert_array_equal(meeting_pulses(marks, 1, lambda times, _: forcing(times)[:, None]), marks)
