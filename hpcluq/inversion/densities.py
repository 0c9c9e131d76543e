"""One parameter's initial, updated and true densities, on a common grid."""

from dataclasses import dataclass

import numpy as np

from hpcluq.inversion.estimate import Sample
from hpcluq.inversion.maths.marginals import Bounds, Marginal, band, grid_for, l1_distance
from hpcluq.models.distributions import Distribution
from hpcluq.numerics.arrays import Floats

SHOWN_LEVELS = np.array([0.0005, 0.9995])  # The grid covers at least this much of an unbounded distribution.
CONSTANT_ROOM = 0.01  # A parameter with one value is shown with this share of it on each side.


@dataclass(frozen=True)
class Densities:
    """The fields are the summary's variables. Arrays are (point,), per unit of the parameter, and NaN if unknown."""

    logarithmic: bool
    grid: Floats
    initial_density: Floats
    updated_density: Floats
    updated_density_lower: Floats
    updated_density_upper: Floats
    true_density: Floats
    initial_l1_distance: float
    l1_distance: float


@dataclass(frozen=True)
class Axis:
    """Where a parameter's densities are estimated: on the parameter itself, or on its logarithm."""

    logarithmic: bool

    def place(self, values: Floats) -> Floats:
        if not self.logarithmic:
            return values
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.log(values)

    def value(self, places: Floats) -> Floats:
        return np.exp(places) if self.logarithmic else places

    def stretch(self, places: Floats) -> Floats:
        """How many units of the parameter lie in a unit of the axis."""
        return np.exp(places) if self.logarithmic else np.ones_like(places)


def densities_of(
    law: Distribution | None, members: Floats, sample: Sample | None, column: int, truth: Floats
) -> Densities:
    """For the parameter in this `column` of the sample, which must have its replicates.

    The values of the predicted `members` stand for the initial distribution if there is no `law`. `truth` holds the
    observations' own values, or NaN.
    """
    axis = Axis(bool(law and law.logarithmic))
    bounds = _bounds(law, members, axis)
    initial = None if law else _equally_weighted(members, bounds)
    true = _equally_weighted(axis.place(truth), bounds)
    updated = None
    if sample:
        size = sample.smoothing_size or sample.worth
        updated = Marginal.of(axis.place(sample.parameters[:, column]), sample.shares, bounds, sample.cluster, size)
    grid = grid_for(_span(law, axis, bounds, updated), [marginal for marginal in (initial, true, updated) if marginal])

    stretch = axis.stretch(grid)
    before = _density(initial, grid)
    if law:
        before = law.density(np.clip(axis.value(grid), *law.law.support())) * stretch
    after = _density(updated, grid)
    # The distances are the LUQ paper's, so that they compare with its tables. Its estimates spill over the bounds.
    plain_after = _density(updated, grid, bounded=False)
    plain_true = _density(true, grid, bounded=False)
    lower = after
    upper = after
    if updated and sample and sample.replicates:
        lower, upper = band(updated, grid, sample.replicates)
    return Densities(
        logarithmic=axis.logarithmic,
        grid=axis.value(grid),
        initial_density=before / stretch,
        updated_density=after / stretch,
        updated_density_lower=lower / stretch,
        updated_density_upper=upper / stretch,
        true_density=_density(true, grid) / stretch,
        initial_l1_distance=l1_distance(grid, before, plain_true),
        l1_distance=l1_distance(grid, plain_after, plain_true),
    )


def _bounds(law: Distribution | None, members: Floats, axis: Axis) -> Bounds:
    if law:
        low, high = axis.place(np.array(law.law.support()))
        return low, high
    if np.ptp(members) > 0:
        return members.min(), members.max()
    room = CONSTANT_ROOM * abs(members[0]) or 1.0
    return members[0] - room, members[0] + room


def _span(law: Distribution | None, axis: Axis, bounds: Bounds, updated: Marginal | None) -> Bounds:
    """From bound to bound. On a side without one, as far as the initial or the updated density reaches."""
    reach = list(axis.place(law.quantile(SHOWN_LEVELS))) if law else list(bounds)
    if updated:
        reach += updated.extent()
        bounds = updated.bounds
    low = bounds[0] if np.isfinite(bounds[0]) else min(reach)
    high = bounds[1] if np.isfinite(bounds[1]) else max(reach)
    return low, high


def _equally_weighted(places: Floats, bounds: Bounds) -> Marginal | None:
    if len(places) < 2 or not np.isfinite(places).all():
        return None
    return Marginal.of(places, np.full(len(places), 1 / len(places)), bounds)


def _density(marginal: Marginal | None, grid: Floats, *, bounded: bool = True) -> Floats:
    if marginal is None:
        return np.full(len(grid), np.nan)
    if not bounded:
        marginal = marginal.unbounded()
    return marginal.density(grid)
