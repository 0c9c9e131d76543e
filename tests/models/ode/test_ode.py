import re

import numpy as np
import pytest
from conftest import oscillator_exact, run, uniform
from scipy.integrate import solve_ivp

from hpcluq import InputError
from hpcluq.ensemble import recipe
from hpcluq.models.ode import LANES, rk45
from hpcluq.study.load import load_study
from hpcluq.study.plan import plan_study

TIMES = np.linspace(0, 6, 61)


def solve(model, **parameters):
    """Check the model as a study would, then run these members."""
    laws = {name: uniform(min(values), min(values) * 1.001 + 1e-9) for name, values in parameters.items()}
    study = load_study({"model": {"times": list(TIMES), **model}, "parameters": laws, "predicted": {"members": 1}})
    plan_study(study)
    return study.model.runner(list(parameters))(np.column_stack(list(parameters.values())).astype(float))


@pytest.mark.parametrize("solver", ["rk45", "stiff"])
def test_oscillator_matches_its_exact_solution(solver):
    c, omega0 = np.random.default_rng(0).uniform(0.1, 2, (2, 50))
    series = solve({"kind": "oscillator", "solver": solver}, omega0=omega0, c=c).series[..., 0]
    np.testing.assert_allclose(series, oscillator_exact(TIMES, c[:, None], omega0[:, None]), atol=1e-6)


def test_steps_and_dense_output_converge_at_fifth_order():
    def error(step):
        model = {"kind": "oscillator", "rtol": 0.1, "atol": 1.0, "max_step": step}
        return np.abs(solve(model, c=[0.2], omega0=[1.5]).series[0, :, 0] - oscillator_exact(TIMES, 0.2, 1.5)).max()

    assert np.log2(error(0.13) / error(0.065)) == pytest.approx(5, abs=0.4)


def test_selkov_matches_the_papers_equations():
    def printed(t, state, a, b):
        x, y = state[0] + b, state[1] + b / (a + b**2)
        return -x + a * y + x**2 * y, b - a * y - x**2 * y

    a, b = [0.01, 0.06, 0.124], [0.05, 0.6, 1.5]
    series = solve({"kind": "selkov", "channels": ["y", "x"]}, a=a, b=b).series
    for ours, pair in zip(series, zip(a, b, strict=True), strict=True):
        theirs = solve_ivp(printed, (0, 6), [1, 1], "DOP853", TIMES, args=pair, rtol=1e-12, atol=1e-12).y
        np.testing.assert_allclose(ours, theirs[::-1].T, atol=2e-6)


def test_a_members_bits_do_not_depend_on_its_batch():
    a, b = np.random.default_rng(1).uniform([[0.01], [0.05]], [[0.124], [1.5]], (2, 70))
    whole = solve({"kind": "selkov"}, a=a, b=b).series
    for part in slice(3, 4), slice(None, None, -1), slice(5, 40):
        np.testing.assert_array_equal(solve({"kind": "selkov"}, a=a[part], b=b[part]).series, whole[part])


@pytest.mark.parametrize(
    "body",
    [
        "return [-rate(k) * y[0], 0]",
        "return np.array([-k * y[0], 0.0])",
        "return -k * y * np.array([1.0, 0.0])",
        "x, _ = y\n    return -k * x, 0",
    ],
)
def test_a_users_right_hand_side_in_each_style(write, body):
    write("helpers.py", "def rate(k):\n    return k\n")
    file = write("model.py", f"import numpy as np\nfrom helpers import rate\ndef rhs(t, y, k, unused=2):\n    {body}\n")
    series = solve({"kind": "ode", "rhs": f"{file}:rhs", "initial": ["x0", 4.0]}, k=[0.5, 2], x0=[1e-15, 3]).series
    np.testing.assert_allclose(series[0, :, 0], 1e-15 * np.exp(-0.5 * TIMES), rtol=1e-6)
    np.testing.assert_allclose(series[1], np.column_stack([3 * np.exp(-2 * TIMES), np.full(61, 4)]), atol=1e-7)


def test_forcing_that_switches_on_from_rest(write):
    file = write("model.py", "def rhs(t, y, k):\n    return [k * (t > 4) - y[0]]\n")
    series = solve({"kind": "ode", "rhs": f"{file}:rhs", "initial": [0.0]}, k=[2.0]).series[0, :, 0]
    np.testing.assert_allclose(series, 2 * (1 - np.exp(-np.maximum(TIMES - 4, 0))), atol=1e-6)


