"""Priors on transition matrices. Each maps independent standard normals θ to logits, whose rows' softmax is the matrix.

The first unknowns are always one for each entry. Scales are pure numbers, so that the data's units don't matter.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from hpcluq.numerics.arrays import Floats, Ints
from hpcluq.numerics.compiled import kernel
from hpcluq.transfer.maths.transition import Support

f32 = np.float32
# Standard deviations of a blob's log widths from place to place, of its shear, and of the log width that all share.
SHAPE, SHEAR, WIDTH = 0.15, 0.3, 0.05


@dataclass(frozen=True)
class Independent:
    """Every logit alone."""

    support: Support
    roughness: float  # each logit's own standard deviation

    @property
    def size(self) -> int:
        return len(self.support.targets)

    def logits(self, theta: Any) -> Any:
        return f32(self.roughness) * theta[: len(self.support.targets)]

    def pull_back(self, theta: Any, gradient: Any) -> Any:
        """From the gradient by the logits to that by θ."""
        return f32(self.roughness) * gradient

    def stiffness(self, theta: Any, entries: Any, curvature: Any) -> Any:
        """From the misfit's curvature along each logit to, roughly, that along each unknown."""
        return f32(self.roughness**2) * curvature


@dataclass(frozen=True)
class FromEnsemble(Independent):
    """Logits with the mean and the covariance of a user's matrices', plus the independent part."""

    mean: Any  # (entry,)
    modes: Any  # (mode, entry)

    @classmethod
    def fit(cls, support: Support, roughness: float, matrices: Floats) -> "FromEnsemble":
        """`matrices` has shape (member, entry). Zeros are softened by a tenth of the mean matrix, and a small floor."""
        logits = np.log(0.9 * matrices + 0.1 * matrices.mean(axis=0) + 1e-3 / np.diff(support.starts)[support.sources])
        mean = logits.mean(axis=0)
        return cls(support, roughness, f32(mean), f32((logits - mean) / np.sqrt(max(len(logits) - 1, 1))))

    @property
    def size(self) -> int:
        return len(self.mean) + len(self.modes)

    def logits(self, theta: Any) -> Any:
        return super().logits(theta) + self.mean + theta[len(self.mean) :] @ self.modes

    def pull_back(self, theta: Any, gradient: Any) -> Any:
        return np.concatenate([super().pull_back(theta, gradient), self.modes @ gradient])

    def stiffness(self, theta: Any, entries: Any, curvature: Any) -> Any:
        centred = self.modes - self.support.row_sums(self.modes * entries)[:, self.support.sources]
        return np.concatenate([super().stiffness(theta, entries, curvature), centred**2 @ curvature])


