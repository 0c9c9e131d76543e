"""The control strength at which a network just passes the horizon test, by a safeguarded secant method.

The test's margin, TOLERANCE/spread - 1, is nearly linear in the strength. So secant steps find its root in two or three
runs, where bisection takes fifteen. They are kept inside a bracket.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hpcluq.design.maths.horizon import HOPELESS, STEP, TOLERANCE, Singles
from hpcluq.numerics.arrays import Floats, Ints, Mask

Spread = Callable[[Singles, Singles], Singles]  # (frequencies (oscillator,), couplings (pair, sample)) -> (sample,)

MOST_ATTEMPTS = 60  # Enough to stride out to any strength, and then to bisect.
FREE_ATTEMPTS = 5  # After these every other step bisects, so that the bracket must shrink.
STABLE_RATE = 2.5 / STEP  # RK4 itself is unstable for a mode that decays much faster.
# A root is found when its bracket is narrow, or when both the secant step and the margin are small.
NARROW_BRACKET = 2e-5
SMALL_STEP = 5e-5
SMALL_MARGIN = 0.03


@dataclass(frozen=True)
class Roots:
    """Each has shape (sample,), and is NaN where no strength passes that RK4 is stable for."""

    costs: Floats
    slopes: Floats  # of the margin


@dataclass
class _Search:
    """The samples whose root is not yet found. Each field has shape (active sample,)."""

    samples: Ints
    strength: Floats  # the one to test next
    fails: Floats  # the highest strength that has failed, or -inf
    passes: Floats  # the lowest that has passed, or inf
    last_strength: Floats
    last_margin: Floats

    def moved_to(self, strength: Floats, margin: Floats, active: Mask) -> "_Search":
        return _Search(
            samples=self.samples[active],
            strength=strength[active],
            fails=self.fails[active],
            passes=self.passes[active],
            last_strength=self.strength[active],
            last_margin=margin[active],
        )


def horizon_cost(
    frequencies: Floats, couplings: Floats, control_frequency: float, guess: Floats, slope: float, spread: Spread
) -> Roots:
    """For `couplings` of shape (sample, pair), above the diagonal and row by row.

    The first step is from `guess`, along `slope` unless that is NaN.
    """
    n = len(frequencies)
    count = len(guess)
    omega = np.append(frequencies, control_frequency)
    omega = (omega - omega.mean()).astype(np.float32)
    # The control is the last oscillator, so its couplings are the last n pairs.
    by_column = np.lexsort(np.triu_indices(n, 1))
    by_pair = np.vstack([couplings.T[by_column], np.zeros((n, count))], dtype=np.float32)
    ceiling = STABLE_RATE / (n + 1)

    roots = Roots(costs=np.full(count, np.nan), slopes=np.full(count, np.nan))
    search = _Search(
        samples=np.arange(count),
        strength=np.clip(guess, 0.0, ceiling),
        fails=np.full(count, -np.inf),
        passes=np.full(count, np.inf),
        last_strength=np.full(count, np.nan),
        last_margin=np.full(count, np.nan),
    )
    for attempt in range(MOST_ATTEMPTS):
        by_pair[-n:, search.samples] = search.strength
        spreads = spread(omega, by_pair[:, search.samples]).astype(float)
        passed = spreads <= TOLERANCE
        search.fails = np.where(passed, search.fails, search.strength)
        search.passes = np.where(passed, search.strength, search.passes)

        margin = _margin(spreads)
        with np.errstate(all="ignore"):
            measured_slopes = (margin - search.last_margin) / (search.strength - search.last_strength)
            slopes = np.where(np.isnan(search.last_margin), slope, measured_slopes)
            secant = search.strength - margin / slopes
        following, by_secant = _safeguarded(search, secant, passed, attempt, ceiling)

        settled = (np.abs(following - search.strength) < SMALL_STEP) & (np.abs(margin) < SMALL_MARGIN)
        converged = by_secant & settled & (attempt > 0)
        done = converged | (search.passes - search.fails < NARROW_BRACKET) | (search.passes == 0)
        roots.costs[search.samples[done]] = following[done]
        roots.slopes[search.samples[done]] = slopes[done]
        search = search.moved_to(following, margin, active=~done & (search.fails < ceiling))
        if len(search.samples) == 0:
            break
    roots.costs[_is_too_stiff(couplings, roots.costs, n)] = np.nan
    return roots


def _is_too_stiff(couplings: Floats, strengths: Floats, n: int) -> Mask:
    """Whether a mode within the network may decay too fast for RK4, whose own oscillations would then decide the test.

    Its rate is at most the control's strength plus the largest eigenvalue of the network's Laplacian. That in turn is
    at most n times the largest coupling, which spares most samples the eigenvalues.
    """
    stiff = n * couplings.max(axis=1, initial=0.0) + strengths > STABLE_RATE
    for sample in np.flatnonzero(stiff):
        a = np.zeros((n, n))
        a[np.triu_indices(n, 1)] = couplings[sample]
        a += a.T
        laplacian = np.diag(a.sum(axis=1)) - a
        stiff[sample] = np.linalg.eigvalsh(laplacian)[-1] + strengths[sample] > STABLE_RATE
    return stiff


def _margin(spreads: Floats) -> Floats:
    """Positive where the test passes. NaN where the run was cut short, and its spread is not known."""
    return np.where(spreads < 0.99 * HOPELESS, TOLERANCE / np.maximum(spreads, 1e-12) - 1.0, np.nan)


def _safeguarded(search: _Search, secant: Floats, passed: Mask, attempt: int, ceiling: float) -> tuple[Floats, Mask]:
    """The next strength, and whether it is the secant's. If not, it bisects the bracket, or strides out to find one."""
    strength = search.strength
    stride = 0.01 * 2.0**attempt * (strength + 0.05)
    bracketed = np.isfinite(search.passes - search.fails)
    inside = (secant >= np.maximum(search.fails, 0.0)) & (secant <= np.minimum(search.passes, ceiling))
    secants_turn = attempt < FREE_ATTEMPTS or attempt % 2 == 0
    nearby = np.abs(secant - strength) < 10 * stride
    trusted = inside & np.where(bracketed, secants_turn, nearby)

    middle = 0.5 * (search.fails + search.passes)
    outward = np.clip(np.where(passed, strength - stride, strength + stride), 0.0, ceiling)
    fallback = np.where(bracketed, middle, outward)
    return np.where(trusted, secant, fallback), trusted
