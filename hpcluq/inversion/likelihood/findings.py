"""What a user must know of a fit: what was found beside the parameters, and what casts doubt on them."""

from collections.abc import Iterator

import numpy as np

from hpcluq.display.finding import Finding
from hpcluq.ensemble.findings import NAMED, clustering, naming
from hpcluq.ensemble.members import DONE, Members
from hpcluq.inversion.likelihood.answer import Answer
from hpcluq.inversion.likelihood.description import Fit
from hpcluq.inversion.likelihood.maths.errors import Counts
from hpcluq.inversion.likelihood.maths.noise import Noise
from hpcluq.inversion.likelihood.problem import Problem
from hpcluq.inversion.likelihood.reading import Reading
from hpcluq.numerics.arrays import Floats, Ints, Mask, at_most
from hpcluq.numerics.pairwise import squared_distances

FEWEST_EFFECTIVE = 30  # With fewer, the ends of a 95% interval are unknown.
AIMED_EFFECTIVE = 200
FEWEST_FOR_NOISE = 3  # values in a channel
LIKELY = 0.9  # An offset or a correlation is reported if it is this probable.
CLEAR = 4.0  # standard errors
NOISELESS = 3e-4  # Residuals under this share of the signal are none.
LARGER_NOISE = 1.3  # times the stated
UNEXPLAINED = 0.5  # A channel is not explained if this share of its variance is left as a smooth residual.
COARSE = 0.15  # An error of interpolation that is this share of the residuals widens the intervals,
TOO_COARSE = 0.5  # and this one moves the answer. A finer rule shows only part of that error.
GROWING_NOISE = 1.5  # The noise at the upper third of the predictions, over that at the lower.
CONFOUNDED = 0.8  # The share of a parameter's variance that goes with an offset.
NEAR_EDGE = 1.75  # Normal scores that only 4% of the initial distribution passes,
EDGE = 2.5  # only 0.6%,
BOUND = 3.5  # and one that is all but on its bound.
MOST_AT_EDGE = 0.1  # of a population's series
MOST_LEFT_OUT = 0.2
MOST_POINTS = 1500  # Members, and draws, that are searched for neighbours.
NEIGHBOURS = 10
BESIDE_FAILURES = 0.3  # It is unsound if the updated density beside failures is over this share of the initial one,
FITS_BESIDE_FAILURES = 0.04  # or if this share of the best fits' neighbours failed, which noise seldom brings about.

NOTHING_FITS = Finding(
    "No parameters that were tried can give the observations.",
    "The model may fail or be undefined at an observed time. Errors other than normal also need it to be above zero "
    "wherever a value was observed; [filter] window can leave such times out.",
    sound=False,
)
SHARED_NEEDS_MODEL = Finding(
    "The members alone can't show parameters that are shared by a population.",
    "Give a [model] that is compiled or vectorised, or leave out [inversion] shared.",
    sound=False,
)


def too_few_values(reading: Reading) -> Finding | None:
    """The noise can be inferred only from what the parameters can't fit."""
    problem = reading.problem
    observations = problem.observations
    is_unknown = (problem.stated_noise == 0) & (not isinstance(problem.errors, Counts))
    counts = np.bincount(observations.channel)
    remedy = "State it as [observed] noise."
    if (is_unknown & (counts < FEWEST_FOR_NOISE)).any():
        names = _listed(reading.reader.names, is_unknown & (counts < FEWEST_FOR_NOISE))
        return Finding(f"There are too few values of {names} to infer their noise.", remedy, sound=False)
    if is_unknown.all() and observations.counts.max() == 1 and not problem.is_record:
        return Finding("With one value in each series, noise can't be told from spread.", remedy, sound=False)
    if is_unknown.all() and len(observations) <= len(problem.initial) + 1:
        sentence = f"{len(observations)} values are too few to infer {len(problem.initial)} parameters and the noise."
        return Finding(sentence, remedy, sound=False)
    return None


def too_few_members(size: float, members: int) -> Finding | None:
    if size >= FEWEST_EFFECTIVE:
        return None
    # An effective size near 1 says only that the gaps between members are wider than the answer.
    needed = f"{'At least' if size < 3 else 'About'} {float(f'{members * AIMED_EFFECTIVE / size:.1g}'):,.0f}"
    return Finding(
        f"The {members:,} members are too sparse: the observations leave an effective size of {size:.1f}.",
        f"{needed} members would do. So would a narrower initial range, or [parameters] with a model that is "
        "compiled or vectorised, which can be sampled freely.",
        sound=False,
    )


