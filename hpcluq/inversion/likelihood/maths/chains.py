"""A Markov chain for each series, all advanced together, under a population.

Each series' likelihood is approximated by a Gaussian (Gauss-Newton), which shapes the proposals and nothing else.
There are two moves. One changes each series' own parameters. The other changes the shared parameters and the
population's mean, and carries every series along, as they could hardly move with the series held still.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy.special import ndtr, ndtri

from hpcluq.inversion.likelihood.maths.mixture import Mixture, choose
from hpcluq.inversion.likelihood.maths.population import Population
from hpcluq.inversion.likelihood.maths.scores import log_standard_normal
from hpcluq.numerics.arrays import Floats, Ints, Mask

# At a stride of 1 a move forgets where it began; short ones serve where the Gaussian fits badly. The first kind of move
# is a draw from the population itself, which can reach another mode.
STRIDES = np.array([1.0, 1.0, 0.6, 0.2, 0.04])
FRESH = 0
LEAST_CHANCES = np.array([0.05, 0.1, 0.04, 0.03, 0.02])  # The rest goes to the kinds that have done most.
COMMON_CHANCES = np.array([0.0, 0.65, 0.2, 0.1, 0.05])
WIDER = 1.15  # A series' proposals have this times the Gaussian's variance, as its posterior is seldom quite straight.
NARROW = 0.15  # A parameter with more variance than this, given the others, is better left in its scores.
FAR = 4.0  # A score that is all but on a bound.
MOST_DESCENTS = 25
CONVERGED = 0.05  # A gain in log density that is not worth another step.
LONGEST_STEP = 1.0  # in normal scores
LEAST_DAMPING = 1e-3
MOST_DAMPING = 1e3  # A series whose steps fail even so is as near as its gradient can take it.
FEW_GOING = 0.7  # Setting series aside costs about as much as a step for the rest of them.


@dataclass(frozen=True)
class Sites:
    """Each series' log likelihood to second order, about `scores`."""

    scores: Floats  # (series, parameter)
    log_likelihood: Floats  # (series,)
    gradient: Floats  # (series, parameter)
    curvature: Floats  # (series, parameter, parameter): minus the Hessian

    @property
    def log_density(self) -> Floats:
        """Each series' posterior's, under the initial distribution."""
        return self.log_likelihood + log_standard_normal(self.scores)

    def put(self, rows: Ints, other: "Sites", chosen: Mask) -> None:
        """In place, replace these rows with the chosen ones of `other`."""
        for field in fields(self):
            getattr(self, field.name)[rows] = getattr(other, field.name)[chosen]


class Likelihoods(Protocol):
    """Those of some series."""

    def linearise(self, scores: Floats) -> Sites: ...

    def of_series(self, kept: Mask) -> "Likelihoods": ...


