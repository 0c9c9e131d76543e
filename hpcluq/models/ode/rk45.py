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
STAGES = 7
IDLE = -1  # in place of a lane's member

# A member's outcome.
DONE = 0
DIVERGED = 1
TOO_MANY_STEPS = 2
RUNNING = 3

# Step control, with DOPRI5's factors.
SAFETY = 0.9
LEAST_FACTOR = 0.2
GREATEST_FACTOR = 10.0
FIRST_STEP = 1e-3  # of the whole span
LEAST_RELATIVE_STEP = 4e-16  # A shorter step would hardly change t.
LEAST_STEP = 1e-300

# The Butcher tableau; the weights of the error estimate; and those of the interpolant's quartic term.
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
    marks: Floats  # Empty, or times from `start` to beyond the last. Some step ends between each two of them.


class Solution(NamedTuple):
    series: Floats  # (member, channel, time); NaN unless the member is DONE
    outcome: Ints  # (member,)
    last_time: Floats  # (member,): how far it got
    last_state: Floats  # (member, state)


class Lanes(NamedTuple):
    """The members in flight. The last dimension of every array is the lane."""

    y: Floats  # (state, lane)
    trial: Floats  # (state, lane): a stage's state, which the right-hand side may overwrite
    result: Floats  # (state, lane): the state at the step's end
    k: Floats  # (stage, state, lane)
    arguments: Floats  # (argument, lane)
    t: Floats
    h: Floats
    stage_time: Floats
    atol: Floats
    error: Floats  # relative to the tolerance
    next_h: Floats
    member: Ints
    written: Ints  # how many output times
    steps: Ints
    next_mark: Ints


def integrate(rhs: object, problem: Problem) -> Solution:
    """Solve every member. `rhs(t, y, arguments, out)` is a C function that evaluates all the lanes."""
    members, states = problem.initial.shape
    solution = Solution(
        series=np.empty((members, len(problem.channels), len(problem.times))),
        outcome=np.zeros(members, np.int64),
        last_time=np.zeros(members),
        last_state=np.zeros((members, states)),
    )
    _integrate(rhs, problem, _empty_lanes(states, problem.arguments.shape[1]), solution)
    solution.series[solution.outcome != DONE] = np.nan
    return solution


def _empty_lanes(states: int, arguments: int) -> Lanes:
    return Lanes(
        y=np.zeros((states, LANES)),
        trial=np.zeros((states, LANES)),
        result=np.zeros((states, LANES)),
        k=np.zeros((STAGES, states, LANES)),
        arguments=np.zeros((arguments, LANES)),
        t=np.zeros(LANES),
        h=np.zeros(LANES),
        stage_time=np.zeros(LANES),
        atol=np.zeros(LANES),
        error=np.zeros(LANES),
        next_h=np.zeros(LANES),
        member=np.zeros(LANES, np.int64),
        written=np.zeros(LANES, np.int64),
        steps=np.zeros(LANES, np.int64),
        next_mark=np.zeros(LANES, np.int64),
    )


@part
def _load(problem: Problem, lanes: Lanes, lane: int, member: int) -> None:
    """Put a member in a lane. Its first step has length zero, which only finds the initial slope."""
    for i in range(len(lanes.y)):
        lanes.y[i, lane] = problem.initial[member, i]
        lanes.k[0, i, lane] = 0.0
    for i in range(len(lanes.arguments)):
        lanes.arguments[i, lane] = problem.arguments[member, i]
    lanes.t[lane] = problem.start
    lanes.h[lane] = 0.0
    lanes.atol[lane] = problem.atol[member]
    lanes.member[lane] = member
    lanes.written[lane] = 0
    lanes.steps[lane] = 0
    lanes.next_mark[lane] = 1


@part
def _combine(weights: Floats, stages: int, k: Floats, i: int, lane: int) -> float:
    """A weighted sum of the first stages' slopes of state `i`."""
    total = 0.0
    for stage in range(stages):
        total += weights[stage] * k[stage, i, lane]
    return total