def unsettled_sampler(effective_draws: float) -> Finding | None:
    if effective_draws >= AIMED_EFFECTIVE:
        return None
    return Finding(
        f"The sampler could not move freely: its draws are worth about {effective_draws:.0f} independent ones.",
        "The model's output may be rough or random, or the stated noise far too small. Tighten the solver's "
        "tolerance, fix parameters that the data can't separate, or leave [observed] noise to be inferred.",
        sound=False,
    )


def fit_findings(reading: Reading, answer: Answer, fit: Fit, is_exact: bool) -> Iterator[Finding]:
    """`is_exact` says whether the predictions are the model's own, so that residuals hold no other error."""
    problem = reading.problem
    names = reading.reader.names
    if _is_noiseless(problem, fit):
        return
    yield from _coarse_times(names, fit)
    yield from _discrepancy(problem, names, answer.noise, fit)
    yield from _overstated(problem, names, answer.noise)
    yield from _unexplained(problem, names, answer.noise, fit)
    if not problem.discrepancy and is_exact:
        yield from _broken_assumptions(problem, names, fit)
    if problem.errors.name == "normal":
        yield from _growing_noise(names, fit)


def _is_noiseless(problem: Problem, fit: Fit) -> bool:
    """Then any pattern in the residuals is that of rounding."""
    signal = np.ones(len(fit.observations.outputs))
    if not problem.errors.relative:
        values = fit.observations.value
        signal = _channel_means(fit, (values - _channel_means(fit, values)[fit.observations.channel]) ** 2)
    return bool((_channel_means(fit, fit.residuals**2) <= NOISELESS**2 * np.where(signal > 0, signal, 1)).all())


def _coarse_times(names: list[str], fit: Fit) -> Iterator[Finding]:
    errors = np.sqrt(_channel_means(fit, fit.interpolation_error**2))
    residuals = np.sqrt(_channel_means(fit, fit.residuals**2))
    is_coarse = errors > COARSE * residuals
    if is_coarse.any():
        yield Finding(
            f"The model's times are too far apart to follow {_listed(names, is_coarse)} between them, where it was "
            "observed. The error of that passes for noise.",
            "Give the model more times, or the observed ones.",
            sound=bool((errors <= TOO_COARSE * residuals).all()),
        )


def _discrepancy(problem: Problem, names: list[str], noise: Noise, fit: Fit) -> Iterator[Finding]:
    typical = noise.typical()
    has_offset = (noise.offset_size > 0).mean(axis=0) >= LIKELY
    if has_offset.any():
        sizes = noise.offset.mean(axis=0)
        offsets = _listed([f"{size:+.3g} in {name}" for name, size in zip(names, sizes, strict=True)], has_offset)
        yield Finding(f"The observations are offset from the model, by about {offsets}. The result allows for that.")
    is_correlated = (noise.correlated > 0).mean(axis=0) >= LIKELY
    is_correlated &= _is_correlated(fit, fit.residuals - typical.offset[fit.observations.channel], CLEAR / 2)
    if is_correlated.any():
        yield Finding(
            f"The residuals of {_listed(names, is_correlated)} are correlated in time, as when a model lacks a "
            "process. The intervals are widened to allow for that."
        )
    is_larger = (problem.stated_noise > 0) & (typical.white > LARGER_NOISE * problem.stated_noise)
    if is_larger.any() and not isinstance(problem.errors, Counts):
        factor = (typical.white[is_larger] / problem.stated_noise[is_larger]).max()
        yield Finding(
            f"The noise in {_listed(names, is_larger)} is up to {factor:.2g} times that stated, and is taken so."
        )


def _overstated(problem: Problem, names: list[str], noise: Noise) -> Iterator[Finding]:
    typical = noise.typical()
    totals = np.hypot(typical.white, typical.correlated)
    is_smaller = LARGER_NOISE * totals < problem.stated_noise
    if is_smaller.any() and not isinstance(problem.errors, Counts):
        factor = (totals[is_smaller] / problem.stated_noise[is_smaller]).min()
        yield Finding(
            f"The noise in {_listed(names, is_smaller)} is only {factor:.2g} times that stated, and is taken so."
        )


