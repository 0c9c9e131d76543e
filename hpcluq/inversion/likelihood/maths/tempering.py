"""Tempered sequential Monte Carlo (Del Moral, Doucet and Jasra 2006), in normal scores.

A swarm starts as the initial distribution, and the likelihood's power rises from 0 to 1 in steps that each keep half
of its effective size. After each step, Metropolis moves spread the swarm again. They are preconditioned
Crank-Nicolson steps within a Gaussian mixture that is fitted to the swarm, and fresh draws from that mixture, which
carry particles between modes. Blocks of particles move on their own, each with its own random numbers.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hpcluq.inversion.likelihood.maths.discrepancy import log_sum_exp
from hpcluq.inversion.likelihood.maths.mixture import (
    Mixture,
    choose,
    effective_size,
    moments,
    normalised,
    resample,
)
from hpcluq.inversion.likelihood.maths.scores import log_standard_normal
from hpcluq.numerics.arrays import Floats, blocks
from hpcluq.numerics.designs import stream

LogLikelihood = Callable[[Floats], Floats]  # Normal scores (point, parameter) to (point,).
Map = Callable[[Callable[..., Any], Sequence[tuple[Any, ...]]], list[Any]]  # A function's result for each task.

BLOCK = 512  # particles
KEPT_SHARE = 0.5  # of the effective size, at each step
MOST_STEPS = 200
MOST_MOVES = 40  # in one step
MEMORY_LEFT = 0.1  # A block moves until its particles' correlation with where they began is about this.
MOST_COMPONENTS = 8
FITTING_PASSES = 5
TAIL_SHARE = 0.1  # This share of proposals comes from wider copies of the components,
TAIL_VARIANCE = 3.0  # with this many times their variance.
GOOD_ACCEPTANCE = 0.35
LEAST_FRESH_SHARE = 0.15


@dataclass(frozen=True)
class Effort:
    particles: int
    draws: int


@dataclass(frozen=True)
class Swarm:
    """All that the sampler needs to go on."""

    scores: Floats  # (particle, parameter)
    log_likelihood: Floats  # (particle,)
    draws: Floats  # (draw, parameter): the scores that have been collected at power 1
    power: float = 0.0
    step: int = 0
    stride: float = 0.7  # of a local move; at 1 it forgets where it began
    log_evidence: float = 0.0
    calls: int = 0
    effective_draws: float = 0.0

    def is_finished(self, effort: Effort) -> bool:
        is_stuck = self.step >= MOST_STEPS or not np.isfinite(self.log_likelihood).any()
        return len(self.draws) >= effort.draws or is_stuck


@dataclass(frozen=True)
class _Moved:
    scores: Floats
    log_likelihood: Floats
    stride: float
    calls: int
    memory: float  # The particles' correlation with where they began, as their accepted moves imply it.


def in_turn(function: Callable[..., Any], tasks: Sequence[tuple[Any, ...]]) -> list[Any]:
    """The `Map` that needs no workers."""
    return [function(*task) for task in tasks]


def start(log_likelihood: LogLikelihood, dimensions: int, effort: Effort, seed: int, run: Map = in_turn) -> Swarm:
    scores = stream(seed, "tempering", "start").standard_normal((effort.particles, dimensions))
    parts = run(log_likelihood, [(scores[rows],) for rows in blocks(len(scores), BLOCK)])
    return Swarm(scores, np.concatenate(parts), np.empty((0, dimensions)), calls=len(scores))


def steps(
    log_likelihood: LogLikelihood, swarm: Swarm, effort: Effort, seed: int, run: Map = in_turn
) -> Iterator[Swarm]:
    """The swarm after each step, to the last. Going on from any of them gives the same result."""
    while not swarm.is_finished(effort):
        swarm = _step(log_likelihood, swarm, seed, run)
        yield swarm


def sample(log_likelihood: LogLikelihood, dimensions: int, effort: Effort, seed: int, run: Map = in_turn) -> Swarm:
    swarm = start(log_likelihood, dimensions, effort, seed, run)
    while not swarm.is_finished(effort):
        swarm = _step(log_likelihood, swarm, seed, run)
    return swarm


def _step(log_likelihood: LogLikelihood, swarm: Swarm, seed: int, run: Map) -> Swarm:
    rng = stream(seed, "tempering", str(swarm.step))
    rise = _rise(swarm.log_likelihood, 1 - swarm.power)
    power = 1.0 if rise == 1 - swarm.power else swarm.power + rise
    log_weights = _tempered(swarm.log_likelihood, rise)
    weights = normalised(log_weights)
    proposal = _fit_proposal(swarm.scores, weights, rng)

    parents = rng.permutation(resample(weights, len(weights), rng))
    tasks = []
    for index, rows in enumerate(blocks(len(parents), BLOCK)):
        block = _Moved(swarm.scores[parents[rows]], swarm.log_likelihood[parents[rows]], swarm.stride, 0, 1.0)
        tasks.append((log_likelihood, block, proposal, power, stream(seed, "tempering", str(swarm.step), str(index))))
    moved = run(_move, tasks)

    advanced = replace(
        swarm,
        scores=np.vstack([block.scores for block in moved]),
        log_likelihood=np.concatenate([block.log_likelihood for block in moved]),
        power=power,
        step=swarm.step + 1,
        stride=float(np.mean([block.stride for block in moved])),
        log_evidence=swarm.log_evidence + float(log_sum_exp(log_weights[:, None])[0] - np.log(len(weights))),
        calls=swarm.calls + sum(block.calls for block in moved),
    )
    if swarm.power < 1:
        return advanced
    memory = np.mean([block.memory for block in moved])
    worth = len(parents) * (1 - memory) / (1 + memory)  # As in an autoregressive chain.
    draws = np.vstack([swarm.draws, advanced.scores])
    return replace(advanced, draws=draws, effective_draws=swarm.effective_draws + float(worth))


def _tempered(log_likelihood: Floats, power: float) -> Floats:
    is_possible = np.isfinite(log_likelihood)
    return np.where(is_possible, power * np.where(is_possible, log_likelihood, 0), -np.inf)


def _rise(log_likelihood: Floats, most: float) -> float:
    """The rise in power that keeps KEPT_SHARE of the effective size, by bisection of its logarithm."""
    possible = log_likelihood[np.isfinite(log_likelihood)]

    def is_gentle(rise: float) -> bool:
        return effective_size(normalised(rise * possible)) >= KEPT_SHARE * len(possible)

    if is_gentle(most):
        return most
    low = np.log(1e-300)
    high = np.log(most)
    while high - low > 0.01:
        middle = (low + high) / 2
        if is_gentle(np.exp(middle)):
            low = middle
        else:
            high = middle
    return float(np.exp(low))


def _fit_proposal(scores: Floats, weights: Floats, rng: np.random.Generator) -> Mixture:
    """A few passes of expectation-maximisation from k-means++ seeds. It need only be near, as moves are tested."""
    dimensions = scores.shape[1]
    size = effective_size(weights)
    _, (mean,), (covariance,) = moments(scores, weights[None])
    # A swarm that has few distinct particles gets room to spread.
    covariance += np.diag(np.diag(covariance) * 1e-10 + 1e-24 + 0.01 * (size < 2 * dimensions))
    count = int(np.clip(size // (2 * (dimensions + 2) ** 2), 1, MOST_COMPONENTS))

    standard = np.linalg.solve(np.linalg.cholesky(covariance), (scores - mean).T).T
    shares = _seed_components(standard, weights, count, rng)
    for _ in range(FITTING_PASSES):
        mixture = _from_shares(scores, shares * weights * size, covariance)
        log_components = mixture.log_components(scores)
        shares = np.exp(np.maximum(log_components - log_sum_exp(log_components), -700))
    return Mixture(
        np.concatenate([(1 - TAIL_SHARE) * mixture.weights, TAIL_SHARE * mixture.weights]),
        np.vstack([mixture.means, mixture.means]),
        np.vstack([mixture.covariances, TAIL_VARIANCE * mixture.covariances]),
    )


def _seed_components(points: Floats, weights: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Shape (component, point): 1 where that is the point's nearest seed."""
    distances = []
    chances = weights
    for _ in range(count):
        seed = points[resample(chances, 1, rng)[0]]
        distances.append(np.square(points - seed).sum(axis=1))
        chances = weights * (np.min(distances, axis=0) + 1e-12)
    return (np.argmin(distances, axis=0) == np.arange(count)[:, None]).astype(float)


