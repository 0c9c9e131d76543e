"""The likelihood of many series, each at its own parameters."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hpcluq.inversion.likelihood.maths.chains import Sites
from hpcluq.inversion.likelihood.maths.modes import Amplitudes
from hpcluq.inversion.likelihood.maths.noise import Noise, Whitener
from hpcluq.inversion.likelihood.maths.observations import Interpolation
from hpcluq.inversion.likelihood.problem import Problem, changed
from hpcluq.models.predictor import Predictor
from hpcluq.numerics.arrays import Floats, Mask, blocks

DIFFERENCE = 1e-4  # The step of a finite difference, in normal scores. It is far above a solver's tolerance.


@dataclass(frozen=True)
class _Batch:
    """Some series whose outputs fit in memory together."""

    series: slice
    values: Mask | slice
    interpolation: Interpolation  # from all their outputs


@dataclass(frozen=True)
class Cohort:
    """Normal scores have shape (series, parameter). A predictor's error is taken to differ from series to series."""

    problem: Problem
    predictor: Predictor
    noise: Noise
    batches: tuple[_Batch, ...]
    modes: Floats  # (mode, value): the predictor's

    @classmethod
    def of(cls, problem: Problem, predictor: Predictor, noise: Noise) -> "Cohort":
        observations = problem.observations
        interpolation = problem.interpolation(predictor.times)
        point_size = len(predictor.times) * (observations.outputs.max() + 1)
        batches = []
        for series in blocks(observations.series_count, problem.batch_size(predictor)):
            values: Mask | slice = slice(None)
            if series.stop - series.start < observations.series_count:
                values = (observations.series >= series.start) & (observations.series < series.stop)
            owners = observations.series[values] - series.start
            batches.append(_Batch(series, values, interpolation.of_values(values).owned_by(owners, point_size)))
        modes = np.empty((0, len(observations)))
        if predictor.error is not None:
            modes = Interpolation.to(observations, predictor.times).of_each(predictor.error.modes)
        return cls(problem, predictor, noise, tuple(batches), modes)

    def with_noise(self, noise: Noise) -> "Cohort":
        return replace(self, noise=noise)

    def of_series(self, kept: Mask) -> "Cohort":
        if kept.all():
            return self
        problem = self.problem.with_observations(self.problem.observations.of_series(kept))
        return Cohort.of(problem, self.predictor, self.noise)

    def predict(self, scores: Floats) -> tuple[Floats, Floats]:
        """The predicted values (value,), and the variance of the error's modes (series, mode)."""
        parameters = self.problem.initial.parameters(scores)
        if len(self.batches) == 1:
            return self._predict(self.batches[0], parameters)
        predicted = np.empty(len(self.problem.observations))
        variance = np.empty((len(scores), len(self.modes)))
        for batch in self.batches:
            predicted[batch.values], variance[batch.series] = self._predict(batch, parameters)
        return predicted, variance

    def _predict(self, batch: _Batch, parameters: Floats) -> tuple[Floats, Floats]:
        observations = self.problem.observations
        covariates = observations.covariates[batch.series] if observations.covariates.size else None
        prediction = self.predictor.predict(parameters[batch.series], covariates)
        series = prediction.series[:, :, : observations.outputs.max() + 1]
        return batch.interpolation.of_all(series), prediction.mode_variance

    def log_likelihood(self, scores: Floats) -> Floats:
        """Of each series, up to a constant that depends on the noise."""
        return self.judge(*self.predict(scores))[0]

    def judge(self, predicted: Floats, variance: Floats) -> tuple[Floats, Floats]:
        """The log likelihoods (series,), and the residuals (value,)."""
        observations = self.problem.observations
        with np.errstate(all="ignore"):
            residuals, log_factors = self.problem.errors.compare(observations.value, predicted, self._dispersion)
            total = -0.5 * self._whitener.squares_by_series(residuals)
            if log_factors is not None:
                total += observations.sum_by_series(log_factors)
            if len(self.modes):
                amplitudes = Amplitudes.of(self._gram, variance)
                explained = amplitudes.explained(self._projections(residuals))
                total += 0.5 * explained[:, 0, 0] - amplitudes.half_log_determinant
        return np.where(np.isfinite(total), total, -np.inf), residuals

    def linearise(self, scores: Floats) -> Sites:
        """By forward differences, with Gauss and Newton's curvature. A series that can't be linearised is flat."""
        observations = self.problem.observations
        predicted, variance = self.predict(scores)
        log_likelihood, residuals = self.judge(predicted, variance)
        jacobian = np.empty((scores.shape[1], len(observations)))
        gradient = np.empty_like(scores)
        with np.errstate(all="ignore"):
            for column, step in enumerate(DIFFERENCE * np.eye(scores.shape[1])):
                moved_likelihood, moved = self.judge(*self.predict(scores + step))
                jacobian[column] = self._whitener(moved - residuals)
                gradient[:, column] = (moved_likelihood - log_likelihood) / DIFFERENCE
            curvature = observations.products_by_series(jacobian, jacobian) / DIFFERENCE**2
            diagonal = np.arange(scores.shape[1])
            rounding = 1e-10 * curvature[:, diagonal, diagonal]
            if len(self.modes):
                overlap = observations.products_by_series(self._whitened_modes, jacobian) / DIFFERENCE
                curvature -= Amplitudes.of(self._gram, variance).explained(overlap)
            curvature[:, diagonal, diagonal] += rounding
            gradient += 0.5 * DIFFERENCE * curvature[:, diagonal, diagonal]  # A forward difference's own bias.
        is_broken = ~np.isfinite(gradient).all(axis=1) | ~np.isfinite(curvature).all(axis=(1, 2))
        gradient[is_broken] = 0
        curvature[is_broken] = 0
        return Sites(scores, log_likelihood, gradient, curvature)

    def corrected(self, predicted: Floats, variance: Floats, rng: np.random.Generator) -> Floats:
        """The predicted values with a draw of the predictor's error put right, so that only noise is left."""
        if self.predictor.error is None:
            return predicted
        observations = self.problem.observations
        residuals = self.problem.errors.residuals(observations.value, predicted, self._dispersion)
        projections = self._projections(residuals)[..., 0]
        amplitudes = Amplitudes.of(self._gram, variance).draw(projections, rng)
        return changed(predicted, observations.combined_by_series(amplitudes, self.modes), self.predictor.error)

    def _projections(self, residuals: Floats) -> Floats:
        """On the predictor's modes, shape (series, mode, 1)."""
        whitened = self._whitener(residuals - self._offset)
        return self.problem.observations.products_by_series(self._whitened_modes, whitened[None])

    @cached_property
    def _whitener(self) -> Whitener:
        return Whitener(self.problem.observations, self.noise)

    @cached_property
    def _offset(self) -> Floats:
        return self.problem.observations.by_value(self.noise.offset)

    @cached_property
    def _dispersion(self) -> Floats | float:
        dispersion = self.noise.dispersion
        if (dispersion == dispersion[0]).all():
            return float(dispersion[0])
        return self.problem.observations.by_value(dispersion)

    @cached_property
    def _whitened_modes(self) -> Floats:
        assert self.predictor.error
        observations = self.problem.observations
        slopes = self.problem.errors.slopes(observations.value, self._dispersion)
        if self.predictor.error.relative:
            slopes = slopes * observations.value
        return self._whitener(self.modes * slopes)

    @cached_property
    def _gram(self) -> Floats:
        return self.problem.observations.products_by_series(self._whitened_modes, self._whitened_modes)
