"""The four kinds of error. Each turns a value and its prediction into a residual that is normal, or nearly so."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betaln, xlogy

from hpcluq.numerics.arrays import Floats

LEAST_MEAN_COUNT = 1e-9  # A solver's rounding may take a mean count to zero, or below.
RARE_COUNT = 0.1


@dataclass(frozen=True)
class Errors:
    """Normal errors, value = prediction + noise. The other kinds derive from this one.

    Predictions have shape (..., value). `dispersion` matters only to counts.
    """

    name = "normal"
    relative = False  # Whether the residuals have no unit.
    positive = False  # Whether a prediction must not be negative.
    additive = True  # Whether a residual is `stabilised(value) - stabilised(prediction)`.

    def stabilised(self, values: Floats) -> Floats:
        """On a scale where the noise is about the same at every level."""
        return values

    def restored(self, stabilised: Floats) -> Floats:
        """The inverse of `stabilised`, for errors that are additive."""
        return stabilised

    def residuals(self, values: Floats, predicted: Floats, dispersion: Floats | float) -> Floats:
        return self.stabilised(values) - self.stabilised(predicted)

    def log_factors(self, residuals: Floats, predicted: Floats, dispersion: Floats | float) -> Floats | None:
        """What each value adds to the residuals' log density to give its own. None if the prediction has no say."""
        return None

    def log_constant(self, values: Floats, dispersion: float) -> float:
        """What all the values add beside that, if it depends on the dispersion."""
        return 0.0

    def slopes(self, values: Floats, dispersion: Floats | float) -> Floats:
        """How fast a residual falls as its prediction rises, where they agree."""
        return np.ones_like(values)


class Lognormal(Errors):
    """log(value) = log(prediction) + noise."""

    name = "lognormal"
    relative = True
    positive = True

    def stabilised(self, values: Floats) -> Floats:
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.log(values)

    def restored(self, stabilised: Floats) -> Floats:
        return np.exp(stabilised)

    def slopes(self, values: Floats, dispersion: Floats | float) -> Floats:
        return 1 / values


class Proportional(Errors):
    """value = prediction · (1 + noise)."""

    name = "proportional"
    relative = True
    additive = False

    def stabilised(self, values: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(np.abs(values))

    def residuals(self, values: Floats, predicted: Floats, dispersion: Floats | float) -> Floats:
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            return values / predicted - 1

    def log_factors(self, residuals: Floats, predicted: Floats, dispersion: Floats | float) -> Floats:
        return -self.stabilised(predicted)

    def slopes(self, values: Floats, dispersion: Floats | float) -> Floats:
        return 1 / values


class Counts(Errors):
    """Negative binomial, with variance mean + (dispersion · mean)². As the dispersion goes to zero, that is Poisson.

    The residuals are deviance residuals, moved to have a mean of zero, as an offset would otherwise always seem to
    help. Without a discrepancy the likelihood is exact. With one, it is close to a Gaussian copula's.
    """

    name = "counts"
    relative = True
    positive = True
    additive = False

    def stabilised(self, values: Floats) -> Floats:
        """Anscombe's transform."""
        return 2 * np.sqrt(np.maximum(values, 0) + 3 / 8)

    def residuals(self, values: Floats, predicted: Floats, dispersion: Floats | float) -> Floats:
        size = 1 / np.square(dispersion)
        mean = np.maximum(predicted, LEAST_MEAN_COUNT)
        excess = values - mean
        with np.errstate(divide="ignore", invalid="ignore"):
            half_deviance = xlogy(values, values) - values * np.log(mean)
            half_deviance -= (values + size) * np.log1p(excess / (mean + size))
        return np.copysign(np.sqrt(2 * np.maximum(half_deviance, 0)), excess) + _shortfall(mean, dispersion)

    def log_factors(self, residuals: Floats, predicted: Floats, dispersion: Floats | float) -> Floats:
        shortfall = _shortfall(np.maximum(predicted, LEAST_MEAN_COUNT), dispersion)
        return shortfall * (residuals - shortfall / 2)

    def log_constant(self, values: Floats, dispersion: float) -> float:
        """The log probability of the counts, were each its own mean."""
        size = 1 / dispersion**2
        log_ways = -betaln(size, values + 1) - np.log(values + size)
        return float((log_ways - size * np.log1p(values / size) + xlogy(values, values / (values + size))).sum())

    def slopes(self, values: Floats, dispersion: Floats | float) -> Floats:
        return 1 / np.sqrt(values + 0.5 + np.square(dispersion * values))


def _shortfall(mean: Floats, dispersion: Floats | float) -> Floats:
    """How far a deviance residual's mean is below zero: a sixth of the skewness, fading where most counts are zero."""
    excess = np.square(dispersion) * mean
    return (1 + 2 * excess) / 6 * np.sqrt(mean / (1 + excess)) / (mean + RARE_COUNT)


ERRORS = {kind.name: kind for kind in (Errors(), Lognormal(), Proportional(), Counts())}
