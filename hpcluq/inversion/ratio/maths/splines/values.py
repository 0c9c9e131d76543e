"""The least-squares values for given knots, by the Thomas algorithm on the hat functions' normal equations."""

from typing import NamedTuple

import numpy as np

from hpcluq.inversion.ratio.maths.splines.samples import Samples, locate, moments
from hpcluq.numerics.arrays import Floats, Ints
from hpcluq.numerics.compiled import part

INFEASIBLE = -1.0  # In place of an explained sum of squares, for knots that don't determine a spline.
LEAST_PIVOT = 1e-12

# The columns of `Fit.factors`.
VALUE = 0
COUPLING = 1


class Fit(NamedTuple):
    """Working space for one spline. Every array is indexed by knot."""

    knots: Floats
    values: Floats
    trial: Floats  # knots that are being tried
    step: Floats
    edges: Ints  # the first sample at or after each knot
    factors: Floats  # (knot, 2): the eliminated tridiagonal system
    best_knots: Floats
    best_values: Floats


def empty_fit(knots: int) -> Fit:
    """Room for a spline of up to so many."""
    return Fit(
        knots=np.zeros(knots),
        values=np.zeros(knots),
        trial=np.zeros(knots),
        step=np.zeros(knots),
        edges=np.zeros(knots, np.int64),
        factors=np.zeros((knots, 2)),
        best_knots=np.zeros(knots),
        best_values=np.zeros(knots),
    )


@part
def eliminate(data: Samples, n: int, fit: Fit, m: int) -> float:
    """The forward sweep, for the trial knots. Returns the sum of squares that they explain, or INFEASIBLE."""
    knots = fit.trial
    explained = 0.0
    pivot = 0.0
    right = 0.0
    start = 0
    for k in range(m - 1):
        stop = n if k == m - 2 else locate(data, knots[k + 1])
        if stop - start < 2:
            return INFEASIBLE
        count, sum_u, sum_uu, sum_y, sum_uy = moments(data, start, stop, knots[k])
        # From here on, u runs from 0 to 1 across the segment, where the two hat functions are 1 - u and u.
        per_width = 1.0 / (knots[k + 1] - knots[k])
        sum_u = sum_u * per_width
        sum_uu = sum_uu * per_width * per_width
        sum_uy = sum_uy * per_width
        pivot += count - 2.0 * sum_u + sum_uu
        if not pivot > LEAST_PIVOT:
            return INFEASIBLE
        right += sum_y - sum_uy
        per_pivot = 1.0 / pivot
        value = right * per_pivot
        coupling = (sum_u - sum_uu) * per_pivot
        fit.factors[k, VALUE] = value
        fit.factors[k, COUPLING] = coupling
        fit.edges[k + 1] = stop
        explained += value * right
        pivot = sum_uu - coupling * (sum_u - sum_uu)
        right = sum_uy - coupling * right
        start = stop
    if not pivot > LEAST_PIVOT:
        return INFEASIBLE
    fit.factors[m - 1, VALUE] = right / pivot
    return explained + right * right / pivot


@part
def accept_trial(fit: Fit, m: int) -> None:
    """Take the trial knots, and back-substitute for their values."""
    fit.knots[m - 1] = 1.0
    fit.values[m - 1] = fit.factors[m - 1, VALUE]
    for k in range(m - 2, -1, -1):
        fit.knots[k] = fit.trial[k]
        fit.values[k] = fit.factors[k, VALUE] - fit.factors[k, COUPLING] * fit.values[k + 1]
