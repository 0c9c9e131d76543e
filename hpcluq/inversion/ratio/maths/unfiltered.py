"""Observations against members, sample by sample. Series have shape (member, time, channel), with NaN in a gap."""

from dataclasses import dataclass

import numpy as np

from hpcluq.emulator.maths.components import leading_axes
from hpcluq.inversion.ratio.maths.coverage import MARGIN, NEIGHBOURS, ROUNDING, channel_units
from hpcluq.numerics.arrays import Floats, Ints
from hpcluq.numerics.pairwise import squared_distances, tiles

OUTLYING = 10  # A series whose noise has so many times the median variance is left out of the mean.
# Standard errors of a mean square that chance may add. One good series in 10,000 is worse, if it has ten samples.
CHANCE = 6.0
# Second differences take some of a sparse series' misfit for noise, so noise is believed only up to this variance,
# in that of the members.
LOUDEST_NOISE = 4.0
FEWEST_FOR_BIAS = 10  # observations at one time. The mean of fewer is largely their noise.


def at_times(times: Floats, series: Floats, wanted: Floats) -> Floats:
    """The series at other times, by linear interpolation. Gaps are bridged, so each channel needs a sample."""
    if np.array_equal(times, wanted) and np.isfinite(series).all():
        return series
    members, _, channels = series.shape
    interpolated = np.empty((members, len(wanted), channels))
    for member, channel in np.ndindex(members, channels):
        values = series[member, :, channel]
        seen = np.isfinite(values)
        interpolated[member, :, channel] = np.interp(wanted, times[seen], values[seen])
    return interpolated


@dataclass(frozen=True)
class Candidates:
    """Members' series at the observed times, centred, and with each channel in its own unit."""

    points: Floats  # (member, time·channel)
    mean: Floats  # (time, channel)
    unit: Floats  # (channel,)

    @classmethod
    def of(cls, series: Floats) -> "Candidates":
        mean = series.mean(axis=0)
        unit = channel_units(series)
        return cls(((series - mean) / unit).reshape(len(series), -1), mean, unit)

    def residuals(self, observed: Floats) -> tuple[Ints, Floats]:
        """Each observation's nearest member over the samples that it has, and what that leaves, in the units."""
        scaled = ((observed - self.mean) / self.unit).reshape(len(observed), -1)
        seen = np.isfinite(scaled)
        filled = np.where(seen, scaled, 0.0)
        squares = self.points**2
        nearest = np.empty(len(observed), np.int64)
        for rows in tiles(len(observed), len(self.points)):
            nearest[rows] = (seen[rows] @ squares.T - 2 * filled[rows] @ self.points.T).argmin(axis=1)
        return nearest, (scaled - self.points[nearest]).reshape(observed.shape)

    def noise_variance(self, observed: Floats) -> Floats:
        """Shape (channel,): that of the white noise in the residuals, be it the observations' or the members'."""
        from hpcluq.inversion.maths.noise import white_variance

        residuals = self.residuals(observed)[1]
        gaps_last = np.argsort(np.isnan(residuals), axis=1, kind="stable")
        variances = white_variance(np.take_along_axis(residuals, gaps_last, axis=1))
        typical = variances <= OUTLYING * np.median(variances, axis=0)
        return variances.mean(axis=0, where=typical) * self.unit**2

    def unexplained(self, observed: Floats, directions: int) -> Floats:
        """The residuals, in the series' own units, less what a member between these ones would take up.

        That is their part along the leading `directions` in which the members near each observation differ. What all
        the observations share is left out too, as it is a bias and not noise.
        """
        nearest, residuals = self.residuals(observed)
        flat = np.nan_to_num(residuals).reshape(len(observed), -1)
        distances = squared_distances(self.points[nearest], self.points)
        for residual, near in zip(flat, np.argsort(distances, axis=1)[:, : NEIGHBOURS * directions + 1], strict=True):
            axes = leading_axes(self.points[near] - self.points[near].mean(axis=0), directions)
            residual -= axes @ residual @ axes
        left = np.ma.masked_array(flat.reshape(observed.shape), np.isnan(observed))
        squares = (left**2).mean(axis=(1, 2)).filled(np.inf)
        left = left[squares <= OUTLYING * np.median(squares)]
        shared = left.mean(axis=0) * (left.count(axis=0) >= FEWEST_FOR_BIAS)
        return (left - shared).filled(np.nan) * self.unit

    def misfit(self, observed: Floats, noise_variance: Floats) -> Floats:
        """Each observation's distance from its nearest member, over what noise and the members' spacing allow."""
        nearest, residuals = self.residuals(observed)
        samples = np.isfinite(residuals).sum(axis=1)  # (observation, channel)
        total = samples.sum(axis=1)
        noise = samples @ np.minimum(noise_variance / self.unit**2, LOUDEST_NOISE) / total
        allowed = noise * (1 + CHANCE * np.sqrt(2 / total)) + MARGIN**2 * self._squared_spacing(nearest) + ROUNDING**2
        return np.sqrt(np.nansum(residuals**2, axis=(1, 2)) / total / allowed)

    def _squared_spacing(self, members: Ints) -> Floats:
        distinct, places = np.unique(members, return_inverse=True)
        neighbour = min(NEIGHBOURS, len(self.points) - 1)
        distances = np.partition(squared_distances(self.points[distinct], self.points), neighbour, axis=1)
        return np.maximum(distances[places, neighbour], 0) / self.points.shape[1]
