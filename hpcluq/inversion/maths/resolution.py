"""How finely a method can tell the members' parameters apart, by leave-one-out kernel regression on their ranks."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from hpcluq.numerics.arrays import Floats, Ints, ranks
from hpcluq.numerics.pairwise import LEAST_EXPONENT, squared_distances, tiles

STRETCHES = 10  # A blind stretch starts and ends on a tenth of the ranks.
FLAT = 0.2  # Guesses that rise less steeply than this with the truth do not follow it.
FEWEST_FOR_SLOPE = 30  # members; the slope of fewer is mostly chance
LEAST_VARIANCE = 1e-12  # of ranks; it stands in for zero where a parameter is constant


@dataclass(frozen=True)
class Resolution:
    """What one series can say of each parameter."""

    information: Floats  # (parameter,): the share of its variance that is resolved, from 0 to 1
    blind: Floats | None = None  # (parameter, 2): the ends of a stretch whose values can't be told apart, or NaN

    def blind_stretch(self, column: int) -> tuple[float, float]:
        if self.blind is None:
            return np.nan, np.nan
        return self.blind[column, 0], self.blind[column, 1]

    @classmethod
    def of_narrowing(cls, initial: Floats, updated: Floats) -> "Resolution":
        """For one record, from draws (draw, parameter): the share of the variance of its initial ranks that is gone."""
        information = []
        for before, after in zip(np.sort(initial, axis=0).T, updated.T, strict=True):
            variance = np.searchsorted(before, before).var()
            information.append(1 - np.searchsorted(before, after).var() / variance if variance else 0.0)
        return cls(np.clip(information, 0, 1))

    @classmethod
    def of_guesses(cls, parameters: Floats, guesses: Floats) -> "Resolution":
        """From members' `parameters`, and their ranks as inferred from their series; both (member, parameter)."""
        truth = ranks(parameters)
        blind = np.full((parameters.shape[1], 2), np.nan)
        for column, values in enumerate(parameters.T):
            stretch = blind_stretch(truth[:, column], guesses[:, column])
            if stretch:
                blind[column] = np.quantile(values, stretch)
        return cls(np.clip(explained(truth, guesses), 0, 1), blind)

    @classmethod
    def of_points(cls, points: Floats, parameters: Floats) -> "Resolution":
        """From members' outputs, shape (member, direction), in units in which a distance of 1 is just resolved."""
        return cls.of_guesses(parameters, guessed(points, ranks(parameters)))


def guessed(points: Floats, truth: Floats, members: Ints | None = None) -> Floats:
    """The rows of `truth` of all members, or of these, each predicted from the others' by Nadaraya-Watson regression.

    The kernel is a unit Gaussian on `points`, shape (member, direction). `truth` is (member, parameter).
    """
    if members is None:
        members = np.arange(len(points))
    if points.shape[1] == 0 or len(points) < 2:
        return np.tile(truth.mean(axis=0), (len(members), 1))
    points = points - points.mean(axis=0)
    guesses = np.empty((len(members), truth.shape[1]))
    for rows in tiles(len(members), len(points)):
        distances = squared_distances(points[members[rows]], points)
        distances[np.arange(len(distances)), members[rows]] = np.inf
        distances -= distances.min(axis=1, keepdims=True)
        weights = np.exp(np.maximum(-0.5 * distances, LEAST_EXPONENT))
        guesses[rows] = weights @ truth / weights.sum(axis=1, keepdims=True)
    return guesses


def explained(truth: Floats, guesses: Floats) -> Floats:
    """For each column of (member, parameter), the share of its variance that the guesses explain."""
    return 1.0 - ((truth - guesses) ** 2).mean(axis=0) / np.maximum(truth.var(axis=0), LEAST_VARIANCE)


def blind_stretch(rank: Floats, guess: Floats) -> tuple[float, float] | None:
    """The longest run of a parameter's ranks, a fifth or more, over which the guesses hardly follow them."""
    flat = [_is_flat(rank, guess, start / STRETCHES, (start + 2) / STRETCHES) for start in range(STRETCHES - 1)]
    breaks = [-1, *np.flatnonzero(np.logical_not(flat)), len(flat)]
    before, after = max(pairwise(breaks), key=lambda pair: pair[1] - pair[0])
    if after - before == 1:
        return None
    return (before + 1) / STRETCHES, (after + 1) / STRETCHES


def _is_flat(rank: Floats, guess: Floats, low: float, high: float) -> bool:
    inside = (low <= rank) & (rank <= high)
    if inside.sum() < FEWEST_FOR_SLOPE:
        return False
    centred = rank[inside] - rank[inside].mean()
    return centred @ guess[inside] / max(centred @ centred, LEAST_VARIANCE) < FLAT
