"""A Markov chain for each series, all advanced together, under a population.

Each series' likelihood is approximated by a Gaussian (Gauss-Newton), which shapes the proposals and nothing else.
There are two moves. One changes each series' own parameters. The other changes the shared parameters and the
population's mean, and carries every series along, as they could hardly move with the series held still.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from hpcluq.inversion.likelihood.maths.mixture import Mixture, choose
from hpcluq.inversion.likelihood.maths.population import Population
from hpcluq.inversion.likelihood.maths.scores import log_standard_normal
from hpcluq.numerics.arrays import Floats, Mask

# A move's stride is drawn from these. At 1 it forgets where it began; short ones serve where the Gaussian fits badly.
STRIDES = np.array([1.0, 0.6, 0.2, 0.04])
STRIDE_CHANCES = np.array([0.65, 0.2, 0.1, 0.05])
FRESH_SHARE = 0.15  # of moves, which are draws from the population itself, and so can reach another mode
MOST_DESCENTS = 25
CONVERGED = 0.05  # A gain in log density that is not worth another step.
LONGEST_STEP = 1.0  # in normal scores


@dataclass(frozen=True)
class Sites:
    """Each series' log likelihood to second order, about `scores`."""

    scores: Floats  # (series, parameter)
    log_likelihood: Floats  # (series,)
    gradient: Floats  # (series, parameter)
    curvature: Floats  # (series, parameter, parameter): minus the Hessian


def descend(
    log_likelihood: Callable[[Floats], Floats],
    linearise: Callable[[Floats], Sites],
    scores: Floats,
    free: Mask,
    most_steps: int = MOST_DESCENTS,
) -> Floats:
    """Levenberg-Marquardt, to each series' nearest posterior mode under the initial distribution."""
    damping = np.full(len(scores), 1e-3)
    identity = np.eye(free.sum())
    for _ in range(most_steps):
        sites = linearise(scores)
        curvature = sites.curvature[:, free][:, :, free] + identity
        gradient = (sites.gradient - scores)[:, free]
        if (np.einsum("si,si->s", gradient, _solve(curvature, gradient)) < 2 * CONVERGED).all():
            break
        step = _solve(curvature * (1 + damping[:, None, None] * identity), gradient)
        trial = scores.copy()
        trial[:, free] += step / np.maximum(np.abs(step).max(axis=1, keepdims=True) / LONGEST_STEP, 1)
        with np.errstate(invalid="ignore"):
            gain = (
                log_likelihood(trial) + log_standard_normal(trial) - sites.log_likelihood - log_standard_normal(scores)
            )
        is_better = gain > 0
        scores = np.where(is_better[:, None], trial, scores)
        damping = np.where(is_better, damping / 10, np.maximum(10 * damping, 0.01))
        if not ((gain > CONVERGED) | (~is_better & (damping < 10))).any():
            break
    return scores


def _solve(matrices: Floats, vectors: Floats) -> Floats:
    return np.asarray(np.linalg.solve(matrices, vectors[..., None])[..., 0], float)


@dataclass(frozen=True)
class Guide:
    """The Gaussian that the sites and a population imply.

    The common vector holds the shared parameters' scores, then the shift of the population along its basis. Given it,
    a series' own scores have the mean `centres + response @ common`.
    """

    centres: Floats  # (series, own)
    response: Floats  # (series, own, common)
    own_precision: Floats  # (series, own, own)
    common_centre: Floats  # (common,)
    common_precision: Floats  # (common, common)

    @classmethod
    def of(cls, sites: Sites, population: Population, shared: Mask, rng: np.random.Generator) -> "Guide":
        """Each series is taken to lie in one component of the population."""
        own = ~shared
        mixture = population.mixture
        components = choose(mixture.log_components(sites.scores[:, own]), rng)
        prior_precision = mixture.precisions[components]
        prior_pull = np.einsum("sij,sj->si", prior_precision, mixture.means[components])
        pull = sites.gradient + np.einsum("sij,sj->si", sites.curvature, sites.scores)
        basis = population.basis

        own_precision = sites.curvature[:, own][:, :, own] + prior_precision
        coupling = np.concatenate([sites.curvature[:, own][:, :, shared], -prior_precision @ basis], axis=2)
        centres = _solve(own_precision, pull[:, own] + prior_pull)
        response = -np.linalg.solve(own_precision, coupling)

        # The Schur complement: what is known of the common vector once each series' own scores are integrated out.
        count = shared.sum()
        precision = np.eye(coupling.shape[2]) + np.einsum("sic,sid->cd", coupling, response)
        precision[:count, :count] += sites.curvature[:, shared][:, :, shared].sum(axis=0)
        precision[count:, count:] += basis.T @ prior_precision.sum(axis=0) @ basis
        shift_pull = -basis.T @ prior_pull.sum(axis=0) - population.seen.mean
        common_pull = np.append(pull[:, shared].sum(axis=0), shift_pull) - np.einsum("sic,si->c", coupling, centres)
        variances, axes = np.linalg.eigh(precision)
        precision = (axes * np.maximum(variances, 1.0)) @ axes.T  # Rounding can lose the prior's 1.
        return cls(centres, response, own_precision, np.linalg.solve(precision, common_pull), precision)


