"""The two ODE solvers, each with a reason for every member that it fails."""

import dis
import inspect
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from hpcluq.models.base import describe
from hpcluq.models.batch import Batch
from hpcluq.models.ode.forcing import depends_on_time
from hpcluq.models.ode.troughs import Attempt, troughs_among
from hpcluq.numerics.arrays import Floats

if TYPE_CHECKING:
    from hpcluq.models.ode.lanes import Problem

MOST_LSODA_STEPS = 50_000  # between two output times; each calls Python, so a million would take minutes
PROBE_STEP = 1e-12  # of the time. It reaches over the edge at which a member's steps shrank to nothing.


def solve_compiled(
    rhs: object, problem: "Problem", interpreted: Callable[..., Any] | None = None, *, timed: bool = False
) -> Attempt:
    """Dormand-Prince, and a Rosenbrock method for each member from where it proves stiff.

    `interpreted` is the right-hand side in Python. Compiled code can't say what it raised, so that is asked.
    The stiff method is compiled when a member first needs it. If members are `timed`, the first call compiles it, even
    with no members, so that none runs out of time waiting.
    """
    from hpcluq.models.ode import lanes, rk45

    solution = rk45.integrate(rhs, problem)
    if timed or lanes.STIFF in solution.outcome:
        from hpcluq.models.ode import rosenbrock

        rosenbrock.resume(rhs, problem, solution)
    failures = {}
    for row in np.flatnonzero(solution.outcome != lanes.DONE).tolist():
        solution.series[row] = np.nan
        t = solution.last_time[row]
        if solution.outcome[row] == lanes.TOO_MANY_STEPS:
            failures[row] = f'max_steps ran out at t = {t:.6g}; raise it, loosen rtol, or try solver = "stiff"'
            continue
        failures[row] = f"the solution diverged, or its slope was undefined, at t = {t:.6g}"
        if interpreted:
            try:
                _probe(interpreted, t, solution.last_state[row], problem.arguments[row], problem)
            except ArithmeticError:
                pass  # Overflow is what diverging is.
            except Exception as error:
                failures[row] = f"{describe(error)}, at t = {t:.6g}"
    batch = Batch(solution.series.transpose(0, 2, 1), failures)
    return Attempt(batch, solution.trough, solution.returns, solution.outcome == lanes.TOO_MANY_STEPS)


def _probe(rhs: Callable[..., Any], t: float, y: Floats, arguments: Floats, problem: "Problem") -> None:
    """Call the right-hand side where a member stopped, and a tiny Euler step further on."""
    last = problem.times[-1]
    ahead = min(t + PROBE_STEP * max(abs(t), last - problem.start), last)
    with np.errstate(all="ignore"):
        if np.isfinite(y).all():
            y_ahead = y + (ahead - t) * np.asarray(rhs(t, y.copy(), *arguments))
            if np.isfinite(y_ahead).all():
                rhs(ahead, y_ahead, *arguments)


def slopes_in_python(rhs: Callable[..., Any], times: Floats, y: Floats, arguments: Sequence[object]) -> Floats:
    """At one state, shape (time, state). They are NaN from the first time at which the function raises."""
    slopes = np.full((len(times), len(y)), np.nan)
    with suppress(Exception), np.errstate(all="ignore"):
        for row, t in enumerate(times.tolist()):
            slopes[row] = rhs(t, y.copy(), *arguments)
    return slopes


class Lsoda:
    """SciPy's LSODA. If the slopes depend on time, it stops at the last time, and in the middle between marks."""

    def __init__(
        self,
        rhs: Callable[..., Any],
        start: float,
        times: Floats,
        marks: Floats,
        *,
        rtol: float,
        max_step: float | None,
        max_steps: int,
    ) -> None:
        self.rhs = rhs
        self.options = {"rtol": rtol, "hmax": max_step or 0.0, "mxstep": min(max_steps, MOST_LSODA_STEPS)}
        self.last = float(times[-1])
        middles = (marks[:-2] + marks[1:-1]) / 2
        self.times = np.append(start, np.union1d(times, middles))
        self.output_rows = 1 + np.searchsorted(self.times[1:], times)
        self.stops = None
        self.slopes = self._guarded
        if depends_on_time(rhs):
            self.stops = np.append(middles, self.last)
        elif _only_reads_numbers_from_y(rhs):  # The guard would add a third to so small a function's time.
            self.slopes = rhs

    def _guarded(self, t: float, y: Floats, *arguments: object) -> object:
        """The array is LSODA's own, and rounding may carry its last step past the end."""
        return self.rhs(min(t, self.last), y.copy(), *arguments)

    def solve(self, initial: Floats, arguments: tuple[object, ...], atol: Floats) -> Attempt:
        """One member, with all its states as channels. `initial` and `atol` are (state,)."""
        from scipy.integrate import ODEintWarning, odeint

        no_returns = np.zeros((1, len(initial)))  # A trough that the outputs show needs no such times.
        try:
            with warnings.catch_warnings(action="error", category=ODEintWarning), np.errstate(all="ignore"):
                states = odeint(
                    self.slopes,
                    initial,
                    self.times,
                    arguments,
                    tfirst=True,
                    atol=atol,
                    tcrit=self.stops,
                    **self.options,
                )
        except ODEintWarning as warning:
            reason = f"LSODA gave up: {str(warning).partition(' Run with')[0]}"
            failure = Batch.failed((len(self.output_rows), len(initial)), reason)
            return Attempt(failure, np.full((1, len(initial)), np.inf), no_returns, np.array([True]))
        batch = Batch(states[None, self.output_rows], {})
        return Attempt(batch, troughs_among(states, atol)[None], no_returns, np.array([False]))


def _only_reads_numbers_from_y(rhs: Callable[..., Any]) -> bool:
    """Whether its second argument is only ever unpacked, or indexed by a constant, so that it can't be changed."""
    if not inspect.isfunction(rhs) or rhs.__code__.co_argcount < 2:
        return False
    y = rhs.__code__.co_varnames[1]
    steps = list(dis.get_instructions(rhs))
    for place, step in enumerate(steps):
        if step.opcode in dis.haslocal + dis.hasfree and y in np.atleast_1d(step.argval):
            following = [later.opname for later in steps[place + 1 : place + 3]]
            is_unpacked = following[0] == "UNPACK_SEQUENCE"
            is_indexed = following == ["LOAD_CONST", "BINARY_SUBSCR"] and isinstance(steps[place + 1].argval, int)
            if step.opname != "LOAD_FAST" or not (is_unpacked or is_indexed):
                return False
    return True
