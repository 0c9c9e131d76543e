"""Find observations that no member of the ensemble predicts, and look for the reason.

The test is on filtered values, shape (member, point, channel), because QoI can hide a misfit: a projection drops what
the ensemble never does, and a bounded kernel maps far-off series to the middle. Their errors are (member, channel).
"""

from dataclasses import dataclass

import numpy as np

from hpcluq.numerics.arrays import Floats, Ints, ranks

MARGIN = 3.0  # How many times its likely size a distance may be.
NEIGHBOURS = 4  # The members' spacing is the distance to this neighbour, as that to the first is too erratic.
MOSTLY = 0.6  # A cause must account for this share of the unpredictable observations.
END = 0.04  # The share of a parameter's ranks that counts as an end of its range.
ROUNDING = 1e-6  # Smaller differences, as a share of the values, may come from how a file was written.


@dataclass(frozen=True)
class Match:
    """Each observation's nearest member, and its distance over what chance allows. Above 1, it is unpredictable."""

    nearest: Ints
    misfit: Floats


def channel_units(values: Floats) -> Floats:
    """Shape (channel,): the spread between the members, or else something that is not zero."""
    spread = np.sqrt(values.var(axis=0).mean(axis=0)) + ROUNDING * np.abs(values).max(axis=(0, 1))
    return np.where(spread > 0, spread, 1.0)


class Reference:
    """Predicted filtered values, with their likely errors, ready for nearest-member searches."""

    def __init__(self, values: Floats, error: Floats) -> None:
        from scipy.spatial import KDTree

        self.values = values
        self.error = error
        self.unit = channel_units(values)
        self.tree = KDTree(self._points(values))

    def _points(self, values: Floats) -> Floats:
        """Vectors whose distances are root mean square differences, with each channel in its own unit."""
        size = self.values[0].size
        return (values / self.unit).reshape(len(values), size) / np.sqrt(size)

    def match(self, values: Floats, error: Floats) -> Match:
        """Chance allows for both series' filter errors, and for the gaps between members around the nearest."""
        distance, nearest = self.tree.query(self._points(values))
        neighbour = min(NEIGHBOURS + 1, len(self.values))  # A member is its own first neighbour.
        spacing = self.tree.query(self.tree.data[nearest], [neighbour])[0][:, 0]
        variance = ((error**2 + self.error[nearest] ** 2) / self.unit**2).mean(axis=1) + spacing**2
        return Match(nearest, distance / (MARGIN * np.sqrt(variance) + ROUNDING))

    def offset(self, values: Floats, error: Floats) -> Floats | None:
        """The typical shift of each channel, if removing a constant makes most of these observations predictable."""
        from scipy.spatial import KDTree

        observed_level = values.mean(axis=1, keepdims=True)
        member_level = self.values.mean(axis=1, keepdims=True)
        shapes = KDTree(self._points(self.values - member_level))
        nearest = shapes.query(self._points(values - observed_level))[1]
        shift = observed_level - member_level[nearest]
        if not self._predicts_most(values - shift, error):
            return None
        return np.median(shift, axis=(0, 1))

    def factor(self, values: Floats, error: Floats) -> float | None:
        """The typical ratio, if rescaling makes most of these observations predictable."""
        members = self.tree.data
        squared_lengths = (members * members).sum(axis=1) + np.finfo(float).tiny
        products = self._points(values) @ members.T
        most_parallel = (products**2 / squared_lengths).argmax(axis=1)
        ratio = products[np.arange(len(values)), most_parallel] / squared_lengths[most_parallel]
        ratio[ratio == 0] = 1.0
        if not self._predicts_most(values / ratio[:, None, None], error / np.abs(ratio[:, None])):
            return None
        return float(np.median(ratio))

    def _predicts_most(self, values: Floats, error: Floats) -> bool:
        return bool((self.match(values, error).misfit <= 1).mean() >= MOSTLY)


def crowded_ends(parameters: Floats, members: Ints) -> list[tuple[int, str]]:
    """The ends of the parameters' ranges at which these members pile up, most crowded first.

    Each is (column of `parameters`, "lower" or "upper"). Half of MOSTLY will do, as they may lie beyond both ends.
    """
    places = ranks(parameters)[members]
    shares = {}
    for column, place in enumerate(places.T):
        shares[column, "lower"] = (place < END).mean()
        shares[column, "upper"] = (place > 1 - END).mean()
    crowded = [end for end, share in shares.items() if share >= MOSTLY / 2]
    return sorted(crowded, key=lambda end: -shares[end])