def _lagged_products(fit: Fit, terms: Floats) -> Floats:
    """For each channel, the mean product of a term and the one before it in its series."""
    follows = np.isfinite(fit.observations.intervals)
    return _channel_means(fit, np.where(follows, terms * np.roll(terms, 1), np.nan))


def _channel_means(fit: Fit, terms: Floats) -> Floats:
    """Of the terms that are finite."""
    channels = len(fit.observations.outputs)
    owners = fit.observations.channel[np.isfinite(terms)]
    return np.bincount(owners, terms[np.isfinite(terms)], channels) / np.maximum(np.bincount(owners, None, channels), 1)


def _is_correlated(fit: Fit, residuals: Floats, standard_errors: float = CLEAR - 1) -> Mask:
    counts = np.bincount(fit.observations.channel, minlength=len(fit.observations.outputs))
    return _lagged_products(fit, residuals) * np.sqrt(counts) > standard_errors * _channel_means(fit, residuals**2)


def _unexplained(problem: Problem, names: list[str], noise: Noise, fit: Fit) -> Iterator[Finding]:
    channel = fit.observations.channel
    values = problem.errors.stabilised(fit.observations.value)
    residuals = values - problem.errors.stabilised(fit.predicted)
    if problem.discrepancy:
        residuals = residuals - _channel_means(fit, residuals)[channel]
    variances = _channel_means(fit, (values - _channel_means(fit, values)[channel]) ** 2)
    is_unexplained = _is_correlated(fit, residuals) & (_lagged_products(fit, residuals) > UNEXPLAINED * variances)
    if is_unexplained.any():
        yield Finding(
            f"At its best, the model explains under half of the variation in {_listed(names, is_unexplained)}.",
            "Check the observations' units, times and channels, and that the initial distribution is wide enough.",
            sound=not is_unexplained.all(),
        )


def _broken_assumptions(problem: Problem, names: list[str], fit: Fit) -> Iterator[Finding]:
    remedy = 'Set [inversion] discrepancy = "auto" to allow for that.'
    stated = np.where(problem.stated_noise > 0, problem.stated_noise, np.inf)
    if isinstance(problem.errors, Counts):
        stated = np.where(problem.stated_noise > 0, 1.0, np.inf)
    factors = np.sqrt(_channel_means(fit, fit.residuals**2)) / stated
    counts = np.maximum(np.bincount(fit.observations.channel, minlength=len(names)), 1)
    is_larger = factors > np.maximum(LARGER_NOISE, 1 + CLEAR / np.sqrt(2 * counts))
    if is_larger.any():
        sentence = (
            f"The residuals of {_listed(names, is_larger)} are up to {factors[is_larger].max():.2g} times the stated "
            "noise, so the intervals are too narrow."
        )
        yield Finding(sentence, remedy, sound=False)
    is_correlated = _is_correlated(fit, fit.residuals)
    if is_correlated.any():
        sentence = f"The residuals of {_listed(names, is_correlated)} are correlated in time"
        yield Finding(f"{sentence}, so the intervals may be too narrow.", remedy)


def _growing_noise(names: list[str], fit: Fit) -> Iterator[Finding]:
    grows = np.zeros(len(names), bool)
    for channel, values in enumerate(fit.observations.channel_slices):
        residuals = fit.residuals[values][np.argsort(np.abs(fit.predicted[values]))]
        third = len(residuals) // 3
        if third >= FEWEST_EFFECTIVE:
            least = max(GROWING_NOISE, np.exp(CLEAR / np.sqrt(third)))
            grows[channel] = residuals[-third:].std() > least * residuals[:third].std()
    if grows.any():
        sentence = f"The noise in {_listed(names, grows)} grows with the value, which normal errors do not."
        yield Finding(sentence, 'Try [inversion] errors = "proportional", "lognormal" or "counts".')


