"""Where the model can't be called: the members alone, weighted by their likelihood."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from hpcluq.ensemble.members import Members
from hpcluq.inversion.likelihood import search
from hpcluq.inversion.likelihood.answer import Answer
from hpcluq.inversion.likelihood.maths.candidates import Candidates
from hpcluq.inversion.likelihood.maths.discrepancy import NoiseModel
from hpcluq.inversion.likelihood.maths.mixture import choose, effective_size, normalised, resample
from hpcluq.inversion.likelihood.maths.noise import Noise
from hpcluq.inversion.likelihood.maths.observations import Interpolation
from hpcluq.inversion.likelihood.maths.pairs import Frame, Quadratics, exact_log_likelihoods
from hpcluq.inversion.likelihood.maths.population import Population, Posteriors, fit_population
from hpcluq.inversion.likelihood.maths.tempering import Map
from hpcluq.inversion.likelihood.population import SHAPE_VALUES
from hpcluq.inversion.likelihood.problem import BATCH_VALUES, Problem
from hpcluq.inversion.likelihood.record import DRAWS, LONG_RECORD, PILOT_POINTS
from hpcluq.numerics.arrays import Floats, Ints, Mask, at_most, blocks
from hpcluq.numerics.designs import stream

SPAN = 4096  # Members that share one stream of random numbers, whatever the store's blocks are.
MOST_TASKS = 32
READ_VALUES = 2**23  # of the members' outputs at once
REFERENCE_MEMBERS = 40, 8000  # The noise is judged by the nearest of at least, and at most, this many members.
FRAME_MEMBERS = 600
CANDIDATES = 256  # for each series
FITTING_CANDIDATES = 24_000  # over all series
POPULATION_DRAWS = 64_000  # over all series
WHITE_PASSES = 2  # Of Gibbs sampling between each series' member and the noise: first white, then of any shape.
NOISE_PASSES = 6
LONGEST_GAP = 0.25  # A member's gap is bridged if it is under this share of its length,
OVERHANG = 0.05  # and otherwise only this far from either side.


@dataclass(frozen=True)
class Runs:
    """The predicted members that are done, with their weights under the initial distribution."""

    members: Members
    rows: Ints
    log_weights: Floats  # (row,)

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, places: slice | Ints) -> "Runs":
        return Runs(self.members, self.rows[places], self.log_weights[places])

    def in_tasks(self) -> list["Runs"]:
        spans = -(-len(self) // SPAN)
        return [self.take(places) for places in blocks(len(self), SPAN * -(-spans // MOST_TASKS))]

    def batches(self, values: int = READ_VALUES) -> list["Runs"]:
        outputs = len(self.members.times) * max(len(self.members.channels), 1)
        return [self.take(places) for places in blocks(len(self), max(1, values // outputs))]

    def sample(self) -> "Runs":
        size = int(np.clip(len(self.batches()[0]), *REFERENCE_MEMBERS))
        return self.take(at_most(np.arange(len(self)), size))

    def series(self) -> Floats:
        if self.rows[-1] - self.rows[0] == len(self) - 1:  # A slice is read several times as fast.
            return bridged(self.members.times, self.members.series(slice(self.rows[0], self.rows[-1] + 1)))
        return outputs_of(self.members, self.rows)


def outputs_of(members: Members, rows: Ints) -> Floats:
    """In any order, and with repeats."""
    distinct, places = np.unique(rows, return_inverse=True)
    return bridged(members.times, members.series(distinct))[places]


def _drawn_outputs(members: Members, drawn: Ints, series: Ints, draws: Ints) -> Floats:
    """An `Answer`'s outputs. `drawn` is (series, draw), or has one row for all series."""
    return outputs_of(members, drawn[series % len(drawn), draws])


def bridged(times: Floats, series: Floats) -> Floats:
    """Outputs (member, time, channel) with their short gaps filled by straight lines."""
    gaps = np.isnan(series)
    if not gaps.any():
        return series
    series = series.copy()
    length = times[-1] - times[0]
    for member, channel in np.argwhere(gaps.any(axis=1) & ~gaps.all(axis=1)):
        seen = ~gaps[member, :, channel]
        edges = np.concatenate([[-np.inf], times[seen], [np.inf]])
        after = np.searchsorted(edges, times)
        is_short = edges[after] - edges[after - 1] <= LONGEST_GAP * length
        is_near = np.minimum(edges[after] - times, times - edges[after - 1]) <= OVERHANG * length
        filled = np.interp(times, times[seen], series[member, seen, channel])
        series[member, :, channel] = np.where(is_short | is_near, filled, np.nan)
    return series


