"""ODE ensembles on one core, at equal accuracy.

    python benchmarks/ode.py [smooth | stiff]

Each solver gets the loosest tolerance, in half decades, at which its largest error against a tight solution is below
TARGET. In the stiff part, that error is relative to each state's largest value. Compilation is left out for all. A peer
that is not installed is left out too.
"""

import os
import runpy
import sys
from dataclasses import dataclass
from functools import partial

import common  # isort: skip
import numpy as np
from scipy.integrate import odeint, solve_ivp

from hpcluq.models.ode import systems
from hpcluq.study.load import load_study

TARGET, MEMBERS, CHECKED = 1e-6, 3000, 40
USER_FILE = str(common.ROOT / "tests/models/ode/classic.py")


@dataclass(frozen=True)
class Stiff:
    """A stiff problem. Its parameters scale two of the usual rates by 0.5 to 2."""

    title: str
    function: str
    initial: np.ndarray
    times: np.ndarray  # from 0
    atol_per_rtol: float


STIFF = [
    Stiff("Robertson", "robertson", np.array([1.0, 0, 0]), np.append(0, np.geomspace(1e-5, 1e5, 50)), 1e-5),
    Stiff("HIRES", "hires", np.array([1.0, 0, 0, 0, 0, 0, 0, 0.0057]), np.linspace(0, 321.8122, 51), 1e-3),
    Stiff("Van der Pol", "van_der_pol", np.array([2.0, 0]), np.linspace(0, 3000, 51), 1e-3),
]
STIFF_MEMBERS = {"solve_ivp LSODA": 8, "diffrax Kvaerno5": 16}  # The slow ones get fewer.
STIFF_CHECKED = 8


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


def smooth(user_file):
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


def stiff_ours(case, file):
    model = {"kind": "ode", "rhs": f"{file}:{case.function}", "initial": list(case.initial), "times": list(case.times)}
    laws = {name: {"distribution": "uniform", "low": 0.5, "high": 2} for name in "ab"}
    default = load_study({"model": model, "parameters": laws, "predicted": {"members": 1}}).model

    def at(rtol):
        run = default.model_copy(update={"rtol": rtol, "atol": rtol * case.atol_per_rtol}).runner(["a", "b"])
        return lambda parameters: run(parameters).series

    return at


def stiff_scipy(case, file):
    rhs = runpy.run_path(file)[case.function]
    solve = partial(solve_ivp, rhs, (0, case.times[-1]), case.initial, "LSODA", case.times)

    def loop(rtol, parameters):
        return np.array([solve(args=tuple(row), rtol=rtol, atol=rtol * case.atol_per_rtol).y.T for row in parameters])

    return lambda rtol: partial(loop, rtol)


def stiff_numbalsoda(case, file):
    import numba
    from numbalsoda import lsoda, lsoda_sig

    rhs = numba.njit(runpy.run_path(file)[case.function], forceinline=True, error_model="numpy")
    initial, times, atol_per_rtol = case.initial, case.times, case.atol_per_rtol
    states = len(initial)

    @numba.cfunc(lsoda_sig)
    def slope(t, y, out, p):
        slopes = rhs(t, y, p[0], p[1])
        for i in range(states):
            out[i] = slopes[i]

    @numba.njit
    def loop(address, rtol, parameters):
        series = np.empty((len(parameters), len(times), states))
        for row in range(len(parameters)):
            series[row] = lsoda(address, initial.copy(), times, parameters[row], rtol, rtol * atol_per_rtol)[0]
        return series

    return lambda rtol: lambda parameters: loop(slope.address, rtol, parameters)


def stiff_diffrax(case, file):
    import diffrax
    import jax

    jax.config.update("jax_enable_x64", True)
    rhs = runpy.run_path(file)[case.function]
    term = diffrax.ODETerm(lambda t, y, p: jax.numpy.stack(rhs(t, y, *p)))

    def member(rtol, p):
        options = {
            "saveat": diffrax.SaveAt(ts=case.times),
            "stepsize_controller": diffrax.PIDController(rtol, rtol * case.atol_per_rtol),
            "max_steps": 100_000,
            "throw": False,
        }
        return diffrax.diffeqsolve(term, diffrax.Kvaerno5(), 0, case.times[-1], None, case.initial, p, **options).ys

    solve = jax.jit(jax.vmap(member, in_axes=(None, 0)))
    count = STIFF_MEMBERS["diffrax Kvaerno5"]  # One shape is compiled once.
    return lambda rtol: lambda rows: np.asarray(solve(rtol, np.resize(rows, (count, 2))))[: len(rows)]


def stiff_microseconds(at, parameters, truth):
    size = np.abs(truth).max(axis=1, keepdims=True)
    for rtol in 10 ** -np.arange(5, 12, 0.5):
        solve = at(float(rtol))
        if (np.abs(solve(parameters[: len(truth)]) - truth) / size).max() < TARGET:
            return common.best_time(partial(solve, parameters), 2)[0] / len(parameters) * 1e6
    return np.nan


def stiff(user_file):
    solvers = {"hpcluq": stiff_ours, "solve_ivp LSODA": stiff_scipy}
    if common.installed("numbalsoda"):
        solvers["numbalsoda lsoda"] = stiff_numbalsoda
    if common.installed("diffrax"):
        solvers["diffrax Kvaerno5"] = stiff_diffrax
    parameters = np.random.default_rng(0).uniform(0.5, 2, (256, 2))
    header = ["Solver"]
    rows = [[name] for name in solvers]
    for case in STIFF:
        rhs = runpy.run_path(user_file)[case.function]
        tight = partial(odeint, rhs, case.initial, case.times, tfirst=True, rtol=1e-13, atol=1e-17, mxstep=100_000)
        truth = np.array([tight(args=tuple(row)) for row in parameters[:STIFF_CHECKED]])
        costs = [
            stiff_microseconds(make(case, user_file), parameters[: STIFF_MEMBERS.get(name)], truth)
            for name, make in solvers.items()
        ]
        header += [f"{case.title}, µs a member", "Ratio"]
        for row, cost in zip(rows, costs, strict=True):
            row += [f"{cost:,.0f}", f"{cost / costs[0]:,.1f}"]
    common.show(header, rows)


if __name__ == "__main__":
    if hasattr(os, "sched_setaffinity"):  # XLA uses every core that it may.
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    parts = {"smooth": smooth, "stiff": stiff}
    for part in sys.argv[1:] or parts:
        parts[part](USER_FILE)
