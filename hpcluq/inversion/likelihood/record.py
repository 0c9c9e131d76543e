"""One record, or series that share all their parameters: the Bayesian posterior."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hpcluq.emulator.maths.emulation import Emulator
from hpcluq.emulator.predictor import EmulatedSeries
from hpcluq.inversion.likelihood.maths import tempering
from hpcluq.inversion.likelihood.maths.discrepancy import NoiseModel
from hpcluq.inversion.likelihood.maths.modes import Amplitudes
from hpcluq.inversion.likelihood.maths.noise import Noise, Whitener
from hpcluq.inversion.likelihood.maths.observations import Interpolation
from hpcluq.inversion.likelihood.maths.tempering import Effort, Map
from hpcluq.inversion.likelihood.problem import BATCH_VALUES, Problem, changed
from hpcluq.models.predictor import Predictor
from hpcluq.numerics.arrays import Floats, blocks
from hpcluq.numerics.designs import stream

LONG_RECORD = 30_000  # With more `NoiseModel.work` than this, a pilot run to narrow the grid saves more than it costs.
SHORT_RECORD = 200  # values
PILOT_POINTS = 16  # The pilot's draws that the noise is judged at.
NOISE_PASSES = 4  # Of Gibbs sampling between the noise and the predictor's error.
DRAWS = 8192  # A mean is then right to about 1.5% of a standard deviation.
ROUGH = Effort(particles=512, draws=1024)


@dataclass(frozen=True)
class _Linear:
    emulator: Emulator
    rows: Floats  # (1 + component, value): its mean and its axes, at the observed values


@dataclass(frozen=True)
class RecordLikelihood:
    """The log likelihood as a function of normal scores, with the noise and the predictor's error integrated out.

    The amplitudes of that error are weighed under one `typical` noise. That is exact where the noise is known.
    """

    problem: Problem
    predictor: Predictor
    noise_model: NoiseModel
    typical: Noise | None = None  # Until it is set, the predictor's error is ignored.

    def __call__(self, scores: Floats) -> Floats:
        parts = []
        for rows in blocks(len(scores), self._batch):
            predicted, log_penalty = self._corrected(scores[rows], None)
            parts.append(self.noise_model.log_likelihood(predicted) + log_penalty)
        return np.nan_to_num(np.concatenate(parts), nan=-np.inf, neginf=-np.inf)

    def draw_noise(self, scores: Floats, rng: np.random.Generator) -> Noise:
        """One draw at each point."""
        parts = [
            self.noise_model.draw(self._corrected(scores[rows], rng)[0], rng).as_array()
            for rows in blocks(len(scores), self._batch)
        ]
        return Noise(*np.concatenate(parts, axis=1))

    def with_typical_noise(self, scores: Floats, rng: np.random.Generator) -> "RecordLikelihood":
        """As it is at these points, if the predictor has an error."""
        likelihood = self
        if self.predictor.error is not None:
            for _ in range(NOISE_PASSES):
                likelihood = replace(likelihood, typical=likelihood.draw_noise(scores, rng).typical())
        return likelihood

    def narrowed(self, scores: Floats, rng: np.random.Generator) -> "RecordLikelihood":
        """Without the parts of the noise's grid that these points rule out."""
        predicted, _ = self._corrected(scores[: self._batch], rng)
        return replace(self, noise_model=self.noise_model.narrowed(predicted))

    def predict(self, scores: Floats) -> tuple[Floats, Floats]:
        """The predicted values (point, value), and the variance of the error's modes (point, mode)."""
        observations = self.problem.observations
        parameters = self.problem.initial.parameters(scores)
        if not observations.covariates.size:
            prediction = self.predictor.predict(parameters)
            return self._interpolation.side_by_side(prediction.series), prediction.mode_variance

        predicted = np.empty((len(scores), len(observations)))
        for covariates, values in zip(observations.covariates, observations.values_by_series(), strict=True):
            prediction = self.predictor.predict(parameters, np.tile(covariates, (len(scores), 1)))
            predicted[:, values] = self._interpolation.of_values(values).of_each(prediction.series)
        return predicted, prediction.mode_variance

    def _corrected(self, scores: Floats, rng: np.random.Generator | None) -> tuple[Floats, Floats | float]:
        """The predictions with their likeliest error put right, or a draw of it, and what that costs."""
        if self._linear is not None:
            return self._corrected_linearly(self._linear, scores, rng)
        predicted, variance = self.predict(scores)
        error = self.predictor.error
        if error is None or self.typical is None:
            return predicted, 0.0
        observations = self.problem.observations
        dispersion = self.typical.dispersion[observations.channel]
        residuals = self.problem.errors.residuals(observations.value, predicted, dispersion)
        with np.errstate(all="ignore"):
            projections = self._whitener.with_unknown_offsets(residuals) @ self._whitened_modes.T
            amplitudes, log_penalty = self._amplitudes(projections, variance, rng)
            return changed(predicted, amplitudes @ self._modes, error), log_penalty

    def _corrected_linearly(
        self, linear: _Linear, scores: Floats, rng: np.random.Generator | None
    ) -> tuple[Floats, Floats | float]:
        """The same, among an emulator's few components. Only the result is expanded to all the values."""
        emulator = linear.emulator
        components, sizes = emulator.scores(self.problem.initial.parameters(scores))
        log_penalty: Floats | float = 0.0
        if self.typical is not None:
            projections = self._linear_projections[0] - components @ self._linear_projections[1:]
            variance = np.outer(sizes**2, np.ones(len(emulator.error_scores)))
            amplitudes, log_penalty = self._amplitudes(projections, variance, rng)
            components += amplitudes @ emulator.error_scores
        stabilised = linear.rows.T @ np.vstack([np.ones(len(scores)), components.T])
        with np.errstate(over="ignore"):
            return self.problem.errors.restored(stabilised.T), log_penalty

    def _amplitudes(
        self, projections: Floats, variance: Floats, rng: np.random.Generator | None
    ) -> tuple[Floats, Floats]:
        posterior = Amplitudes.of(self._gram, variance)
        amplitudes = posterior.mean(projections) if rng is None else posterior.draw(projections, rng)
        return amplitudes, posterior.log_penalty(amplitudes)

    @cached_property
    def _linear(self) -> _Linear | None:
        """None unless the residuals are linear in an emulator's components."""
        predictor = self.predictor
        errors = self.problem.errors
        if not (isinstance(predictor, EmulatedSeries) and errors.additive and errors.relative == predictor.relative):
            return None
        emulator = predictor.emulator
        outputs = np.vstack([emulator.mean, emulator.axes]).reshape(1 + len(emulator.axes), len(predictor.times), -1)
        return _Linear(emulator, Interpolation.to(self.problem.observations, predictor.times).of_each(outputs))

    @cached_property
    def _linear_projections(self) -> Floats:
        """Shape (1 + component, mode): those of the residuals of the emulator's mean, and of each component."""
        assert self._linear
        rows = self._linear.rows.copy()
        rows[0] = self.problem.errors.stabilised(self.problem.observations.value) - rows[0]
        return self._whitener.with_unknown_offsets(rows) @ self._whitened_modes.T

    @cached_property
    def _gram(self) -> Floats:
        return self._whitened_modes @ self._whitened_modes.T

    @cached_property
    def _batch(self) -> int:
        """A power of two, which fills the SIMD lanes and divides a block of particles."""
        most = min(self.problem.batch_size(self.predictor), max(1, BATCH_VALUES // len(self.problem.observations)))
        return 1 << (most - 1).bit_length()

    @cached_property
    def _interpolation(self) -> Interpolation:
        return self.problem.interpolation(self.predictor.times)

    @cached_property
    def _whitener(self) -> Whitener:
        assert self.typical
        return Whitener(self.problem.observations, self.typical)

    @cached_property
    def _modes(self) -> Floats:
        assert self.predictor.error
        return Interpolation.to(self.problem.observations, self.predictor.times).of_each(self.predictor.error.modes)

    @cached_property
    def _whitened_modes(self) -> Floats:
        error = self.predictor.error
        assert error
        assert self.typical
        return self.problem.whitened(self.typical, error.modes, self.predictor.times, error.relative)


def effort_for(problem: Problem, rough: bool = False) -> Effort:
    """More parameters leave more room for a mode to hide in."""
    if rough:
        return ROUGH
    dimensions = len(problem.initial)
    if dimensions <= 3:
        return Effort(1024, DRAWS)
    draws = DRAWS
    if len(problem.observations) <= SHORT_RECORD:
        draws *= 2  # Beside finding the posterior, they cost little, and they fill out the pairs' densities.
    if dimensions <= 15:
        return Effort(2048, draws)
    return Effort(4096, draws)


def prepare(problem: Problem, predictor: Predictor, effort: Effort, seed: int, run: Map) -> RecordLikelihood:
    """The likelihood to sample. A predictor with an error, or a long record, needs a pilot run to show the noise."""
    problem = problem.allowing_for(predictor)
    likelihood = RecordLikelihood(problem, predictor, problem.noise_model())
    if predictor.error is None and likelihood.noise_model.work < LONG_RECORD:
        return likelihood

    rng = stream(seed, "likelihood", "pilot")
    pilot = replace(likelihood, noise_model=problem.without_discrepancy().noise_model())
    pilot_effort = Effort(effort.particles // 2, 1)
    swarm = tempering.start(pilot, len(problem.initial), pilot_effort, seed, run)
    if not np.isfinite(swarm.log_likelihood).any():
        return likelihood
    if predictor.error is not None:
        best = swarm.scores[[swarm.log_likelihood.argmax()]]
        pilot = pilot.with_typical_noise(np.repeat(best, PILOT_POINTS, axis=0), rng)
    points = tempering.sample(pilot, len(problem.initial), pilot_effort, seed, run).scores[:PILOT_POINTS]

    likelihood = replace(likelihood, typical=pilot.typical).with_typical_noise(points, rng)
    if likelihood.noise_model.work < LONG_RECORD:
        return likelihood
    return likelihood.narrowed(points, rng)
