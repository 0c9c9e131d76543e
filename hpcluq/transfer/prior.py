"""Choose the prior on transition matrices: its kind, its scales and the error level."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from hpcluq.engine.job import Job
from hpcluq.engine.stage import Stage
from hpcluq.errors import InputError
from hpcluq.numerics.arrays import Floats, Ints
from hpcluq.section import file_digest
from hpcluq.store.group import Layout
from hpcluq.store.store import Store
from hpcluq.transfer.movie import Movie, TransferSection, prior_matrices, rescaled

if TYPE_CHECKING:
    from hpcluq.transfer.maths.posterior import Posterior
    from hpcluq.transfer.maths.priors import Independent

LARGE = 10_000_000  # Allowed moves times pairs. Above this, scales get a shorter search.


@dataclass(frozen=True)
class Problem:
    """From which a worker rebuilds the prior and the posterior."""

    store: Store
    drift: bool
    matrices: Path | None

    @classmethod
    def of(cls, store: Store, section: TransferSection, movie: Movie) -> "Problem":
        on_grid = movie.frames.shape[1] > 1
        return cls(
            store,
            not section.prior_matrices and (section.prior == "drift" if section.prior else on_grid),
            section.prior_matrices,
        )

    def prior(self, movie: Movie, scales: dict[str, float]) -> "Independent":
        from hpcluq.transfer.maths.priors import FromEnsemble, Independent
        from hpcluq.transfer.maths.scales import first_drift, with_scales

        if self.matrices:
            return with_scales(FromEnsemble.fit(movie.support, 0.6, prior_matrices(self.matrices, movie)), scales)
        return with_scales(
            first_drift(movie.support, movie.grid) if self.drift else Independent(movie.support, 1.5), scales
        )

    def posterior(self) -> "Posterior":
        from hpcluq.transfer.maths.posterior import Posterior

        movie, about = Movie.stored(self.store), self.store["prior"].attributes
        return Posterior(self.prior(movie, about["scales"]), movie.pairs, about["excess"])


def check_prior(section: TransferSection, movie: Movie) -> None:
    from hpcluq.transfer.maths.scales import scales_of

    has = scales_of(Problem.of(Store(Path()), section, movie).prior(movie, {}))
    if lacks := sorted(section.scales.model_fields_set - has.keys()):
        raise InputError(f"[transfer] scales gives {lacks[0]}, which only the drift prior has.")


def choose_prior(job: Job, section: TransferSection, movie: Movie) -> None:
    settings = section.model_dump(include={"prior", "scales"})
    settings["matrices"] = section.prior_matrices and file_digest(section.prior_matrices)
    job.whole(Stage("prior", settings, ["movie"]), partial(_choose, job, section, movie))


def _choose(job: Job, section: TransferSection, movie: Movie) -> Layout:
    from hpcluq.transfer.maths.scales import folds, scales_of, search

    problem, pairs = Problem.of(job.store, section, movie), len(movie.pairs.particles)
    fixed = rescaled(section.scales.model_dump(exclude_none=True), 1 / movie.unit)
    start = scales_of(problem.prior(movie, fixed))
    large = len(movie.support.targets) * pairs > LARGE
    held_out = folds(pairs, problem.drift or bool(problem.matrices))[: 1 if large else None]
    excess = job.submit("prior", _excess, problem, start).result()

    def errors(settings: list[dict[str, float]]) -> list[Floats]:
        return job.map("prior", _held_out, [(problem, one, excess, held_out) for one in settings])

    free = [name for name in start if name not in fixed and held_out]
    scales = search(start, free, lambda settings: np.array([one.mean() for one in errors(settings)]), 1 if large else 3)
    if scales != start:
        excess = job.submit("prior", _excess, problem, scales).result()
    mode, baseline = (
        job.submit("prior", _mode, problem, scales, excess),
        job.submit("prior", _baselines, job.store, held_out),
    )
    table = np.vstack([*errors([scales]), baseline.result()])
    variables = {
        "mode": (("unknown",), mode.result()),
        "forecaster": (("forecaster",), ["this prior", "least squares", "persistence"]),
        "held_out_error": (("forecaster", "pair"), table),
    }
    return Layout(variables, {"scales": scales, "excess": excess, "unit": movie.unit})


def _excess(problem: Problem, scales: dict[str, float]) -> float:
    from hpcluq.transfer.maths.scales import excess_error

    movie = Movie.stored(problem.store)
    return excess_error(problem.prior(movie, scales), movie.pairs)


def _held_out(problem: Problem, scales: dict[str, float], excess: float, folds: list[Ints]) -> Floats:
    from hpcluq.transfer.maths.scales import held_out_error

    movie = Movie.stored(problem.store)
    prior = problem.prior(movie, scales)
    return np.concatenate([[], *(held_out_error(prior, movie.pairs, excess, fold) for fold in folds)])


def _baselines(store: Store, folds: list[Ints]) -> Floats:
    """Held-out errors of least squares, within a budget of work, and of supposing that nothing moves."""
    from hpcluq.transfer.maths.least_squares import least_squares

    movie = Movie.stored(store)
    support, pairs, errors = movie.support, movie.pairs, [np.empty((2, 0))]
    iterations = int(np.clip(3e8 / (len(support.targets) * len(pairs.particles)), 300, 5000))
    for fold in folds:
        matrix, test = least_squares(support, pairs.without(fold), iterations), pairs.take(fold)
        errors.append(np.array([test.forecast_error(support, matrix), test.error(test.x)]))
    return np.hstack(errors)


def _mode(problem: Problem, scales: dict[str, float], excess: float) -> Any:
    from hpcluq.transfer.maths.posterior import Posterior

    movie = Movie.stored(problem.store)
    return Posterior(problem.prior(movie, scales), movie.pairs, excess).mode(150)
