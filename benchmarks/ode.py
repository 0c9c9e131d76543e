"""ODE ensembles on one core, at equal accuracy.

Each solver gets the loosest tolerance, in half decades, at which its largest error against a tight DOP853 solution is
below TARGET. Compilation is left out for all. A peer that is not installed is left out too.
"""

import os
import tempfile
from functools import partial
from pathlib import Path

import common  # isort: skip
import numpy as np
from scipy.integrate import solve_ivp

from hpcluq.models.ode import systems
from hpcluq.study.load import load_study

TARGET, MEMBERS, CHECKED = 1e-6, 3000, 40
USER_CODE = """
def oscillator(t, y, c, omega0):
    x, v = y
    return [v, -2 * c * v - omega0**2 * x]

def selkov(t, y, a, b):
    x, f6p = y[0] + b, y[1] + b / (a + b**2)
    return [-x + a * f6p + x**2 * f6p, b - a * f6p - x**2 * f6p]
"""


def ours(study, tolerance, user_file=None):
    model = {**study.model.model_dump(exclude_none=True), "rtol": tolerance, "atol": tolerance}
    if user_file:
        model |= {"kind": "ode", "rhs": f"{user_file}:{study.model.kind}", "channels": study.model.output_channels}
    table = {**study.model_dump(include={"parameters"}), "model": model, "predicted": {"members": 1}}
    run = load_study(table).model.runner(list(study.parameters))
    return lambda parameters: run(parameters).series[..., 0]


def scipy_loop(study, tolerance, method):
    rhs, times, initial = getattr(systems, study.model.kind), study.model.output_times, [*study.model.initial.values()]
    solve = partial(solve_ivp, rhs, (0, times[-1]), initial, method, times, rtol=tolerance, atol=tolerance)
    return lambda parameters: np.array([solve(args=tuple(row)).y[0] for row in parameters])


def diffrax_vmap(study, tolerance, method):
    import diffrax
    import jax

    jax.config.update("jax_enable_x64", True)
    rhs, times = getattr(systems, study.model.kind), study.model.output_times
    term, saved = diffrax.ODETerm(lambda t, y, p: rhs(t, y, *p)), diffrax.SaveAt(ts=times, fn=lambda t, y, p: y[0])
    options = {"saveat": saved, "stepsize_controller": diffrax.PIDController(tolerance, tolerance)}
    initial, solver = tuple(study.model.initial.values()), getattr(diffrax, method)()
    solve = jax.jit(jax.vmap(lambda p: diffrax.diffeqsolve(term, solver, 0, times[-1], None, initial, p, **options).ys))
    return lambda parameters: np.asarray(solve(parameters))


def numbalsoda_loop(study, tolerance, method):
    import numba
    import numbalsoda

    rhs, solve = numba.njit(getattr(systems, study.model.kind)), getattr(numbalsoda, method)
    skip = int(study.model.output_times[0] > 0)
    times, initial = np.append([0.0] * skip, study.model.output_times), np.array([*study.model.initial.values()])

    @numba.cfunc(numbalsoda.lsoda_sig)
    def slope(t, y, out, p):
        out[0], out[1] = rhs(t, (y[0], y[1]), p[0], p[1])

    @numba.njit
    def loop(address, parameters):
        series = np.empty((len(parameters), len(times) - skip))
        for row in range(len(parameters)):
            series[row] = solve(address, initial, times, parameters[row], tolerance, tolerance)[0][skip:, 0]
        return series

    return lambda parameters: loop(slope.address, parameters)


def microseconds(make, study, parameters, truth):
    for tolerance in 10 ** -np.arange(5, 12, 0.5):
        solve = make(study, tolerance)
        if np.abs(solve(parameters[:CHECKED]) - truth).max() < TARGET:
            return common.best_time(partial(solve, parameters), 3)[0] / len(parameters) * 1e6
    return np.nan


def main(user_file):
    solvers = {"hpcluq, built in": ours, "hpcluq, a user's right-hand side": partial(ours, user_file=user_file)}
    solvers |= {f"solve_ivp {method}": partial(scipy_loop, method=method) for method in ("RK45", "DOP853", "LSODA")}
    if common.installed("diffrax"):
        solvers |= {f"diffrax {method}": partial(diffrax_vmap, method=method) for method in ("Tsit5", "Dopri8")}
    if common.installed("numbalsoda"):
        solvers |= {f"numbalsoda {method}": partial(numbalsoda_loop, method=method) for method in ("lsoda", "dop853")}
    rows = [[name] for name in solvers]
    for kind in "oscillator", "selkov":
        study, rng = load_study(common.ROOT / f"configs/{kind}.toml"), np.random.default_rng(0)
        parameters = np.column_stack([law.quantile(rng.random(MEMBERS)) for law in study.parameters.values()])
        truth = scipy_loop(study, 1e-13, "DOP853")(parameters[:CHECKED])
        costs = [
            microseconds(make, study, parameters[: 200 if "solve_ivp" in name else None], truth)
            for name, make in solvers.items()
        ]
        for row, cost in zip(rows, costs, strict=True):
            row += [f"{cost:,.1f}", f"{cost / costs[0]:,.1f}"]
    common.show(["Solver", "Oscillator, µs a member", "Ratio", "Sel'kov, µs a member", "Ratio"], rows)


if __name__ == "__main__":
    if hasattr(os, "sched_setaffinity"):  # XLA uses every core that it may.
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder) / "model.py").write_text(USER_CODE)
        main(file)
