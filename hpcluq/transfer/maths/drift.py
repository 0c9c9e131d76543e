"""The drift prior: a smooth flow carries each quarter of a cell, stretches it, and diffusion spreads it.

There are six Gaussian fields with Matérn spectra: the drift along y and along x; the logarithms of the diffusion's
widths along them, and its correlation; and a logit for staying in the same row or column of cells. That last is for
water that hardly moves, from which a Gaussian blob would leak too much. The widths share one further unknown, and so
do the logits.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from hpcluq.numerics.arrays import Floats
from hpcluq.transfer.maths.blobs import XY, Blobs
from hpcluq.transfer.maths.grid import Grid, X, Y
from hpcluq.transfer.maths.priors import Independent, Motion
from hpcluq.transfer.maths.quarters import QUARTERS, STAYS, TILE, Quarters
from hpcluq.transfer.maths.support import Singles, Support

FIELDS = 6
DRIFT = slice(0, 2)
LOG_WIDTHS = slice(2, 4)
CORRELATION = 4
STAYING = 5
SHARED_STAYING = -2
SHARED_WIDTH = -1

# Matérn's smoothness. A flow has two derivatives. Diffusion may change more abruptly.
DRIFT_SMOOTHNESS = 2.5
DIFFUSION_SMOOTHNESS = 1.5
RECURRING = 0.5  # The share of a fit's unresolved error that is taken to be the same in every frame.
WIDEST_LOG = 5  # A wild trial step must not overflow.
MOST_CORRELATION = 0.99  # Nor may it make a covariance singular.
LEAST_WIDTH = 0.1  # Of a cell. The cells' own size hides any less.
# The standard deviation of the log width that all places share, unless the user gives the width, and if so.
FREE_WIDTH_SPREAD = 1.0
GIVEN_WIDTH_SPREAD = 0.05
STAYING_SPREAD = 1.0  # That of the logit of staying which all places share.

# The scales start from these. Speed and blur are shares of the longest move; length and width, of the domain's side.
FIRST_ROUGHNESS = 0.4
FIRST_VARIATION = 0.3
FIRST_SPEED = 0.35
FIRST_BLUR = 0.2
FIRST_LENGTH = 0.25
FIRST_WIDTH = 0.03


@dataclass(frozen=True)
class Drift(Independent):
    """θ holds the tiles' own unknowns, then each field's modes, then the shared logit of staying and log width."""

    quarters: Quarters
    speed: float  # the drift's standard deviation
    length: float  # the drift's correlation length
    width: float  # how far diffusion spreads a point in a frame
    variation: float  # the standard deviation of the log width from place to place
    memory: float  # 1 if mass keeps its place within a cell, as in a flow; 0 if not, as in a Markov chain
    width_spread: float
    blur: float = 0.0  # a further width, while the mode is sought

    SCALE_NAMES: ClassVar[tuple[str, ...]] = ("roughness", "speed", "length", "width", "variation", "memory")
    AMPLITUDE_NAMES: ClassVar[tuple[str, ...]] = ("roughness", "speed", "length", "variation")
    ALLOWANCE: ClassVar[float] = 3.0  # Less than a bare matrix needs, as the quarters take up most of what recurs.
    FIRST_UNRESOLVED: ClassVar[float] = 0.1  # As if each frame were a fifth of a cell out of place.

    @property
    def tile_count(self) -> int:
        return self.support.states * TILE**2

    @cached_property
    def amplitudes(self) -> Singles:
        wavenumbers = self.quarters.wavenumbers.ravel()
        drift = self.speed * _matern(wavenumbers * self.length, DRIFT_SMOOTHNESS)
        diffusion_length = FIRST_LENGTH * np.sqrt(self.support.states)
        patches = _matern(wavenumbers * diffusion_length, DIFFUSION_SMOOTHNESS)
        own = np.full(self.tile_count, self.roughness)
        fields = [drift, drift, *[self.variation * patches] * 3, self.roughness * patches]
        shared = np.array([STAYING_SPREAD, self.width_spread])
        return np.concatenate([own, *fields, shared], dtype=np.float32)

    def logits(self, theta: Singles) -> Singles:
        return _Flow(self, theta).blobs.logits()

    def motion(self, theta: Singles) -> Motion:
        return _Flow(self, theta)

    def member(self, theta: Singles, unresolved: Floats, rng: np.random.Generator) -> Motion:
        """Each quarter also slips, by as far as would explain what the fit leaves over.

        Moving a frame by δ along each axis changes it by 2δ² times its contrast, in the mean square. Such errors come
        from structure within the cells. Those that recur from frame to frame are not shrunk by more frames.
        """
        slips = rng.standard_normal((2, QUARTERS, self.support.states), np.float32)
        return _Flow(self, theta, slips * np.sqrt(RECURRING * unresolved / 2, dtype=np.float32))

    def sources(self, frames: Singles, shift: Singles) -> Singles:
        """Shape (state, quarter, frame)."""
        return self.quarters.split(frames, shift, self.memory)

    def contrast(self, roots: Singles) -> Singles:
        return self.quarters.contrast(roots)

    def blurred(self, share: float) -> Self:
        return replace(self, blur=share * FIRST_BLUR * self.quarters.reach)

    def recentred(self, theta: Singles) -> tuple[Self, Singles]:
        """The width takes over the factor that all places share."""
        if self.width_spread == GIVEN_WIDTH_SPREAD:
            return self, theta
        fitted = self.width * np.exp(self.width_spread * float(theta[SHARED_WIDTH]))
        width = float(np.clip(fitted, LEAST_WIDTH, max(self.quarters.reach, LEAST_WIDTH)))
        left_over = np.float32(np.log(fitted / width) / self.width_spread)
        return replace(self, width=width), np.append(theta[:SHARED_WIDTH], left_over)


class _Flow:
    """The drift prior's motion for one θ."""

    def __init__(self, prior: Drift, theta: Singles, slips: Singles | None = None) -> None:
        self._prior = prior
        quarters = prior.quarters
        values = theta * prior.amplitudes
        fields = quarters.fields(values[prior.tile_count : SHARED_STAYING].reshape(FIELDS, *quarters.wavenumbers.shape))
        ends = quarters.centres + fields[DRIFT]
        if slips is not None:
            ends += slips
        by_cell = fields.sum(axis=1) / QUARTERS
        log_widths = np.clip(by_cell[LOG_WIDTHS] + values[SHARED_WIDTH], -WIDEST_LOG, WIDEST_LOG)
        self._widths = np.float32(prior.width) * np.exp(log_widths)
        self._correlation = np.float32(MOST_CORRELATION) * np.tanh(by_cell[CORRELATION])
        diffusion = self._widths[[Y, X, Y]] * self._widths[[Y, X, X]]
        diffusion[XY] *= self._correlation
        diffusion[:XY] += prior.blur**2
        own_logits = values[: prior.tile_count].reshape(-1, TILE**2)
        own_logits += (by_cell[STAYING] + values[SHARED_STAYING])[:, None] * STAYS
        self.blobs = Blobs(quarters, ends, diffusion, own_logits.ravel())

    def entries(self) -> Singles:
        return self.blobs.entries()

    def push(self, sources: Singles) -> Singles:
        return self.blobs.push(sources)

    def pull(self, sources: Singles, by_frames: Singles) -> Singles:
        gradient = self.blobs.pull(sources, by_frames)
        by_correlation = gradient.diffusion[XY] * self._widths[Y] * self._widths[X]
        by_log_widths = 2 * gradient.diffusion[:XY] * self._widths**2 + by_correlation * self._correlation
        by_fields = np.empty((FIELDS, *gradient.ends.shape[1:]), np.float32)
        by_fields[DRIFT] = gradient.ends
        by_fields[LOG_WIDTHS] = by_log_widths[:, None] / QUARTERS
        tanh_slope = MOST_CORRELATION - self._correlation**2 / MOST_CORRELATION
        by_fields[CORRELATION] = by_correlation * tanh_slope / QUARTERS
        by_staying = gradient.own_logits.reshape(-1, TILE**2) @ STAYS
        by_fields[STAYING] = by_staying / QUARTERS
        by_modes = self._prior.quarters.to_modes(by_fields).ravel()
        by_shared = [by_staying.sum(), by_log_widths.sum()]
        return np.concatenate([gradient.own_logits, by_modes, by_shared]) * self._prior.amplitudes


def _matern(scaled_wavenumbers: Floats, smoothness: float) -> Floats:
    """Each mode's amplitude in a field of unit variance. The wavenumbers are multiplied by the correlation length."""
    amplitudes = (1 + scaled_wavenumbers**2 / (2 * smoothness)) ** (-(smoothness + 1) / 2)
    return amplitudes / np.linalg.norm(amplitudes)


def first_drift(support: Support, grid: Grid, width_is_given: bool) -> Drift:
    """With scales in proportion to the domain, and to the longest move allowed."""
    quarters = Quarters(support, grid)
    side = float(np.sqrt(support.states))
    return Drift(
        support,
        roughness=FIRST_ROUGHNESS,
        quarters=quarters,
        speed=FIRST_SPEED * max(quarters.reach, 1),
        length=FIRST_LENGTH * side,
        width=FIRST_WIDTH * side,
        variation=FIRST_VARIATION,
        memory=1.0,
        width_spread=GIVEN_WIDTH_SPREAD if width_is_given else FREE_WIDTH_SPREAD,
    )
