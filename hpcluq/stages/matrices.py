"""Estimate an ensemble of transition matrices: set the prior's scales, then fit the members."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from hpcluq.errors import InputError
from hpcluq.numerics.arrays import Floats, Ints
from hpcluq.numerics.designs import member_noise, stream
from hpcluq.section import file_digest
from hpcluq.stages.job import Job, Stage, block_size
from hpcluq.stages.movie import Movie, TransferSection, prior_matrices
from hpcluq.store.group import Arrays, Column, Layout
from hpcluq.store.store import Store

if TYPE_CHECKING:
    from hpcluq.numerics.posterior import Posterior
    from hpcluq.numerics.priors import Independent

LARGE = 10_000_000  # Allowed moves times pairs. Above this, scales get a shorter search.
MEMBER_ITERATIONS = 300
PASSES = 8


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
        from hpcluq.numerics.priors import FromEnsemble, Independent
        from hpcluq.numerics.scales import first_drift, with_scales

        if self.matrices:
            return with_scales(FromEnsemble.fit(movie.support, 0.6, prior_matrices(self.matrices, movie)), scales)
        return with_scales(
            first_drift(movie.support, movie.grid) if self.drift else Independent(movie.support, 1.5), scales
        )

    def posterior(self) -> "Posterior":
        from hpcluq.numerics.posterior import Posterior

        movie, about = Movie.stored(self.store), self.store["prior"].attributes
        return Posterior(self.prior(movie, about["scales"]), movie.pairs, about["excess"])


def check_prior(section: TransferSection, movie: Movie) -> None:
    from hpcluq.numerics.scales import scales_of

    has = scales_of(Problem.of(Store(Path()), section, movie).prior(movie, {}))
    if lacks := sorted(section.scales.model_fields_set - has.keys()):
        raise InputError(f"[transfer] scales gives {lacks[0]}, which only the drift prior has.")


def choose_prior(job: Job, section: TransferSection, movie: Movie) -> None:
    settings = section.model_dump(include={"prior", "scales"})
    settings["matrices"] = section.prior_matrices and file_digest(section.prior_matrices)
    job.whole(Stage("prior", settings, ["movie"]), partial(_choose, job, section, movie))


def _choose(job: Job, section: TransferSection, movie: Movie) -> Layout:
    from hpcluq.numerics.scales import folds, scales_of, search

    problem, pairs = Problem.of(job.store, section, movie), len(movie.pairs.particles)
    given = section.scales.model_dump(exclude_none=True)
    fixed = {name: value / (1 if name == "roughness" else movie.unit) for name, value in given.items()}
    scales = scales_of(problem.prior(movie, fixed))
    large = len(movie.support.targets) * pairs > LARGE
    held_out = folds(pairs, problem.drift or bool(problem.matrices))[: 1 if large else None]
    excess = job.submit("prior", _excess, problem, scales).result()

    def errors(settings: list[dict[str, float]]) -> list[Floats]:
        return job.map("prior", _held_out, [(problem, one, excess, held_out) for one in settings])

    free = [name for name in scales if name not in fixed and held_out]
    scales = search(
        scales, free, lambda settings: np.array([one.mean() for one in errors(settings)]), 1 if large else 3
    )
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
    from hpcluq.numerics.scales import excess_error

    movie = Movie.stored(problem.store)
    return excess_error(problem.prior(movie, scales), movie.pairs)


def _held_out(problem: Problem, scales: dict[str, float], excess: float, folds: list[Ints]) -> Floats:
    from hpcluq.numerics.scales import held_out_error

    movie = Movie.stored(problem.store)
    prior = problem.prior(movie, scales)
    return np.concatenate([[], *(held_out_error(prior, movie.pairs, excess, fold) for fold in folds)])


def _baselines(store: Store, folds: list[Ints]) -> Floats:
    """Held-out errors of least squares, within a budget of work, and of supposing that nothing moves."""
    from hpcluq.numerics.least_squares import least_squares

    movie = Movie.stored(store)
    support, pairs, errors = movie.support, movie.pairs, [np.empty((2, 0))]
    iterations = int(np.clip(3e8 / (len(support.targets) * len(pairs.particles)), 300, 5000))
    for fold in folds:
        matrix, test = least_squares(support, pairs.without(fold), iterations), pairs.take(fold)
        errors.append(np.array([test.forecast_error(support, matrix), test.error(test.x)]))
    return np.hstack(errors)


def _mode(problem: Problem, scales: dict[str, float], excess: float) -> Any:
    from hpcluq.numerics.posterior import Posterior

    movie = Movie.stored(problem.store)
    return Posterior(problem.prior(movie, scales), movie.pairs, excess).mode(150)


def _by_members(section: TransferSection, movie: Movie, columns: dict[str, Column], most: int) -> Layout:
    entries, members = len(movie.support.targets), section.member_count
    return Layout(columns=columns, members=members, block=min(members, block_size(members, 4 * entries, most)))


def kalman_pass(job: Job, section: TransferSection, movie: Movie, step: int) -> None:
    """Pass 0 draws the prior's members. Each later one updates them."""
    shape = {"state": movie.support.states, "pair": len(movie.pairs.particles)}
    columns = {
        "alr": Column({"entry": len(movie.support.targets)}, np.float32(np.nan)),
        "misfit": Column(shape, np.float32(np.nan)),
    }
    settings = {"method": section.method, "members": section.member_count, "seed": job.seed}
    stage = Stage(f"kalman/{step}", settings, [f"kalman/{step - 1}" if step else "prior"])
    task = partial(_kalman_block, Problem.of(job.store, section, movie), step, section.method != "kalman", job.seed)
    job.by_blocks(stage, _by_members(section, movie, columns, 100), task)


