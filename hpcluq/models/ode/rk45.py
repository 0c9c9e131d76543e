"""Dormand-Prince 5(4) with dense output, for many members at once.

Members run side by side in SIMD lanes. Each has its own time and step, so its result does not depend on its
neighbours, and a lane takes the next member as soon as its own ends. The coefficients are those of Hairer, Nørsett and
Wanner's DOPRI5. One departure: the step factor is error^(-3/16), not error^(-1/5), because square roots vectorise.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from hpcluq.numerics.arrays import Floats, Ints
from hpcluq.numerics.compiled import kernel, part

LANES = 16
DONE, DIVERGED, TOO_MANY_STEPS, RUNNING = range(4)

C = np.array([0, 1 / 5, 3 / 10, 4 / 5, 8 / 9, 1, 1])
A = np.array(
    [
        [0, 0, 0, 0, 0, 0, 0],
        [1 / 5, 0, 0, 0, 0, 0, 0],
        [3 / 40, 9 / 40, 0, 0, 0, 0, 0],
        [44 / 45, -56 / 15, 32 / 9, 0, 0, 0, 0],
        [19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729, 0, 0, 0],
        [9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656, 0, 0],
        [35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84, 0],
    ]
)
ERROR = np.array([71 / 57600, 0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40])
DENSE = np.array(
    [
        -12715105075 / 11282082432,
        0,
        87487479700 / 32700410799,
        -10690763975 / 1880347072,
        701980252875 / 199316789632,
        -1453857185 / 822651844,
        69997945 / 29380423,
    ]
)


class Problem(NamedTuple):
    """What to solve."""

    initial: Floats  # (member, state)
    arguments: Floats  # (member, argument)
    atol: Floats  # (member,)
    times: Floats  # increasing, none before `start`
    channels: Ints  # the states to record
    start: float
    rtol: float
    longest_step: float
    most_steps: int


class Lanes(NamedTuple):
    """The members in flight. The last dimension of every array is the lane."""

    y: Floats  # (state, lane)
    trial: Floats  # (state, lane): a stage's state; after the last stage, the step's result
    k: Floats  # (stage, state, lane)
    arguments: Floats  # (argument, lane)
    t: Floats
    h: Floats
    stage_time: Floats
    atol: Floats
    error: Floats  # relative to the tolerance
    next_h: Floats
    member: Ints  # -1 when idle
    written: Ints
    steps: Ints


def integrate(rhs: Any, problem: Problem) -> tuple[Floats, Ints, Floats]:
    """Solve every member. `rhs(t, y, arguments, out)` is a C function that evaluates all the lanes.

    Returns the series (member, channel, time), each member's outcome, and the time that it reached.
    """
    (members, states), arguments = problem.initial.shape, problem.arguments.shape[1]
    reals = [np.zeros((*shape, LANES)) for shape in [(states,), (states,), (7, states), (arguments,), *[()] * 6]]
    lanes = Lanes._make([*reals, *np.full((3, LANES), -1)])
    series = np.empty((members, len(problem.channels), len(problem.times)))
    outcome, reached = np.zeros(members, np.int64), np.zeros(members)
    _integrate(rhs, problem, lanes, series, outcome, reached)
    series[outcome != DONE] = np.nan
    return series, outcome, reached


@part
def _load(problem: Problem, lanes: Lanes, lane: int, member: int) -> None:
    """Put a member in a lane. Its first step has length zero, which only finds the initial slope."""
    for i in range(len(lanes.y)):
        lanes.y[i, lane], lanes.k[0, i, lane] = problem.initial[member, i], 0.0
    for i in range(len(lanes.arguments)):
        lanes.arguments[i, lane] = problem.arguments[member, i]
    lanes.t[lane], lanes.h[lane], lanes.atol[lane] = problem.start, 0.0, problem.atol[member]
    lanes.member[lane], lanes.written[lane], lanes.steps[lane] = member, 0, 0


@part
def _combine(weights: Floats, stages: int, k: Floats, i: int, lane: int) -> float:
    total = 0.0
    for stage in range(stages):
        total += weights[stage] * k[stage, i, lane]
    return total


@part
def _stage(rhs: Any, lanes: Lanes, stage: int) -> None:
    for i in range(len(lanes.y)):
        for lane in range(LANES):
            lanes.trial[i, lane] = lanes.y[i, lane] + lanes.h[lane] * _combine(A[stage], stage, lanes.k, i, lane)
    for lane in range(LANES):
        lanes.stage_time[lane] = lanes.t[lane] + C[stage] * lanes.h[lane]
    rhs(lanes.stage_time.ctypes, lanes.trial.ctypes, lanes.arguments.ctypes, lanes.k[stage].ctypes)


@part
def _judge(lanes: Lanes, rtol: float) -> None:
    """The step's root-mean-square scaled error, and the next step's length. NaN counts as a large error."""
    for lane in range(LANES):
        lanes.error[lane] = 0.0
    for i in range(len(lanes.y)):
        for lane in range(LANES):
            scale = lanes.atol[lane] + rtol * max(abs(lanes.y[i, lane]), abs(lanes.trial[i, lane]))
            lanes.error[lane] += (lanes.h[lane] * _combine(ERROR, 7, lanes.k, i, lane) / scale) ** 2
    for lane in range(LANES):
        error = lanes.error[lane] = math.sqrt(lanes.error[lane] / len(lanes.y))
        eighth_root = math.sqrt(math.sqrt(math.sqrt(error)))
        factor = 0.9 / (eighth_root * math.sqrt(eighth_root))
        lanes.next_h[lane] = lanes.h[lane] * (min(factor, 10.0) if factor > 0.2 else 0.2)


@part
def _record(problem: Problem, lanes: Lanes, lane: int, end: float, out: Floats) -> None:
    """Write the step's quartic interpolant at the output times up to `end`."""
    times, t, h = problem.times, lanes.t[lane], lanes.h[lane]
    start = stop = np.uint64(lanes.written[lane])
    while stop + np.uint64(8) < len(times) and times[stop + np.uint64(8)] <= end:
        stop += np.uint64(8)
    while stop < len(times) and times[stop] <= end:
        stop += np.uint64(1)
    if stop == start:
        return
    lanes.written[lane] = stop
    per_h = 1.0 / h if h > 0.0 else 0.0
    for channel in range(len(problem.channels)):
        i = problem.channels[channel]
        y = lanes.y[i, lane]
        rise = lanes.trial[i, lane] - y
        bend = h * lanes.k[0, i, lane] - rise
        twist = rise - h * lanes.k[6, i, lane] - bend
        quartic = h * _combine(DENSE, 7, lanes.k, i, lane)
        for j in range(start, stop):
            s = (times[j] - t) * per_h
            out[channel, j] = y + s * (rise + (1.0 - s) * (bend + s * (twist + (1.0 - s) * quartic)))


