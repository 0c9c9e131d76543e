"""Set a prior's scales by cross-validation, and the error level from a close fit."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from hpcluq.numerics.arrays import Floats, Ints
from hpcluq.transfer.maths.pairs import Pairs
from hpcluq.transfer.maths.posterior import Posterior
from hpcluq.transfer.maths.priors import Independent, Scales

FACTORS = {"roughness": 1.6, "speed": 1.8, "length": 1.5, "width": 1.5}  # The search's steps.
WORTHWHILE = 0.99  # A step must cut the held-out error to this share, or it is taken for chance.
ITERATIONS = 60  # A rough fit is enough to compare scales.
SMOOTH_FOLDS = 3
SCATTERED_FOLDS = 4

# The error level of a close fit. The square root of a cell's share falls with that of the number of cells.
CLOSE_ERROR = 0.02
CLOSE_SHARE = 0.226  # of the square root of an even share; it gives CLOSE_ERROR at 128 cells
CORRELATION_ALLOWANCE = 3


def excess_error(prior: Independent, pairs: Pairs) -> float:
    """The error beyond counting noise: three times what a close fit leaves unexplained.

    Histograms of a flow are not a Markov chain, and their errors are correlated. The factor allows for that.
    """
    counting = float(np.mean(pairs.counting_variance))
    close = min(CLOSE_ERROR, CLOSE_SHARE / np.sqrt(prior.support.states))
    pilot = Posterior(prior, pairs, np.sqrt(max(close**2 - counting, 0.0)))
    residual = pilot.misfit(pilot.matrix(pilot.mode(ITERATIONS))) * pilot.error_level
    unexplained = np.mean(residual[pairs.y > 0] ** 2) - counting
    return CORRELATION_ALLOWANCE * float(np.sqrt(max(unexplained, 0.0)))


def cross_validation_folds(pairs: int, smooth: bool) -> list[Ints]:
    """For a smooth prior, runs of consecutive pairs: scattered ones would reward a fit to each release's own quirks.

    Independent rows can't say anything of the places that such a run visits, so for them the pairs are scattered.
    """
    if pairs < 2:
        return []
    indices = np.arange(pairs)
    if smooth:
        return np.array_split(indices, min(SMOOTH_FOLDS, pairs))
    return [indices[first::SCATTERED_FOLDS] for first in range(min(SCATTERED_FOLDS, pairs))]


def held_out_error(posterior: Posterior, fold: Ints) -> Floats:
    """Of each pair in the fold, forecast by the mode for the other pairs."""
    trained = replace(posterior, pairs=posterior.pairs.without(fold))
    entries = trained.matrix(trained.mode(ITERATIONS))
    return posterior.pairs.take(fold).forecast_error(posterior.prior.support, entries)


def search(start: Scales, free: Sequence[str], score: Callable[[list[Scales]], Floats], rounds: int) -> Scales:
    """Compass search for the least score. `score` rates several trials at once, so that they can run side by side.

    A round tries each free scale up and down. Then it takes the best step, or all the good ones together.
    """
    score = _remembering(score)
    best = start
    for _ in range(rounds):
        steps = [{name: best[name] * FACTORS[name] ** sign} for name in free for sign in (-1, 1)]
        best_score, *step_scores = score([best, *(best | step for step in steps)])
        worst_first = np.argsort(step_scores)[::-1]
        good_steps = [steps[index] for index in worst_first if step_scores[index] < WORTHWHILE * best_score]
        if not good_steps:
            break
        together = best.copy()
        for step in good_steps:  # If both ways help, the better comes last and counts.
            together |= step
        options = [best | good_steps[-1], together]
        best = options[score(options).argmin()]
    return best


def _remembering(score: Callable[[list[Scales]], Floats]) -> Callable[[list[Scales]], Floats]:
    """A score costs several fits, and a step back returns to a trial that has one, but for rounding."""
    known: dict[tuple[str, ...], float] = {}

    def remembered(trials: list[Scales]) -> Floats:
        keys = [tuple(f"{value:.6g}" for value in trial.values()) for trial in trials]
        new = {key: trial for key, trial in zip(keys, trials, strict=True) if key not in known}
        known.update(zip(new, score(list(new.values())), strict=True))
        return np.array([known[key] for key in keys])

    return remembered
