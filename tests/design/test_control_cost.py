import os
import subprocess
import sys
from functools import partial

import numba
import numpy as np
import pytest
from conftest import DATA, run, uniform
from hypothesis import given
from hypothesis import strategies as st
from numba import cuda
from scipy.integrate import solve_ivp

from hpcluq import InputError, control_cost

REFERENCE = np.load(DATA / "kuramoto_reference.npz")


@pytest.mark.parametrize("system", ["n5", "n9"])
@pytest.mark.parametrize(("criterion", "tolerance"), [("locked", 1e-6), ("horizon", 5e-4)])
def test_reference_costs(system, criterion, tolerance):
    omega, couplings, control = (
        REFERENCE[f"{system}_{key}"] for key in ("frequencies", "couplings", "control_frequency")
    )
    costs = control_cost(omega, couplings, control_frequency=float(control), criterion=criterion)
    np.testing.assert_allclose(costs, REFERENCE[f"{system}_{criterion}"], atol=tolerance, rtol=0)


@given(
    omega=st.lists(st.floats(-9, 9), min_size=1, max_size=1),
    control=st.floats(-9, 9),
    scale=st.sampled_from([1e-6, 1, 1e6]),
)
def test_one_oscillator_needs_half_the_frequency_gap(omega, control, scale):
    cost = control_cost(scale * np.array(omega), np.zeros((1, 1, 1)), control_frequency=scale * control)
    assert cost[0] == pytest.approx(scale * abs(omega[0] - control) / 2, rel=1e-7, abs=scale * 1e-12)


def test_exact_cases():
    uncoupled = control_cost([-1, 0.5, 2], np.zeros((1, 3, 3)), control_frequency=0.5)
    assert uncoupled == pytest.approx(1.5)  # The furthest oscillator must be held by the control alone.
    for criterion in "locked", "horizon":
        assert control_cost([-1, 0, 1], np.full((1, 3, 3), 5.0), control_frequency=0, criterion=criterion) == 0
        assert control_cost([2, 2], np.zeros((1, 2, 2)), control_frequency=2, criterion=criterion) == 0


@pytest.mark.parametrize("strength", [1e3, 1e5, 1e7])
def test_stiff_clusters_move_as_one_oscillator_each(strength):
    chain = np.eye(3, k=1) + np.eye(3, k=-1)
    omega = np.array([-3, 0, 0, 0, 1, 2])  # The two chains' means are -1 and 1.
    apart = strength * np.kron(np.eye(2), chain)
    assert control_cost(omega, apart[None], control_frequency=0) == pytest.approx(1, abs=1e-4)
    joined = strength * (np.eye(6, k=1) + np.eye(6, k=-1))
    assert control_cost(omega, joined[None], control_frequency=0) == 0
    assert control_cost(omega, joined[None], control_frequency=7) == pytest.approx(1, abs=1e-4)


@numba.njit
def locks(omega, couplings, control, c):
    """Whether the frequencies come together, by the midpoint rule from θ = 0, before a phase has slipped far."""
    a = np.full((len(omega) + 1, len(omega) + 1), c)
    a[:-1, :-1] = couplings
    omega = np.append(omega, control)
    omega, theta = omega - omega.mean(), np.zeros(len(omega))
    h = min(0.02, 1 / (2 * a.sum(axis=1).max() + np.abs(omega).max()))
    for _ in range(int(4000 / h)):
        middle = theta + 0.5 * h * (omega + np.cos(theta) * (a @ np.sin(theta)) - np.sin(theta) * (a @ np.cos(theta)))
        rate = omega + np.cos(middle) * (a @ np.sin(middle)) - np.sin(middle) * (a @ np.cos(middle))
        theta += h * rate
        if np.abs(rate).max() < 1e-7 or np.abs(theta).max() > 100:
            return np.abs(rate).max() < 1e-7
    return False


def random_class(seed):
    """Frequencies, a control's, and wide upper bounds: complete, sparse or a ring; weak to already synchronous."""
    rng = np.random.default_rng(seed)
    n, kind = [2, 3, 4, 6, 8, 12, 20, 30][seed % 8], seed % 3
    links = [np.ones((n, n)), rng.random((n, n)) < 2.5 / n, np.eye(n, k=1) + np.eye(n, k=n - 1)][kind]
    upper = np.triu(links, 1) * rng.choice([1, 3, 12]) / (2 if kind else n)
    omega = rng.normal(0, 2, n)
    return rng, omega, rng.choice([omega.mean(), rng.normal(0, 2)]), upper + upper.T