def confounding_findings(names: list[str], answer: Answer) -> Iterator[Finding]:
    """One record's noise is drawn at its first draws, so the two can be correlated."""
    offsets = answer.noise.offset
    if answer.population or not offsets.any():
        return
    draws = answer.draws[0, : len(offsets)]
    centred = draws - draws.mean(axis=0)
    offsets = offsets - offsets.mean(axis=0)
    scales = np.outer(np.square(centred).sum(axis=0), np.square(offsets).sum(axis=0))
    is_confounded = (np.square(centred.T @ offsets) > CONFOUNDED * scales).any(axis=1)
    if is_confounded.any():
        yield Finding(
            f"The data can't tell {_listed(names, is_confounded)} from an offset of the observations, which makes "
            "the intervals far wider.",
            'If the observations have no offset and the model is exact, set [inversion] discrepancy = "none".',
        )


def edge_findings(problem: Problem, names: list[str], answer: Answer) -> Iterator[Finding]:
    """A discrepancy can stand in for values beyond the end, so that the result lies less close to it."""
    medians = np.median(answer.draws, axis=1)
    noise = answer.noise
    has_discrepancy = (((noise.correlated > 0) | (noise.offset_size > 0)).mean(axis=0) >= LIKELY).any()
    is_record = answer.population is None
    scores = [NEAR_EDGE if is_record and has_discrepancy else EDGE, BOUND if is_record else EDGE]
    for side, end in enumerate(["lower", "upper"]):
        sign = 2 * side - 1
        edge, bound = problem.initial.parameters(sign * np.outer(scores, np.ones(len(names))))
        at_edge = (sign * (medians - edge) > 0).mean(axis=0)
        at_bound = (sign * (medians - bound) > 0).mean(axis=0) * np.isfinite(problem.initial.support[:, side])
        for column in np.flatnonzero(at_edge > MOST_AT_EDGE):
            subject = "The result lies" if is_record else f"{at_edge[column]:.0%} of the series lie"
            yield Finding(
                f"{subject} at the {end} end of {names[column]}.",
                "The initial distribution may be too narrow.",
                sound=bool(at_bound[column] <= MOST_AT_EDGE),
            )


def failure_findings(predicted: Members, problem: Problem, answer: Answer) -> Iterator[Finding]:
    """Where the model fails there are no draws, whatever the data say."""
    failed = predicted.status() != DONE
    place = clustering(predicted, failed) if failed.any() else None
    if not place:
        return
    rows = at_most(np.arange(predicted.count), MOST_POINTS)
    members = problem.initial.scores(predicted.parameters(rows))
    failed = failed[rows]

    def failing_neighbours(points: Floats) -> float:
        nearest = np.argsort(squared_distances(points, members), axis=1)[:, :NEIGHBOURS]
        return float(failed[nearest].mean())

    draws = answer.draws.reshape(-1, members.shape[1])
    limit = BESIDE_FAILURES * failing_neighbours(members[~failed])
    is_beside = failing_neighbours(problem.initial.scores(draws[at_most(np.arange(len(draws)), MOST_POINTS)])) > limit
    if answer.best_fits is not None:  # Series that lie beyond may gather in a narrow component, short of the failures.
        is_beside |= failing_neighbours(problem.initial.scores(answer.best_fits)) > max(limit, FITS_BESIDE_FAILURES)
    if is_beside:
        sentence = f"Members without a usable series {place}, so the updated density is wrongly low there."
        yield Finding(sentence, "Mend the model there, or narrow the initial distribution.", sound=False)


def unused_findings(observed: Members, outlying: Ints, empty: Ints) -> Iterator[Finding]:
    """Of the observed series that are done, but were left out."""
    if len(empty):
        yield Finding(f"{naming(observed, empty)} are left out: they have no values in the window and channels.")
    if len(outlying):
        rest = observed.count_done() - len(outlying) - len(empty)
        yield Finding(
            f"The model can't fit {naming(observed, outlying)} as it fits the others. They are left out, so the "
            f"result describes only the other {rest:,}.",
            'Check their units, and that the initial distribution is wide enough; or set unpredictable = "keep".',
            sound=len(outlying) <= MOST_LEFT_OUT * (rest + len(outlying)),
        )


def _listed(names: list[str], chosen: Mask) -> str:
    picked = [name for name, is_chosen in zip(names, chosen, strict=True) if is_chosen]
    if len(picked) > NAMED:
        return f"{', '.join(picked[:NAMED])} and {len(picked) - NAMED:,} more"
    return ", ".join(picked)