@part
def _stage(rhs: Any, lanes: Lanes, stage: int, last: float) -> None:
    """Find a stage's slopes. The last stage's state is the step's result."""
    for i in range(len(lanes.y)):
        for lane in range(LANES):
            lanes.trial[i, lane] = lanes.y[i, lane] + lanes.h[lane] * _combine(A[stage], stage, lanes.k, i, lane)
    if stage == STAGES - 1:
        for i in range(len(lanes.y)):
            for lane in range(LANES):
                lanes.result[i, lane] = lanes.trial[i, lane]
    for lane in range(LANES):
        lanes.stage_time[lane] = min(lanes.t[lane] + C[stage] * lanes.h[lane], last)  # Rounding may carry it past.
    rhs(lanes.stage_time.ctypes, lanes.trial.ctypes, lanes.arguments.ctypes, lanes.k[stage].ctypes)


@part
def _judge(lanes: Lanes, rtol: float) -> None:
    """The step's root-mean-square scaled error, and the next step's length. NaN counts as a large error."""
    for lane in range(LANES):
        lanes.error[lane] = 0.0
    for i in range(len(lanes.y)):
        for lane in range(LANES):
            scale = lanes.atol[lane] + rtol * max(abs(lanes.y[i, lane]), abs(lanes.result[i, lane]))
            lanes.error[lane] += (lanes.h[lane] * _combine(ERROR, STAGES, lanes.k, i, lane) / scale) ** 2
    for lane in range(LANES):
        error = math.sqrt(lanes.error[lane] / len(lanes.y))
        lanes.error[lane] = error
        eighth_root = math.sqrt(math.sqrt(math.sqrt(error)))
        factor = SAFETY / (eighth_root * math.sqrt(eighth_root))
        bounded = LEAST_FACTOR
        if factor > LEAST_FACTOR:
            bounded = min(factor, GREATEST_FACTOR)
        lanes.next_h[lane] = lanes.h[lane] * bounded


@part
def _first_after(times: Floats, start: np.uint64, end: float) -> np.uint64:
    """The index of the first time after `end`. A step often spans dozens, so the search begins in strides."""
    stride = np.uint64(8)
    index = start
    while index + stride < len(times) and times[index + stride] <= end:
        index += stride
    while index < len(times) and times[index] <= end:
        index += np.uint64(1)
    return index


@part
def _record(problem: Problem, lanes: Lanes, lane: int, end: float, out: Floats) -> None:
    """Write the step's quartic interpolant at the output times up to `end`, into `out` (channel, time)."""
    times = problem.times
    t = lanes.t[lane]
    h = lanes.h[lane]
    start = np.uint64(lanes.written[lane])  # Unsigned indices need no test for wrapping, so the loop vectorises.
    stop = _first_after(times, start, end)
    if stop == start:
        return
    lanes.written[lane] = stop
    per_h = 0.0
    if h > 0.0:
        per_h = 1.0 / h
    for channel in range(len(problem.channels)):
        i = problem.channels[channel]
        y = lanes.y[i, lane]
        rise = lanes.result[i, lane] - y
        bend = h * lanes.k[0, i, lane] - rise
        twist = rise - h * lanes.k[STAGES - 1, i, lane] - bend
        quartic = h * _combine(DENSE, STAGES, lanes.k, i, lane)
        for j in range(start, stop):
            s = (times[j] - t) * per_h
            out[channel, j] = y + s * (rise + (1.0 - s) * (bend + s * (twist + (1.0 - s) * quartic)))


