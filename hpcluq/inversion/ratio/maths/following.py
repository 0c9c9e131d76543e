"""Whether splines follow an ensemble's series, and how many knots make them do so."""

import math

import numpy as np

from hpcluq.inversion.ratio.maths.filtering import filter_series
from hpcluq.numerics.arrays import Floats

USUAL_KNOTS = (3, 12)
USUAL_POINTS = 20
POINTS_PER_KNOT = 2  # Fewer could fall in step with a wave, and miss it.
MOST_CHOSEN_KNOTS = 256  # A fit's time grows as the square of its knots.
GROWTH = 1.5
# A free knot jumps when the series changes a little, so what a spline misses is not the same for neighbouring members.
# It acts as noise in the filtered values. These are shares of the spread between the members.
FOLLOWED = 0.25
LOST = 1.0
ALIKE = 1e-4  # Members whose spread is a smaller share of their own variation have nothing to lose.


def missed_share(
    times: Floats, series: Floats, window: tuple[float, float], points: int, tolerance: float, knots: tuple[int, int]
) -> float:
    """What the splines miss of series (member, time, channel), beyond white noise, in the spread between members.

    Both are root mean squares. The result is that of the worst channel.
    """
    from hpcluq.inversion.maths.noise import white_variance

    splines = filter_series(times, series, points=points, tolerance=tolerance, knots=knots, window=window)
    white = white_variance(series, pooled=True)
    missed = np.maximum((splines.residual**2).mean(axis=0) - white, 0)
    spread = series.var(axis=0).mean(axis=0)
    differ = spread > ALIKE**2 * series.var(axis=1).mean(axis=0) + np.finfo(float).tiny
    return float(np.sqrt((missed[differ] / spread[differ]).max(initial=0)))


def points_for(knots: tuple[int, int]) -> int:
    if knots[1] <= USUAL_KNOTS[1]:
        return USUAL_POINTS
    return POINTS_PER_KNOT * knots[1]


def enough_knots(times: Floats, series: Floats, window: tuple[float, float], tolerance: float) -> tuple[int, int]:
    """The usual range if its splines follow these series; otherwise a fixed number that does, or the most there can be.

    The number is fixed because a spline that is far too stiff hardly changes with one more knot, and so seems settled.
    """
    most = min(len(times) // 2 + 1, MOST_CHOSEN_KNOTS)
    knots = USUAL_KNOTS
    count = USUAL_KNOTS[1]
    while knots[0] < most and missed_share(times, series, window, points_for(knots), tolerance, knots) > FOLLOWED:
        knots = (min(count, most), min(count, most))
        count = math.ceil(GROWTH * count)
    return knots
