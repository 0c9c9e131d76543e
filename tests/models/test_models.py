import numpy as np
import pytest
from conftest import oscillator_exact, uniform
from scipy.integrate import solve_ivp

from hpcluq import InputError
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
    assert solver == "stiff" or "diverged" in batch.failures[1] and "t = 2" in batch.failures[1]  # noqa: RUF021
    assert np.isnan(batch.series[1:3]).all()
    np.testing.assert_allclose(batch.series[[0, 3], :, 0], 1 / (1 - np.outer([0.1, 0.05], TIMES)), rtol=1e-6)


def test_a_stiff_system_names_the_solver_that_handles_it(write):
    file = write("model.py", "import math\ndef rhs(t, y, k):\n    return [-k * (y[0] - math.cos(t)) - math.sin(t)]\n")
    model = {"kind": "ode", "rhs": f"{file}:rhs", "initial": [1.0]}
    assert 'solver = "stiff"' in solve(model, k=[1e9]).failures[0]
    np.testing.assert_allclose(solve({**model, "solver": "stiff"}, k=[1e9]).series[0, :, 0], np.cos(TIMES), atol=1e-6)


@pytest.mark.parametrize("vectorised", [False, True])
def test_a_python_function_fails_only_where_it_raises(write, vectorised):
    file = write(
        "model.py",
        """
        import numpy as np
        def decay(times, k, scale):
            if np.any(k == 3):
                raise ValueError("not three")
            return np.stack([scale * np.exp(-k * times), k * times], axis=-1)
        """,
    )
    model = {"kind": "function", "function": f"{file}:decay", "constants": {"scale": 2}, "channels": ["a", "b"]}
    batch = solve({**model, "vectorised": vectorised}, k=[1, 2, 3, 4, 5])
    assert batch.failures == {2: "ValueError: not three (model.py, line 5)"}
    np.testing.assert_allclose(batch.series[[0, 4], :, 0], 2 * np.exp(-np.outer([1, 5], TIMES)))


def test_a_transposed_result_is_refused(write):
    file = write("model.py", "def f(times, k):\n    return [times, times]\n")
    batch = solve({"kind": "function", "function": f"{file}:f", "channels": ["a", "b"]}, k=[1])
    assert "shape (2, 61), not (61, 2)" in batch.failures[0]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def rhs(t, y, k): return [1.0, 2.0]", "1 slopes"),
        ("def rhs(t, y, k): return [y[3]]", "IndexError.*model.py, line 1"),
        ("def rhs(t, y, kk): return [1.0]", "Did you mean 'kk'"),
        ("def rhs(t, y, k, m): return [1.0]", "needs 'm'"),
        ("def rhz(t, y, k): return [1.0]", "Did you mean 'rhz'"),
        ("def rhs(t, y, k) return", "line 1"),
        ("import no_such_module", "ModuleNotFoundError"),
        ("import json\ndef rhs(t, y, k): return [json.loads('1')]", "can't compile.*stiff"),
    ],
)
def test_faulty_code_is_refused_before_any_work(write, source, message):
    with pytest.raises(InputError, match=message):
        solve({"kind": "ode", "rhs": f"{write('model.py', source)}:rhs", "initial": [1.0]}, k=[1.0])
