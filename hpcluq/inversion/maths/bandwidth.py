"""The width of the kernel for one parameter's density."""

import numpy as np

from hpcluq.inversion.maths.weights import scott_factor
from hpcluq.numerics.arrays import Floats

# Scott's rule holds unless it is this many times the plug-in rule, which by chance alone is seldom so much narrower.
TOLERATED = 1.4
PILOT = 1.17  # For normal data, the best pilot is this times the bandwidth, times n^(2/35).
BINS_PER_PILOT = 4
REACH = 5  # pilots; the kernel's fourth derivative is negligible beyond
SETTLED = 0.97  # The iteration ends at a step that leaves this share of the width.
MOST_STEPS = 60
FINEST = 1e-13  # of the values' size; floating point resolves little less


def scott_width(values: Floats, shares: Floats, size: float) -> float:
    """Scott's rule, as in the LUQ paper and SciPy. It is zero if the values have no spread.

    `values` and their `shares` are (point,), and are worth `size` independent ones.
    """
    size = max(size, 2.0)
    variance = shares @ (values - shares @ values) ** 2 * size / (size - 1)
    width = np.sqrt(variance) * scott_factor(size, 1)
    if width <= FINEST * np.abs(values).max():
        return 0.0
    return float(width)


def widest_allowed(values: Floats, shares: Floats, size: float, bounds: tuple[float, float]) -> float:
    """A limit on the bandwidth, which is infinite where Scott's rule will do.

    That rule assumes one broad hump, and would smear narrow modes that lie far apart. The limit comes from the plug-in
    rule of Sheather and Jones (1991), whose equation is iterated from above. That finds its widest solution, which ties
    and clumps in the sample don't shrink.
    """
    scott = scott_width(values, shares, size)
    if not scott:
        return np.inf
    finest = FINEST * np.abs(values).max()
    width = scott
    for _ in range(MOST_STEPS):
        pilot = PILOT * width * size ** (2 / 35)
        # The plug-in rule, with all lengths in pilots.
        narrower = pilot * (2 * np.sqrt(np.pi) * size * _roughness(values, shares, pilot, bounds)) ** -0.2
        if narrower > SETTLED * width or narrower < finest:
            break
        width = narrower
    if scott <= TOLERATED * width:
        return np.inf
    return float(TOLERATED * width)


def _roughness(values: Floats, shares: Floats, pilot: float, bounds: tuple[float, float]) -> float:
    """∫f''², with lengths in pilots. The sample is mirrored in the bounds, as a density's end there is no feature."""
    positions = [values]
    masses = [shares]
    for bound in bounds:
        near = np.abs(values - bound) < REACH * pilot
        positions.append(2 * bound - values[near])
        masses.append(shares[near])
    in_bins = (np.concatenate(positions) - values[0]) * (BINS_PER_PILOT / pilot)
    bins, owner = np.unique(np.rint(in_bins), return_inverse=True)
    # Empty stretches are cut to the kernel's reach, so the array stays short however far apart the modes lie.
    reach = REACH * BINS_PER_PILOT
    places = np.concatenate([[0], np.cumsum(np.minimum(np.diff(bins), reach + 1))]).astype(int)[owner]
    z = np.arange(-reach, reach + 1) / BINS_PER_PILOT
    fourth_derivative = (z**4 - 6 * z**2 + 3) * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
    smoothed = np.convolve(np.bincount(places, np.concatenate(masses)), fourth_derivative)[reach:]
    return max(float(shares @ smoothed[places[: len(values)]]), np.finfo(float).tiny)