def _from_shares(points: Floats, shares: Floats, overall: Floats) -> Mixture:
    """`shares` count effective particles. A component with few borrows the shape of the others."""
    totals, means, scatters = moments(points, shares)
    kept = totals > 1e-3 * totals.max()
    pooled = scatters.sum(axis=0) / totals.sum() + 1e-8 * overall
    if totals.sum() < 2 * len(overall):
        pooled = overall
    borrowed = len(overall) + 2
    covariances = (scatters[kept] + borrowed * pooled) / (totals[kept] + borrowed)[:, None, None]
    return Mixture(totals[kept] / totals[kept].sum(), means[kept], covariances)


def _move(
    log_likelihood: LogLikelihood, block: _Moved, proposal: Mixture, power: float, rng: np.random.Generator
) -> _Moved:
    """Metropolis moves that leave initial · likelihood^power as it is. Both kinds are reversible under `proposal`."""
    scores = block.scores.copy()
    current = block.log_likelihood.copy()
    log_components = proposal.log_components(scores)
    balance = power * current + log_standard_normal(scores) - log_sum_exp(log_components)
    memory = np.ones(len(scores))
    stride = block.stride
    fresh_share = 0.5
    calls = 0
    while calls < MOST_MOVES * len(scores) and memory.mean() > MEMORY_LEFT:
        is_fresh = rng.random(len(scores)) < fresh_share
        components = choose(np.where(is_fresh, np.log(proposal.weights)[:, None], log_components), rng)
        strides = np.where(is_fresh, 1.0, stride)
        kept = np.sqrt(1 - strides**2)
        centres = proposal.means[components]
        trial = centres + kept[:, None] * (scores - centres) + strides[:, None] * proposal.deviations(components, rng)

        trial_likelihood = log_likelihood(trial)
        trial_components = proposal.log_components(trial)
        trial_balance = power * trial_likelihood + log_standard_normal(trial) - log_sum_exp(trial_components)
        accepted = trial_balance - balance > -rng.standard_exponential(len(scores))
        scores[accepted] = trial[accepted]
        current[accepted] = trial_likelihood[accepted]
        balance[accepted] = trial_balance[accepted]
        log_components[:, accepted] = trial_components[:, accepted]
        memory[accepted] *= kept[accepted]
        calls += len(scores)

        fresh_rate = accepted[is_fresh].sum() / max(is_fresh.sum(), 1)
        local_rate = accepted[~is_fresh].sum() / max((~is_fresh).sum(), 1)
        local_gain = local_rate * (1 - np.sqrt(1 - stride**2))
        fresh_share = np.clip(fresh_rate / (fresh_rate + local_gain + 1e-9), LEAST_FRESH_SHARE, 1 - LEAST_FRESH_SHARE)
        stride = float(np.clip(stride * np.exp(local_rate - GOOD_ACCEPTANCE), 1e-3, 1.0))
    return _Moved(scores, current, stride, calls, float(memory.mean()))