@part
def _accept(problem: Problem, lanes: Lanes, lane: int, out: Floats) -> int:
    """Move the lane to its step's end. Returns the member's outcome."""
    last = problem.times[-1]
    end = lanes.t[lane] + lanes.h[lane]
    if lanes.h[lane] >= last - lanes.t[lane]:
        end = last
    _record(problem, lanes, lane, end, out)
    lanes.t[lane] = end
    for i in range(len(lanes.y)):
        lanes.y[i, lane] = lanes.result[i, lane]
        lanes.k[0, i, lane] = lanes.k[STAGES - 1, i, lane]  # The last slope is the next step's first.
        if not math.isfinite(lanes.y[i, lane]):
            return DIVERGED
    if end >= last:
        return DONE
    return RUNNING


@part
def _room(marks: Floats, lanes: Lanes, lane: int) -> float:
    """The longest step that is no longer than this interval between marks, and ends by the middle of the next."""
    while marks[lanes.next_mark[lane]] <= lanes.t[lane]:
        lanes.next_mark[lane] += 1
    ahead = lanes.next_mark[lane]
    return min(marks[ahead] - marks[ahead - 1], 0.5 * (marks[ahead] + marks[ahead + 1]) - lanes.t[lane])


@part
def _plan_step(problem: Problem, lanes: Lanes, lane: int) -> int:
    """Set the lane's next step. Returns the member's outcome."""
    t = lanes.t[lane]
    remaining = problem.times[-1] - t
    h = lanes.next_h[lane]
    if lanes.h[lane] == 0.0:
        h = FIRST_STEP * remaining
    h = min(h, problem.longest_step)
    if len(problem.marks):
        h = min(h, _room(problem.marks, lanes, lane))
    lanes.h[lane] = min(h, remaining)
    lanes.steps[lane] += 1
    if h <= LEAST_RELATIVE_STEP * abs(t) + LEAST_STEP:
        return DIVERGED
    if lanes.steps[lane] > problem.most_steps + 2 * len(problem.marks):
        return TOO_MANY_STEPS
    return RUNNING


@part
def _advance(problem: Problem, lanes: Lanes, lane: int, out: Floats) -> int:
    """Accept or reject the lane's step, and set its next. Returns the member's outcome."""
    if lanes.error[lane] <= 1.0:
        outcome = _accept(problem, lanes, lane, out)
        if outcome != RUNNING:
            return outcome
    elif lanes.h[lane] == 0.0:  # The initial slope is undefined.
        return DIVERGED
    return _plan_step(problem, lanes, lane)


@part
def _park(problem: Problem, lanes: Lanes, lane: int) -> None:
    """An idle lane is evaluated with the others. It holds the first member's start, where that is safe."""
    _load(problem, lanes, lane, 0)
    lanes.member[lane] = IDLE


@part
def _finish(lanes: Lanes, lane: int, outcome: int, solution: Solution) -> None:
    member = lanes.member[lane]
    solution.outcome[member] = outcome
    solution.last_time[member] = lanes.t[lane]
    for i in range(len(lanes.y)):
        solution.last_state[member, i] = lanes.y[i, lane]


@kernel
def _integrate(rhs: Any, problem: Problem, lanes: Lanes, solution: Solution) -> None:
    members = len(solution.series)
    if members == 0:
        return
    for lane in range(LANES):
        _park(problem, lanes, lane)
    last = problem.times[-1]
    started = 0
    finished = 0
    while finished < members:
        for lane in range(LANES):
            if lanes.member[lane] == IDLE and started < members:
                _load(problem, lanes, lane, started)
                started += 1
        # Written out, so that each stage's sum has a constant length and the loop over lanes vectorises.
        _stage(rhs, lanes, 1, last)
        _stage(rhs, lanes, 2, last)
        _stage(rhs, lanes, 3, last)
        _stage(rhs, lanes, 4, last)
        _stage(rhs, lanes, 5, last)
        _stage(rhs, lanes, 6, last)
        _judge(lanes, problem.rtol)
        for lane in range(LANES):
            member = lanes.member[lane]
            if member == IDLE:
                continue
            outcome = _advance(problem, lanes, lane, solution.series[member])
            if outcome != RUNNING:
                _finish(lanes, lane, outcome, solution)
                _park(problem, lanes, lane)
                finished += 1
