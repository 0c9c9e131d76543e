"""Set a prior's scales, and the error level, from the movie itself."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from hpcluq.numerics.arrays import Floats, Ints
from hpcluq.transfer.maths.posterior import Posterior
from hpcluq.transfer.maths.priors import Drift, Grid, Independent
from hpcluq.transfer.maths.transition import Pairs, Support

FACTORS = {"roughness": 1.6, "speed": 1.8, "length": 1.5, "width": 1.5}  # The search's steps.
WORTHWHILE = 0.99  # A step must cut the held-out error to this share, or it is taken for chance.
ITERATIONS = 60


def first_drift(support: Support, grid: Grid) -> Drift:
    """Where the search starts: scales in proportion to the domain, and to the longest move allowed."""
    side, reach = np.sqrt(support.states), np.hypot(*grid.offsets(support.sources, support.targets)).max()
    return Drift(
        support, 1.0, grid, 0.35 * float(min(reach, side)), 0.21 * float(side), float(np.hypot(0.5, side / 35))
    )


def scales_of(prior: Independent) -> dict[str, float]:
    return {name: getattr(prior, name) for name in FACTORS if hasattr(prior, name)}


def excess_error(prior: Independent, pairs: Pairs) -> float:
    """The error beyond counting noise: three times what a close fit leaves unexplained.

    Histograms of a flow are not a Markov chain, and their errors are correlated. The factor allows for that.
    """
    counting = float(np.mean(0.25 / pairs.particles))
    close = min(0.02, 0.226 / np.sqrt(prior.support.states))
    pilot = Posterior(prior, pairs, np.sqrt(max(close**2 - counting, 0.0)))
    residual = pilot.misfit(pilot.matrix(pilot.mode(ITERATIONS))) * np.sqrt(0.25 / pairs.particles + pilot.excess**2)
    return 3 * float(np.sqrt(max(np.mean(residual[pairs.y > 0] ** 2) - counting, 0.0)))


def folds(pairs: int, smooth: bool) -> list[Ints]:
    """For a smooth prior, runs of consecutive pairs: scattered ones would reward a fit to each release's own quirks.

    Independent rows can't say anything of the places that such a run visits, so for them the pairs are scattered.
    """
    if pairs < 2:
        return []
    every = np.arange(pairs)
    return np.array_split(every, min(3, pairs)) if smooth else [every[first::4] for first in range(min(4, pairs))]


def held_out_error(prior: Independent, pairs: Pairs, excess: float, fold: Ints) -> Floats:
    """Of each pair in the fold, forecast by the mode for the other pairs."""
    posterior = Posterior(prior, pairs.without(fold), excess)
    return pairs.take(fold).forecast_error(prior.support, posterior.matrix(posterior.mode(ITERATIONS)))


def search(
    start: dict[str, float], free: Sequence[str], score: Callable[[list[dict[str, float]]], Floats], rounds: int
) -> dict[str, float]:
    """Try each free scale up and down, and take every step that helps. `score` rates several settings at once."""
    known: dict[str, float] = {}

    def scores(settings: list[dict[str, float]]) -> Floats:
        keys = [str([f"{value:.6g}" for value in one.values()]) for one in settings]
        new = {key: one for key, one in zip(keys, settings, strict=True) if key not in known}
        known.update(zip(new, score(list(new.values())), strict=True))
        return np.array([known[key] for key in keys])

    best = start
    for _ in range(rounds if free else 0):
        steps = [{name: best[name] * FACTORS[name] ** sign} for name in free for sign in (-1, 1)]
        here, *there = scores([best, *(best | step for step in steps)])
        good = [steps[index] for index in np.argsort(there)[::-1] if there[index] < WORTHWHILE * here]
        if not good:
            break
        options = [best | good[-1], best | {name: value for step in good for name, value in step.items()}]
        best = options[scores(options).argmin()]
    return best


def with_scales(prior: Independent, scales: dict[str, float]) -> Independent:
    return replace(prior, **scales)  # type: ignore[arg-type]