@pytest.mark.parametrize("seed", range(48))
def test_locked_agrees_with_long_integration(seed):
    rng, omega, control, upper = random_class(seed)
    unit = np.triu(rng.random((12, *upper.shape)), 1)
    couplings = (unit + unit.mT) * upper
    costs = control_cost(omega, couplings, control_frequency=control)
    alone = [control_cost(omega, one[None], control_frequency=control)[0] for one in couplings]
    np.testing.assert_allclose(costs, alone, atol=1e-6)
    margin = 0.01 * costs[0] + 0.003
    assert locks(omega, couplings[0], control, costs[0] + margin)
    assert costs[0] < margin or not locks(omega, couplings[0], control, costs[0] - margin)


def loose_ring(seed, shape):
    """A ring that barely holds by itself, with one weak link or smooth frequencies. Such rings have twisted states."""
    rng = np.random.default_rng([2, seed])
    n = rng.choice([5, 6, 8, 10, 12, 16, 20, 30])
    omega = rng.normal(0, 2, n)
    links = np.eye(n, k=1) + np.eye(n, k=n - 1)
    if shape == "smooth":
        omega = 0.3 * omega + 2 * np.sin(np.arange(n) * 6.283 / n)
    else:
        links[0, 1] *= rng.uniform(0.05, 0.5)
        omega = np.sort(omega) if rng.random() < 0.3 else omega
    a = links * rng.uniform(rng.choice([0, 0.3, 0.9]), 1, (n, n))
    a += a.T
    theta = np.linalg.pinv(np.diag(a.sum(axis=1)) - a) @ (omega - omega.mean())
    a *= np.abs(theta - theta[:, None])[a > 0].max() * rng.uniform(0.4, 1.05)
    return omega, np.minimum(a, 25), rng.choice([omega.mean(), omega.mean() + rng.normal(0, 0.5)])


@pytest.mark.parametrize(
    ("seed", "shape"),
    [
        pytest.param(79, "smooth", id="it slips and locks again"),
        pytest.param(1543, "smooth", id="it does so several times"),
        pytest.param(15, "smooth", id="a twisted state needs no control"),
        pytest.param(305, "weak link", id="a twisted state is stable, but is not reached"),
        pytest.param(57, "weak link", id="it locks in a band of weaker controls too"),
    ],
)
def test_a_ring_locks_from_zero_at_the_cost_and_above_it(seed, shape):
    omega, couplings, control = loose_ring(seed, shape)
    (cost,) = control_cost(omega, couplings[None], control_frequency=control)
    assert all(locks(omega, couplings, control, share * cost) for share in (1.01, 1.3, 2))
    assert cost == 0 or not locks(omega, couplings, control, 0.99 * cost)


@pytest.mark.parametrize("seed", [0, 1, 2, 3, 4, 11, 12])
def test_the_robust_cost_is_never_below_a_sampled_one(tmp_path, seed):
    rng, omega, control, upper = random_class(seed)
    section = {"frequencies": omega.tolist(), "control_frequency": control, "lower": 0.2 * upper, "upper": upper}
    design = run({"design": {**section, "samples": 500}}, tmp_path)["design"]
    unit = np.triu(rng.choice([0, 1, rng.random()], (2000, *upper.shape)), 1)  # Corners, where the worst cases are.
    others = control_cost(omega, upper * (0.2 + 0.8 * (unit + unit.mT)), control_frequency=control)
    assert max(others.max(), design.cost.max()) <= design.robust_cost + 1e-7


@pytest.mark.parametrize("seed", [1, 2, 3, 9])
def test_horizon_is_the_threshold_of_the_papers_test(seed):
    _, omega, control, couplings = random_class(seed)
    couplings, omega_all = 0.2 * couplings, np.append(omega, control)

    def passes(c):
        a, theta, steps = np.pad(couplings, (0, 1), constant_values=c), np.zeros(len(omega_all)), []

        def step(x):
            return (omega_all + (a * np.sin(x - x[:, None])).sum(axis=1)) / 160

        for _ in range(800):
            k1 = step(theta)
            k3 = step(theta + (k2 := step(theta + k1 / 2)) / 2)
            steps.append((k1 + 2 * k2 + 2 * k3 + step(theta + k3)) / 6)
            theta += steps[-1]
        return np.ptp(steps[401:]) <= 1e-3

    (cost,) = control_cost(omega, couplings[None], control_frequency=control, criterion="horizon")
    assert passes(cost + 5e-4)
    assert not passes(cost - 5e-4)


