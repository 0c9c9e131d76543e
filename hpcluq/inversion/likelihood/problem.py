"""What is to be inferred: the observations, the initial distribution, and what the study says of the errors."""

from dataclasses import dataclass, replace

import numpy as np

from hpcluq.inversion.likelihood.maths.discrepancy import POISSON, NoiseModel
from hpcluq.inversion.likelihood.maths.errors import Counts, Errors
from hpcluq.inversion.likelihood.maths.noise import Noise, Whitener
from hpcluq.inversion.likelihood.maths.observations import Interpolation, Observations
from hpcluq.inversion.likelihood.maths.scores import NormalScores
from hpcluq.models.predictor import ErrorModes, Predictor
from hpcluq.numerics.arrays import Floats, Mask

BATCH_VALUES = 2**21  # Outputs, or predicted values, that are held at once.
AMPLE_VALUES = 200  # for each channel. They give its noise to 5%.


@dataclass(frozen=True)
class Problem:
    """It is small enough to send to a worker: a large population is stood for by a sample of its series."""

    observations: Observations
    initial: NormalScores
    errors: Errors
    stated_noise: Floats  # (channel,); zero where it is to be inferred
    discrepancy: bool
    shared: Mask  # (parameter,)
    keep: bool = False  # Whether a population keeps the series that the model can't fit.

    @property
    def is_record(self) -> bool:
        """Whether one set of parameters explains all the observations."""
        return self.observations.series_count == 1 or bool(self.shared.all())

    def with_observations(self, observations: Observations) -> "Problem":
        return replace(self, observations=observations)

    def batch_size(self, predictor: Predictor) -> int:
        """How many points' outputs to hold at once. Channels that have no names are not listed."""
        channels = max(len(predictor.channels), self.observations.outputs.max() + 1)
        return max(1, BATCH_VALUES // (len(predictor.times) * int(channels)))

    def interpolation(self, times: Floats) -> Interpolation:
        return Interpolation.to(self.observations, times, self.errors.positive)

    def noise_model(self, fine: bool = False) -> NoiseModel:
        """A population with many more values than parameters shows its noise better than any statement could."""
        stated = self.stated_noise
        spare = np.maximum(self.observations.counts - len(self.initial), 0).sum()
        if self.discrepancy and not self.is_record and spare >= AMPLE_VALUES * len(stated):
            stated = np.where(np.bincount(self.observations.channel, minlength=len(stated)) < AMPLE_VALUES, stated, 0.0)
        return NoiseModel.of(self.observations, self.errors, stated, self.discrepancy, fine)

    def without_discrepancy(self) -> "Problem":
        """With white noise of whatever size the residuals have, which is quick to judge and never far off."""
        return replace(self, discrepancy=False, stated_noise=np.zeros_like(self.stated_noise))

    def as_residuals(self, deviations: Floats, times: Floats, relative: bool, dispersion: Floats) -> Floats:
        """Small changes of the outputs (change, time, channel), as changes of the residuals (change, value)."""
        observations = self.observations
        changes = Interpolation.to(observations, times).of_each(deviations)
        if relative:
            changes = changes * observations.value
        return changes * self.errors.slopes(observations.value, dispersion[observations.channel])

    def allowing_for(self, predictor: Predictor) -> "Problem":
        """With the white part of the predictor's error added to the noise, where that is stated."""
        error = predictor.error
        if error is None or isinstance(self.errors, Counts):
            return self
        dispersion = np.full(len(self.stated_noise), POISSON)
        (leftover,) = self.as_residuals(
            np.sqrt(error.leftover_variance)[None], predictor.times, error.relative, dispersion
        )
        sizes = [np.sqrt(np.mean(leftover[values] ** 2)) for values in self.observations.channel_slices]
        return replace(self, stated_noise=np.where(self.stated_noise > 0, np.hypot(self.stated_noise, sizes), 0.0))

    def whitened(self, noise: Noise, deviations: Floats, times: Floats, relative: bool = False) -> Floats:
        """Small changes of the outputs (change, time, channel), in standard deviations of the noise (change, value).

        In a population, each series' values show the change as that series would see it.
        """
        changes = self.as_residuals(deviations, times, relative, noise.dispersion)
        whitener = Whitener(self.observations, noise)
        if self.is_record:
            return whitener.with_unknown_offsets(changes)
        return whitener(changes)


def changed(predicted: Floats, changes: Floats, error: ErrorModes) -> Floats:
    """Predictions with these amounts of their predictor's error put right."""
    if error.relative:
        return predicted * np.exp(np.minimum(changes, 50))
    return predicted + changes
