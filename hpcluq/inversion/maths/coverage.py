"""Find observations that no member of the ensemble predicts, and look for the reason.

The test is on filtered values, shape (member, point, channel), because QoI can hide a misfit: a projection drops what
the ensemble never does, and a bounded kernel maps far-off series to the middle.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from hpcluq.numerics.arrays import Floats, Ints, ranks

MARGIN = 3.0
NEIGHBOURS = 4
MOSTLY = 0.6
EDGE = 0.04


@dataclass(frozen=True)
class Match:
    """Each observation's nearest member, and its distance over what chance allows. Above 1, it is unpredictable."""

    nearest: Ints
    misfit: Floats


class Ensemble:
    """Predicted filtered values, with their likely errors, ready for nearest-member searches."""

    def __init__(self, values: Floats, error: Floats) -> None:
        self.values, self.error = values, error
        unit = np.sqrt(values.var(axis=0).mean(axis=0)) + 1e-6 * np.abs(values).max(axis=(0, 1))
        self.unit = np.where(unit > 0, unit, 1.0)
        self.tree = KDTree(self._points(values))

    def _points(self, values: Floats) -> Floats:
        return (values / self.unit).reshape(len(values), self.values[0].size) / np.sqrt(self.values[0].size)

    def match(self, values: Floats, error: Floats) -> Match:
        """Chance allows for both series' filter errors, and for the gaps between members around the nearest."""
        distance, nearest = self.tree.query(self._points(values))
        spacing = self.tree.query(self.tree.data[nearest], [min(NEIGHBOURS + 1, len(self.values))])[0][:, 0]
        variance = ((error**2 + self.error[nearest] ** 2) / self.unit**2).mean(axis=1) + spacing**2
        return Match(nearest, distance / (MARGIN * np.sqrt(variance) + 1e-6))

    def offset(self, values: Floats, error: Floats) -> Floats | None:
        """The typical shift of each channel, if removing a constant makes most of these observations predictable."""
        level, own = values.mean(axis=1, keepdims=True), self.values.mean(axis=1, keepdims=True)
        nearest = KDTree(self._points(self.values - own)).query(self._points(values - level))[1]
        shift = level - own[nearest]
        return np.median(shift, axis=(0, 1)) if self._predicts(values - shift, error) else None

    def factor(self, values: Floats, error: Floats) -> float | None:
        """The typical ratio, if rescaling makes most of these observations predictable."""
        x, y = self._points(values), self.tree.data
        lengths = (y * y).sum(axis=1) + 1e-300
        products = x @ y.T
        nearest = (products**2 / lengths).argmax(axis=1)
        ratio = products[np.arange(len(x)), nearest] / lengths[nearest]
        ratio[ratio == 0] = 1.0
        fits = self._predicts(values / ratio[:, None, None], error / np.abs(ratio[:, None]))
        return float(np.median(ratio)) if fits else None

    def _predicts(self, values: Floats, error: Floats) -> bool:
        return bool((self.match(values, error).misfit <= 1).mean() >= MOSTLY)


def edges(parameters: Floats, members: Ints) -> list[tuple[int, str]]:
    """The ends of the parameters' ranges, as (parameter, "lower" or "upper"), at which these members pile up."""
    places = ranks(parameters)[members]
    ends = {"lower": places < EDGE, "upper": places > 1 - EDGE}
    shares = [(-hits[:, column].mean(), column, end) for end, hits in ends.items() for column in range(places.shape[1])]
    return [(column, end) for share, column, end in sorted(shares) if -share >= MOSTLY / 2]
