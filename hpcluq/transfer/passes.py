"""The stages `kalman/0` onwards: an ensemble of matrices is drawn from the prior, and updated pass by pass."""

from dataclasses import replace
from functools import partial

import numpy as np

from hpcluq.engine.job import Job, block_size
from hpcluq.engine.stage import Stage
from hpcluq.numerics.designs import member_noise, stream
from hpcluq.store.group import Arrays, Column, Group, Layout
from hpcluq.transfer.maths import kalman
from hpcluq.transfer.maths.posterior import Posterior
from hpcluq.transfer.maths.support import Singles
from hpcluq.transfer.movie import Movie
from hpcluq.transfer.problem import PriorKind, Problem
from hpcluq.transfer.section import TransferSection

PASSES = 8
LARGEST_BLOCK = 100  # Each block reads the whole ensemble of the pass before, so blocks are few.
# A Kalman member is a bare matrix: it has no quarters, and one blob for each row. So under the drift prior it has a
# multiple of the error level, and its logits have a further independent part.
BARE_LOOSENESS = 3.0
BARE_ROUGHNESS = 1.0


def pass_name(step: int) -> str:
    return f"kalman/{step}"


def member_layout(section: TransferSection, movie: Movie, columns: dict[str, Column], largest_block: int) -> Layout:
    """For a group in which each member holds a matrix in float32."""
    members = section.member_count
    block = block_size(members, 4 * movie.support.size, largest_block)
    return Layout(columns=columns, members=members, block=min(members, block))


def member_settings(section: TransferSection, seed: int) -> dict[str, str | int]:
    return {"method": section.method, "members": section.member_count, "seed": seed}


def kalman_pass(job: Job, section: TransferSection, movie: Movie, step: int) -> None:
    """Pass 0 draws the first members. Each later one updates them."""
    columns = {
        "alr": Column({"entry": movie.support.size}, np.float32(np.nan)),
        "misfit": Column({"state": movie.support.states, "pair": movie.pairs.count}, np.float32(np.nan)),
    }
    source = "prior"
    if step > 0:
        source = pass_name(step - 1)
    stage = Stage(pass_name(step), member_settings(section, job.seed), [source])
    problem = Problem(job.store, PriorKind.of(section, movie))
    task = partial(_pass_block, problem, step, section.method == "tempered_kalman", job.seed)
    job.by_blocks(stage, member_layout(section, movie, columns, LARGEST_BLOCK), task)


def _pass_block(problem: Problem, step: int, tempered: bool, seed: int, rows: slice) -> tuple[Arrays, None]:
    posterior = problem.posterior()
    if problem.kind.drift:
        posterior = replace(posterior, looseness=BARE_LOOSENESS)
    if step == 0:
        states = _first_members(problem, posterior, tempered, seed, rows)
    else:
        states = _updated(posterior, problem.store[pass_name(step - 1)], step, tempered, seed, rows)
    support = posterior.prior.support
    misfits = [posterior.misfit(support.softmax(state.copy())) for state in states]
    return {"alr": states, "misfit": np.array(misfits)}, None


def _first_members(problem: Problem, posterior: Posterior, tempered: bool, seed: int, rows: slice) -> Singles:
    """Shape (member, entry), in additive-log-ratio coordinates."""
    prior = posterior.prior
    members = range(rows.start, rows.stop)
    if problem.kind.drift and tempered:
        unknowns = _loosely_fitted(posterior, problem.store["prior"].read("mode"), seed, members)
    else:
        unknowns = member_noise(members, (prior.size,), seed, "prior").astype(np.float32)
    logits = np.array([prior.logits(theta) for theta in unknowns])
    if problem.kind.drift:
        logits += BARE_ROUGHNESS * member_noise(members, (prior.support.size,), seed, "roughness")
    return kalman.to_alr(prior.support, logits)


def _loosely_fitted(posterior: Posterior, mode: Singles, seed: int, members: range) -> Singles:
    """Members of RML that count the data only as much as the first pass does. Shape (member, unknown).

    The prior's own draws put a blob many cells astray, and no linear update brings it back.
    """
    loose = replace(posterior, looseness=np.sqrt(kalman.inflation(0, PASSES, tempered=True)))
    whitening = loose.rough_whitening(mode)
    streams = [stream(seed, "prior", str(member)) for member in members]
    return np.array([loose.member(mode, whitening, loose.perturbation(rng)) for rng in streams])


def _updated(posterior: Posterior, before: Group, step: int, tempered: bool, seed: int, rows: slice) -> Singles:
    """These members after one pass, each against data with a perturbation of its own."""
    states = before.read("alr")
    misfits = before.read("misfit").astype(float)
    alpha = kalman.inflation(step - 1, PASSES, tempered)
    perturbations = member_noise(range(rows.start, rows.stop), misfits.shape[1:], seed, f"pass {step}")
    innovations = np.sqrt(alpha) * perturbations - misfits[rows]
    if tempered:
        change = kalman.localised_update(posterior.prior.support, posterior.pairs, states, misfits, innovations, alpha)
    else:
        change = kalman.update(states, misfits, innovations, alpha)
    return (states[rows] + change).astype(np.float32)
