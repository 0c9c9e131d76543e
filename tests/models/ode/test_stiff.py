"""The default solver on stiff members."""

import math
import runpy
from pathlib import Path

import numba
import numpy as np
import pytest
from scipy.integrate import odeint

from hpcluq.models.ode import LANES, lanes, lu, rk45, rosenbrock
from hpcluq.models.ode.forcing import NO_MARKS
from hpcluq.models.ode.model import Oscillator
from hpcluq.models.ode.rhs import compile_rhs
from hpcluq.models.ode.systems import oscillator, selkov
from hpcluq.models.request import Request

CLASSIC = Path(__file__).with_name("classic.py")


def problem_of(arguments, initial, times, rtol=1e-8, atol=1e-11, longest_step=np.inf):
    members = len(arguments)
    return lanes.Problem(
        initial=np.tile(initial, (members, 1)),
        arguments=np.array(arguments, float),
        atol=np.full((members, len(initial)), atol),
        negligible=np.full(members, atol),
        times=times,
        channels=np.arange(len(initial)),
        start=0.0,
        rtol=rtol,
        longest_step=longest_step,
        most_steps=1_000_000,
        marks=NO_MARKS,
        depends_on_time=False,
    )


@pytest.mark.parametrize(
    ("name", "initial", "times"),
    [
        ("robertson", [1.0, 0.0, 0.0], np.geomspace(1e-5, 1e11, 49)),
        ("hires", [1.0, 0, 0, 0, 0, 0, 0, 0.0057], np.linspace(1, 321.8122, 50)),
        ("van_der_pol", [2.0, 0.0], np.linspace(50, 3000, 60)),
    ],
    ids=["Robertson", "HIRES", "Van der Pol"],
)
def test_classic_problems_match_scipy_in_few_steps_and_in_any_batch(model_of, name, initial, times):
    rhs = runpy.run_path(CLASSIC)[name]
    source = f"{CLASSIC.read_text()}\nf = {name}"
    keys = {"initial": initial, "times": list(times), "max_steps": 10_000, "constants": {"b": 1.0}}
    run = model_of(source, "ode", ["a"], **keys).runner(["a"])
    k = np.random.default_rng(0).uniform(0.5, 2, (40, 1))
    batch = run(k)
    assert not batch.failures
    for row in 0, 39:
        options = {"tfirst": True, "rtol": 1e-12, "atol": 1e-18, "mxstep": 100_000}
        truth = odeint(rhs, initial, [0, *times], (k[row, 0], 1.0), **options)[1:]
        np.testing.assert_allclose(batch.series[row], truth, rtol=2e-6, atol=1e-10)
    for part in slice(20, 21), slice(None, None, -1):
        np.testing.assert_array_equal(run(k[part]).series, batch.series[part])


def test_steps_and_dense_output_converge_at_fifth_order():
    times = np.linspace(0.01, 3, 200)
    rhs = compile_rhs(selkov, 2, 2).compiled
    truth = odeint(selkov, [1.0, 1.0], [0, *times], (0.1, 0.6), tfirst=True, rtol=1e-13, atol=1e-13)[1:].T

    def error(step):
        problem = problem_of([[0.1, 0.6]], [1.0, 1.0], times, 0.1, 1.0, step)
        start = lanes.empty_solution(problem)._replace(outcome=np.array([lanes.STIFF]), last_state=problem.initial)
        rosenbrock.resume(rhs, problem, start)
        return np.abs(start.series[0] - truth).max()

    assert math.log2(error(0.01) / error(0.005)) == pytest.approx(5, abs=0.5)


@pytest.mark.parametrize("rtol", [1e-3, 1e-5, 1e-8, 1e-12])
def test_only_stiff_members_are_handed_over(rtol):
    """Thousands of steps do not make a member stiff, and nor do states of very different sizes."""
    undamped = [[0.0, omega] for omega in np.geomspace(1, 300, 14)]
    problem = problem_of([*undamped, [0.5, 1], [1e4, 100]], [3.0, 0.0], np.array([20.0]), rtol, rtol / 1000)
    outcome = rk45.integrate(compile_rhs(oscillator, 2, 2).compiled, problem).outcome
    assert outcome.tolist() == [lanes.DONE] * 15 + [lanes.STIFF]


