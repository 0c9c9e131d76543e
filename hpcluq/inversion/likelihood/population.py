"""Many series, each with parameters of its own: a population.

Rounds alternate between drawing from each series' posterior under the population so far, and fitting the population to
those draws. This is Monte Carlo expectation-maximisation.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hpcluq.inversion.likelihood import search
from hpcluq.inversion.likelihood.cohort import Cohort
from hpcluq.inversion.likelihood.maths.chains import Guide, Moves, Sites, State, descend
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
RECENTRINGS = 3  # of the proposals, which takes them from a far end of a ridge to its middle
NOISE_SWEEPS = 3  # The noise is drawn afresh after this many.
SHAPE_VALUES = 20_000  # Of each channel, which are plenty to show how its residuals are correlated.
SHARED_STEPS = 5  # of Newton's method, from the series' separate fits to the shared parameters
LONGEST_SHARED_STEP = 0.5
FITTING_DRAWS = 8000  # over all series, in a round
FINAL_DRAWS = 16_000
FINAL_MOVES = 3  # between them, which leave them all but independent
FEWEST_DRAWS = 2000  # These show whether the chains move freely.
ROUND_VALUES = 8_000_000  # Long series get fewer sweeps, so that a round compares about this many values.
SHARED_SWEEPS = 400  # A shared parameter has only one draw in each sweep.
FEW_VALUES = 50_000  # Such sparse series mix slowly and cost little, so their chains are run for longer.
NEAR_MODE = 0.5  # in log density. A chain that begins so near is where it would soon be anyway.
BLOCK_SWEEPS = 16  # for the series that the population was not fitted to,
BLOCK_WARM_UP = 4  # after these


@dataclass(frozen=True)
class PopulationFit:
    population: Population
    used: Mask  # (series,): those that the model can fit
    scores: Floats  # (used series, draw, parameter)
    noise: Noise  # (draw, channel)
    information: Floats  # (parameter,): the share of the initial variance that one series removes, or all if shared


@dataclass(frozen=True)
class Progress:
    """All that the fit needs to go on."""

    used: Mask  # (series,)
    best_fits: Floats  # (used series, parameter): each one's own, in normal scores
    scores: Floats  # (used series, parameter): where the chains are
    noise: Noise
    population: Population
    information: Floats  # (parameter,)
    rounds: int = 0
    gain: float = 0.0  # The last round's, in log likelihood for each direction.
    is_settled: bool = False


@dataclass(frozen=True)
class _Round:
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
    progress = start(problem, predictor, seed)
    if progress is None:
        return None
    rounds = Rounds(problem, predictor, progress.used, seed, rough)
    while not progress.is_settled:
        progress = rounds.advance(progress)
    return rounds.finish(progress)


def start(problem: Problem, predictor: Predictor, seed: int) -> Progress | None:
    """From each series' best fit. None if the model can fit none."""
    rng = stream(seed, "likelihood", "population")
    problem = problem.allowing_for(predictor)
    cohort, scores = search.best_fits(Cohort.of(problem, predictor, search.first_noise(problem)), rng)
    predicted, variance = cohort.predict(scores)
    used = ~search.is_outlying(problem, cohort.corrected(predicted, variance, rng))
    used &= np.isfinite(cohort.judge(predicted, variance)[0])
    if not problem.observations.of_series(used).has_every_channel:
        return None
    scores = _agree_on_shared(cohort.of_series(used), scores[used], rng)
    population = Population.initial(int((~problem.shared).sum()))
    return Progress(used, scores, scores, cohort.noise, population, information=np.zeros(len(problem.shared)))


