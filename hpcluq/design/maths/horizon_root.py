"""The control strength at which a network just passes the horizon test."""

from collections.abc import Callable
from typing import Any

import numpy as np

from hpcluq.design.maths.horizon import HOPELESS, STEP, TOLERANCE
from hpcluq.numerics.arrays import Floats

Spread = Callable[[Any, Any], Any]  # (frequencies (oscillator,), couplings (pair, sample)) -> spread (sample,)


def horizon_cost(
    frequencies: Floats, couplings: Floats, control_frequency: float, guess: Floats, slope: float, spread: Spread
) -> tuple[Floats, Floats]:
    """Each sample's cost, and the slope of its margin there. NaN where no strength passes.

    The margin, TOLERANCE/spread - 1, is nearly linear in the strength. So secant steps find its root in two or three
    runs, the first along the `slope` given. They are kept inside a bracket.
    """
    omega, n = np.append(frequencies, control_frequency), len(frequencies)
    omega = (omega - omega.mean()).astype(np.float32)
    a = np.vstack([couplings[:, *np.tril_indices(n, -1)].T, np.zeros((n, len(guess)))]).astype(np.float32)
    ceiling = 2.5 / (STEP * (n + 1))  # A stronger control makes RK4 itself unstable.

    (costs, slopes), active = np.full((2, len(guess)), np.nan), np.arange(len(guess))
    c = np.clip(guess, 0.0, ceiling)
    low, high, last_c, last_margin = np.repeat([[-np.inf], [np.inf], [np.nan], [np.nan]], len(c), axis=1)
    for attempt in range(60):
        a[-n:, active] = c
        spreads = spread(omega, a[:, active]).astype(float)
        passes = spreads <= TOLERANCE
        low, high = np.where(passes, low, c), np.where(passes, c, high)
        margin = np.where(spreads < 0.99 * HOPELESS, TOLERANCE / np.maximum(spreads, 1e-12) - 1.0, np.nan)
        stride, bracketed = 0.01 * 2.0**attempt * (c + 0.05), np.isfinite(high - low)
        with np.errstate(all="ignore"):
            rise = np.where(np.isnan(last_margin), slope, (margin - last_margin) / (c - last_c))
            secant, middle = c - margin / rise, 0.5 * (low + high)
        trusted = (secant >= np.maximum(low, 0.0)) & (secant <= np.minimum(high, ceiling))
        # Every other late step bisects, so that the bracket must shrink.
        trusted &= np.where(bracketed, attempt < 5 or attempt % 2 == 0, np.abs(secant - c) < 10 * stride)
        outward = np.clip(np.where(passes, c - stride, c + stride), 0.0, ceiling)
        following = np.where(trusted, secant, np.where(bracketed, middle, outward))

        close = trusted & (np.abs(following - c) < 5e-5) & (np.abs(margin) < 0.03) & (attempt > 0)
        found = close | (high - low < 2e-5) | (high == 0)
        costs[active[found]], slopes[active[found]] = following[found], rise[found]
        going = ~found & (low < ceiling)
        active, last_c, last_margin, c, low, high = (x[going] for x in (active, c, margin, following, low, high))
        if len(active) == 0:
            break
    return costs, slopes
