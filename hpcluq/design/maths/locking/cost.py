"""The locked cost of many similar networks: Newton's method from a typical one's fold, or else continuation."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from hpcluq.design.maths.locking.branches import FIRST, LAST, is_dense, lowest_reached, record
from hpcluq.design.maths.locking.continuation import NO_CONTROL, STRONG, follow
from hpcluq.design.maths.locking.equations import Ends, Workspace, blank_ends, workspace
from hpcluq.design.maths.locking.newton import NEAR, find_fold, settle
from hpcluq.design.maths.locking.perturbation import response
from hpcluq.design.maths.locking.vectors import copy, distance, fill
from hpcluq.design.maths.search import Forecast, Foreseeable
from hpcluq.numerics.arrays import Floats, Ints
from hpcluq.numerics.compiled import kernel, passage

ROUNDING = 1e-14  # Frequencies that differ by less than this share are equal, and need no control.
DOUBT = 0.5  # The share of a forecast's second term by which it may be wrong.


@dataclass(frozen=True)
class LockedCost(Foreseeable):
    """The cost as a function of the couplings above the diagonal, row by row."""

    omega: Floats  # (oscillator,): about the mean of all, and over `scale`
    scale: float
    starts: Ends  # Newton's method is tried from each in turn.
    runs_dynamics: bool = True

    @staticmethod
    def of(frequencies: Floats, control_frequency: float, typical: Floats) -> "LockedCost":
        """For networks like those of `typical`, shape (network, pair)."""
        omega = frequencies - (frequencies.sum() + control_frequency) / (len(frequencies) + 1)
        scale = float(np.abs(omega).max())
        if scale <= ROUNDING * abs(control_frequency):
            omega = np.zeros(len(omega))
            scale = 1.0
        cold = LockedCost(omega / scale, scale, blank_ends(0, len(omega)))
        starts = blank_ends(len(typical), len(omega))
        for network, couplings in enumerate(typical):
            _, _, ends = cold._solve(couplings[None])
            for start, end in zip(starts, ends, strict=True):
                start[network] = end[FIRST]
        return replace(cold, starts=starts)

    def __call__(self, couplings: Floats) -> Floats:
        """From shape (sample, pair) to (sample,)."""
        costs, _, _ = self._solve(couplings)
        return self.scale * costs

    def quick(self) -> "LockedCost":
        """The first fold, which is nearly always the cost, without the dynamics that make sure."""
        return replace(self, runs_dynamics=False)

    def forecast(self, point: Floats, parameters: Ints, changes: Floats) -> Forecast:
        """The forecast is that of the fold which sets the cost at `point`. A cost of zero is expected to stay so."""
        (cost,), a, ends = self._solve(point[None])
        nearby = replace(self, starts=Ends(*(end[FIRST : FIRST + 1] for end in ends)))
        zeros = np.zeros(len(changes))
        if cost == 0.0:
            return Forecast(nearby, gains=zeros, doubts=zeros)
        if cost == ends.c[LAST]:
            with suppress(np.linalg.LinAlgError, FloatingPointError), np.errstate(divide="raise", invalid="raise"):
                linear, correction = response(
                    a, cost, ends.theta[LAST], ends.null[LAST], parameters, changes / self.scale
                )
                return Forecast(nearby, self.scale * (linear + correction), self.scale * DOUBT * np.abs(correction))
        return Forecast(nearby, gains=zeros, doubts=zeros + np.inf)

    def _solve(self, couplings: Floats) -> tuple[Floats, Floats, Ends]:
        """The costs; and the last sample's matrix, and the ends of its branches. All are scaled."""
        n = len(self.omega)
        costs = np.zeros(len(couplings))
        a = np.zeros((n, n))
        ends = blank_ends(2, n)
        if self.omega.any():
            scaled = np.divide(couplings, self.scale, order="C")
            _costs(self.omega, scaled, self.starts, self.runs_dynamics, a, workspace(n), ends, costs)
        return costs, a, ends


@passage
def _first_end(omega: Floats, a: Floats, starts: Ends, work: Workspace) -> float:
    """The c at which the state of a strong control ends. Its phases and null vector are left in `work`."""
    for start in range(len(starts.c)):
        copy(starts.theta[start], work.theta)
        if starts.c[start] > 0.0:
            copy(starts.null[start], work.null)
            c = find_fold(omega, a, starts.c[start], work)
            verified = c > 0.0
        else:
            c = 0.0
            verified = settle(omega, a, NO_CONTROL, work)
            fill(0.0, work.null)
        if verified and distance(work.theta, starts.theta[start]) < NEAR:
            return c
    fill(0.0, work.theta)
    settle(omega, a, STRONG, work)
    return follow(omega, a, STRONG, work)


@kernel
def _costs(
    omega: Floats, couplings: Floats, starts: Ends, dynamics: bool, a: Floats, work: Workspace, ends: Ends, out: Floats
) -> None:
    for sample in range(len(out)):
        pair = 0
        for i in range(len(omega)):
            for j in range(i + 1, len(omega)):
                a[i, j] = couplings[sample, pair]
                a[j, i] = couplings[sample, pair]
                pair += 1
        c = _first_end(omega, a, starts, work)
        record(c, work, ends, FIRST)
        record(c, work, ends, LAST)
        if dynamics and not is_dense(a):
            c = lowest_reached(omega, a, ends, work)
        out[sample] = c