@dataclass(frozen=True)
class Rounds:
    """Each has its own random numbers, so going on from any `Progress` gives the same result."""

    problem: Problem
    predictor: Predictor
    used: Mask  # (series,)
    seed: int
    rough: bool = False

    def advance(self, progress: Progress) -> Progress:
        shared = self.problem.shared
        sweeps = min(FITTING_DRAWS // (4 if self.rough else 1) // len(progress.scores), self._affordable_sweeps)
        last = self._run(progress, int(np.clip(sweeps, 12 if self.rough else 24, 100)))
        posteriors = last.posteriors(shared)
        information = progress.information.copy()
        if progress.rounds == 0:
            information[~shared] = 1 - np.diag(posteriors.own_covariance())
        population = fit_population(posteriors)
        gain = posteriors.gain(population) / max(population.basis.shape[1], 1)
        rounds = progress.rounds + 1
        is_settled = rounds > 1 and (_is_sharp(posteriors, population) or max(gain, progress.gain) < SETTLED)
        is_settled |= rounds == (ROUGH_ROUNDS if self.rough else MOST_ROUNDS)
        return replace(
            progress,
            scores=last.scores[:, -1],
            noise=last.noises[-1],
            population=population,
            information=information,
            rounds=rounds,
            gain=gain,
            is_settled=bool(is_settled),
        )

    def finish(self, progress: Progress, is_whole: bool = True) -> PopulationFit:
        """Unless these are the whole of the series, each will be drawn again, so fewer draws are needed here."""
        shared = self.problem.shared
        sweeps = FINAL_DRAWS // len(progress.scores)
        if not is_whole:
            sweeps = min(sweeps, max(self._affordable_sweeps, FEWEST_DRAWS // len(progress.scores)))
        sweeps = int(np.clip(sweeps, 32, 1000))
        if shared.any():
            sweeps = max(sweeps, SHARED_SWEEPS)
        own_moves = 1
        if self.rough:
            sweeps //= 4
        elif is_whole and sweeps < SHARED_SWEEPS:
            own_moves = int(np.clip(FINAL_MOVES * self._affordable_sweeps // sweeps, 1, FINAL_MOVES))
        last = self._run(progress, sweeps, own_moves)
        information = progress.information.copy()
        information[shared] = 1 - last.scores[0][:, shared].var(axis=0)
        information = np.clip(information, 0, 1)
        return PopulationFit(last.population, self.used, last.scores, Noise.stack(last.noises), information)

    def _run(self, progress: Progress, sweeps: int, own_moves: int = 1) -> _Round:
        rng = stream(self.seed, "likelihood", "population", str(progress.rounds))
        cohort = self._cohort.with_noise(progress.noise)
        return _run(cohort, progress.scores, progress.population, self._noise_model, sweeps, own_moves, rng)

    @property
    def _affordable_sweeps(self) -> int:
        return ROUND_VALUES // len(self._cohort.problem.observations)

    @cached_property
    def _cohort(self) -> Cohort:
        problem = self.problem.allowing_for(self.predictor)
        problem = problem.with_observations(problem.observations.of_series(self.used))
        return Cohort.of(problem, self.predictor, search.first_noise(problem))

    @cached_property
    def _noise_model(self) -> NoiseModel:
        return self._cohort.problem.noise_model(fine=True)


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
        sites = descend(cohort, scores, ~shared)
        scores = sites.scores.copy()
        guide = Guide.of(sites, initial, shared, rng)
        step = guide.common_centre - scores[0, shared]
        if step @ guide.common_precision @ step < 1:
            return scores
        scores[:, shared] += step / max(np.abs(step).max() / LONGEST_SHARED_STEP, 1)
    return descend(cohort, scores, ~shared).scores


def _run(
    cohort: Cohort,
    scores: Floats,
    population: Population,
    noise_model: NoiseModel,
    sweeps: int,
    own_moves: int,
    rng: np.random.Generator,
) -> _Round:
    """Warm up, choose the shape of the noise, and collect the chains' draws. A sweep has so many `own_moves`."""
    shared = cohort.problem.shared
    sites = cohort.linearise(scores)
    state = State(scores, sites.log_likelihood, np.zeros(population.basis.shape[1]))
    moves = _moves(cohort.problem, sites, population, rng)
    for _ in range(WARM_UP):
        state = moves.own(state, cohort.log_likelihood)

    predicted = cohort.corrected(*cohort.predict(state.scores), rng)
    noise_model = noise_model.narrowed(predicted[None], margin=0.0, most_values=SHAPE_VALUES)
    cohort, state = _redraw_noise(cohort, state, noise_model, rng)
    anchor = state
    for _ in range(RECENTRINGS):
        sites = cohort.linearise(moves.recentred(anchor, cohort.log_likelihood))
        moves = _moves(cohort.problem, sites, population, rng)
        anchor = replace(state, scores=sites.scores, log_likelihood=sites.log_likelihood)

    states = []
    noises = []
    for sweep in range(WARM_UP + sweeps):
        for _ in range(own_moves):
            state = moves.own(state, cohort.log_likelihood)
        if shared.any() or sweep % 2:
            state = moves.common(state, cohort.log_likelihood)
        if sweep % NOISE_SWEEPS == 0:
            cohort, state = _redraw_noise(cohort, state, noise_model, rng)
        if sweep >= WARM_UP:
            states.append(state)
            noises.append(cohort.noise)
    shift = np.mean([state.shift for state in states], axis=0)
    return _Round(np.stack([state.scores for state in states], axis=1), population.shifted(shift), noises)


def _moves(problem: Problem, sites: Sites, population: Population, rng: np.random.Generator) -> Moves:
    bounded = np.isfinite(np.ptp(problem.initial.support, axis=1))
    return Moves(sites, population, problem.shared, bounded, rng)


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
    sites = descend(cohort, search.best_of(cohort, pool), ~shared, NEAR_MODE)
    state = State(sites.scores, sites.log_likelihood, np.zeros(population.basis.shape[1]))
    used = ~search.is_outlying(cohort.problem, cohort.corrected(*cohort.predict(sites.scores), rng))
    moves = _moves(cohort.problem, sites, population, rng)
    draws = []
    length = 3 if len(cohort.problem.observations) <= FEW_VALUES else 1
    for _ in range(length * (BLOCK_WARM_UP + BLOCK_SWEEPS)):
        state = moves.own(state, cohort.log_likelihood)
        draws.append(state.scores)
    return used & np.isfinite(state.log_likelihood), np.stack(draws[length * BLOCK_WARM_UP :], axis=1)
