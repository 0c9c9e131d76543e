"""A Kuramoto network as an ensemble model: dθᵢ/dt = ωᵢ + K Σⱼ aᵢⱼ sin(θⱼ - θᵢ)."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, PlainSerializer, PlainValidator, ValidationInfo

from hpcluq.errors import InputError
from hpcluq.models.batch import Batch
from hpcluq.models.ode import LANES
from hpcluq.models.ode.forcing import NO_MARKS
from hpcluq.models.ode.solvers import solve_compiled
from hpcluq.models.python_model import PythonModel
from hpcluq.models.request import Request, Solve
from hpcluq.numerics.arrays import Floats
from hpcluq.numerics.networks import check_network
from hpcluq.readers.matrix import read_matrix
from hpcluq.section import Keyword, beside_study, file_digest

TOLERANCE = 1e-9  # relative and absolute
MOST_STEPS = 1_000_000

GivenMatrix = float | list[list[float]] | Path  # One number for every pair, the rows of a matrix, or a file.


def _parse_matrix(value: object, info: ValidationInfo) -> GivenMatrix:
    if isinstance(value, str | Path):
        return beside_study(Path(value), info)
    try:
        return np.array(value, float).tolist()
    except (ValueError, TypeError):
        raise ValueError("give a number, rows of equal length, or the name of a CSV file") from None


def _identity(given: GivenMatrix) -> object:
    if isinstance(given, Path):
        return file_digest(given)
    return given


Matrix = Annotated[GivenMatrix, PlainValidator(_parse_matrix), PlainSerializer(_identity)]


def coupling_matrix(given: GivenMatrix, frequencies: Floats, name: str) -> Floats:
    """A checked, symmetric matrix (oscillator, oscillator). Either triangle may be left empty or zero."""
    n = len(frequencies)
    if isinstance(given, Path):
        matrix = read_matrix(given, n)
    elif np.ndim(given) == 0:
        matrix = np.full((n, n), given)
    else:
        matrix = np.array(given)
    if matrix.shape == (n, n):
        np.fill_diagonal(matrix, 0.0)
        matrix = _mirrored(matrix)
    check_network(frequencies, matrix[None], name)
    return matrix


def _mirrored(matrix: Floats) -> Floats:
    """If just one triangle is filled, the symmetric matrix that has it."""
    for triangle in np.triu(matrix), np.tril(matrix):
        other_is_empty = not np.nan_to_num(matrix - triangle).any()
        if other_is_empty and np.isfinite(triangle).all():
            return triangle + triangle.T
    return matrix


class KuramotoModel(PythonModel):
    """Parameters are `K`, frequencies such as `omega2`, and couplings such as `a1_2`. Oscillators count from 1."""

    kind: Literal["kuramoto"]
    frequencies: list[float] = Field(min_length=2, max_length=200)
    couplings: Matrix = 1.0
    initial: list[float] | None = None
    output: Annotated[Literal["order", "phases"], Keyword] = "order"
    constants: dict[str, float] = {}
    channels: None = None

    @property
    def output_channels(self) -> list[str]:
        if self.output == "order":
            return ["order"]
        return [f"theta{i + 1}" for i in range(len(self.frequencies))]

    @property
    def quick(self) -> bool:
        return True

    @property
    def side_by_side(self) -> int:
        return LANES

    @property
    def releases_gil(self) -> bool:
        return True

    def watched_files(self) -> list[Path]:
        if isinstance(self.couplings, Path):
            return [*super().watched_files(), self.couplings]
        return super().watched_files()

    def check(self, parameters: dict[str, float]) -> None:
        if self.initial and len(self.initial) != len(self.frequencies):
            raise InputError("[model] initial needs one phase for each frequency.")
        if self.output_times[0] < 0:
            raise InputError("[model] times must not be negative, as the initial phases are at 0.")
        self._solver(list(parameters))

    def _place(self, name: str) -> int:
        """In the right-hand side's arguments: n, K, the frequencies, and the couplings 2-1, 3-1, 3-2, ..."""
        n = len(self.frequencies)
        oscillators = sorted(int(number) - 1 for number in re.findall(r"\d+", name))
        if re.fullmatch(r"K|omega_?\d+|a_?\d+_\d+", name) and all(0 <= i < n for i in oscillators):
            match oscillators:
                case []:
                    return 1
                case [i]:
                    return 2 + i
                case [j, i] if j < i:
                    return 2 + n + i * (i - 1) // 2 + j
        raise InputError(f"'{name}' is not K, a frequency (omega1 to omega{n}), or a coupling (a1_2 to a{n - 1}_{n}).")

    def _fixed_arguments(self) -> Floats:
        """The right-hand side's arguments, before a member's parameters replace some."""
        n = len(self.frequencies)
        omega = np.array(self.frequencies)
        couplings = coupling_matrix(self.couplings, omega, "[model] couplings")[np.tril_indices(n, -1)]
        arguments = np.concatenate([[n, 1.0], omega, couplings])
        for name, value in self.constants.items():
            arguments[self._place(name)] = value
        return arguments

    def _solver(self, names: Sequence[str]) -> Solve:
        from hpcluq.models.ode.lanes import Problem
        from hpcluq.models.ode.rhs import kuramoto_rhs

        n = len(self.frequencies)
        fixed = self._fixed_arguments()
        places = [self._place(name) for name in names]
        times = self.output_times
        rhs = kuramoto_rhs()

        def solve(request: Request) -> Batch:
            arguments = np.tile(fixed, (len(request), 1))
            arguments[:, places] = request.parameters
            problem = Problem(
                initial=np.tile(self.initial or np.zeros(n), (len(request), 1)),
                arguments=arguments,
                atol=np.full((len(request), len(self.frequencies)), TOLERANCE),
                negligible=np.full(len(request), TOLERANCE),
                times=times,
                channels=np.arange(n),
                start=0.0,
                rtol=TOLERANCE,
                longest_step=np.inf,
                most_steps=MOST_STEPS,
                marks=NO_MARKS,
                depends_on_time=False,
            )
            phases = solve_compiled(rhs, problem, timed=bool(self.timeout)).batch
            if self.output == "phases":
                return phases
            order = np.hypot(np.cos(phases.series).mean(axis=2), np.sin(phases.series).mean(axis=2))
            return Batch(order[..., None], phases.failures)

        solve(Request(names, np.empty((0, len(names))), None, {}))  # Compiling is not the first member's time.
        return solve
