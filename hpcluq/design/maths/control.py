"""The cost of synchronising a Kuramoto network with one added control oscillator."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from hpcluq.design.maths.criteria import Criterion, Device, check_device
from hpcluq.design.maths.horizon import LANES, spread_on_cpu
from hpcluq.design.maths.horizon_root import Spread, horizon_cost
from hpcluq.design.maths.locking.cost import locked_cost
from hpcluq.errors import InputError
from hpcluq.numerics.arrays import Floats, blocks
from hpcluq.numerics.networks import check_network

BLOCK_ENTRIES = 2**24  # Couplings held at once, which bounds the memory that a large network takes.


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
    omega = np.asarray(frequencies, float)
    matrices = np.asarray(couplings, float)
    check_network(omega, matrices)
    if not np.isfinite(control_frequency):
        raise InputError("control_frequency must be finite.")
    typical = np.zeros((1, *matrices.shape[1:]))
    if len(matrices):
        typical[0] = matrices.mean(axis=0)
    return network_cost(omega, matrices, control_frequency, typical, criterion, device)


def network_cost(
    omega: Floats, couplings: Floats, control_frequency: float, typical: Floats, criterion: Criterion, device: Device
) -> Floats:
    """`control_cost`, for checked input and stated typical matrices, so that a sample's cost depends on it alone.

    `typical` has shape (network, n, n). The locked cost is cheap, so it also serves as the horizon cost's first guess.
    """
    check_device(criterion, device)
    if criterion == "horizon":
        spread = _spread_on(device)
        hint = _hint(tuple(omega), tuple(typical[0].ravel()), control_frequency, spread)
    costs = np.empty(len(couplings))
    for rows in blocks(len(costs), max(LANES, BLOCK_ENTRIES // len(omega) ** 2)):
        costs[rows] = locked_cost(omega, np.ascontiguousarray(couplings[rows]), control_frequency, typical)
        if criterion == "horizon":
            guess = costs[rows] + hint.offset
            costs[rows] = horizon_cost(omega, couplings[rows], control_frequency, guess, hint.slope, spread).costs
    if np.isnan(costs).any():
        raise InputError(
            "No control passes the horizon test, as its step of 1/160 is too long for these rates. "
            'Rescale time so that they are below about 50, or use criterion = "locked".'
        )
    return costs


@dataclass(frozen=True)
class Hint:
    """What a typical network says of the others' horizon costs."""

    offset: float  # its horizon cost less its locked one
    slope: float  # of the test's margin, at that cost


@lru_cache(16)  # A search asks for thousands of small batches of one class of networks.
def _hint(omega: tuple[float, ...], typical: tuple[float, ...], control_frequency: float, spread: Spread) -> Hint:
    frequencies = np.array(omega)
    couplings = np.reshape(typical, (1, len(omega), -1))
    locked = locked_cost(frequencies, couplings, control_frequency, couplings)
    roots = horizon_cost(frequencies, couplings, control_frequency, locked, np.nan, spread)
    return Hint(offset=float(np.nan_to_num(roots.costs - locked)[0]), slope=float(roots.slopes[0]))


def _spread_on(device: Device) -> Spread:
    """What runs the horizon test."""
    if device == "cpu":
        return spread_on_cpu
    from numba import cuda

    if not cuda.is_available():
        raise InputError('device = "cuda" needs an NVIDIA GPU and the `cuda` extra, but no GPU was found here.')
    from hpcluq.design.maths.horizon_cuda import spread_on_gpu

    return spread_on_gpu