def _kalman_block(problem: Problem, step: int, tempered: bool, seed: int, rows: slice) -> tuple[Arrays, None]:
    from hpcluq.numerics import kalman

    posterior, members = problem.posterior(), range(rows.start, rows.stop)
    support = posterior.prior.support
    if step == 0:
        draws = member_noise(members, (posterior.prior.size,), seed, "prior").astype(np.float32)
        states = kalman.to_alr(support, np.array([posterior.prior.logits(theta) for theta in draws]))
    else:
        before, misfits = (problem.store[f"kalman/{step - 1}"].read(name) for name in ("alr", "misfit"))
        alpha, misfits = kalman.inflation(step - 1, PASSES, tempered), misfits.astype(float)
        innovations = np.sqrt(alpha) * member_noise(members, misfits.shape[1:], seed, f"pass {step}") - misfits[rows]
        if tempered:
            change = kalman.localised_update(support, posterior.pairs, before, misfits, innovations, alpha)
        else:
            change = kalman.update(
                before, misfits.reshape(len(before), -1), innovations.reshape(len(members), -1), alpha
            )
        states = (before[rows] + change).astype(np.float32)
    return {"alr": states, "misfit": np.array([posterior.misfit(support.softmax(one.copy())) for one in states])}, None


def fit_members(job: Job, section: TransferSection, movie: Movie) -> None:
    source = f"kalman/{PASSES}" if "kalman" in section.method else "prior"
    stage = Stage("matrices", {"method": section.method, "members": section.member_count, "seed": job.seed}, [source])
    entries, precision = len(movie.support.targets), np.float64 if section.method == "least_squares" else np.float32
    layout = _by_members(
        section, movie, {"entries": Column({"entry": entries}, precision(np.nan))}, max(1, min(10, 100_000 // entries))
    )
    job.by_blocks(
        stage, layout, partial(_member_block, Problem.of(job.store, section, movie), section.method, job.seed)
    )


def _member_block(problem: Problem, method: str, seed: int, rows: slice) -> tuple[Arrays, None]:
    from hpcluq.numerics.least_squares import least_squares

    posterior = problem.posterior()
    support = posterior.prior.support
    if method == "least_squares":
        entries = [least_squares(support, posterior.pairs)]
    elif method == "rml":
        mode, streams = (
            problem.store["prior"].read("mode"),
            (stream(seed, "rml", str(i)) for i in range(rows.start, rows.stop)),
        )
        entries = [posterior.matrix(posterior.fit(mode, MEMBER_ITERATIONS, rng)) for rng in streams]
    else:
        entries = [support.softmax(one.copy()) for one in problem.store[f"kalman/{PASSES}"].read("alr", rows)]
    return {"entries": np.array(entries)}, None