def test_horizon_is_right_or_refused_however_fast_the_rates():
    """Fast networks have settled long before the test begins, so the locked cost is the truth."""
    refused = 0
    for seed in range(40):
        rng = np.random.default_rng(seed)
        omega = rng.normal(0, 30, 4)
        couplings = np.triu(rng.choice([0, 20, 150], (1, 4, 4)) * rng.uniform(0.5, 2, (4, 4)), 1)
        cost = partial(control_cost, omega, couplings + couplings.mT, control_frequency=10)
        try:
            assert cost(criterion="horizon") == pytest.approx(cost(), abs=0.15)
        except InputError:
            refused += 1
    assert 5 < refused < 35


GPU_CHECK = """
import numpy as np
from hpcluq import control_cost
couplings = np.array([0.2, 0.3])[:, None, None] * np.ones((2, 2))
costs = [control_cost([-1, 2], couplings, control_frequency=0, criterion="horizon", device=d) for d in ("cpu", "cuda")]
np.testing.assert_allclose(*costs, atol=1e-4)
print(costs[1].min() > 0.5)
"""


@pytest.mark.parametrize("simulated", ["1", "0"])
def test_the_cuda_kernel_agrees_with_the_cpu(simulated):
    if simulated == "0" and not cuda.is_available():
        with pytest.raises(InputError, match="no GPU was found"):
            control_cost([0, 1], np.zeros((1, 2, 2)), control_frequency=0, criterion="horizon", device="cuda")
        return
    environment = os.environ | {"NUMBA_ENABLE_CUDASIM": simulated}
    done = subprocess.run([sys.executable, "-c", GPU_CHECK], env=environment, capture_output=True, text=True)
    assert done.stdout == "True\n", done.stderr


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"couplings": [[[0, 1], [2, 0]]]}, "symmetric.*1-2"),
        ({"couplings": [[[0, -1], [-1, 0]]]}, "not negative"),
        ({"couplings": np.zeros((2, 2))}, "2 by 2 matrices"),
        ({"criterion": "exact"}, "locked or horizon"),
        ({"device": "cuda"}, "horizon"),
        ({"frequencies": [0, 1000], "criterion": "horizon"}, "too long for these rates"),
    ],
)
def test_bad_networks(change, message):
    with pytest.raises(InputError, match=message):
        control_cost(**{"frequencies": [0, 1], "couplings": np.zeros((1, 2, 2)), "control_frequency": 0, **change})


def test_the_ensemble_model_matches_scipy(tmp_path):
    model = {"kind": "kuramoto", "frequencies": [0, 1, 3], "couplings": 0.4, "initial": [0, 2, 1], "times": [1, 2, 5]}
    parameters = {"a3_1": uniform(0, 2), "omega2": uniform(0, 1), "K": uniform(1, 2)}
    study = {"parameters": parameters, "predicted": {"members": 20}}
    phases = run({**study, "model": {**model, "output": "phases"}}, tmp_path / "phases")["predicted"]
    for (a13, omega2, gain), series in zip(phases.parameters.to_numpy(), phases.series, strict=True):
        a, omega = gain * np.array([[0, 0.4, a13], [0.4, 0, 0.4], [a13, 0.4, 0]]), [0, omega2, 3]
        truth = solve_ivp(
            lambda t, x, a, w: w + (a * np.sin(x - x[:, None])).sum(1),
            (0, 5),
            [0, 2, 1],
            "DOP853",
            [1, 2, 5],
            args=(a, omega),
            rtol=1e-11,
            atol=1e-11,
        )
        np.testing.assert_allclose(series, truth.y.T, atol=1e-6)
    order = run({**study, "model": model}, tmp_path / "order")["predicted"].series
    np.testing.assert_allclose(order, np.abs(np.exp(1j * phases.series).mean("channel")))


def test_couplings_are_inverted_from_phases(tmp_path):
    model = {
        "kind": "kuramoto",
        "frequencies": [-1, 0, 1],
        "output": "phases",
        "times": {"start": 0, "stop": 4, "count": 200},
    }
    study = {"model": model, "parameters": {"a1_2": uniform(0.5, 2), "a2_3": uniform(0.5, 2)}, "inversion": {}}
    observed = {"members": 200, "noise": 0.01, "parameters": {"a1_2": uniform(0.7, 1.1), "a2_3": uniform(1.3, 1.7)}}
    summary = run({**study, "predicted": {"members": 2000}, "observed": observed}, tmp_path)["summary"]
    np.testing.assert_allclose(summary["mean"], [0.9, 1.5], atol=0.05)