def weigh(problem: Problem, runs: Runs, seed: int, run: Map) -> Answer | None:
    """None if no member can give the observations."""
    if problem.is_record:
        return weigh_record(problem, runs, seed, run)
    (fitted,) = run(fit_scales, [(problem, runs, seed)])
    if fitted is None:
        return None
    scales, used = fitted
    fitting = problem.with_observations(problem.observations.of_series(used))
    parts = run(candidates_for, [(fitting, scales, part, seed, "sample") for part in runs.in_tasks()])
    (answer,) = run(_weigh_population, [(problem, runs, scales, used, Candidates.join(parts).best(CANDIDATES), seed)])
    return answer


def weigh_record(problem: Problem, runs: Runs, seed: int, run: Map) -> Answer | None:
    """Importance sampling from the initial distribution."""
    rng = stream(seed, "likelihood", "members")
    noise_model = problem.noise_model()
    if noise_model.work >= LONG_RECORD:
        pilot = _record_log_weights(problem, problem.without_discrepancy().noise_model(), runs, run)
        best = np.argsort(-pilot)[:PILOT_POINTS]
        noise_model = noise_model.narrowed(_predicted(problem, runs, runs.rows[best]))
    log_weights = _record_log_weights(problem, noise_model, runs, run)
    if not np.isfinite(log_weights).any():
        return None
    weight = np.zeros(runs.members.count)
    weight[runs.rows] = normalised(log_weights)
    drawn = rng.permutation(resample(weight, DRAWS, rng))
    return Answer(
        draws=runs.members.parameters()[drawn][None],
        used=np.ones(problem.observations.series_count, bool),
        noise=noise_model.draw(_predicted(problem, runs, drawn[: 4 * PILOT_POINTS]), rng),
        outputs=partial(_drawn_outputs, runs.members, drawn[None]),
        effective_size=effective_size(weight),
        members=drawn[None],
        variables={"weight": (("member",), weight)},
    )


def _predicted(problem: Problem, runs: Runs, rows: Ints) -> Floats:
    return problem.interpolation(runs.members.times).of_each(outputs_of(runs.members, rows))


def _record_log_weights(problem: Problem, noise_model: NoiseModel, runs: Runs, run: Map) -> Floats:
    interpolation = problem.interpolation(runs.members.times)
    tasks = [(noise_model, interpolation, part) for part in runs.in_tasks()]
    return np.concatenate(run(_record_task, tasks)) + runs.log_weights


