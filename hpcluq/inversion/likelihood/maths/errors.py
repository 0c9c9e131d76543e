"""The four kinds of error. Each turns a value and its prediction into a residual that is normal, or nearly so."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betaln, xlogy

from hpcluq.numerics.arrays import Floats

LEAST_MEAN_COUNT = 1e-9  # A solver's rounding may take a mean count to zero, or below.
ZERO_STAND_IN = 0.25  # A count of zero has no natural parameter, so it is adjusted as this would be.
NEAR_MEAN = 0.01  # For a smaller residual, the adjustment would be lost in rounding, so its limit is used.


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

    def compare(self, values: Floats, predicted: Floats, dispersion: Floats | float) -> tuple[Floats, Floats | None]:
        """The residuals, and what each value adds to their log density to give its own: the log of a Jacobian.

        That is None if the prediction has no say in it.
        """
        return self.residuals(values, predicted, dispersion), None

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

    def compare(self, values: Floats, predicted: Floats, dispersion: Floats | float) -> tuple[Floats, Floats]:
        return self.residuals(values, predicted, dispersion), -self.stabilised(predicted)

    def slopes(self, values: Floats, dispersion: Floats | float) -> Floats:
        return 1 / values


class Counts(Errors):
    """Negative binomial, with variance mean + (dispersion · mean)². As the dispersion goes to zero, that is Poisson.

    The residuals are Barndorff-Nielsen's r*: deviance residuals, adjusted so that they are all but normal. Without a
    discrepancy the likelihood is exact. With one, the adjustment is the Jacobian that keeps it a probability, even far
    from the counts; plain deviance residuals would let a discrepancy explain any record.
    """

    name = "counts"
    relative = True
    positive = True
    additive = False

    def stabilised(self, values: Floats) -> Floats:
        """Anscombe's transform."""
        return 2 * np.sqrt(np.maximum(values, 0) + 3 / 8)

    def residuals(self, values: Floats, predicted: Floats, dispersion: Floats | float) -> Floats:
        return self.compare(values, predicted, dispersion)[0]

    def compare(self, values: Floats, predicted: Floats, dispersion: Floats | float) -> tuple[Floats, Floats]:
        size = 1 / np.square(dispersion)
        mean = np.maximum(predicted, LEAST_MEAN_COUNT)
        with np.errstate(all="ignore"):
            counts = np.maximum(values, ZERO_STAND_IN)
            deviance, natural_gap = _deviance(counts, mean, size)
            wald = natural_gap * np.sqrt(counts + counts**2 / size)
            at_the_mean = (1 + 2 * counts / size) / (6 * np.sqrt(counts + counts**2 / size))  # A sixth of the skewness.
            adjustment = np.where(np.abs(deviance) < NEAR_MEAN, at_the_mean, np.log(wald / deviance) / deviance)
            if not values.all():
                deviance = np.where(values == 0, -np.sqrt(2 * size * np.log1p(mean / size)), deviance)
        return deviance + adjustment, adjustment * (deviance + adjustment / 2)

    def log_constant(self, values: Floats, dispersion: float) -> float:
        """The log probability of the counts, were each its own mean."""
        size = 1 / dispersion**2
        log_ways = -betaln(size, values + 1) - np.log(values + size)
        return float((log_ways - size * np.log1p(values / size) + xlogy(values, values / (values + size))).sum())

    def slopes(self, values: Floats, dispersion: Floats | float) -> Floats:
        return 1 / np.sqrt(values + 0.5 + np.square(dispersion * values))


def _deviance(counts: Floats, mean: Floats, size: Floats | float) -> tuple[Floats, Floats]:
    """The signed deviance residual of counts above zero, and their natural parameter less that of the mean."""
    excess = counts - mean
    log_ratio = np.log(counts / mean)
    log_shifted_ratio = np.log1p(excess / (mean + size))
    half_deviance = counts * log_ratio - (counts + size) * log_shifted_ratio
    return np.copysign(np.sqrt(2 * np.maximum(half_deviance, 0)), excess), log_ratio - log_shifted_ratio


ERRORS = {kind.name: kind for kind in (Errors(), Lognormal(), Proportional(), Counts())}
