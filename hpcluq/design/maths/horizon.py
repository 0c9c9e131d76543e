"""The MOCU paper's own test of synchrony: RK4 from θ = 0, over a fixed horizon.

Samples run side by side: in SIMD lanes on a CPU, or one to a thread on a GPU, through the same functions. A phase is
held as (cos θ, sin θ) in float32, and turned by a short series, so that no sine is ever called.
"""

from typing import Any

import numpy as np

from hpcluq.numerics.arrays import blocks
from hpcluq.numerics.compiled import kernel, portable

STEP, STEPS, SETTLING, TOLERANCE = 1 / 160, 800, 400, 1e-3
LANES = 128
ROWS = 7  # of the working array
COS, SIN, STAGE_COS, STAGE_SIN, RATE, TURN, RANGE = range(ROWS)
HOPELESS = 30 * TOLERANCE  # A run ends early once all its lanes have spread this far.
f32 = np.float32


@portable
def _turned(cos: Any, sin: Any, angle: Any) -> tuple[Any, Any]:
    """The series is for half the angle, which keeps it good to about 1e-5 up to two radians a step."""
    x = f32(0.5) * angle
    xx = x * x
    s = x * (f32(1) + xx * (f32(-1 / 6) + xx * (f32(1 / 120) + xx * f32(-1 / 5040))))
    c = f32(1) + xx * (f32(-1 / 2) + xx * (f32(1 / 24) + xx * f32(-1 / 720)))
    c, s = f32(1) - f32(2) * s * s, f32(2) * s * c
    return cos * c - sin * s, sin * c + cos * s


@portable
def _rates(omega: Any, a: Any, work: Any, n: int, lanes: int) -> None:
    """dθᵢ/dt = ωᵢ + Σⱼ aᵢⱼ sin(θⱼ - θᵢ), at the stage's phases. Pairs are ordered (1, 0), (2, 0), (2, 1), ..."""
    cos, sin, rate = work[STAGE_COS], work[STAGE_SIN], work[RATE]
    for i in range(n):
        for lane in range(lanes):
            rate[i, lane] = omega[i]
        for j in range(i):
            pair = i * (i - 1) // 2 + j
            for lane in range(lanes):
                pull = a[pair, lane] * (sin[j, lane] * cos[i, lane] - cos[j, lane] * sin[i, lane])
                rate[i, lane] += pull
                rate[j, lane] -= pull


@portable
def _step(omega: Any, a: Any, work: Any, n: int, lanes: int) -> None:
    """One RK4 step. It leaves each phase's increment in TURN."""
    cos, sin, rate, turn = work[COS], work[SIN], work[RATE], work[TURN]
    stage_cos, stage_sin = work[STAGE_COS], work[STAGE_SIN]
    for stage in range(3):
        _rates(omega, a, work, n, lanes)
        kept, weight, reach = (
            f32(stage > 0),
            f32(STEP / 3 if stage else STEP / 6),
            f32(STEP if stage == 2 else STEP / 2),
        )
        for i in range(n):
            for lane in range(lanes):
                turn[i, lane] = kept * turn[i, lane] + weight * rate[i, lane]
            for lane in range(lanes):
                stage_cos[i, lane], stage_sin[i, lane] = _turned(cos[i, lane], sin[i, lane], reach * rate[i, lane])
    _rates(omega, a, work, n, lanes)
    for i in range(n):
        for lane in range(lanes):
            turn[i, lane] += f32(STEP / 6) * rate[i, lane]
        for lane in range(lanes):
            c, s = _turned(cos[i, lane], sin[i, lane], turn[i, lane])
            unit = f32(1.5) - f32(0.5) * (c * c + s * s)
            stage_cos[i, lane], stage_sin[i, lane] = c * unit, s * unit
        for lane in range(lanes):
            cos[i, lane], sin[i, lane] = stage_cos[i, lane], stage_sin[i, lane]


@portable
def spread_lanes(omega: Any, a: Any, work: Any, out: Any, n: int, lanes: int) -> None:
    """The largest less the smallest phase increment, over the late steps and all oscillators, up to HOPELESS."""
    for i in range(n):
        for lane in range(lanes):
            work[COS, i, lane] = work[STAGE_COS, i, lane] = f32(1)
            work[SIN, i, lane] = work[STAGE_SIN, i, lane] = work[TURN, i, lane] = f32(0)
    turn, extremes = work[TURN], work[RANGE]
    for lane in range(lanes):
        extremes[0, lane], extremes[1, lane] = f32(1e9), f32(-1e9)
    for step in range(STEPS):
        _step(omega, a, work, n, lanes)
        if step > SETTLING:
            for i in range(n):
                for lane in range(lanes):
                    extremes[0, lane] = min(extremes[0, lane], turn[i, lane])
                    extremes[1, lane] = max(extremes[1, lane], turn[i, lane])
            hopeful = 0
            for lane in range(lanes):
                spread = extremes[1, lane] - extremes[0, lane]
                out[lane] = spread if f32(0) <= spread < f32(HOPELESS) else f32(HOPELESS)
                hopeful += out[lane] < f32(HOPELESS)
            if hopeful == 0:
                return


@kernel
def _spread(omega: Any, a: Any, work: Any, out: Any) -> None:
    spread_lanes(omega, a, work, out, len(omega), len(out))


def spread_on_cpu(omega: Any, a: Any) -> Any:
    """Lanes are padded to whole vectors, so that a sample's bits don't depend on its place."""
    out = np.empty(a.shape[1], f32)
    for rows in blocks(len(out), LANES):
        count = rows.stop - rows.start
        lanes = np.ascontiguousarray(np.pad(a[:, rows], [(0, 0), (0, -count % 64)], "edge"))
        _spread(
            omega, lanes, np.empty((ROWS, len(omega), lanes.shape[1]), f32), spread := np.empty(lanes.shape[1], f32)
        )
        out[rows] = spread[:count]
    return out
