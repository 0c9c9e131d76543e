"""The stage `prior`: choose the prior's scales and the error level, and find the posterior's mode."""

from functools import partial

import numpy as np

from hpcluq.engine.job import Job
from hpcluq.engine.stage import Stage
from hpcluq.errors import InputError
from hpcluq.numerics.arrays import Floats, Ints
from hpcluq.section import file_digest
from hpcluq.store.group import Layout
from hpcluq.store.store import Store
from hpcluq.transfer.maths.least_squares import least_squares
from hpcluq.transfer.maths.priors import Scales
from hpcluq.transfer.maths.scales import cross_validation_folds, excess_error, held_out_error, search
from hpcluq.transfer.maths.support import Singles
from hpcluq.transfer.movie import Movie
from hpcluq.transfer.problem import PriorKind, Problem
from hpcluq.transfer.section import TransferSection, rescaled

FORECASTERS = ["this prior", "least squares", "persistence"]
ROUNDS = 3  # of the search for scales
LARGE = 10_000_000  # Allowed moves times pairs. Above this, the search has one round on one fold.
MODE_ITERATIONS = 150  # Every member starts from the mode, so it is fitted more closely than the search's trials.
# Least squares is only a baseline here. It gets this much work, in moves times pairs times iterations, within bounds.
BASELINE_WORK = 3e8
BASELINE_ITERATIONS = (300, 5000)


def check_prior(section: TransferSection, movie: Movie) -> None:
    scales = PriorKind.of(section, movie).first_prior(movie).scales
    unknown = sorted(section.scales.model_fields_set - scales.keys())
    if unknown:
        raise InputError(f"[transfer] scales gives {unknown[0]}, which only the drift prior has.")


def choose_prior(job: Job, section: TransferSection, movie: Movie) -> None:
    settings = section.model_dump(include={"prior", "scales"})
    settings["matrices"] = None
    if section.prior_matrices:
        settings["matrices"] = file_digest(section.prior_matrices)
    job.whole(Stage("prior", settings, ["movie"]), partial(_choose, job, section, movie))


def _choose(job: Job, section: TransferSection, movie: Movie) -> Layout:
    problem = Problem(job.store, PriorKind.of(section, movie))
    fixed = rescaled(section.scales.model_dump(exclude_none=True), 1 / movie.unit)
    start = problem.kind.first_prior(movie).scales | fixed
    folds = cross_validation_folds(movie.pairs.count, problem.kind.is_smooth)
    rounds = ROUNDS
    if movie.support.size * movie.pairs.count > LARGE:
        folds = folds[:1]
        rounds = 1
    excess = job.submit("prior", _excess, problem, start).result()

    def mean_errors(trials: list[Scales]) -> Floats:
        tasks = [(problem, trial, excess, folds) for trial in trials]
        return np.array([errors.mean() for errors in job.map("prior", _held_out_errors, tasks)])

    scales = start
    free = [name for name in start if name not in fixed]
    if free and folds:
        scales = search(start, free, mean_errors, rounds)
    if scales != start:
        excess = job.submit("prior", _excess, problem, scales).result()

    mode = job.submit("prior", _mode, problem, scales, excess)
    baseline_errors = job.submit("prior", _baseline_errors, job.store, folds)
    own_errors = job.submit("prior", _held_out_errors, problem, scales, excess, folds)
    return Layout(
        variables={
            "mode": (("unknown",), mode.result()),
            "forecaster": (("forecaster",), FORECASTERS),
            "held_out_error": (("forecaster", "pair"), np.vstack([own_errors.result(), baseline_errors.result()])),
        },
        attributes={"scales": scales, "excess": excess, "unit": movie.unit},
    )


def _excess(problem: Problem, scales: Scales) -> float:
    posterior = problem.posterior_with(scales, excess=0.0)
    return excess_error(posterior.prior, posterior.pairs)


def _mode(problem: Problem, scales: Scales, excess: float) -> Singles:
    return problem.posterior_with(scales, excess).mode(MODE_ITERATIONS)


def _held_out_errors(problem: Problem, scales: Scales, excess: float, folds: list[Ints]) -> Floats:
    """Shape (held-out pair,)."""
    posterior = problem.posterior_with(scales, excess)
    errors = [held_out_error(posterior, fold) for fold in folds]
    return np.concatenate([np.empty(0), *errors])


def _baseline_errors(store: Store, folds: list[Ints]) -> Floats:
    """Of least squares, and of supposing that nothing moves. Shape (2, held-out pair)."""
    movie = Movie.stored(store)
    support = movie.support
    iterations = int(np.clip(BASELINE_WORK / (support.size * movie.pairs.count), *BASELINE_ITERATIONS))
    errors = [np.empty((2, 0))]
    for fold in folds:
        entries = least_squares(support, movie.pairs.without(fold), iterations)
        held_out = movie.pairs.take(fold)
        errors.append(np.array([held_out.forecast_error(support, entries), held_out.error(held_out.x)]))
    return np.hstack(errors)