@pytest.mark.parametrize("solver", ["rk45", "stiff"])
def test_a_member_that_diverges_or_raises_fails_alone(write, solver):
    file = write("model.py", "def rhs(t, y, k):\n    assert k < 5 or t < 1\n    return [k * y[0] ** 2 * (k < 5)]\n")
    batch = solve({"kind": "ode", "rhs": f"{file}:rhs", "initial": [1.0], "solver": solver}, k=[0.1, 0.5, 9, 0.05])
    assert list(batch.failures) == [1, 2]
    assert solver == "stiff" or "diverged, or its slope was undefined, at t = 2" in batch.failures[1]
    assert "AssertionError" in batch.failures[2]
    assert np.isnan(batch.series[1:3]).all()
    np.testing.assert_allclose(batch.series[[0, 3], :, 0], 1 / (1 - np.outer([0.1, 0.05], TIMES)), rtol=1e-6)


@pytest.mark.parametrize("solver", ["rk45", "stiff"])
def test_a_stiff_system_with_smooth_forcing(write, solver):
    file = write("model.py", "import math\ndef rhs(t, y, k):\n    return [-k * (y[0] - math.cos(t)) - math.sin(t)]\n")
    series = solve({"kind": "ode", "rhs": f"{file}:rhs", "initial": [1.0], "solver": solver}, k=[1e3, 1e6, 1e9]).series
    np.testing.assert_allclose(series[..., 0], np.tile(np.cos(TIMES), (3, 1)), atol=1e-6)


def test_a_member_fails_when_its_steps_run_out():
    failures = solve({"kind": "oscillator", "max_steps": 500}, c=[0.1, 0.1], omega0=[1, 100]).failures
    assert list(failures) == [1]
    assert "max_steps ran out" in failures[1]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def rhs(t, y, k): return [1.0, 2.0]", "1 slopes"),
        ("def rhs(t, y, k): return [y[3]]", "IndexError.*model.py, line 1"),
        ("def rhs(t, y, kk): return [1.0]", "Did you mean 'kk'"),
        ("def rhs(t, y, k, m): return [1.0]", "needs 'm'"),
        ("def rhz(t, y, k): return [1.0]", "Did you mean 'rhz'"),
        ("def rhs(t, y, k) return", "line 1"),
        ("import random\ndef rhs(t, y, k): return [random.random()]", "two answers"),
        ("def rhs(t, y, k, mode='wet'): return [1.0]", "default of 'mode' must be a number"),
        ("import no_such_module", "ModuleNotFoundError"),
        ("import json\ndef rhs(t, y, k): return [json.loads('1')]", "can't compile.*stiff"),
    ],
)
def test_faulty_code_is_refused_before_any_work(write, source, message):
    with pytest.raises(InputError, match=message):
        solve({"kind": "ode", "rhs": f"{write('model.py', source)}:rhs", "initial": [1.0]}, k=[1.0])


BOTH_SOLVERS = pytest.mark.parametrize("solver", ["rk45", "stiff"])


def column(*values):
    return np.array(values, float)[:, None]


@BOTH_SOLVERS
@pytest.mark.parametrize("body", ["y *= -k; return y", "y[0] /= 2; return [-2 * k * y[0]]"])
def test_a_right_hand_side_may_change_its_y(model_of, solver, body):
    model = model_of(f"def f(t, y, k): {body}", "ode", initial=[1.0], times=[0, 1, 2], solver=solver)
    series = model.runner(["k"])(column(0.5, 1.5)).series[..., 0]
    np.testing.assert_allclose(series, np.exp(-np.outer([0.5, 1.5], [0, 1, 2])), rtol=1e-6)


@pytest.mark.parametrize("lookup", ["RAIN[int(t * k)]", "tables.plain(t * k)", "tables.compiled(t * k)"])
def test_an_index_out_of_range_fails_as_in_python(model_of, write, lookup):
    tables = """
        import numba, numpy as np
        RAIN = np.full(7, 2.0)
        def plain(t): return RAIN[int(t)]
        @numba.njit("f8(f8)")
        def compiled(t): return RAIN[int(t)]
    """
    write("tables.py", tables)
    source = f"import tables\nfrom tables import RAIN\ndef f(t, y, k): return [{lookup}]"
    batch = model_of(source, "ode", initial=[0.0], times=[0, 8]).runner(["k"])(column(0.5, 1))
    assert batch.series[0, -1, 0] == pytest.approx(16)
    assert list(batch.failures) == [1]
    assert re.match(r"IndexError: index 7 is out of bounds .*[.]py, line \d\), at t = 7$", batch.failures[1])


