"""The cost of synchronising a Kuramoto network with one added control oscillator."""

from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from hpcluq.design.maths.criteria import Criterion, Device, check_device
from hpcluq.design.maths.horizon import spread_on_cpu
from hpcluq.design.maths.horizon_root import Spread, horizon_cost
from hpcluq.design.maths.locking import locked_cost
from hpcluq.errors import InputError
from hpcluq.numerics.arrays import Floats, blocks
from hpcluq.numerics.networks import check_network


def control_cost(
    frequencies: ArrayLike,
    couplings: ArrayLike,
    *,
    control_frequency: float,
    criterion: Criterion = "locked",
    device: Device = "cpu",
) -> Floats:
    """The least strength with which a control oscillator, coupled to all the others, synchronises their frequencies.

    The network is dθᵢ/dt = ωᵢ + Σⱼ aᵢⱼ sin(θⱼ - θᵢ). `frequencies` has shape (n,), and `couplings` (sample, n, n), each
    symmetric and non-negative. The result has shape (sample,).

    `locked` is the exact threshold of a stable phase-locked state. `horizon` is the MOCU paper's test by RK4 to T = 5,
    which passes slow drifts, and so is lower. Only `horizon` can run on `device="cuda"`.
    """
    omega, a = np.asarray(frequencies, float), np.asarray(couplings, float)
    check_network(omega, a)
    if not np.isfinite(control_frequency):
        raise InputError("control_frequency must be finite.")
    centre = a.mean(axis=0) if len(a) else np.zeros(a.shape[1:])
    return network_cost(omega, a, control_frequency, centre[None], criterion, device)


def network_cost(
    omega: Floats, couplings: Floats, control_frequency: float, typical: Floats, criterion: Criterion, device: Device
) -> Floats:
    """`control_cost`, for checked input and stated typical matrices, so that a sample's cost depends on it alone."""
    spread, costs = choose_device(criterion, device), np.empty(len(couplings))
    if spread:
        offset, slope = _hint(tuple(omega), tuple(typical[0].ravel()), control_frequency, spread)
    for rows in blocks(len(costs), max(128, 2**24 // len(omega) ** 2)):
        costs[rows] = locked_cost(omega, np.ascontiguousarray(couplings[rows]), control_frequency, typical)
        if spread:
            guess = costs[rows] + offset
            costs[rows], _ = horizon_cost(omega, couplings[rows], control_frequency, guess, slope, spread)
    if np.isnan(costs).any():
        raise InputError(
            "No control passes the horizon test, as its step of 1/160 is too long for these rates. "
            'Rescale time so that they are below about 50, or use criterion = "locked".'
        )
    return costs


@lru_cache(16)
def _hint(omega: tuple[float], centre: tuple[float], control_frequency: float, spread: Spread) -> tuple[float, float]:
    """How far the typical matrix's horizon cost is from its locked one, and the slope of the test's margin there."""
    frequencies, a = np.array(omega), np.reshape(centre, (1, len(omega), -1))
    locked = locked_cost(frequencies, a, control_frequency, a)
    cost, slope = horizon_cost(frequencies, a, control_frequency, locked, np.nan, spread)
    return float(np.nan_to_num(cost - locked)[0]), float(slope[0])


def choose_device(criterion: Criterion, device: Device) -> Spread | None:
    """What runs the horizon test, or None for the locked criterion."""
    check_device(criterion, device)
    if device == "cpu":
        return spread_on_cpu if criterion == "horizon" else None
    from numba import cuda

    if not cuda.is_available():
        raise InputError('device = "cuda" needs an NVIDIA GPU and the `cuda` extra, but no GPU was found here.')
    from hpcluq.design.maths.horizon_cuda import spread_on_gpu

    return spread_on_gpu
