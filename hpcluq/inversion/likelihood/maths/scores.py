"""Normal scores: coordinates in which the initial distribution is a standard normal, with no bounds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from hpcluq.numerics.arrays import Floats

REACH = 6.0  # Further out, a probability is too near 1 to give its quantile exactly, so the table is extrapolated.
KNOTS = np.linspace(-REACH, REACH, 4801)
SPACING = KNOTS[1] - KNOTS[0]
EMPIRICAL_LEVELS = 50  # Enough for a distribution's shape, and too few for the chance gaps between its members.


@dataclass(frozen=True)
class NormalScores:
    """Each parameter's quantile function as a table, which is a hundred times quicker than SciPy's."""

    table: Floats  # (parameter, knot)
    support: Floats  # (parameter, 2)
    whole: tuple[int, ...] = ()  # The parameters that are rounded to integers.

    @classmethod
    def of_quantiles(
        cls, quantiles: Sequence[Callable[[Floats], Floats]], supports: Sequence[tuple[float, float]]
    ) -> "NormalScores":
        levels = ndtr(KNOTS)
        return cls(np.array([quantile(levels) for quantile in quantiles]), np.array(supports))

    @classmethod
    def of_sample(cls, parameters: Floats) -> "NormalScores":
        """With the marginals of these points (point, parameter), taken as independent."""
        intervals = int(np.clip(np.sqrt(len(parameters)), 1, EMPIRICAL_LEVELS))
        levels = np.linspace(0, 1, intervals + 1)
        quantiles = np.quantile(parameters, levels, axis=0).T
        table = np.array([np.interp(ndtr(KNOTS), levels, row) for row in quantiles])
        return cls(table, quantiles[:, [0, -1]])

    def __len__(self) -> int:
        return len(self.table)

    def parameters(self, scores: Floats) -> Floats:
        """Both have shape (..., parameter)."""
        position = (scores + REACH) / SPACING
        below = np.clip(position, 0, len(KNOTS) - 2).astype(np.int64)
        places = below + len(KNOTS) * np.arange(len(self))
        left = self.table.take(places)
        right = self.table.take(places + 1)
        parameters = np.clip(left + (position - below) * (right - left), *self.support.T)
        for column in self.whole:
            parameters[..., column] = parameters[..., column].round()
        return parameters

    def scores(self, parameters: Floats) -> Floats:
        """Both have shape (point, parameter). A point on a bound gets the score of the outermost of so many points."""
        columns = [np.interp(values, row, KNOTS) for values, row in zip(parameters.T, self.table, strict=True)]
        scores = np.column_stack(columns)
        outermost = -ndtri(0.5 / (len(parameters) + 1))
        return np.where(np.abs(scores) < REACH, scores, np.sign(scores) * outermost)


def log_standard_normal(scores: Floats) -> Floats:
    """The initial log density of points (..., parameter), without its constant, as in `Mixture`."""
    return -0.5 * np.einsum("...i,...i->...", scores, scores)
