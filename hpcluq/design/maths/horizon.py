"""The MOCU paper's own test of synchrony: RK4 from θ = 0, over a fixed horizon.

A study runs it for tens of thousands of samples, so they run side by side: in SIMD lanes on a CPU, or one to a thread
on a GPU, through the same functions. Sines would take most of the time and don't vectorise. So a phase is held as
(cos θ, sin θ) in float32, and is turned by a short series.

Throughout, `omega` has shape (oscillator,), `couplings` (pair, lane), and `work` (ROWS, oscillator, lane). Pairs are
ordered (1, 0), (2, 0), (2, 1), ... The counts `n` and `lanes` are arguments so that a GPU kernel can fix them.
"""

import numpy as np
from numpy.typing import NDArray

from hpcluq.numerics.arrays import blocks
from hpcluq.numerics.compiled import kernel, portable

Singles = NDArray[np.float32]
f32 = np.float32  # A bare Python number would widen the arithmetic to float64, and halve the lanes.

# The paper's test: after the settling steps, all phase increments must agree within the tolerance.
STEP = 1 / 160
STEPS = 800
SETTLING = 400
TOLERANCE = 1e-3
HOPELESS = 30 * TOLERANCE  # A run ends early once all its lanes have spread this far.

LANES = 128  # The working array then stays in the first-level cache.
VECTOR = 64  # Lanes in one pass of an unrolled SIMD loop.

# The rows of the working array: the phases, those of an RK4 stage, dθ/dt, the step's increment, and its extremes.
ROWS = 7
COS, SIN, STAGE_COS, STAGE_SIN, RATE, TURN, EXTREMES = range(ROWS)
LEAST, MOST = range(2)


@portable
def _turned(cos: np.float32, sin: np.float32, angle: np.float32) -> tuple[np.float32, np.float32]:
    """Taylor's series are for half the angle, which keeps them good to about 1e-5 up to two radians a step."""
    half = f32(0.5) * angle
    square = half * half
    half_sin = half * (f32(1) + square * (f32(-1 / 6) + square * (f32(1 / 120) + square * f32(-1 / 5040))))
    half_cos = f32(1) + square * (f32(-1 / 2) + square * (f32(1 / 24) + square * f32(-1 / 720)))
    angle_cos = f32(1) - f32(2) * half_sin * half_sin
    angle_sin = f32(2) * half_sin * half_cos
    return cos * angle_cos - sin * angle_sin, sin * angle_cos + cos * angle_sin


@portable
def _rates(omega: Singles, couplings: Singles, work: Singles, n: int, lanes: int) -> None:
    """dθᵢ/dt = ωᵢ + Σⱼ aᵢⱼ sin(θⱼ - θᵢ), at the stage's phases."""
    cos = work[STAGE_COS]
    sin = work[STAGE_SIN]
    rate = work[RATE]
    for i in range(n):
        for lane in range(lanes):
            rate[i, lane] = omega[i]
        for j in range(i):
            pair = i * (i - 1) // 2 + j
            for lane in range(lanes):
                pull = couplings[pair, lane] * (sin[j, lane] * cos[i, lane] - cos[j, lane] * sin[i, lane])
                rate[i, lane] += pull
                rate[j, lane] -= pull


@portable
def _step(omega: Singles, couplings: Singles, work: Singles, n: int, lanes: int) -> None:
    """One classical RK4 step. It leaves each phase's increment in TURN.

    Each loop over lanes writes few rows, as the compiler vectorises it only if it can rule out that they overlap.
    """
    cos = work[COS]
    sin = work[SIN]
    rate = work[RATE]
    turn = work[TURN]
    stage_cos = work[STAGE_COS]
    stage_sin = work[STAGE_SIN]
    for stage in range(3):
        _rates(omega, couplings, work, n, lanes)
        kept = f32(1)
        weight = f32(STEP / 3)
        reach = f32(STEP / 2)
        if stage == 0:
            kept = f32(0)  # TURN still holds the step before.
            weight = f32(STEP / 6)
        if stage == 2:
            reach = f32(STEP)
        for i in range(n):
            for lane in range(lanes):
                turn[i, lane] = kept * turn[i, lane] + weight * rate[i, lane]
            for lane in range(lanes):
                stage_cos[i, lane], stage_sin[i, lane] = _turned(cos[i, lane], sin[i, lane], reach * rate[i, lane])
    _rates(omega, couplings, work, n, lanes)
    for i in range(n):
        for lane in range(lanes):
            turn[i, lane] += f32(STEP / 6) * rate[i, lane]
        for lane in range(lanes):
            new_cos, new_sin = _turned(cos[i, lane], sin[i, lane], turn[i, lane])
            # One Newton step towards 1/length keeps the pair on the unit circle.
            shrink = f32(1.5) - f32(0.5) * (new_cos * new_cos + new_sin * new_sin)
            stage_cos[i, lane] = new_cos * shrink
            stage_sin[i, lane] = new_sin * shrink
        for lane in range(lanes):
            cos[i, lane] = stage_cos[i, lane]
            sin[i, lane] = stage_sin[i, lane]


@portable
def _start_at_zero(work: Singles, n: int, lanes: int) -> None:
    for i in range(n):
        for lane in range(lanes):
            work[COS, i, lane] = f32(1)
            work[SIN, i, lane] = f32(0)
            work[STAGE_COS, i, lane] = f32(1)
            work[STAGE_SIN, i, lane] = f32(0)
            work[TURN, i, lane] = f32(0)
    for lane in range(lanes):
        work[EXTREMES, LEAST, lane] = f32(1e9)
        work[EXTREMES, MOST, lane] = f32(-1e9)


@portable
def spread_lanes(omega: Singles, couplings: Singles, work: Singles, out: Singles, n: int, lanes: int) -> None:
    """The largest less the smallest phase increment, over the late steps and all oscillators, up to HOPELESS."""
    _start_at_zero(work, n, lanes)
    turn = work[TURN]
    extremes = work[EXTREMES]
    for step in range(STEPS):
        _step(omega, couplings, work, n, lanes)
        if step <= SETTLING:
            continue
        for i in range(n):
            for lane in range(lanes):
                extremes[LEAST, lane] = min(extremes[LEAST, lane], turn[i, lane])
                extremes[MOST, lane] = max(extremes[MOST, lane], turn[i, lane])
        hopeful = 0
        for lane in range(lanes):
            spread = extremes[MOST, lane] - extremes[LEAST, lane]
            if f32(0) <= spread < f32(HOPELESS):
                hopeful += 1
            else:  # NaN too, from a run that has blown up.
                spread = f32(HOPELESS)
            out[lane] = spread
        if hopeful == 0:
            return


@kernel
def _spread(omega: Singles, couplings: Singles, work: Singles, out: Singles) -> None:
    spread_lanes(omega, couplings, work, out, len(omega), len(out))


def spread_on_cpu(omega: Singles, couplings: Singles) -> Singles:
    """From `couplings` of shape (pair, sample) to each sample's spread.

    Lanes are padded to whole vectors, so that a sample's bits don't depend on its place.
    """
    spreads = np.empty(couplings.shape[1], f32)
    for rows in blocks(len(spreads), LANES):
        count = rows.stop - rows.start
        padded = np.ascontiguousarray(np.pad(couplings[:, rows], [(0, 0), (0, -count % VECTOR)], "edge"))
        lanes = padded.shape[1]
        out = np.empty(lanes, f32)
        _spread(omega, padded, np.empty((ROWS, len(omega), lanes), f32), out)
        spreads[rows] = out[:count]
    return spreads
