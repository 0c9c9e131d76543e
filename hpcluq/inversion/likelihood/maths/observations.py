"""Observed values as one flat list, so that each series keeps its own times and gaps at no cost to the others."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from hpcluq.numerics.arrays import Floats, Ints, Mask

if TYPE_CHECKING:
    from scipy.sparse import csr_array

ON_GRID = 1e-6  # In steps. A time that is as near as this to one of the model's differs from it only by rounding.
STENCIL = 4  # Points of the interpolating cubic.


@dataclass(frozen=True)
class Observations:
    """Every array but the last two has shape (value,), sorted by channel, then series, then time."""

    value: Floats
    time: Floats
    series: Ints
    channel: Ints
    covariates: Floats  # (series, covariate)
    outputs: Ints  # (channel,): which of the model's channels each one is

    @classmethod
    def of_samples(
        cls, series: Ints, time: Floats, values: Floats, covariates: Floats, outputs: Ints
    ) -> "Observations":
        """From rows that are sorted by series and time. `values` is (row, channel), and NaN in a gap."""
        channel, row = np.nonzero(np.isfinite(values.T))
        return cls(values[row, channel], time[row], series[row], channel, covariates, outputs)

    @classmethod
    def on_grid(cls, times: Floats, series: Floats, covariates: Floats | None = None) -> "Observations":
        """From an array (series, time, channel) that has all the model's channels."""
        count, length, channels = series.shape
        if covariates is None:
            covariates = np.empty((count, 0))
        owners = np.repeat(np.arange(count), length)
        rows = series.reshape(-1, channels)
        return cls.of_samples(owners, np.tile(times, count), rows, covariates, np.arange(channels))

    def __len__(self) -> int:
        return len(self.value)

    @property
    def series_count(self) -> int:
        return len(self.covariates)

    @cached_property
    def largest(self) -> float:
        """The largest magnitude of a value."""
        return float(np.abs(self.value).max())

    @cached_property
    def channel_starts(self) -> Ints:
        """Shape (channel + 1,)."""
        return np.searchsorted(self.channel, np.arange(len(self.outputs) + 1))

    @cached_property
    def channel_slices(self) -> list[slice]:
        return [slice(start, stop) for start, stop in pairwise(self.channel_starts.tolist())]

    @property
    def has_every_channel(self) -> bool:
        return bool(np.diff(self.channel_starts).all())

    @cached_property
    def intervals(self) -> Floats:
        """The time since the value before. It is infinite at the first value of a series in each channel."""
        intervals = np.diff(self.time, prepend=0.0)
        intervals[self.stretch_starts[:-1]] = np.inf
        return intervals

    @cached_property
    def stretch_starts(self) -> Ints:
        """Where each run of one series' values in one channel begins, and where the last one ends."""
        is_new = (self.series[1:] != self.series[:-1]) | (self.channel[1:] != self.channel[:-1])
        return np.unique(np.concatenate([[0], np.flatnonzero(is_new) + 1, [len(self)]]))

    @cached_property
    def counts(self) -> Ints:
        """How many values each series has."""
        return self.sum_stretches(np.diff(self.stretch_starts).astype(float)).astype(np.int64)

    def stretches_in_runs(self, size: int) -> list[slice]:
        """The values in runs of whole stretches, each about this long."""
        starts = self.stretch_starts
        edges = np.unique(starts[np.searchsorted(starts, [*range(0, len(self), size), len(self)])])
        return [slice(start, stop) for start, stop in pairwise(edges.tolist())]

    def by_value(self, by_channel: Floats) -> Floats:
        """Shape (channel,) to (value,)."""
        return np.repeat(by_channel, np.diff(self.channel_starts))

    def sum_by_series(self, terms: Floats) -> Floats:
        """Shape (value,) to (series,)."""
        return self.sum_stretches(np.add.reduceat(terms, self.stretch_starts[:-1]))

    def sum_stretches(self, terms: Floats) -> Floats:
        """Shape (stretch,) to (series,)."""
        return np.asarray(np.bincount(self._owners, terms, self.series_count), float)

    def products_by_series(self, left: Floats, right: Floats) -> Floats:
        """Each series' own `left @ right.T`: (i, value) and (j, value) to (series, i, j)."""
        from hpcluq.inversion.likelihood.maths.kalman import add_products

        products = np.zeros((self.series_count, len(left), len(right)))
        left = np.ascontiguousarray(left)
        right = np.ascontiguousarray(right)
        add_products(left, right, self.stretch_starts, self._owners, products)
        return products

    def combined_by_series(self, amplitudes: Floats, rows: Floats) -> Floats:
        """Each series' own `amplitudes @ rows`: (series, row) and (row, value) to (value,)."""
        from hpcluq.inversion.likelihood.maths.kalman import add_combinations

        totals = np.zeros(len(self))
        amplitudes = np.ascontiguousarray(amplitudes)
        add_combinations(amplitudes, np.ascontiguousarray(rows), self.stretch_starts, self._owners, totals)
        return totals

    @cached_property
    def _owners(self) -> Ints:
        """Each stretch's series."""
        return self.series[self.stretch_starts[:-1]]

    def of_values(self, kept: Mask | Ints | slice) -> "Observations":
        return replace(
            self, value=self.value[kept], time=self.time[kept], series=self.series[kept], channel=self.channel[kept]
        )

    def of_series(self, kept: Mask) -> "Observations":
        """These series alone, numbered from zero."""
        if kept.all():
            return self
        values = self.of_values(self.values_of(kept))
        numbers = np.cumsum(kept) - 1
        return replace(values, series=numbers[values.series], covariates=self.covariates[kept])

    def values_of(self, series: Mask) -> Mask:
        """Shape (series,) to (value,)."""
        return np.repeat(series[self._owners], np.diff(self.stretch_starts))

    def values_by_series(self) -> list[Ints]:
        """The indices of each series' values."""
        order = np.argsort(self.series, kind="stable")
        return np.split(order, np.cumsum(self.counts)[:-1])


