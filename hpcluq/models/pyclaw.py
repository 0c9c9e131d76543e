"""A PyClaw simulation as a model, recorded at gauges."""

import logging
import threading
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, Literal
from unittest import mock

import numpy as np
from pydantic import Field, NonNegativeInt

from hpcluq.errors import InputError
from hpcluq.models.base import Batch, MemberError, Model, run_each
from hpcluq.models.user_code import Function, check_arguments
from hpcluq.numerics.arrays import Floats

_one_at_a_time = threading.Lock()  # Its Fortran keeps global state, and gives wrong answers in threads.


class PyclawModel(Model):
    """`setup(**parameters)` returns a pyclaw.Controller with its solver and its initial solution."""

    kind: Literal["pyclaw"]
    setup: Function
    gauges: dict[str, float | list[float]] = Field(min_length=1)
    component: NonNegativeInt = 0
    channels: None = None

    @property
    def output_channels(self) -> list[str]:
        return list(self.gauges)

    def fingerprint(self) -> dict[str, Any]:
        return {**super().fingerprint(), "order": list(self.gauges)}

    def check(self, parameters: dict[str, float]) -> None:
        _import_pyclaw()
        check_arguments(self.setup.load(), 0, [*parameters, *self.constants])

    def runner(self, names: Sequence[str]) -> Callable[[Floats], Batch]:
        _import_pyclaw()
        setup = self.setup.load()

        def member(values: Floats) -> Floats:
            with _one_at_a_time:
                return self._record(setup(**dict(zip(names, values.tolist(), strict=True)), **self.constants))

        return lambda parameters: run_each(member, parameters, self.output_shape)

    def _record(self, controller: Any) -> Floats:
        """Read the gauges after each of the solver's own steps, and interpolate to the output times."""
        solver, solution, times = controller.solver, controller.solution, self.output_times
        if times[0] < solution.t:
            raise MemberError(f"the times begin before the initial solution, at t = {solution.t}")
        cells, weights = _stencils(solution.state.grid.dimensions, self.gauges)
        solver.setup(solution)
        solver.dt = solver.dt_initial
        steps, readings = [solution.t], [solution.state.q[self.component][cells]]
        rejected = 0
        while solution.t < times[-1]:
            solver.evolve_to_time(solution)
            rejected = 0 if solution.t > steps[-1] else rejected + 1
            if rejected > 50:
                raise MemberError(f"the solver stalled at t = {steps[-1]:.6g}")
            steps.append(solution.t)
            readings.append(solution.state.q[self.component][cells])
        at_gauges = (np.array(readings) * weights).sum(axis=2)
        return np.column_stack([np.interp(times, steps, gauge) for gauge in at_gauges.T])


def _stencils(dimensions: Sequence[Any], gauges: dict[str, Any]) -> tuple[tuple[Any, ...], Floats]:
    """The cells around each gauge, as an index, and their multilinear weights. Both are shaped (gauge, corner)."""
    corners = np.indices([2] * len(dimensions)).reshape(len(dimensions), 1, -1)
    cells, weights = [], np.ones((len(gauges), corners.shape[2]))
    for name, place in gauges.items():
        if np.size(place) != len(dimensions) or not all(
            axis.lower <= x <= axis.upper for axis, x in zip(dimensions, np.atleast_1d(place), strict=True)
        ):
            raise MemberError(f"the gauge '{name}', at {place}, is not in the {len(dimensions)}-dimensional domain")
    places = np.array([np.atleast_1d(place) for place in gauges.values()])
    for axis, x, upper in zip(dimensions, places.T, corners, strict=True):
        index = np.interp(x, axis.centers, np.arange(axis.num_cells))[:, None]
        cells.append(np.minimum(index.astype(int) + upper, axis.num_cells - 1))
        weights *= np.where(upper, index % 1, 1 - index % 1)
    return tuple(cells), weights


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
