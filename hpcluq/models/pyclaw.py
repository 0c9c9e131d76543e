"""A PyClaw simulation as a model, recorded at gauges."""

import logging
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, Literal
from unittest import mock

import numpy as np
from pydantic import Field, NonNegativeInt

from hpcluq.errors import InputError
from hpcluq.models.base import MemberError
from hpcluq.models.batch import Batch
from hpcluq.models.python_model import CalledModel
from hpcluq.models.request import Request, Solve
from hpcluq.models.user_code import Setup, UserFunction
from hpcluq.numerics.arrays import Floats, Ints

MOST_REJECTED_STEPS = 50  # in a row; each shortens the step, so a solver that needs more has stalled

# Where a solver calls the user's own code, which may depend on time.
_BOUNDARY_CALLBACKS = "user_bc_lower", "user_bc_upper", "user_aux_bc_lower", "user_aux_bc_upper"
_CALLBACKS = *_BOUNDARY_CALLBACKS, "before_step", "step_source", "dq_src"


class PyclawModel(CalledModel):
    """`setup(**parameters)` returns a pyclaw.Controller with its solver and its initial solution."""

    kind: Literal["pyclaw"]
    setup: Setup
    gauges: dict[str, float | list[float]] = Field(min_length=1)
    component: NonNegativeInt = 0
    channels: None = None

    BY_POSITION = 0

    @property
    def code(self) -> UserFunction:
        return self.setup

    @property
    def output_channels(self) -> list[str]:
        return list(self.gauges)

    def _function(self) -> Any:
        _import_pyclaw()
        return self.setup.load()

    def fingerprint(self) -> dict[str, Any]:
        return {**super().fingerprint(), "order": list(self.gauges)}

    def former_fingerprint(self) -> dict[str, Any]:
        return {**super().former_fingerprint(), "order": list(self.gauges)}

    def check(self, parameters: dict[str, float]) -> None:
        self._check_arguments(parameters)

    def _solver(self, names: Sequence[str]) -> Solve:
        setup = self._function()
        keywords = self._keywords(names)
        separator = self._separator()

        def solve(request: Request) -> Batch:
            def member(row: int) -> Batch:
                return Batch(self._record(setup(**keywords(request, row)))[None], {})

            return separator.run_each(member, request, self.output_shape)

        return solve

    def _record(self, controller: Any) -> Floats:
        """Shape (time, gauge). The solver is started as `controller.run()` starts it, but no file is written."""
        solver = controller.solver
        solution = controller.solution
        times = self.output_times
        if times[0] < solution.t:
            raise MemberError(f"the times begin before the initial solution, at t = {solution.t}")
        steps_freely = _may_step_freely(controller)
        solution.state.grid.gauges.clear()  # The solver would write these to files. They don't affect the solution.
        if not solver._is_set_up:
            solver.setup(solution)
            solver.dt = solver.dt_initial
        controller.check_validity()
        gauges = _Gauges(solution, self.gauges, self.component)
        if steps_freely:
            return _interpolating_steps(solver, solution, times, gauges)
        return _stopping_at_times(solver, solution, times, gauges)


def _may_step_freely(controller: Any) -> bool:
    """Whether the solver's own steps will do. Stopping at each output time adds steps, and numerical diffusion.

    But forcing may fall inside a long step, and a user who sets the controller's times expects its results.
    """
    if not controller.solver.dt_variable:  # The step need not divide the output intervals.
        return True
    is_forced = any(getattr(controller.solver, name, None) for name in _CALLBACKS)
    untouched = type(controller)()
    has_own_times = any(
        getattr(controller, name) != getattr(untouched, name) for name in ("output_style", "tfinal", "num_output_times")
    )
    return not (is_forced or has_own_times or controller.solution.state.grid.gauges)


class _Gauges:
    """Reads one component of a solution at some places, by multilinear interpolation between cell centres."""

    def __init__(self, solution: Any, places: Mapping[str, float | list[float]], component: int) -> None:
        self.solution = solution
        self.component = component
        axes = solution.state.grid.dimensions
        for name, place in places.items():
            if not _is_inside(np.atleast_1d(place), axes):
                raise MemberError(f"the gauge '{name}', at {place}, is not in the {len(axes)}-dimensional domain")
        coordinates = np.array([np.atleast_1d(place) for place in places.values()]).T  # (axis, gauge)
        corners = np.indices([2] * len(axes)).reshape(len(axes), 1, -1)  # (axis, 1, corner): 1 on the upper side
        self.cells: list[Ints] = []  # for each axis, (gauge, corner)
        self.weights = np.ones((len(places), corners.shape[2]))  # (gauge, corner)
        for axis, along_axis, is_upper in zip(axes, coordinates, corners, strict=True):
            index = np.interp(along_axis, axis.centers, np.arange(axis.num_cells))[:, None]
            self.cells.append(np.minimum(index.astype(int) + is_upper, axis.num_cells - 1))
            self.weights *= np.where(is_upper, index % 1, 1 - index % 1)

    def read(self) -> Floats:
        """Shape (gauge,)."""
        around = self.solution.state.q[self.component][tuple(self.cells)]
        return (around * self.weights).sum(axis=1)


def _is_inside(place: Floats, axes: Sequence[Any]) -> bool:
    return len(place) == len(axes) and all(axis.lower <= x <= axis.upper for axis, x in zip(axes, place, strict=True))


def _stopping_at_times(solver: Any, solution: Any, times: Floats, gauges: _Gauges) -> Floats:
    """What the controller does with these output times."""
    readings = []
    for time in times:
        if solution.t < time:
            solver.evolve_to_time(solution, time)
        if solution.t < time:
            raise MemberError(f"the solver stalled at t = {solution.t:.6g}")
        readings.append(gauges.read())
    return np.array(readings)


def _interpolating_steps(solver: Any, solution: Any, times: Floats, gauges: _Gauges) -> Floats:
    """Read the gauges after each of the solver's own steps, and interpolate to the output times."""
    step_ends = [solution.t]
    readings = [gauges.read()]
    rejected = 0
    while solution.t < times[-1]:
        solver.evolve_to_time(solution)
        if solution.t > step_ends[-1]:
            rejected = 0
            step_ends.append(solution.t)
            readings.append(gauges.read())
        else:
            rejected += 1
        if rejected > MOST_REJECTED_STEPS:
            raise MemberError(f"the solver stalled at t = {solution.t:.6g}")
    return np.column_stack([np.interp(times, step_ends, gauge) for gauge in np.transpose(readings)])


@cache
def _import_pyclaw() -> None:
    """Left to itself, it writes pyclaw.log in the working folder and takes over the process's logging."""
    try:
        with mock.patch("logging.config.fileConfig"):
            import clawpack.pyclaw  # noqa: F401
    except ImportError as error:
        raise InputError(f'kind = "pyclaw" needs clawpack (the `pyclaw` extra, built with gfortran): {error}') from None
    # A Controller sets the level of its logger's second handler.
    logging.getLogger("pyclaw.controller").handlers += [logging.NullHandler(), logging.NullHandler()]