@dataclass(frozen=True)
class Interpolation:
    """From a model's times and channels to the observed values, by the cubic through the four nearest times."""

    places: Ints  # (node, value), in outputs that are flattened with time last
    weights: Floats  # (node, value)
    positive: bool  # Whether values must not be negative. Where the cubic is, the nearest output stands in.

    @classmethod
    def to(
        cls, observations: Observations, times: Floats, positive: bool = False, stencil: int = STENCIL
    ) -> "Interpolation":
        position = np.interp(observations.time, times, np.arange(len(times)))
        channel_start = observations.outputs[observations.channel] * len(times)
        nearest = position.round().astype(np.int64)
        on_grid = np.abs(position - nearest) < ON_GRID
        if on_grid.all():
            return cls((channel_start + nearest)[None], np.ones((1, len(nearest))), positive)

        size = min(stencil, len(times))
        first = np.clip(position.astype(np.int64) - (stencil // 2 - 1), 0, len(times) - size)
        nodes = first + np.arange(size)[:, None]
        weights = _lagrange_weights(times[nodes], observations.time)
        nodes[:, on_grid] = nearest[on_grid]  # So that a neighbour that is NaN does not spoil them.
        return cls(channel_start + nodes, weights, positive)

    def of_values(self, values: slice | Ints | Mask) -> "Interpolation":
        return Interpolation(self.places[:, values], self.weights[:, values], self.positive)

    def of_each(self, series: Floats) -> Floats:
        """Every value from each of these outputs: (point, time, channel) to (point, value)."""
        flat = series.transpose(0, 2, 1).reshape(len(series), -1)
        return self._combine([flat.take(places, axis=1) for places in self.places])

    def side_by_side(self, series: Floats) -> Floats:
        """As `of_each`, but with the points next to each other in memory. For many, that is several times as quick."""
        outputs = np.ascontiguousarray(series.transpose(2, 1, 0)).reshape(-1, len(series))
        if len(self.places) == 1:
            return outputs.take(self.places[0], axis=0).T
        total = self._matrix @ outputs[: self._matrix.shape[1]]
        if self.positive and (total <= 0).any():
            return self.of_each(series)
        return total.T

    @cached_property
    def _matrix(self) -> "csr_array":
        """Shape (value, output), up to the last output that is needed."""
        from scipy.sparse import csr_array

        row_starts = np.arange(0, self.places.size + 1, len(self.places))
        return csr_array((self.weights.T.ravel(), self.places.T.ravel(), row_starts))

    def of_own(self, series: Floats, owners: Ints) -> Floats:
        """Each value from the outputs (point, time, channel) of the point that owns it."""
        return self.owned_by(owners, series[0].size).of_all(series)

    def owned_by(self, owners: Ints, point_size: int) -> "Interpolation":
        """For `of_all`, where each point has so many outputs."""
        return replace(self, places=self.places + owners * point_size)

    def of_all(self, series: Floats) -> Floats:
        """Each value from the outputs (point, time, channel) of all the points, taken as one row."""
        flat = series.transpose(0, 2, 1).reshape(-1)
        return self._combine([flat.take(places) for places in self.places])

    def _combine(self, at_nodes: list[Floats]) -> Floats:
        if len(at_nodes) == 1:
            return at_nodes[0]
        total = np.zeros_like(at_nodes[0])
        for outputs, weight in zip(at_nodes, self.weights, strict=True):
            total += weight * outputs
        if self.positive and (total <= 0).any():
            nearest = np.choose(self.weights.argmax(axis=0), at_nodes)
            return np.where(total <= 0, nearest, total)
        return total


def _lagrange_weights(nodes: Floats, wanted: Floats) -> Floats:
    """`nodes` and the result are (node, value)."""
    weights = np.ones_like(nodes)
    for own in range(len(nodes)):
        for other in range(len(nodes)):
            if other != own:
                weights[own] *= (wanted - nodes[other]) / (nodes[own] - nodes[other])
    return weights