def descend(likelihoods: Likelihoods, scores: Floats, free: Mask, near: float = CONVERGED) -> Sites:
    """Levenberg-Marquardt, to each series' nearest posterior mode under the initial distribution.

    A series has arrived once a step promises to gain less log density than `near`. Most do so in two or three
    steps. They are set aside, so that a few slow ones do not cost as much as all.
    """
    sites = likelihoods.linearise(scores.copy())
    rows = np.arange(len(scores))
    damping = np.full(len(scores), LEAST_DAMPING)
    identity = np.eye(free.sum())
    for _ in range(MOST_DESCENTS):
        curvature = sites.curvature[:, free][:, :, free] + identity
        gradient = (sites.gradient - sites.scores)[:, free]
        promise = 0.5 * np.einsum("si,si->s", gradient, _solve(curvature, gradient))
        is_going = ((promise > near) & (damping < MOST_DAMPING))[rows]
        if not is_going.any():
            break
        if is_going.mean() < FEW_GOING:
            likelihoods = likelihoods.of_series(is_going)
            rows = rows[is_going]

        step = _solve(curvature[rows] * (1 + damping[rows, None, None] * identity), gradient[rows])
        moved = sites.scores[rows]
        moved[:, free] += step / np.maximum(np.abs(step).max(axis=1, keepdims=True) / LONGEST_STEP, 1)
        trial = likelihoods.linearise(moved)
        is_better = trial.log_density > sites.log_density[rows]
        sites.put(rows[is_better], trial, is_better)
        damping[rows] = np.where(is_better, damping[rows] / 10, 10 * np.maximum(damping[rows], LEAST_DAMPING))
    return sites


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

    def propose(self, deviations: Floats, strides: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """New deviations from the centre (chain, dimension), and the log of the Hastings factor."""
        standard = np.einsum("sij,sj->si", self.root, deviations)
        before = self.freedom + np.square(standard).sum(axis=1)
        scales = np.sqrt(before / rng.chisquare(self.freedom + self.dimensions, len(before)))
        trial = np.sqrt(1 - strides**2)[:, None] * standard
        trial += (strides * scales)[:, None] * rng.standard_normal(standard.shape)
        after = self.freedom + np.square(trial).sum(axis=1)
        log_factor = 0.5 * (self.freedom + self.dimensions) * np.log(after / before)
        return np.einsum("sij,sj->si", self.inverse_root, trial), log_factor


@dataclass(frozen=True)
class _Straightening:
    """Coordinates that agree with the scores at each series' `anchor`, but are linear in the initial probability.

    Near a bound, normal scores bend a ridge that is straight in the parameters, and Gaussian proposals can't follow it.
    Arrays are (series, own parameter).
    """

    anchor: Floats
    applies: Mask

    def straight(self, scores: Floats) -> Floats:
        return np.where(self.applies, self.anchor + (ndtr(scores) - self._level) / self._slope, scores)

    def scores(self, straight: Floats) -> Floats:
        """Not finite beyond a bound."""
        return np.where(self.applies, ndtri(self._level + (straight - self.anchor) * self._slope), straight)

    def log_slope(self, scores: Floats) -> Floats:
        """The log of the Jacobian of `straight`, up to a constant; shape (series,)."""
        return log_standard_normal(scores * self.applies)

    @cached_property
    def _level(self) -> Floats:
        return ndtr(self.anchor)

    @cached_property
    def _slope(self) -> Floats:
        return np.exp(-0.5 * self.anchor**2) / np.sqrt(2 * np.pi)


@dataclass(frozen=True)
class State:
    scores: Floats  # (series, parameter); a shared parameter's column is constant
    log_likelihood: Floats  # (series,)
    shift: Floats  # (direction,)


class Moves:
    """The two Metropolis moves, for one population."""

    def __init__(
        self, sites: Sites, population: Population, shared: Mask, bounded: Mask, rng: np.random.Generator
    ) -> None:
        """`bounded` marks the parameters that have two bounds."""
        guide = Guide.of(sites, population, shared, rng)
        anchor = sites.scores[:, ~shared]
        is_narrow = 1 / np.diagonal(guide.own_precision, axis1=1, axis2=2) < NARROW
        applies = bounded[~shared] & is_narrow & (np.abs(anchor) < FAR)
        self.straightening = _Straightening(np.clip(anchor, -FAR, FAR), applies)
        self.guide = guide
        self.population = population
        self.mixture: Mixture = population.mixture
        self.shared = shared
        self.rng = rng
        self.own_steps = _StudentSteps(guide.own_precision / WIDER)
        self.common_steps = _StudentSteps(guide.common_precision[None])
        self.tried = np.ones(len(STRIDES))
        self.accepted = np.where(np.arange(len(STRIDES)) == FRESH, 0.3, 1.0)

    def own(self, state: State, log_likelihood: Callable[[Floats], Floats]) -> State:
        own = ~self.shared
        count = len(state.scores)
        centres = self._centres(state)
        kinds = self._kinds(self._own_chances(), count)
        straightening = self.straightening
        current = state.scores[:, own]
        deviations = straightening.straight(current) - centres
        deviations, log_factor = self.own_steps.propose(deviations, STRIDES[kinds], self.rng)
        proposed = straightening.scores(centres + deviations)
        is_outside = ~np.isfinite(proposed).all(axis=1)
        proposed[is_outside] = current[is_outside]
        log_factor += straightening.log_slope(current) - straightening.log_slope(proposed)
        log_factor[is_outside] = -np.inf
        is_fresh = kinds == FRESH
        if is_fresh.any():
            proposed[is_fresh] = self.mixture.draw(is_fresh.sum(), self.rng) + self.population.basis @ state.shift
        trial = state.scores.copy()
        trial[:, own] = proposed

        log_factor += self._log_prior(trial, state.shift) - self._log_prior(state.scores, state.shift)
        trial_likelihood = log_likelihood(trial)
        with np.errstate(invalid="ignore"):
            threshold = (
                state.log_likelihood - np.where(is_fresh, 0.0, log_factor) - self.rng.standard_exponential(count)
            )
        accepted = trial_likelihood > threshold
        self.tried += np.bincount(kinds, minlength=len(STRIDES))
        self.accepted += np.bincount(kinds, accepted, len(STRIDES))
        return replace(
            state,
            scores=np.where(accepted[:, None], trial, state.scores),
            log_likelihood=np.where(accepted, trial_likelihood, state.log_likelihood),
        )

    def common(self, state: State, log_likelihood: Callable[[Floats], Floats]) -> State:
        before = self._common(state)
        if not len(before):
            return state
        stride = STRIDES[self._kinds(COMMON_CHANCES, 1)]
        deviations = (before - self.guide.common_centre)[None]
        (deviation,), (log_factor,) = self.common_steps.propose(deviations, stride, self.rng)
        after = self.guide.common_centre + deviation
        scores = state.scores.copy()
        scores[:, ~self.shared] += self.guide.response @ (after - before)
        scores[:, self.shared] = after[: self.shared.sum()]
        trial = State(scores, log_likelihood(scores), after[self.shared.sum() :])
        threshold = self._log_density(state) - log_factor - self.rng.standard_exponential()
        return trial if self._log_density(trial) > threshold else state

    def recentred(self, state: State, log_likelihood: Callable[[Floats], Floats]) -> Floats:
        """The scores at which to linearise next: the Gaussian's centre, where the posterior is higher there."""
        own = self.straightening.scores(self._centres(state))
        centres = state.scores.copy()
        centres[:, ~self.shared] = np.where(np.isfinite(own), own, centres[:, ~self.shared])
        there = log_likelihood(centres) + self._log_prior(centres, state.shift)
        here = state.log_likelihood + self._log_prior(state.scores, state.shift)
        return np.where((there > here)[:, None], centres, state.scores)

    def _own_chances(self) -> Floats:
        """By how much each kind of move has made the chains forget so far. They settle as the counts grow."""
        merits = np.square(self.accepted / self.tried * (1 - np.sqrt(1 - STRIDES**2)))
        return LEAST_CHANCES + (1 - LEAST_CHANCES.sum()) * merits / merits.sum()

    def _kinds(self, chances: Floats, count: int) -> Ints:
        return np.searchsorted(np.cumsum(chances[:-1]), self.rng.random(count), side="right")

    def _common(self, state: State) -> Floats:
        return np.append(state.scores[0, self.shared], state.shift)

    def _centres(self, state: State) -> Floats:
        return self.guide.centres + self.guide.response @ self._common(state)

    def _log_prior(self, scores: Floats, shift: Floats) -> Floats:
        return self.mixture.log_density(scores[:, ~self.shared] - self.population.basis @ shift)

    def _log_density(self, state: State) -> float:
        """The population's mean has the initial distribution as its prior."""
        common = np.append(state.scores[0, self.shared], self.population.seen.mean + state.shift)
        own = state.log_likelihood + self._log_prior(state.scores, state.shift)
        return float(own.sum() + log_standard_normal(common))
