"""How far an emulator can be trusted where the answer lies.

Errors and misfits are RMS values over a series, with each channel in units of the predicted members' spread.
"""

from dataclasses import dataclass

import numpy as np

from hpcluq.emulator.maths.emulation import Emulator
from hpcluq.inversion.rounds.maths.misfit import Misfit
from hpcluq.numerics.arrays import Floats
from hpcluq.numerics.pairwise import tiles

# The emulator is lost at a point if the error that more runs could remove is over a limit. The limit is this share of
# the best run's misfit, within these bounds. It is lost too if its whole error is about the members' spread.
LOST_MISFIT_SHARE = 0.7
LOST_LIMITS = (0.05, 0.3)
HOPELESS_ERROR = 0.85

OPTIMISM = 2.0  # A point's misfit could be less than the emulator says by this many of its errors.
FAR_BETTER = 0.5  # of the answer's misfit


@dataclass(frozen=True)
class Survey:
    """What an emulator says at some points. Each field has shape (point,)."""

    misfit: Floats
    error: Floats
    removable_error: Floats  # without the nugget, which no run removes

    @property
    def least_misfit(self) -> Floats:
        return self.misfit - OPTIMISM * self.removable_error


def survey(emulator: Emulator, misfit: Misfit, parameters: Floats) -> Survey:
    misfits = np.empty(len(parameters))
    sizes = np.empty(len(parameters))
    for rows in tiles(len(parameters), len(emulator.mean) // 16):
        outputs, sizes[rows] = emulator.predict(parameters[rows])
        misfits[rows] = misfit(outputs.reshape(len(outputs), *misfit.observed.shape[1:]))
    removable = np.sqrt(np.maximum(sizes**2 - emulator.nugget, 0.0))
    return Survey(misfits, emulator.error_level * sizes, emulator.error_level * removable)


def movement(before: Floats, after: Floats) -> float:
    """How much two sets of draws, shape (draw, parameter), differ in the parameter where they differ most.

    It is the shift of the mean in the wider one's standard deviations, or the log of the ratio of those.
    """
    return moved(before.mean(axis=0), before.std(axis=0), after.mean(axis=0), after.std(axis=0))


def moved(mean_before: Floats, std_before: Floats, mean_after: Floats, std_after: Floats) -> float:
    """`movement`, from the draws' moments."""
    least = 1e-12 * np.abs(mean_after) + np.finfo(float).tiny  # A whole number may have no spread.
    std_before = np.maximum(std_before, least)
    std_after = np.maximum(std_after, least)
    shifts = np.abs(mean_after - mean_before) / np.maximum(std_before, std_after)
    return float(max(shifts.max(), np.abs(np.log(std_after) - np.log(std_before)).max()))


def lost_influence(draws: Floats, at_draws: Survey, best_misfit: float) -> tuple[float, float]:
    """The share of the draws at which the emulator is lost, and the `movement` of the answer without them."""
    limit = np.clip(LOST_MISFIT_SHARE * best_misfit, *LOST_LIMITS)
    lost = (at_draws.removable_error > limit) | (at_draws.error > HOPELESS_ERROR)
    if lost.mean() > 0.5:
        return float(lost.mean()), np.inf
    return float(lost.mean()), movement(draws, draws[~lost])


def unexplored_share(at_draws: Survey, at_initial: Survey) -> float:
    """How much of the initial distribution might fit one record far better than the answer does.

    This is the space that history matching has not ruled out. While it is large, the answer may be a lesser mode.
    """
    return float(np.mean(at_initial.least_misfit < FAR_BETTER * np.median(at_draws.misfit)))


def answer_variation(emulator: Emulator, draws: Floats) -> float:
    """How much the outputs differ between the answer's draws. An error far below this can't move the answer."""
    scores, _ = emulator.scores(draws)
    return float(np.sqrt(scores.var(axis=0).sum() / np.isfinite(emulator.mean).sum()))


def unseen_errors(emulator: Emulator, parameters: Floats, series: Floats, scale: Floats) -> tuple[Floats, Floats]:
    """For runs that it has not learned from: its error at each, and the error that it stated. Both have shape (run,).

    `series` has shape (run, time, channel), and `scale` has shape (channel,).
    """
    outputs, sizes = emulator.predict(parameters)
    differences = np.ma.masked_invalid((outputs.reshape(series.shape) - series) / scale)
    errors = np.sqrt((differences**2).mean(axis=(1, 2)).filled(np.nan))
    leftover = (emulator.leftover_variance.reshape(series.shape[1:]) / scale**2).sum() / np.isfinite(
        emulator.mean
    ).sum()
    return errors, np.sqrt((emulator.error_level * sizes) ** 2 + leftover)