class _StudentSteps:
    """Preconditioned Crank-Nicolson steps that leave a Student's t distribution as it is, for many at once.

    With a Gaussian in its place, a chain would stick in any tail that is heavier than the Gaussian's.
    """

    def __init__(self, precision: Floats) -> None:
        self.root = np.linalg.cholesky(precision).transpose(0, 2, 1)
        self.inverse_root = np.linalg.inv(self.root)
        self.dimensions = precision.shape[1]
        self.freedom = 6 + 4 * self.dimensions

    def propose(self, deviations: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """New deviations from the centre (chain, dimension), and the log of the Hastings factor."""
        standard = np.einsum("sij,sj->si", self.root, deviations)
        before = self.freedom + np.square(standard).sum(axis=1)
        scales = np.sqrt(before / rng.chisquare(self.freedom + self.dimensions, len(before)))
        strides = STRIDES[np.searchsorted(np.cumsum(STRIDE_CHANCES[:-1]), rng.random(len(before)))]
        trial = np.sqrt(1 - strides**2)[:, None] * standard
        trial += (strides * scales)[:, None] * rng.standard_normal(standard.shape)
        after = self.freedom + np.square(trial).sum(axis=1)
        log_factor = 0.5 * (self.freedom + self.dimensions) * np.log(after / before)
        return np.einsum("sij,sj->si", self.inverse_root, trial), log_factor


@dataclass(frozen=True)
class State:
    scores: Floats  # (series, parameter); a shared parameter's column is constant
    log_likelihood: Floats  # (series,)
    shift: Floats  # (direction,)


class Moves:
    """The two Metropolis moves, for one population."""

    def __init__(self, guide: Guide, population: Population, shared: Mask, rng: np.random.Generator) -> None:
        self.guide = guide
        self.population = population
        self.mixture: Mixture = population.mixture
        self.shared = shared
        self.rng = rng
        self.own_steps = _StudentSteps(guide.own_precision)
        self.common_steps = _StudentSteps(guide.common_precision[None])

    def own(self, state: State, log_likelihood: Callable[[Floats], Floats]) -> State:
        own = ~self.shared
        count = len(state.scores)
        centres = self.guide.centres + self.guide.response @ self._common(state)
        deviations, log_factor = self.own_steps.propose(state.scores[:, own] - centres, self.rng)
        is_fresh = self.rng.random(count) < FRESH_SHARE
        fresh = self.mixture.draw(count, self.rng) + self.population.basis @ state.shift
        trial = state.scores.copy()
        trial[:, own] = np.where(is_fresh[:, None], fresh, centres + deviations)

        log_factor += self._log_prior(trial, state.shift) - self._log_prior(state.scores, state.shift)
        trial_likelihood = log_likelihood(trial)
        threshold = state.log_likelihood - np.where(is_fresh, 0.0, log_factor) - self.rng.standard_exponential(count)
        accepted = trial_likelihood > threshold
        return replace(
            state,
            scores=np.where(accepted[:, None], trial, state.scores),
            log_likelihood=np.where(accepted, trial_likelihood, state.log_likelihood),
        )

    def common(self, state: State, log_likelihood: Callable[[Floats], Floats]) -> State:
        before = self._common(state)
        if not len(before):
            return state
        (deviation,), (log_factor,) = self.common_steps.propose((before - self.guide.common_centre)[None], self.rng)
        after = self.guide.common_centre + deviation
        scores = state.scores.copy()
        scores[:, ~self.shared] += self.guide.response @ (after - before)
        scores[:, self.shared] = after[: self.shared.sum()]
        trial = State(scores, log_likelihood(scores), after[self.shared.sum() :])
        threshold = self._log_density(state) - log_factor - self.rng.standard_exponential()
        return trial if self._log_density(trial) > threshold else state

    def _common(self, state: State) -> Floats:
        return np.append(state.scores[0, self.shared], state.shift)

    def _log_prior(self, scores: Floats, shift: Floats) -> Floats:
        return self.mixture.log_density(scores[:, ~self.shared] - self.population.basis @ shift)

    def _log_density(self, state: State) -> float:
        """The population's mean has the initial distribution as its prior."""
        common = np.append(state.scores[0, self.shared], self.population.seen.mean + state.shift)
        own = state.log_likelihood + self._log_prior(state.scores, state.shift)
        return float(own.sum() + log_standard_normal(common))
