"""Many series, each with parameters of its own: a population.

Rounds alternate between drawing from each series' posterior under the population so far, and fitting the population to
those draws. This is Monte Carlo expectation-maximisation.
"""

from dataclasses import dataclass, replace

import numpy as np

from hpcluq.inversion.likelihood import search
from hpcluq.inversion.likelihood.cohort import Cohort
from hpcluq.inversion.likelihood.maths.chains import Guide, Moves, State
from hpcluq.inversion.likelihood.maths.discrepancy import NoiseModel
from hpcluq.inversion.likelihood.maths.noise import Noise
from hpcluq.inversion.likelihood.maths.population import Population, Posteriors, fit_population
from hpcluq.inversion.likelihood.problem import Problem
from hpcluq.models.predictor import Predictor
from hpcluq.numerics.arrays import Floats, Mask
from hpcluq.numerics.designs import stream

MOST_ROUNDS = 14
ROUGH_ROUNDS = 3
SETTLED = 0.15  # The rounds end after two in a row that gain less log likelihood than this, for each direction.
SHARP = 0.05  # If a series' posterior has under this share of the population's variance, more rounds change nothing.
WARM_UP = 6  # sweeps, at the start of a round
NOISE_SWEEPS = 3  # The noise is drawn afresh after this many.
SHAPE_VALUES = 20_000  # Of each channel, which are plenty to show how its residuals are correlated.
SHARED_STEPS = 5  # of Newton's method, from the series' separate fits to the shared parameters
LONGEST_SHARED_STEP = 0.5
FITTING_DRAWS = 8000  # over all series, in a round
FINAL_DRAWS = 16_000
SHARED_SWEEPS = 400  # A shared parameter has only one draw in each sweep.
FEW_VALUES = 50_000  # Such sparse series mix slowly and cost little, so their chains are run for longer.
BLOCK_SWEEPS = 16  # for the series that the population was not fitted to


@dataclass(frozen=True)
class PopulationFit:
    population: Population
    used: Mask  # (series,): those that the model can fit
    scores: Floats  # (used series, draw, parameter)
    noise: Noise  # (draw, channel)
    information: Floats  # (parameter,): the share of the initial variance that one series removes, or all if shared


@dataclass(frozen=True)
class _Round:
    cohort: Cohort
    scores: Floats  # (series, sweep, parameter)
    population: Population  # shifted to where the chains had it
    noises: list[Noise]

    def posteriors(self, shared: Mask) -> Posteriors:
        """Of the series' own scores, less what they all did together in each sweep."""
        own = self.scores[:, :, ~shared]
        if self.population.basis.size or shared.any():
            together = own.mean(axis=0)
            own = own - together + together.mean(axis=0)
        return Posteriors(own, np.zeros(own.shape[:2]), self.population, in_chains=True)