def _record_task(noise_model: NoiseModel, interpolation: Interpolation, runs: Runs) -> Floats:
    parts = []
    for batch in runs.batches():
        series = batch.series()
        for rows in blocks(len(series), int(np.clip(BATCH_VALUES // len(noise_model.observations), 1, 256))):
            parts.append(noise_model.log_likelihood(interpolation.side_by_side(series[rows])))
    return np.concatenate(parts)


@dataclass(frozen=True)
class Scales:
    """What is needed to weigh members for any series of a population."""

    noise: Noise
    frame: Frame
    needed: Mask  # (time, channel): the outputs that a member must have

    def complete(self, series: Floats) -> tuple[Mask, Floats]:
        """Which members have all that is needed; and the outputs, with ones in the gaps that do not matter."""
        is_finite = np.isfinite(series)
        if is_finite.all():
            return np.ones(len(series), bool), series
        return np.asarray(is_finite[:, self.needed].all(axis=1)), np.where(is_finite, series, 1.0)


def candidates_for(problem: Problem, scales: Scales, runs: Runs, seed: int, block: str) -> Candidates:
    """Each series' candidates among these runs, under the initial distribution. `block` names the series."""
    quadratics = Quadratics.of(scales.frame, runs.members.times, problem.observations, scales.noise)
    kept: list[Candidates] = []
    for places in blocks(len(runs), SPAN):
        span = runs.take(places)
        parts = [_pairs(problem, scales, quadratics, batch, batch.series()) for batch in span.batches()]
        rng = stream(seed, "likelihood", "candidates", block, str(span.rows[0]))
        kept.append(Candidates.of(span.rows, np.hstack(parts), rng).best(CANDIDATES))
        kept = [Candidates.join(kept).best(CANDIDATES)]
    return kept[0]


def _pairs(problem: Problem, scales: Scales, quadratics: Quadratics, runs: Runs, series: Floats) -> Floats:
    """Log weights, shape (series, run)."""
    is_complete, series = scales.complete(series)
    if problem.errors.additive:
        pairs = quadratics.log_likelihoods(scales.frame.coordinates(series))
    else:
        times = runs.members.times
        pairs = np.array(list(exact_log_likelihoods(series, times, problem.observations, problem.errors, scales.noise)))
    pairs += np.where(is_complete, runs.log_weights, -np.inf)
    return pairs


def fit_scales(problem: Problem, runs: Runs, seed: int) -> tuple[Scales, Mask] | None:
    """The noise about each series' likely members, and which series they can fit. None if they can fit none.

    The gaps between members count as noise, which they are to the result.
    """
    rng = stream(seed, "likelihood", "members")
    runs = runs.sample()
    times = runs.members.times
    series = runs.series()
    needed = np.zeros(series.shape[2] * len(times), bool)
    needed[problem.interpolation(times).places] = True
    noise = search.first_noise(problem)
    scales = _scales(problem, noise, needed.reshape(-1, len(times)).T, series)
    if scales is None:
        return None

    used = np.ones(problem.observations.series_count, bool)
    noise_model = problem.without_discrepancy().noise_model()
    for index in range(NOISE_PASSES):
        quadratics = Quadratics.of(scales.frame, times, problem.observations, scales.noise)
        pairs = _pairs(problem, scales, quadratics, runs, series)
        predicted = predicted_by(problem, scales, times, series[choose(np.maximum(pairs.T, -1e300), rng)])
        if index < WHITE_PASSES:
            used = ~search.is_outlying(problem, predicted) & np.isfinite(pairs).any(axis=1)
        fitting = replace(problem, observations=problem.observations.of_series(used))
        if not fitting.observations.has_every_channel:
            return None
        predicted = predicted[None, used[problem.observations.series]]
        if index < WHITE_PASSES:
            noise_model = fitting.without_discrepancy().noise_model()
        elif index % 2 == 0:
            noise_model = fitting.noise_model(fine=True).narrowed(predicted, margin=0.0, most_values=SHAPE_VALUES)
        scales = replace(scales, noise=noise_model.draw(predicted, rng).typical())
        if index == 0:
            scales = _scales(problem, scales.noise, scales.needed, series) or scales
    return scales, used


def _scales(problem: Problem, noise: Noise, needed: Mask, series: Floats) -> Scales | None:
    is_complete = np.isfinite(series[:, needed]).all(axis=1)
    if not is_complete.any():
        return None
    complete = series[at_most(np.flatnonzero(is_complete), FRAME_MEMBERS)]
    scale = needed * search.channel_scale(problem, noise, series.shape[2])
    return Scales(noise, Frame.fit(np.nan_to_num(complete, nan=1.0), problem.errors, scale), needed)


def predicted_by(problem: Problem, scales: Scales, times: Floats, series: Floats) -> Floats:
    """Each series' values, from its own member's outputs (series, time, channel), as those are weighed."""
    series = scales.complete(series)[1]
    if problem.errors.additive:
        series = scales.frame.smoothed(series)
    return problem.interpolation(times).of_own(series, problem.observations.series)


def _weigh_population(
    problem: Problem, runs: Runs, scales: Scales, used: Mask, candidates: Candidates, seed: int
) -> Answer:
    """`candidates` are those of the `used` series, among all the runs."""
    parameters = runs.members.parameters()
    scores = problem.initial.scores(parameters)
    fitting = candidates.best(max(32, FITTING_CANDIDATES // used.sum()))
    posteriors = Posteriors(scores[fitting.members], fitting.fair_log_weights(), Population.initial(scores.shape[1]))
    population = fit_population(posteriors, members=len(runs))

    rng = stream(seed, "likelihood", "draws")
    drawn = draw_members(candidates, scores, population, -(-POPULATION_DRAWS // used.sum()), rng)
    return Answer(
        draws=parameters[drawn],
        used=used,
        noise=Noise.stack([scales.noise]),
        outputs=partial(_drawn_outputs, runs.members, drawn),
        effective_size=effective_size(np.bincount(drawn.ravel()) / drawn.size),
        information=np.clip(1 - np.diag(posteriors.own_covariance()), 0, 1),
        population=population,
        members=drawn,
    )


def draw_members(
    candidates: Candidates, scores: Floats, population: Population, count: int, rng: np.random.Generator
) -> Ints:
    """Shape (series, draw): members, by each series' posterior under the population. `scores` are all members'."""
    log_weights = candidates.fair_log_weights() + population.log_ratio(scores[candidates.members])
    weights = normalised(np.maximum(log_weights, -1e300))
    drawn = [members[resample(own, count, rng)] for members, own in zip(candidates.members, weights, strict=True)]
    return rng.permuted(np.array(drawn), axis=1)
