"""The posterior of a transition matrix, and randomised maximum likelihood (RML) on it.

Counts are compared with their forecast F by the Poisson deviance, weighted so that near a fit it is ½(G - D)²/τ². Here
D = √(Y + c) and G = √(F + c) are Anscombe's transforms, with c = 3/(8n) for n particles, in which counting noise is
even. The squares themselves would favour forecasts with thin tails, since the mean of a root is below the mean's root.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hpcluq.numerics.arrays import blocks
from hpcluq.transfer.maths.lbfgs import minimise
from hpcluq.transfer.maths.pairs import Pairs
from hpcluq.transfer.maths.priors import Independent, Motion
from hpcluq.transfer.maths.support import Singles, padded
from hpcluq.transfer.maths.whitening import Whitening

ANNEALING = ((3.0, 1.0), (1.5, 0.5), (1.0, 0.0))  # The multiples of τ, and shares of blur, that lead to the mode.
ANNEALING_ITERATIONS = 60
MOST_ITERATIONS = 200  # A bound. Most fits stop sooner, when they no longer gain.
GAIN_PER_TERM = 6e-5  # A fit stops when ten steps gain less than this for each unknown and each datum.
PROBES = 12  # Random vectors that estimate the curvature. A preconditioner needs it only within a half or so.
STIFFEST = 400  # Whitening these unknowns together costs what five members would, and halves the steps of each.
NUDGE = 0.3  # A finite difference's step, as a share of the unknown's spread.
SUMMED_AT_ONCE = 16384  # A longer sum in float32 would lose the digits that the line search needs.


@dataclass(frozen=True)
class Errors:
    """The two parts of an error's variance."""

    counting: float  # as a share of a Poisson count's
    unresolved: float  # as a share of the frame's contrast there


@dataclass(frozen=True)
class Data:
    """Padded with pairs that have no weight."""

    sources: Singles  # X, as the prior's motions take it
    shift: Singles  # (1, pair): c
    roots: Singles  # (state, pair): D
    contrast: Singles  # (state, pair)
    weight: Singles  # (state, pair): 1/τ
    counts: Singles  # (state, pair): (D/2τ)², the count whose Poisson noise would be τ


@dataclass(frozen=True)
class Perturbation:
    """What makes a member of RML."""

    tilt: Singles  # (state, pair): ε/τ, which acts as if D were D + τε
    prior_mean: Singles  # (unknown,)