def fit(problem: Problem, predictor: Predictor, seed: int, rough: bool = False) -> PopulationFit | None:
    """None if the model can fit no series."""
    rng = stream(seed, "likelihood", "population")
    problem = problem.allowing_for(predictor)
    cohort, scores = search.best_fits(Cohort.of(problem, predictor, search.first_noise(problem)), rng)
    predicted, variance = cohort.predict(scores)
    used = ~search.is_outlying(problem, cohort.corrected(predicted, variance, rng))
    used &= np.isfinite(cohort.judge(predicted, variance)[0])
    observations = problem.observations.of_series(used)
    if not observations.has_every_channel:
        return None
    problem = replace(problem, observations=observations)
    cohort = Cohort.of(problem, predictor, cohort.noise)
    scores = _agree_on_shared(cohort, scores[used], rng)

    shared = problem.shared
    noise_model = problem.noise_model(fine=True)
    population = Population.initial(int((~shared).sum()))
    sweeps = _sweeps(FITTING_DRAWS // (4 if rough else 1), len(scores), 12 if rough else 24, 100)
    information = np.zeros(len(shared))
    gains = []
    for index in range(ROUGH_ROUNDS if rough else MOST_ROUNDS):
        last = _run(cohort, scores, population, noise_model, sweeps, rng)
        cohort = last.cohort
        scores = last.scores[:, -1]
        posteriors = last.posteriors(shared)
        if index == 0:
            information[~shared] = 1 - np.diag(posteriors.own_covariance())
        population = fit_population(posteriors)
        gains.append(posteriors.gain(population) / max(population.basis.shape[1], 1))
        if index > 0 and (_is_sharp(posteriors, population) or max(gains[-2:]) < SETTLED):
            break

    sweeps = _sweeps(FINAL_DRAWS, len(scores), 32, 1000)
    if shared.any():
        sweeps = max(sweeps, SHARED_SWEEPS)
    thinning = 2 if len(observations) <= FEW_VALUES and sweeps < SHARED_SWEEPS and not rough else 1
    last = _run(cohort, scores, population, noise_model, thinning * sweeps // (4 if rough else 1), rng)
    information[shared] = 1 - last.scores[0][:, shared].var(axis=0)
    return PopulationFit(
        last.population, used, last.scores[:, ::thinning], Noise.stack(last.noises), np.clip(information, 0, 1)
    )


def _sweeps(draws: int, series: int, least: int, most: int) -> int:
    return int(np.clip(draws // series, least, most))


def _is_sharp(posteriors: Posteriors, population: Population) -> bool:
    own = population.basis.T @ posteriors.own_covariance() @ population.basis
    return bool((np.einsum("kij,ji->k", population.seen.precisions, own) < SHARP).all())


def _agree_on_shared(cohort: Cohort, scores: Floats, rng: np.random.Generator) -> Floats:
    shared = cohort.problem.shared
    if not shared.any():
        return scores
    scores = scores.copy()
    scores[:, shared] = np.median(scores[:, shared], axis=0)
    initial = Population.initial(int((~shared).sum()))
    for _ in range(SHARED_STEPS):
        scores = search.polish(cohort, scores, ~shared)
        guide = Guide.of(cohort.linearise(scores), initial, shared, rng)
        step = guide.common_centre - scores[0, shared]
        if step @ guide.common_precision @ step < 1:
            return scores
        scores[:, shared] += step / max(np.abs(step).max() / LONGEST_SHARED_STEP, 1)
    return search.polish(cohort, scores, ~shared)


def _run(
    cohort: Cohort,
    scores: Floats,
    population: Population,
    noise_model: NoiseModel,
    sweeps: int,
    rng: np.random.Generator,
) -> _Round:
    """Warm up, choose the shape of the noise, and collect the chains' draws."""
    shared = cohort.problem.shared
    state = State(scores, cohort.log_likelihood(scores), np.zeros(population.basis.shape[1]))
    moves = Moves(Guide.of(cohort.linearise(scores), population, shared, rng), population, shared, rng)
    for _ in range(WARM_UP):
        state = moves.own(state, cohort.log_likelihood)

    predicted = cohort.corrected(*cohort.predict(state.scores), rng)
    noise_model = noise_model.narrowed(predicted[None], margin=0.0, most_values=SHAPE_VALUES)
    cohort, state = _redraw_noise(cohort, state, noise_model, rng)
    moves = Moves(Guide.of(cohort.linearise(state.scores), population, shared, rng), population, shared, rng)

    states = []
    noises = []
    for sweep in range(WARM_UP + sweeps):
        state = moves.own(state, cohort.log_likelihood)
        if shared.any() or sweep % 2:
            state = moves.common(state, cohort.log_likelihood)
        if sweep % NOISE_SWEEPS == 0:
            cohort, state = _redraw_noise(cohort, state, noise_model, rng)
        if sweep >= WARM_UP:
            states.append(state)
            noises.append(cohort.noise)
    shift = np.mean([state.shift for state in states], axis=0)
    return _Round(cohort, np.stack([state.scores for state in states], axis=1), population.shifted(shift), noises)


def _redraw_noise(
    cohort: Cohort, state: State, noise_model: NoiseModel, rng: np.random.Generator
) -> tuple[Cohort, State]:
    predicted, variance = cohort.predict(state.scores)
    noise = noise_model.draw(cohort.corrected(predicted, variance, rng)[None], rng).typical()
    cohort = cohort.with_noise(noise)
    return cohort, replace(state, log_likelihood=cohort.judge(predicted, variance)[0])


def draw_series(cohort: Cohort, population: Population, pool: Floats, rng: np.random.Generator) -> tuple[Mask, Floats]:
    """For series that the population was not fitted to: which the model can fit, and draws (series, draw, parameter).

    `pool` (point, parameter) holds fits of other series, with the shared parameters at the values that all will keep.
    """
    shared = cohort.problem.shared
    scores = search.polish(cohort, search.best_of(cohort, pool), ~shared)
    predicted, variance = cohort.predict(scores)
    state = State(scores, cohort.judge(predicted, variance)[0], np.zeros(population.basis.shape[1]))
    used = ~search.is_outlying(cohort.problem, cohort.corrected(predicted, variance, rng))
    moves = Moves(Guide.of(cohort.linearise(scores), population, shared, rng), population, shared, rng)
    draws = []
    sweeps = BLOCK_SWEEPS * (3 if len(cohort.problem.observations) <= FEW_VALUES else 1)
    for _ in range(WARM_UP + sweeps):
        state = moves.own(state, cohort.log_likelihood)
        draws.append(state.scores)
    return used & np.isfinite(state.log_likelihood), np.stack(draws[WARM_UP:], axis=1)
