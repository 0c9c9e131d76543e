"""Cross-validation: forecast each pair of frames from a fit to the others."""

from dataclasses import replace

import numpy as np

from hpcluq.numerics.arrays import Floats, Ints
from hpcluq.transfer.maths.forecasts import forecast
from hpcluq.transfer.maths.posterior import Posterior

ITERATIONS = 60  # A rough fit is enough to compare forecasts.
SMOOTH_FOLDS = 3
SCATTERED_FOLDS = 4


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
    motion = posterior.prior.motion(trained.mode(trained.rough_mode(), ITERATIONS))
    held_out = posterior.pairs.take(fold)
    return held_out.error(forecast(posterior.prior, motion, held_out.x, held_out.shift))