@dataclass(frozen=True)
class Posterior:
    """θ has shape (unknown,), and a matrix's `entries` (entry,)."""

    prior: Independent
    pairs: Pairs
    errors: Errors
    looseness: float = 1.0  # a multiple of τ

    @cached_property
    def data(self) -> Data:
        shift = padded(self.pairs.shift[None]).astype(np.float32)
        shift[shift == 0] = 1  # The gradient divides by a root, even in the padding.
        roots = np.sqrt(padded(self.pairs.y).astype(np.float32) + shift)
        contrast = self.prior.contrast(roots)
        excess = self.prior.ALLOWANCE * self.errors.unresolved * contrast[:, : self.pairs.count]
        error_level = self.looseness * np.sqrt(self.errors.counting * self.pairs.counting_variance + excess)
        weight = padded(1 / error_level).astype(np.float32)
        return Data(
            sources=self.prior.sources(padded(self.pairs.x).astype(np.float32), shift),
            shift=shift,
            roots=roots,
            contrast=contrast,
            weight=weight,
            counts=(roots * weight / 2) ** 2,
        )

    def forecast_roots(self, motion: Motion) -> Singles:
        """G, shape (state, pair)."""
        forecast = motion.push(self.data.sources)
        forecast += self.data.shift
        return np.sqrt(forecast, out=forecast)

    def misfit(self, entries: Singles) -> Singles:
        """(G - D)/τ for a bare matrix, shape (state, pair)."""
        data = self.data
        forecast = self.prior.support.push(entries, padded(self.pairs.x).astype(np.float32))
        return ((np.sqrt(forecast + data.shift) - data.roots) * data.weight)[:, : self.pairs.count]

    def rough_mode(self) -> Singles:
        """Found through falling error levels and blurs. The early, loose fits keep it out of local minima."""
        theta = np.zeros(self.prior.size, np.float32)
        errors = Errors(counting=1.0, unresolved=max(self.errors.unresolved, self.prior.FIRST_UNRESOLVED))
        for looseness, blur in ANNEALING:
            loose = Posterior(self.prior.blurred(blur), self.pairs, errors, looseness)
            theta = loose.mode(theta, ANNEALING_ITERATIONS)
        return theta

    def mode(self, start: Singles, iterations: int = MOST_ITERATIONS, whitening: Whitening | None = None) -> Singles:
        return self._fit(start, whitening or self.rough_whitening(start), self._unperturbed, iterations)

    def perturbation(self, rng: np.random.Generator) -> Perturbation:
        weight = self.data.weight
        noise = rng.standard_normal(weight.shape, np.float32)
        return Perturbation(noise * weight, rng.standard_normal(self.prior.size, np.float32))

    def member(self, mode: Singles, whitening: Whitening, perturbation: Perturbation) -> Singles:
        """One of RML: the mode for perturbed data and a perturbed prior mean."""
        # Unknowns that the data hardly touch go straight to their new prior mean.
        start = mode + perturbation.prior_mean * whitening.spread**2
        return self._fit(start, whitening, perturbation, MOST_ITERATIONS)

    def rough_whitening(self, theta: Singles) -> Whitening:
        """From the Gauss-Newton matrix's diagonal, which is the mean square of the gradient for random residuals."""
        data = self.data
        motion = self.prior.motion(theta)
        slopes = data.weight / (2 * self.forecast_roots(motion))
        rng = np.random.default_rng(0)
        precision = np.ones(len(theta), np.float32)
        for _ in range(PROBES):
            residual = rng.standard_normal(slopes.shape, np.float32)
            precision += motion.pull(data.sources, residual * slopes) ** 2 / PROBES
        return Whitening.diagonal(np.reciprocal(np.sqrt(precision)))

    def whitening(self, theta: Singles) -> Whitening:
        """With that matrix's block for the stiffest unknowns, by finite differences. It pays if many fits share it."""
        data = self.data
        spread = self.rough_whitening(theta).spread
        stiff = np.argsort(spread, kind="stable")[:STIFFEST]
        motion = self.prior.motion(theta)
        roots = self.forecast_roots(motion)
        slopes = data.weight**2 / (2 * roots)
        precision = np.eye(len(stiff))
        for row, unknown in zip(precision, stiff, strict=True):
            step = NUDGE * spread[unknown]
            nudged = theta.copy()
            nudged[unknown] += step
            change = self.forecast_roots(self.prior.motion(nudged)) - roots
            row += motion.pull(data.sources, change * slopes)[stiff] / step
        return Whitening.with_block(spread, stiff, precision)

    def cost(self, theta: Singles) -> float:
        """Minus the log posterior, but for a constant."""
        value, _ = self.objective(theta, self._unperturbed)
        return value

    @property
    def _unperturbed(self) -> Perturbation:
        return Perturbation(np.zeros_like(self.data.roots), np.zeros(self.prior.size, np.float32))

    def _fit(self, start: Singles, whitening: Whitening, perturbation: Perturbation, iterations: int) -> Singles:
        def whitened(white: Singles) -> tuple[float, Singles]:
            value, gradient = self.objective(start + whitening.step(white), perturbation)
            return value, whitening.gradient(gradient)

        tolerance = GAIN_PER_TERM * (len(start) + self.data.roots.size)
        return start + whitening.step(minimise(whitened, np.zeros_like(start), iterations, tolerance))

    def objective(self, theta: Singles, perturbation: Perturbation) -> tuple[float, Singles]:
        """Minus the log of the perturbed posterior, and its gradient."""
        data = self.data
        motion = self.prior.motion(theta)
        roots = self.forecast_roots(motion)
        ratio = roots / data.roots
        error = roots - data.roots
        deviance = ratio * ratio - 1 - 2 * np.log(ratio)
        from_prior = theta - perturbation.prior_mean
        value = _dot(data.counts, deviance) - _dot(perturbation.tilt, error) + _dot(from_prior, from_prior) / 2

        by_roots = data.counts * (ratio - 1 / ratio) * 2 / data.roots - perturbation.tilt
        gradient = motion.pull(data.sources, by_roots / (2 * roots))
        gradient += from_prior
        return value, gradient


def _dot(first: Singles, second: Singles) -> float:
    first = first.ravel()
    second = second.ravel()
    return sum(float(first[piece] @ second[piece]) for piece in blocks(len(first), SUMMED_AT_ONCE))
