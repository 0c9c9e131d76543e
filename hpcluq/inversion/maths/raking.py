"""Weights that make members, however they were drawn, stand for independent parameters with stated distributions.

Everything here is in levels, shape (member, parameter): each value's probability under its stated distribution. The
members should then fill the unit cube evenly. Where a margin or a pair of margins plainly does not, the weights come
from raking, or iterative proportional fitting (Deming and Stephan, 1940).
"""

from dataclasses import dataclass

import numpy as np

from hpcluq.numerics.arrays import Floats, Ints, at_most, ranks

FALSE_ALARMS = 0.01  # How often members that were drawn as stated may be reweighted, by each of the two tests.
TESTED_FOR_DEPENDENCE = 20_000  # members
MEMBERS_PER_CELL = 10  # With fewer, the weights would follow chance.
MOST_BINS = 100  # along one parameter
MOST_PAIR_BINS = 12  # along each of a dependent pair
MOST_SWEEPS = 200
SETTLED = 1e-3  # The probability that may still be misplaced on any margin.


@dataclass(frozen=True)
class Margin:
    """A partition of the unit cube along one or two parameters."""

    columns: tuple[int, ...]
    cell: Ints  # (member,)
    probability: Floats  # (cell,), as stated

    def misplaced(self, shares: Floats) -> float:
        """The stated probability that members with these shares lack."""
        held = np.bincount(self.cell, shares, minlength=len(self.probability))
        return float(np.maximum(self.probability - held, 0).sum())


def uneven_columns(levels: Floats) -> list[int]:
    """The parameters that fail a Kolmogorov-Smirnov test, by the Dvoretzky-Kiefer-Wolfowitz bound."""
    members, parameters = levels.shape
    even = (np.arange(members) + 0.5) / members
    distances = np.abs(np.sort(levels, axis=0) - even[:, None]).max(axis=0)
    return np.flatnonzero(distances > np.sqrt(np.log(2 * parameters / FALSE_ALARMS) / (2 * members))).tolist()


def dependent_pairs(levels: Floats) -> list[tuple[int, int]]:
    """The pairs of parameters whose ranks, or their squares about the middle, are correlated beyond chance."""
    centred = ranks(levels[at_most(np.arange(len(levels)), TESTED_FOR_DEPENDENCE)]) - 0.5
    members, parameters = centred.shape
    features = np.hstack([centred, centred**2 - (centred**2).mean(axis=0)])
    features /= np.maximum(np.linalg.norm(features, axis=0), 1e-9)
    correlation = np.abs(features.T @ features).reshape(2, parameters, 2, parameters).max(axis=(0, 2))
    tests = 2 * parameters**2
    chance = np.sqrt(2 * np.log(tests / FALSE_ALARMS) / members)
    return [(int(first), int(second)) for first, second in np.argwhere(np.triu(correlation > chance, 1))]


def widest_hole(levels: Floats) -> tuple[float, float]:
    """For one parameter: the stretch of levels that reaches furthest from any member, beyond their usual spacing.

    It is empty if there is none, as on a coarse but regular grid.
    """
    distinct = np.unique(levels)
    ends = np.concatenate([[0], distinct, [1]])
    reach = np.diff(ends)
    reach[1:-1] /= 2  # An inner hole has members on both sides.
    widest = int(reach.argmax())
    if len(distinct) > 1 and reach[widest] <= 1.01 * np.median(np.diff(distinct)):
        return 0.0, 0.0
    return float(ends[widest]), float(ends[widest + 1])


def _bins(levels: Floats, count: int) -> tuple[Ints, Floats]:
    """Each member's bin, and each bin's width. Bins hold about equally many members, and end midway between two."""
    distinct, repeats = np.unique(levels, return_counts=True)
    last_in_bin = np.unique(np.searchsorted(np.cumsum(repeats), np.arange(1, count) * len(levels) / count))
    last_in_bin = last_in_bin[last_in_bin < len(distinct) - 1]
    edges = (distinct[last_in_bin] + distinct[last_in_bin + 1]) / 2
    return np.searchsorted(edges, levels), np.diff(edges, prepend=0, append=1)


def single_margin(levels: Floats, column: int) -> Margin:
    count = int(np.clip(len(levels) // MEMBERS_PER_CELL, 2, MOST_BINS))
    return Margin((column,), *_bins(levels[:, column], count))


def pair_margin(levels: Floats, pair: tuple[int, int]) -> Margin:
    count = int(np.clip(np.sqrt(len(levels) / MEMBERS_PER_CELL), 2, MOST_PAIR_BINS))
    first_bins, first_widths = _bins(levels[:, pair[0]], count)
    second_bins, second_widths = _bins(levels[:, pair[1]], count)
    return Margin(pair, first_bins * len(second_widths) + second_bins, np.outer(first_widths, second_widths).ravel())


def rake(margins: list[Margin]) -> Floats:
    """The members' shares, summing to 1, that come nearest to even while they match these margins, if any can."""
    members = len(margins[0].cell)
    shares = np.full(members, 1 / members)
    for _ in range(MOST_SWEEPS):
        before = shares
        for margin in margins:
            held = np.bincount(margin.cell, shares)
            shares = shares * margin.probability[margin.cell] / np.maximum(held[margin.cell], np.finfo(float).tiny)
        shares /= shares.sum()
        if np.abs(shares - before).sum() < SETTLED:
            break
    return shares