def test_a_fast_state_is_right_between_steps_and_one_that_blows_up_fails(model_of):
    source = """
        import math
        def f(t, y, k, growth):
            return [1.0, -k * (y[1] - math.sin(y[0])) + math.cos(y[0]), growth * y[2] ** 2]
    """
    times = np.linspace(0, 20, 201)
    keys = {"initial": [0.0, 0.0, 1.0], "times": list(times), "max_steps": 5000}
    run = model_of(source, "ode", ["k", "growth"], **keys).runner(["k", "growth"])
    batch = run(np.array([[1, 0], [1e3, 0], [1e6, 0], [1e12, 0], [1e6, 0.125]]))
    np.testing.assert_allclose(batch.series[:4, :, 1], np.tile(np.sin(times), (4, 1)), atol=1e-7)
    assert batch.failures == {4: "the solution diverged, or its slope was undefined, at t = 8"}
    assert np.isnan(batch.series[4]).all()


def test_a_stiff_member_meets_each_pulse_and_stays_within_its_times(model_of, capsys):
    source = """
        def f(t, y, k, on):
            if not 0 <= t <= 100:
                print("called at", t)
            dose = 1.0 if on <= t < on + 1 else 0.0
            y[0] *= k
            return [k * dose - y[0], y[0] / k]
    """
    rng = np.random.default_rng(0)
    k = 10 ** rng.uniform(3, 9, 30)
    on = np.append(rng.uniform(1, 98, 27), [5, 50, 98])
    keys = {"initial": [1.0, 0.0], "times": list(range(101)), "max_steps": 5000}
    batch = model_of(source, "ode", ["k", "on"], **keys).runner(["k", "on"])(np.column_stack([k, on]))
    np.testing.assert_allclose(batch.series[:, -1, 1], 1 + 1 / k, rtol=1e-6)
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(("damping", "timeout", "is_needed"), [(1, None, False), (1e5, None, True), (1, 5.0, True)])
def test_the_stiff_method_is_compiled_only_for_a_need_or_ahead_of_a_timeout(monkeypatch, damping, timeout, is_needed):
    calls = []
    monkeypatch.setattr(rosenbrock, "resume", lambda *arguments: calls.append(arguments))
    solve = Oscillator(kind="oscillator", times=[6.0], timeout=timeout)._solver(["c", "omega0"])
    assert bool(calls) == bool(timeout)
    solve(Request(["c", "omega0"], np.array([[damping, 1.0]]), None, {}))
    assert bool(calls) == is_needed


def test_each_lanes_linear_system_is_solved_whatever_its_pivots():
    rng = np.random.default_rng(0)
    matrices = rng.normal(size=(LANES, 6, 6))
    matrices[::2, range(6), range(6)] = 0
    matrices[:, 4, 0] = 0
    given = rng.normal(size=(LANES, 6))
    system = lu.empty_system(6)
    system.matrix[:] = matrices.transpose(1, 2, 0)
    x = given.T.copy()
    numba.njit(lambda system, x: (lu.factorise(system), lu.solve(system, x)))(system, x)
    np.testing.assert_allclose(x.T, np.linalg.solve(matrices, given[..., None])[..., 0], rtol=1e-9)


def test_a_stiff_member_that_overflows_fails(model_of):
    source = "def f(t, y, k): return [100 * k * y[0], -1e9 * (y[1] - 1) + t]"
    batch = model_of(source, "ode", initial=[1.0, 1.0], times=[20.0]).runner(["k"])(np.array([[0.01], [1.0]]))
    assert batch.series[0, 0, 0] == pytest.approx(math.exp(20), rel=1e-6)
    assert list(batch.failures) == [1]