@dataclass(frozen=True)
class Grid:
    """Where the states are. Lengths are in units of a cell's mean side."""

    shape: tuple[int, int]  # (rows, columns)
    cell: tuple[float, float]  # (height, width)
    periodic: tuple[bool, bool]
    water: Ints  # each state's cell, row by row

    def offsets(self, sources: Any, targets: Any) -> tuple[Any, Any]:
        """From centre to centre, along y and along x."""
        out = []
        for axis, places in enumerate(np.divmod(self.water.astype(np.int32), self.shape[1])):
            steps, length = places[targets] - places[sources], self.shape[axis]
            out.append(
                f32(self.cell[axis])
                * f32((steps + length // 2) % length - length // 2 if self.periodic[axis] else steps)
            )
        return out[0], out[1]

    def basis(self, axis: int, length: float) -> Any:
        """B, of shape (place, mode), such that B·Bᵀ is a Gaussian covariance with this correlation length."""
        x, period = np.arange(self.shape[axis]) * self.cell[axis], self.shape[axis] * self.cell[axis]
        apart = np.sin(np.pi * (x - x[:, None]) / period) * period / np.pi if self.periodic[axis] else x - x[:, None]
        values, vectors = np.linalg.eigh(np.exp(-0.5 * (apart / length) ** 2))
        keep = values > 1e-3 * values[-1]
        return f32(vectors[:, keep] * np.sqrt(values[keep]))


@dataclass(frozen=True)
class Drift(Independent):
    """Each row is a Gaussian blob, plus the independent part. Its drift and its shape vary smoothly over the grid.

    For a move d, the logit is -|B·(d - u)|²/2, with B = [[a, 0], [shear·b, b]]. There are five Gaussian fields: the
    drift u, the shear, and the logarithms of a and b, which also share one unknown constant.
    """

    grid: Grid
    speed: float  # the drift's standard deviation
    length: float  # the fields' correlation length
    width: float  # a typical blob's

    @cached_property
    def _moves(self) -> tuple[Any, Any]:
        return self.grid.offsets(self.support.sources, self.support.targets)

    @cached_property
    def _bases(self) -> tuple[Any, Any, Any]:
        amplitudes = np.array([self.speed, self.speed, SHAPE, SHAPE, SHEAR], f32)[:, None]
        return self.grid.basis(0, self.length), self.grid.basis(1, self.length), amplitudes

    @property
    def size(self) -> int:
        return len(self.support.targets) + 5 * self._bases[0].shape[1] * self._bases[1].shape[1] + 1

    def _fields(self, theta: Any) -> Any:
        """Shape (5, state): the drift along y and along x, a, b, and the shear."""
        rows, columns, amplitudes = self._bases
        modes = theta[len(self.support.targets) : -1].reshape(5, rows.shape[1], -1)
        fields = (rows @ modes @ columns.T).reshape(5, -1).take(self.grid.water, axis=1) * amplitudes
        fields[2:4] = np.exp(np.clip(fields[2:4] + f32(WIDTH) * theta[-1], -5, 5)) / f32(self.width)
        return fields

    def _to_modes(self, by_field: Any, power: int) -> Any:
        rows, columns, amplitudes = (part**power for part in self._bases) if power > 1 else self._bases
        full = np.zeros((5, len(rows) * len(columns)), f32)
        full[:, self.grid.water] = by_field * amplitudes
        return (rows.T @ full.reshape(5, len(rows), -1) @ columns).ravel(), [f32(WIDTH**power) * by_field[2:4].sum()]

    def logits(self, theta: Any) -> Any:
        logits = super().logits(theta)
        _add_blobs(self.support.starts, *self._moves, self._fields(theta), logits)
        return logits

    def pull_back(self, theta: Any, gradient: Any) -> Any:
        by_field = np.empty((5, self.support.states), f32)
        _blob_gradient(self.support.starts, *self._moves, self._fields(theta), gradient, by_field)
        return np.concatenate([super().pull_back(theta, gradient), *self._to_modes(by_field, 1)])

    def stiffness(self, theta: Any, entries: Any, curvature: Any) -> Any:
        """Within a blob, each of its two standardised coordinates is about 1."""
        fields, rows = self._fields(theta), self.support.row_sums(curvature)
        by_field = np.vstack([fields[2:4] ** 2, np.ones((3, len(rows)), f32)]) * (2 * rows)
        return np.concatenate([super().stiffness(theta, entries, curvature), *self._to_modes(by_field, 2)])


@kernel
def _add_blobs(starts: Ints, dy: Any, dx: Any, fields: Any, logits: Any) -> None:
    for i in range(len(starts) - 1):
        uy, ux, a, b, shear = fields[0, i], fields[1, i], fields[2, i], fields[3, i], fields[4, i]
        for e in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            first, second = a * (dy[e] - uy), b * (dx[e] - ux + shear * (dy[e] - uy))
            logits[e] -= f32(0.5) * (first * first + second * second)


@kernel
def _blob_gradient(starts: Ints, dy: Any, dx: Any, fields: Any, gradient: Any, out: Any) -> None:
    """By the drift, log a, log b and the shear."""
    for i in range(len(starts) - 1):
        uy, ux, a, b, shear = fields[0, i], fields[1, i], fields[2, i], fields[3, i], fields[4, i]
        g1 = g2 = g11 = g22 = g12 = f32(0)
        for e in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            first, second, g = a * (dy[e] - uy), b * (dx[e] - ux + shear * (dy[e] - uy)), gradient[e]
            g1, g2 = g1 + g * first, g2 + g * second
            g11, g22, g12 = g11 + g * first * first, g22 + g * second * second, g12 + g * first * second
        out[0, i], out[1, i] = a * g1 + b * shear * g2, b * g2
        out[2, i], out[3, i], out[4, i] = -g11, -g22, -g12 * b / a