@BOTH_SOLVERS
@pytest.mark.parametrize("max_step", [None, 10.0])
def test_a_right_hand_side_is_called_only_between_the_start_and_the_last_time(model_of, capsys, solver, max_step):
    source = """
        def f(t, y, k):
            if not 0.1 <= t <= 0.7:  # The solver would retry after an exception, and an idle lane's is ignored.
                print("called at", t)
            return [t - k * y[0]]
    """
    model = model_of(source, "ode", initial=[0.0], start=0.1, times=[0.3, 0.7], solver=solver, max_step=max_step)
    k = np.linspace(0.1, 3, 21)
    series = model.runner(["k"])(k[:, None]).series[:, -1, 0]
    np.testing.assert_allclose(series, (0.7 - 1 / k) / k - (0.1 - 1 / k) / k * np.exp(-0.6 * k), rtol=1e-6)
    assert capsys.readouterr().out == ""


@BOTH_SOLVERS
def test_no_pulse_that_spans_an_output_interval_is_missed(model_of, solver):
    source = "def f(t, y, on, off): return [1.0 if on <= t < off else 0.0]"
    rng = np.random.default_rng(0)
    even = np.linspace(0, 100, 101)
    uneven = np.cumsum(10 ** rng.uniform(-3, 1.5, 60))
    anywhere = rng.uniform(0, 99, 40)
    cases = [
        (even, np.column_stack([anywhere, anywhere + 1])),
        (even[50:], np.column_stack([anywhere, anywhere + 1])),
        (uneven, np.column_stack([uneven[:-1], uneven[1:]])),
    ]
    for times, pulses in cases:
        model = model_of(source, "ode", ["on", "off"], initial=[1.0], times=list(times), solver=solver)
        batch = model.runner(["on", "off"])(pulses)
        np.testing.assert_allclose(batch.series[:, -1, 0], 1 + pulses[:, 1] - pulses[:, 0], rtol=1e-5)


@BOTH_SOLVERS
@pytest.mark.parametrize("times", [[0], [2], [1e-40, 1, 1 + 4e-16, 2], [0, 1, np.nextafter(1, 2)]])
def test_forcing_with_odd_output_times(model_of, solver, times):
    model = model_of("def f(t, y, k): return [2 * k * t]", "ode", initial=[1.0], times=times, solver=solver)
    np.testing.assert_allclose(model.runner(["k"])(column(1)).series[0, :, 0], 1 + np.square(times), rtol=1e-6)


def test_only_forcing_shortens_steps_and_those_steps_are_not_counted(model_of):
    keys = {"initial": [1.0], "max_steps": 100}
    many = {"start": 0, "stop": 1, "count": 1001}
    free = "def f(t, y, k): return [-k * y[0]]"
    ends = [model_of(free, "ode", times=times, **keys).runner(["k"])(column(1)).series[0, -1] for times in ([1], many)]
    np.testing.assert_array_equal(*ends)
    forced = model_of("def f(t, y, k): return [2 * k * t]", "ode", times=many, **keys)
    assert forced.runner(["k"])(column(1)).series[0, -1, 0] == pytest.approx(2)


def test_the_stiff_solver_passes_whole_numbers_and_any_default(model_of):
    source = "def f(t, y, k, table=(1.0, 2.0, 4.0)): return [table[int(k)] if k < 1 else table[k]]"
    run = model_of(source, "ode", initial=[0.0], solver="stiff").runner(["k"])
    assert run(column(2), whole={"k": np.array([2])}).series[0, -1, 0] == pytest.approx(4)


def test_slow_compiled_members_still_fill_the_lanes(tmp_path, monkeypatch):
    monkeypatch.setattr(recipe, "BATCH_SECONDS", 0.0)  # Every batch then seems slow.
    sizes = []
    integrate = rk45.integrate
    monkeypatch.setattr(rk45, "integrate", lambda rhs, task: sizes.append(len(task.initial)) or integrate(rhs, task))
    model = {"kind": "oscillator", "times": [1, 2], "block": 4 * LANES}
    parameters = {"c": uniform(0.1, 1), "omega0": uniform(0.5, 1)}
    run({"model": model, "parameters": parameters, "predicted": {"members": 4 * LANES}}, tmp_path)
    assert [size for size in sizes if size] == 4 * [LANES]
