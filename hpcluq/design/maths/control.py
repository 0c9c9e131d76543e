"""The cost of synchronising a Kuramoto network with one added control oscillator."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from hpcluq.design.maths.criteria import Criterion, Device, check_device
from hpcluq.design.maths.horizon import spread_on_cpu
from hpcluq.design.maths.horizon_root import Spread, horizon_cost
from hpcluq.design.maths.locking.cost import LockedCost
from hpcluq.design.maths.locking.perturbation import pairs
from hpcluq.design.maths.mocu import Cost
from hpcluq.errors import InputError
from hpcluq.numerics.arrays import Floats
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

    `locked` is the threshold at and above which θ = 0 leads to a phase-locked state. `horizon` is the MOCU paper's test
    by RK4 to T = 5, which passes slow drifts, and so is lower. Only `horizon` can run on `device="cuda"`.
    """
    omega = np.asarray(frequencies, float)
    matrices = np.asarray(couplings, float)
    check_network(omega, matrices)
    if not np.isfinite(control_frequency):
        raise InputError("control_frequency must be finite.")
    check_device(criterion, device)
    by_pair = matrices[:, *pairs(len(omega))]
    typical = by_pair.sum(axis=0, keepdims=True) / max(len(by_pair), 1)
    return network_cost(omega, control_frequency, typical, criterion, device)(by_pair)


def network_cost(
    omega: Floats, control_frequency: float, typical: Floats, criterion: Criterion, device: Device
) -> Cost:
    """`control_cost`, as a function of the couplings above the diagonal, row by row.

    `typical`, shape (network, pair), has the networks from which each sample's solution is sought. They are stated, so
    that a sample's cost depends on it alone.
    """
    locked = LockedCost.of(omega, control_frequency, typical)
    if criterion == "locked":
        return locked
    spread = _spread_on(device)
    guess = locked(typical[:1])
    roots = horizon_cost(omega, typical[:1], control_frequency, guess, np.nan, spread)
    offset = float(np.nan_to_num(roots.costs - guess)[0])
    return HorizonCost(omega, control_frequency, locked, offset, float(roots.slopes[0]), spread)


@dataclass(frozen=True)
class HorizonCost:
    """The locked cost is cheap, so it serves as the first guess."""

    omega: Floats  # (oscillator,)
    control_frequency: float
    locked: LockedCost
    offset: float  # a typical network's horizon cost less its locked one
    slope: float  # of the test's margin, at that cost
    spread: Spread

    def __call__(self, couplings: Floats) -> Floats:
        """From shape (sample, pair) to (sample,)."""
        guess = self.locked(couplings) + self.offset
        costs = horizon_cost(self.omega, couplings, self.control_frequency, guess, self.slope, self.spread).costs
        if np.isnan(costs).any():
            raise InputError(
                "The horizon test's step of 1/160 is too long for these rates: the couplings, or the control that the "
                'frequencies need. Give both in a shorter unit of time, or use criterion = "locked".'
            )
        return costs


def _spread_on(device: Device) -> Spread:
    """What runs the horizon test."""
    if device == "cpu":
        return spread_on_cpu
    from numba import cuda

    if not cuda.is_available():
        raise InputError('device = "cuda" needs an NVIDIA GPU and the `cuda` extra, but no GPU was found here.')
    from hpcluq.design.maths.horizon_cuda import spread_on_gpu

    return spread_on_gpu
