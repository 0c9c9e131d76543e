"""The stage `prior`: learn the prior's scales and the error level, and find the posterior's mode."""

from dataclasses import asdict
from functools import partial

import numpy as np

from hpcluq.engine.job import Job
from hpcluq.engine.stage import Stage
from hpcluq.errors import InputError
from hpcluq.numerics.arrays import Floats, Ints
from hpcluq.section import file_digest
from hpcluq.store.group import Layout, Variables
from hpcluq.store.store import Store
from hpcluq.transfer.maths.folds import cross_validation_folds, held_out_error
from hpcluq.transfer.maths.least_squares import least_squares
from hpcluq.transfer.maths.posterior import Errors
from hpcluq.transfer.maths.priors import Scales
from hpcluq.transfer.maths.residuals import Residuals
from hpcluq.transfer.maths.scales import learn
from hpcluq.transfer.maths.support import Singles
from hpcluq.transfer.movie import Movie
from hpcluq.transfer.problem import PriorKind, Problem
from hpcluq.transfer.section import TransferSection, rescaled

FORECASTERS = ["this prior", "least squares", "persistence"]
LARGE = 3_000_000  # Allowed moves times pairs. Above this only one fold is held out, as nothing is chosen by them.
# Least squares is only a baseline here. It gets this much work, in moves times pairs times iterations, within bounds.
BASELINE_WORK = 3e8
BASELINE_ITERATIONS = (100, 5000)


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
    folds = cross_validation_folds(movie.pairs.count, problem.kind.is_smooth)
    if movie.support.size * movie.pairs.count > LARGE:
        folds = folds[:1]
    learning = job.submit("prior", _learn, problem, fixed)
    baseline_errors = job.submit("prior", _baseline_errors, job.store, folds)
    scales, errors, rough_mode = learning.result()
    finishing = job.submit("prior", _finish, problem, scales, errors, rough_mode)
    own_errors = job.map("prior", _held_out_error, [(problem, scales, errors, fold) for fold in folds])
    held_out = np.vstack([np.concatenate([np.empty(0), *own_errors]), baseline_errors.result()])
    return Layout(
        variables={
            **finishing.result(),
            "forecaster": (("forecaster",), FORECASTERS),
            "held_out_error": (("forecaster", "pair"), held_out),
        },
        attributes={"scales": scales, "errors": asdict(errors), "unit": movie.unit},
    )


def _learn(problem: Problem, fixed: Scales) -> tuple[Scales, Errors, Singles]:
    movie = problem.movie()
    posterior, mode = learn(problem.kind.first_prior(movie).with_scales(fixed), movie.pairs, fixed)
    return posterior.prior.scales, posterior.errors, mode


def _finish(problem: Problem, scales: Scales, errors: Errors, rough_mode: Singles) -> Variables:
    """What every member starts from."""
    posterior = problem.posterior_with(scales, errors)
    whitening = posterior.whitening(rough_mode)
    mode = posterior.mode(rough_mode, whitening=whitening)
    return {
        "mode": (("unknown",), mode),
        "spread": (("unknown",), whitening.spread),
        "stiff_unknown": (("stiff",), whitening.stiff),
        "whitening": (("stiff", "direction"), whitening.factor),
        "unresolved": (("state",), Residuals.at(posterior, mode).share_by_state()),
    }


def _held_out_error(problem: Problem, scales: Scales, errors: Errors, fold: Ints) -> Floats:
    return held_out_error(problem.posterior_with(scales, errors), fold)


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
