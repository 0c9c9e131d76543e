"""A Kuramoto network as an ensemble model: dθᵢ/dt = ωᵢ + K Σⱼ aᵢⱼ sin(θⱼ - θᵢ)."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, PlainSerializer, PlainValidator, ValidationInfo

from hpcluq.errors import InputError
from hpcluq.models.base import Batch, Model
from hpcluq.models.ode.model import solve_rk45
from hpcluq.numerics.arrays import Floats
from hpcluq.numerics.networks import check_network
from hpcluq.readers.matrix import read_matrix
from hpcluq.section import Keyword, beside_study, file_digest


def _matrix(value: Any, info: ValidationInfo) -> Any:
    if isinstance(value, str | Path):
        return beside_study(Path(value), info)
    try:
        return np.array(value, float).tolist()
    except (ValueError, TypeError):
        raise ValueError("give a number, rows of equal length, or the name of a CSV file") from None


# One number for every pair, the rows of a matrix, or a file.
Matrix = Annotated[
    Any,
    PlainValidator(_matrix),
    PlainSerializer(lambda value: file_digest(value) if isinstance(value, Path) else value),
]


def coupling_matrix(given: Any, frequencies: Floats, name: str) -> Floats:
    """A checked, symmetric matrix. Either triangle may be left empty or zero."""
    n = len(frequencies)
    matrix = read_matrix(given, n) if isinstance(given, Path) else np.array(given)
    matrix = np.full((n, n), matrix) if matrix.ndim == 0 else matrix
    if matrix.shape == (n, n):
        np.fill_diagonal(matrix, 0.0)
        for half in np.triu(matrix), np.tril(matrix):
            if not np.nan_to_num(matrix - half).any():
                matrix = half + half.T if np.isfinite(half).all() else matrix
    check_network(frequencies, matrix[None], name)
    return matrix


class KuramotoModel(Model):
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
        return ["order"] if self.output == "order" else [f"theta{i + 1}" for i in range(len(self.frequencies))]

    @property
    def releases_gil(self) -> bool:
        return True

    def check(self, parameters: dict[str, float]) -> None:
        if self.initial and len(self.initial) != len(self.frequencies):
            raise InputError("[model] initial needs one phase for each frequency.")
        if self.output_times[0] < 0:
            raise InputError("[model] times must not be negative, as the initial phases are at 0.")
        self.runner(list(parameters))

    def _place(self, name: str) -> int:
        """In the right-hand side's arguments: n, K, the frequencies, and the couplings 2-1, 3-1, 3-2, ..."""
        n, numbers = len(self.frequencies), sorted(int(number) - 1 for number in re.findall(r"\d+", name))
        if re.fullmatch(r"K|omega_?\d+|a_?\d+_\d+", name) and all(0 <= i < n for i in numbers):
            match numbers:
                case []:
                    return 1
                case [i]:
                    return 2 + i
                case [j, i] if j < i:
                    return 2 + n + i * (i - 1) // 2 + j
        raise InputError(f"'{name}' is not K, a frequency (omega1 to omega{n}), or a coupling (a1_2 to a{n - 1}_{n}).")

    def runner(self, names: Sequence[str]) -> Callable[[Floats], Batch]:
        from hpcluq.models.ode.rhs import kuramoto_rhs

        omega, n = np.array(self.frequencies), len(self.frequencies)
        couplings = coupling_matrix(self.couplings, omega, "[model] couplings")[np.tril_indices(n, -1)]
        fixed, places = np.concatenate([[n, 1.0], omega, couplings]), [self._place(name) for name in names]
        for name, value in self.constants.items():
            fixed[self._place(name)] = value
        rhs, settings = kuramoto_rhs(), (self.output_times, np.arange(n), 0.0, 1e-9, np.inf, 1_000_000)

        def run(parameters: Floats) -> Batch:
            arguments = np.tile(fixed, (len(parameters), 1))
            arguments[:, places] = parameters
            initial = np.tile(self.initial or np.zeros(n), (len(parameters), 1))
            batch = solve_rk45(rhs, initial, arguments, np.full(len(parameters), 1e-9), *settings)
            if self.output == "phases":
                return batch
            order = np.hypot(np.cos(batch.series).mean(axis=2), np.sin(batch.series).mean(axis=2))
            return Batch(order[..., None], batch.failures)

        run(np.empty((0, len(names))))
        return run
