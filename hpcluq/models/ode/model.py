"""Ordinary differential equations as models: the built-in systems, or a user's right-hand side."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt, field_validator, model_validator

from hpcluq.display.table import are_dates
from hpcluq.errors import InputError, suggest
from hpcluq.models.base import describe
from hpcluq.models.batch import Batch
from hpcluq.models.ode import LANES, systems
from hpcluq.models.ode.forcing import NO_MARKS, depends_on_time, marks_between, used_as_counts
from hpcluq.models.ode.pulses import meeting_pulses
from hpcluq.models.ode.solvers import Lsoda, slopes_in_python, solve_compiled
from hpcluq.models.ode.troughs import Attempt, follow_troughs
from hpcluq.models.python_model import CalledModel
from hpcluq.models.request import Request, Solve
from hpcluq.models.user_code import RightHandSide, UserFunction
from hpcluq.numerics.arrays import Floats, Ints
from hpcluq.section import Keyword, Time

ATOL_PER_RTOL = 1e-3  # By default, a state keeps its relative accuracy until it falls to this much of its start.
SCANNED_STATE = 0.37  # stands in for an initial zero, which would hide a pulse that multiplies it
SCANNED_COUNT = 100.0  # stands in for a parameter that counts, as a loop to some Unix time would never end

SlopesAt = Callable[[Floats, Floats, Sequence[Any]], Floats]  # times, state and arguments, to (time, state)


class _Ode(CalledModel):
    """dy/dt = rhs(t, y, **parameters) from `start`. A state's initial value is a number, or a parameter's name."""

    initial: dict[str, float | str] = Field(min_length=1)
    constants: dict[str, float] = {}
    start: Time = 0.0
    solver: Annotated[Literal["rk45", "stiff"], Keyword] = "rk45"
    rtol: float = Field(default=1e-8, ge=1e-13, le=0.1)
    atol: PositiveFloat | None = None
    max_step: PositiveFloat | None = None
    max_steps: PositiveInt = 1_000_000

    BY_POSITION = 2

    @field_validator("initial", mode="before")
    @classmethod
    def _name_states(cls, initial: object) -> object:
        if isinstance(initial, list):
            return {f"y{i}": value for i, value in enumerate(initial)}
        return initial

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for channel in self.output_channels:
            if channel not in self.initial:
                raise ValueError(f"channel '{channel}' is not a state in `initial`. {suggest(channel, self.initial)}")
        first = self.output_times[0]
        if first < self.start:
            raise ValueError(f"the times begin at {first}, before the initial values, at start = {self.start}")
        if "start" not in self.model_fields_set and are_dates(first, self.output_times[-1]):
            raise ValueError("the times look like dates, so give that of the initial values as `start`, or start = 0")
        return self

    @property
    def output_channels(self) -> list[str]:
        return self.channels or list(self.initial)

    @property
    def releases_gil(self) -> bool:
        return self.solver == "rk45"

    @property
    def quick(self) -> bool:
        return self.solver == "rk45"

    @property
    def side_by_side(self) -> int:
        return LANES if self.quick else 1

    @property
    def uses_seed(self) -> bool:
        return False

    def _random_arguments(self, names: Collection[str] = ()) -> list[str]:
        return []

    def _names_used_elsewhere(self) -> list[str]:
        return [value for value in self.initial.values() if isinstance(value, str)]

    def check(self, parameters: dict[str, float]) -> None:
        given = {**self.constants, **parameters}
        for name in self._names_used_elsewhere():
            if name not in given:
                raise InputError(f"[model] initial names '{name}', which is not a parameter. {suggest(name, given)}")
        self._check_arguments(parameters)
        for name, argument in self._arguments().items():
            if argument.kind > argument.POSITIONAL_OR_KEYWORD:
                raise InputError(f"{self._name}() must name each parameter as a plain argument, with no * or **.")
            if self.quick and name not in given and not isinstance(argument.default, int | float | np.number):
                raise InputError(f"{self._name}() is compiled, so the default of '{name}' must be a number.")
        self._check_first_slopes(parameters)
        self._solver(list(parameters))

    @property
    def _name(self) -> str:
        return self.code.name if self.code else self._function().__name__

    def _check_first_slopes(self, parameters: Mapping[str, float]) -> None:
        rhs = self._function()
        initial, arguments = self._member_inputs(self._fixed_values() | dict(parameters), self._arguments())
        try:
            with np.errstate(all="ignore"):
                slopes = [np.array(rhs(self.start, initial.copy(), *arguments), float) for _ in range(2)]
        except (ArithmeticError, AssertionError):  # These may be this member's own.
            return
        except Exception as error:
            raise InputError(f"{self._name}() failed at the initial values. {describe(error)}") from error
        if slopes[0].shape != initial.shape:
            raise InputError(
                f"{self._name}() must return a list of {len(initial)} slopes, but gave shape {slopes[0].shape}."
            )
        if not np.allclose(slopes[0], slopes[1], rtol=self.rtol, atol=0, equal_nan=True):
            raise InputError(
                f"{self._name}() gave two answers for the same t and y, which no ODE solver can follow. "
                'If it draws random numbers, take your own steps in a model of kind "function".'
            )

    def _fixed_values(self) -> dict[str, Any]:
        """Those of the arguments and initial values that a member need not give."""
        return {name: argument.default for name, argument in self._arguments().items()} | self.constants

    def _member_inputs(self, values: Mapping[str, Any], names: Collection[str]) -> tuple[Floats, tuple[object, ...]]:
        """A member's initial values (state,), and its arguments after `t` and `y`, for a call in Python.

        NumPy's floats overflow and divide by zero as compiled ones do. Python's would raise.
        """
        initial = _table(list(self.initial.values()), values, 1)[0]
        arguments = [values[name] for name in names]
        return initial, tuple(np.float64(value) if isinstance(value, float) else value for value in arguments)

    def _atol(self, initial: Floats) -> Floats:
        """Shape (member,). By default it follows the smallest initial value, so that small units lose no accuracy."""
        if self.atol:
            return np.full(len(initial), self.atol)
        smallest = np.where(initial != 0, np.abs(initial), np.inf).min(axis=1)
        return ATOL_PER_RTOL * self.rtol * np.minimum(smallest, 1.0)

    def _within_tolerance(self, solve: Callable[[Ints, Floats], Attempt], atol: Floats) -> Batch:
        """Call `solve(rows, atol for each row and state)`. A tolerance that the user has set is never lowered."""
        by_state = atol[:, None].repeat(len(self.initial), axis=1)
        if self.atol:
            return solve(np.arange(len(atol)), by_state).batch
        return follow_troughs(solve, by_state, self.rtol)

    @property
    def _recorded(self) -> Ints:
        return np.array([list(self.initial).index(channel) for channel in self.output_channels])

    def _marks(self, names: Sequence[str], slopes_at: SlopesAt) -> Floats:
        """The times that keep steps short enough to meet a pulse, unless the user has limited them."""
        if self.max_step or not depends_on_time(self._function()):
            return NO_MARKS

        counts = dict.fromkeys(used_as_counts(self._function()) & set(names), SCANNED_COUNT)

        def slopes(times: Floats, value: float) -> Floats:
            values = self._fixed_values() | dict.fromkeys(names, value) | counts
            initial, arguments = self._member_inputs(values, self._arguments())
            state = np.where(initial == 0, SCANNED_STATE, initial)
            return slopes_at(times, state, arguments)

        return meeting_pulses(marks_between(self.start, self.output_times), len(self.initial), slopes)

    def _solver(self, names: Sequence[str]) -> Solve:
        if self.solver == "stiff":
            return self._lsoda(names)
        solve = self._rk45(names)
        solve(Request(names, np.empty((0, len(names))), None, {}))  # Compiling is not the first member's time.
        return solve

    def _rk45(self, names: Sequence[str]) -> Solve:
        from hpcluq.models.ode.lanes import Problem
        from hpcluq.models.ode.rhs import compile_rhs

        argument_names = list(self._arguments())
        rhs = compile_rhs(self._function(), len(self.initial), len(argument_names))
        fixed = self._fixed_values()
        times = self.output_times
        recorded = self._recorded
        marks = self._marks(names, rhs.at_times)
        is_forced = depends_on_time(self._function())

        def solve(request: Request) -> Batch:
            values = fixed | dict(zip(request.names, request.parameters.T, strict=True))
            initial = _table(list(self.initial.values()), values, len(request))
            arguments = _table(argument_names, values, len(request))
            first_atol = self._atol(initial)

            def attempt(rows: Ints, atol: Floats) -> Attempt:
                problem = Problem(
                    initial=initial[rows],
                    arguments=arguments[rows],
                    atol=atol,
                    negligible=first_atol[rows],
                    times=times,
                    channels=recorded,
                    start=self.start,
                    rtol=self.rtol,
                    longest_step=self.max_step or np.inf,
                    most_steps=self.max_steps,
                    marks=marks,
                    depends_on_time=is_forced,
                )
                return solve_compiled(rhs.compiled, problem, rhs.interpreted, timed=bool(self.timeout))

            return self._within_tolerance(attempt, first_atol)

        return solve

    def _lsoda(self, names: Sequence[str]) -> Solve:
        lsoda = Lsoda(
            self._function(),
            self.start,
            self.output_times,
            self._marks(names, partial(slopes_in_python, self._function())),
            rtol=self.rtol,
            max_step=self.max_step,
            max_steps=self.max_steps,
        )
        separator = self._separator()
        fixed = self._fixed_values()
        recorded = self._recorded
        argument_names = list(self._arguments())

        def solve(request: Request) -> Batch:
            def member(row: int) -> Batch:
                initial, arguments = self._member_inputs(fixed | request.values(row), argument_names)
                first_atol = self._atol(initial[None])
                batch = self._within_tolerance(lambda _, atol: lsoda.solve(initial, arguments, atol[0]), first_atol)
                return Batch(batch.series[..., recorded], batch.failures)

            return separator.run_each(member, request, self.output_shape)

        return solve


def _table(sources: Sequence[float | str], values: Mapping[str, Any], members: int) -> Floats:
    """Shape (member, source). A source is a number, or the name of a number or a column in `values`."""
    table = np.empty((members, len(sources)))
    for column, source in enumerate(sources):
        table[:, column] = values[source] if isinstance(source, str) else source
    return table


class UserOde(_Ode):
    kind: Literal["ode"]
    rhs: RightHandSide

    @property
    def code(self) -> UserFunction:
        return self.rhs

    def fingerprint(self) -> dict[str, Any]:
        return {**super().fingerprint(), "states": list(self.initial)}  # Their order matters.

    def former_fingerprint(self) -> dict[str, Any]:
        return {**super().former_fingerprint(), "states": list(self.initial)}


class _BuiltIn(_Ode):
    kind: str

    @field_validator("initial", mode="before")
    @classmethod
    def _name_states(cls, initial: object) -> object:
        """The states keep their names and their order, and those left out keep their default values."""
        states = cls.model_fields["initial"].default
        if isinstance(initial, list) and len(initial) == len(states):
            return dict(zip(states, initial, strict=True))
        if not isinstance(initial, dict) or not initial.keys() <= states.keys():
            raise ValueError(f"the states are {' and '.join(states)}")
        return states | initial

    @property
    def output_channels(self) -> list[str]:
        return self.channels or list(self.initial)[:1]

    @property
    def code(self) -> None:
        return None

    def _function(self) -> Callable[..., Any]:
        return getattr(systems, self.kind)


class Oscillator(_BuiltIn):
    kind: Literal["oscillator"]
    initial: dict[str, float | str] = {"y": 3.0, "v": 0.0}


class Selkov(_BuiltIn):
    kind: Literal["selkov"]
    initial: dict[str, float | str] = {"x": 1.0, "y": 1.0}
