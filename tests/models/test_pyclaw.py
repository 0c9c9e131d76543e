import importlib.util
import shutil

import numpy as np
import pytest
from conftest import ROOT, burgers_exact, command, run, shipped

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("clawpack"), reason="needs the pyclaw extra")
SETUP = f"{ROOT}/configs/burgers.py:setup"


def test_it_converges_to_the_exact_solution(write, tmp_path):
    a, errors = np.array([[0.8], [2.0]]), []
    for cells in 125, 500, 2000:
        model = shipped("burgers", model={"setup": SETUP, "constants": {"cells": cells}})["model"]
        predicted = run({"model": model, "predicted": {"table": write("a.csv", "a\n0.8\n2.0")}}, tmp_path / str(cells))[
            "predicted"
        ]
        exact = np.stack([burgers_exact(predicted.time.to_numpy(), a, x) for x in (6.5, 9.5)], axis=-1)
        errors.append(np.abs(predicted.series.to_numpy() - exact).mean(axis=1))
    assert (errors[1] < errors[0] / 2).all()
    assert (errors[2] < errors[1] / 2).all()
    assert errors[2].max() < 5e-4


def test_gauges_in_two_dimensions(write, tmp_path):
    source = """
        from clawpack import pyclaw, riemann
        def setup(u):
            solver = pyclaw.ClawSolver2D(riemann.advection_2D)
            solver.all_bcs = pyclaw.BC.extrap
            domain = pyclaw.Domain([0, 0], [10, 8], [40, 32])
            state = pyclaw.State(domain, 1)
            state.problem_data.update(u=u, v=0.5)
            x, y = state.grid.p_centers
            state.q[0] = x + 3 * y
            controller = pyclaw.Controller()
            controller.solver, controller.solution = solver, pyclaw.Solution(state, domain)
            return controller
    """
    model = {
        "kind": "pyclaw",
        "setup": f"{write('plane.py', source)}:setup",
        "gauges": {"g": [6.1, 4.3]},
        "times": [0, 0.3, 1],
    }
    series = run({"model": model, "predicted": {"table": write("u.csv", "u\n1.0")}}, tmp_path)["predicted"].series
    np.testing.assert_allclose(series[0], 6.1 + 3 * 4.3 - 2.5 * np.array([0, 0.3, 1]), atol=1e-6)


FROM_REST = """
    from clawpack import pyclaw, riemann
    def inflow(state, dimension, t, qbc, auxbc, num_ghost):
        qbc[0, :num_ghost] = state.problem_data["k"] * (t >= 0.5)
    def f(k, forced, gauges, method):
        solver = getattr(pyclaw, method)(riemann.burgers_1D)
        solver.bc_lower[0] = solver.bc_upper[0] = pyclaw.BC.extrap
        domain = pyclaw.Domain(pyclaw.Dimension(0.0, 1.0, 50, name="x"))
        state = pyclaw.State(domain, 1)
        state.problem_data.update(efix=True, k=k)
        state.q[0] = 0.0 if forced else k * (state.grid.x.centers < 0.1)
        if forced:
            solver.bc_lower[0] = pyclaw.BC.custom
            solver.user_bc_lower = inflow
        if gauges:
            state.grid.add_gauges([[0.31]])
        controller = pyclaw.Controller()
        controller.solver, controller.solution = solver, pyclaw.Solution(state, domain)
        if not (forced or gauges):
            controller.tfinal, controller.num_output_times = 2.0, 20
        return controller
"""


@pytest.mark.parametrize("method", ["ClawSolver1D", "SharpClawSolver1D"])
@pytest.mark.parametrize(("forced", "gauges"), [(True, False), (True, True), (False, True), (False, False)])
def test_it_gives_what_the_controller_gives(model_of, tmp_path, monkeypatch, forced, gauges, method):
    monkeypatch.chdir(tmp_path)
    constants = {"forced": forced, "gauges": gauges, "method": method}
    times = {"start": 0, "stop": 2, "count": 21}
    model = model_of(FROM_REST, "pyclaw", gauges={"g": 0.31}, times=times, constants=constants)
    batch = model.runner(["k"])(np.array([[1.0]]))
    assert not batch.failures
    assert not (tmp_path / "_output").exists()

    controller = model.setup.load()(1.0, **constants)
    controller.tfinal, controller.num_output_times = 2.0, 20
    controller.keep_copy, controller.output_format = True, None
    controller.solution.state.grid.gauges.clear()  # With their files open, it can't copy its frames.
    controller.run()
    np.testing.assert_allclose(batch.series[0, :, 0], [frame.q[0, 15] for frame in controller.frames], atol=1e-12)
    assert batch.series[0, -1, 0] == pytest.approx(1, abs=1e-3)


def test_table_3_of_the_paper(tmp_path):
    """One PyClaw ensemble, run without noise, serves both gauges and ten draws of the noise."""
    command("init", "burgers", cwd=tmp_path)
    command(
        "run", "burgers.toml", "--out", "clean", "--set", "predicted.noise=0", "--set", "observed.noise=0", cwd=tmp_path
    )
    assert not (tmp_path / "pyclaw.log").exists()
    clean = run(
        shipped("burgers", model={"setup": SETUP}, predicted={"noise": 0}, observed={"noise": 0}), tmp_path / "clean"
    )
    truth = clean["observed"].parameters[:, 0].to_numpy()
    found = {"x6.5": [], "x9.5": []}
    for seed in range(10):
        rng, files = np.random.default_rng(seed), {}
        for name in "predicted", "observed":
            data, files[name] = clean[name], {"file": tmp_path / f"{name}.npz"}
            noisy = data.series.to_numpy() + rng.normal(0, 0.025, data.series.shape)
            np.savez(files[name]["file"], time=data.time, series=noisy, parameters=data.parameters, channel=list(found))
        for gauge, window in ("x6.5", [0, 5]), ("x9.5", [2.5, 7.5]):
            tree = run(
                shipped("burgers", model=None, filter={"channels": [gauge], "window": window}) | files,
                tmp_path / "noisy",
            )
            labels, a = tree["dynamics/predicted"].cluster.to_numpy(), tree["predicted"].parameters[:, 0].to_numpy()
            shock = labels == labels[a.argmin()]
            error = tree["inversion"].weight[shock].sum() - (truth < np.quantile(a, shock.mean())).mean()
            found[gauge].append((tree["summary"].l1_distance.item(), abs(error.item())))
            np.testing.assert_allclose(tree["inversion"].mean_ratio, 1, atol=0.2)
        shutil.rmtree(tmp_path / "noisy")
    (near, _), (far, shock_error) = (np.median(rows, axis=0) for rows in found.values())
    assert near <= 0.06
    assert far <= 0.22
    assert shock_error <= 0.02