@part
def _advance(problem: Problem, lanes: Lanes, lane: int, out: Floats) -> int:
    """Accept or reject the lane's step, and set its next. Returns the member's outcome."""
    last, h = problem.times[-1], lanes.h[lane]
    if lanes.error[lane] <= 1.0:
        end = last if h >= last - lanes.t[lane] else lanes.t[lane] + h
        _record(problem, lanes, lane, end, out)
        lanes.t[lane] = end
        for i in range(len(lanes.y)):
            lanes.y[i, lane], lanes.k[0, i, lane] = lanes.trial[i, lane], lanes.k[6, i, lane]
            if not math.isfinite(lanes.y[i, lane]):
                return DIVERGED
        if end == last:
            return DONE
    elif h == 0.0:
        return DIVERGED
    t = lanes.t[lane]
    h = min(lanes.next_h[lane] if h > 0.0 else 1e-3 * (last - t), problem.longest_step)
    lanes.h[lane] = min(h, last - t)
    lanes.steps[lane] += 1
    if h <= 4e-16 * abs(t) + 1e-300:
        return DIVERGED
    return TOO_MANY_STEPS if lanes.steps[lane] > problem.most_steps else RUNNING


@kernel
def _integrate(rhs: Any, problem: Problem, lanes: Lanes, series: Floats, outcome: Ints, reached: Floats) -> None:
    waiting, running = 0, 0
    while True:
        for lane in range(LANES):
            if lanes.member[lane] < 0 and waiting < len(series):
                _load(problem, lanes, lane, waiting)
                waiting, running = waiting + 1, running + 1
        if running == 0:
            return
        # Written out, so that each stage's sum has a constant length and the loop over lanes vectorises.
        _stage(rhs, lanes, 1)
        _stage(rhs, lanes, 2)
        _stage(rhs, lanes, 3)
        _stage(rhs, lanes, 4)
        _stage(rhs, lanes, 5)
        _stage(rhs, lanes, 6)
        _judge(lanes, problem.rtol)
        for lane in range(LANES):
            member = lanes.member[lane]
            ended = _advance(problem, lanes, lane, series[member]) if member >= 0 else RUNNING
            if ended != RUNNING:
                outcome[member], reached[member] = ended, lanes.t[lane]
                lanes.member[lane] = -1
                running -= 1
