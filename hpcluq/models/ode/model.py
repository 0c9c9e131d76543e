"""Ordinary differential equations as models: the built-in systems, or a user's right-hand side."""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt, field_validator, model_validator

from hpcluq.errors import InputError, suggest
from hpcluq.models.base import Batch, MemberError, Model, describe, run_each
from hpcluq.models.ode import systems
from hpcluq.models.user_code import Function, arguments_of, check_arguments
from hpcluq.numerics.arrays import Floats
from hpcluq.section import Keyword


class _Ode(Model):
    """dy/dt = rhs(t, y, **parameters) from `start`. A state's initial value is a number, or a parameter's name."""

    initial: dict[str, float | str] = Field(min_length=1)
    constants: dict[str, float] = {}
    start: float = 0.0
    solver: Annotated[Literal["rk45", "stiff"], Keyword] = "rk45"
    rtol: float = Field(default=1e-8, ge=1e-13, le=0.1)
    atol: PositiveFloat | None = None
    max_step: PositiveFloat | None = None
    max_steps: PositiveInt = 1_000_000

    @field_validator("initial", mode="before")
    @classmethod
    def _name_states(cls, initial: Any) -> Any:
        return {f"y{i}": value for i, value in enumerate(initial)} if isinstance(initial, list) else initial

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for channel in self.output_channels:
            if channel not in self.initial:
                raise ValueError(f"channel '{channel}' is not a state in `initial`. {suggest(channel, self.initial)}")
        if (first := self.output_times[0]) < self.start:
            raise ValueError(f"the times begin at {first}, before the initial values, at start = {self.start}")
        return self

    def _rhs(self) -> Callable[..., Any]:
        raise NotImplementedError

    @property
    def output_channels(self) -> list[str]:
        return self.channels or list(self.initial)

    @property
    def releases_gil(self) -> bool:
        return self.solver == "rk45"

    def check(self, parameters: dict[str, float]) -> None:
        rhs, given = self._rhs(), {**parameters, **self.constants}
        named = [value for value in self.initial.values() if isinstance(value, str)]
        for name in named:
            if name not in given:
                raise InputError(f"[model] initial names '{name}', which is not a parameter. {suggest(name, given)}")
        check_arguments(rhs, 2, given, named)
        if any(argument.kind > argument.POSITIONAL_OR_KEYWORD for argument in arguments_of(rhs, 2).values()):
            raise InputError(f"{rhs.__name__}() must name each parameter as a plain argument, with no * or **.")
        (initial,), (arguments,) = self._inputs(list(parameters), np.array([list(parameters.values())]))
        try:
            with np.errstate(all="ignore"):
                shape = np.shape(rhs(self.start, initial, *arguments))
        except (ArithmeticError, AssertionError):  # These may be this member's own.
            shape = initial.shape
        except Exception as error:
            raise InputError(f"{rhs.__name__}() failed at the initial values. {describe(error)}") from error
        if shape != initial.shape:
            raise InputError(f"{rhs.__name__}() must return a list of {len(initial)} slopes, but gave shape {shape}.")
        self.runner(list(parameters))

    def _inputs(self, names: Sequence[str], parameters: Floats) -> tuple[Floats, Floats]:
        """Initial values (member, state), and the right-hand side's arguments (member, argument)."""
        arguments = arguments_of(self._rhs(), 2)
        known = {name: argument.default for name, argument in arguments.items()} | self.constants
        known |= zip(names, parameters.T, strict=True)

        def columns(sources: Sequence[float | str]) -> Floats:
            table = np.empty((len(parameters), len(sources)))
            for column, source in enumerate(sources):
                table[:, column] = known[source] if isinstance(source, str) else source
            return table

        return columns(list(self.initial.values())), columns(list(arguments))

    def _atol(self, initial: Floats) -> Floats:
        """By default it follows each member's smallest initial value, so that small units lose no accuracy."""
        if self.atol:
            return np.full(len(initial), self.atol)
        smallest = np.where(initial != 0, np.abs(initial), np.inf).min(axis=1)
        return 1e-3 * self.rtol * np.minimum(smallest, 1.0)

    def runner(self, names: Sequence[str]) -> Callable[[Floats], Batch]:
        recorded = np.array([list(self.initial).index(channel) for channel in self.output_channels])
        return (self._rk45 if self.solver == "rk45" else self._lsoda)(names, recorded)

    def _rk45(self, names: Sequence[str], recorded: Any) -> Callable[[Floats], Batch]:
        from hpcluq.models.ode.rhs import compile_rhs

        rhs = compile_rhs(self._rhs(), len(self.initial), len(arguments_of(self._rhs(), 2)))
        settings = self.output_times, recorded, self.start, self.rtol, self.max_step or np.inf, self.max_steps

        def run(parameters: Floats) -> Batch:
            initial, arguments = self._inputs(names, parameters)
            return solve_rk45(rhs, initial, arguments, self._atol(initial), *settings)

        run(np.empty((0, len(names))))  # Compile now, so that it does not count as the first member's time.
        return run

    def _lsoda(self, names: Sequence[str], recorded: Any) -> Callable[[Floats], Batch]:
        from scipy.integrate import ODEintWarning, odeint

        times, states = np.append(self.start, self.output_times), len(self.initial)
        options = {"rtol": self.rtol, "hmax": self.max_step or 0.0, "mxstep": min(self.max_steps, 50_000)}
        solve = partial(odeint, self._rhs(), tfirst=True, **options)

        def member(inputs: Floats) -> Floats:
            initial, arguments = inputs[:states], tuple(inputs[states:])
            try:
                with warnings.catch_warnings(action="error", category=ODEintWarning), np.errstate(all="ignore"):
                    return solve(initial, times, arguments, atol=self._atol(initial[None])[0])[1:, recorded]
            except ODEintWarning as warning:
                raise MemberError(f"LSODA gave up: {str(warning).partition(' Run with')[0]}") from None

        return lambda values: run_each(member, np.hstack(self._inputs(names, values)), (len(times) - 1, len(recorded)))


def solve_rk45(rhs: Any, *problem: Any) -> Batch:
    """The arguments are those of `rk45.Problem`."""
    from hpcluq.models.ode import rk45

    reasons = {
        rk45.DIVERGED: "the solution diverged, or its slope was undefined, at t = {:.6g}",
        rk45.TOO_MANY_STEPS: 'max_steps ran out at t = {:.6g}; if the system is stiff, set solver = "stiff"',
    }
    series, outcome, reached = rk45.integrate(rhs, rk45.Problem(*problem))
    failures = {int(row): reasons[outcome[row]].format(reached[row]) for row in np.flatnonzero(outcome)}
    return Batch(series.transpose(0, 2, 1), failures)


class UserOde(_Ode):
    kind: Literal["ode"]
    rhs: Function

    def _rhs(self) -> Callable[..., Any]:
        return self.rhs.load()

    def fingerprint(self) -> dict[str, Any]:
        return {**super().fingerprint(), "states": list(self.initial)}  # Their order matters.


class _BuiltIn(_Ode):
    kind: str

    @field_validator("initial", mode="before")
    @classmethod
    def _name_states(cls, initial: Any) -> Any:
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

    def _rhs(self) -> Callable[..., Any]:
        return getattr(systems, self.kind)


class Oscillator(_BuiltIn):
    kind: Literal["oscillator"]
    initial: dict[str, float | str] = {"y": 3.0, "v": 0.0}


class Selkov(_BuiltIn):
    kind: Literal["selkov"]
    initial: dict[str, float | str] = {"x": 1.0, "y": 1.0}
