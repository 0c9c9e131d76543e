"""What the compiled ODE methods share: the problem, the members in flight, and the control of their steps.

Members run side by side in SIMD lanes. Each has its own time and step, so its result does not depend on its
neighbours, and a lane takes the next member as soon as its own ends.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from hpcluq.models.ode import LANES
from hpcluq.models.ode.simd import lane_zeros, read, write
from hpcluq.models.ode.troughs import ABOVE_NOISE, ALLOWED_LOSS, EMERGING, REGROWTH
from hpcluq.numerics.arrays import Floats, Ints
from hpcluq.numerics.compiled import part

IDLE = -1  # in place of a lane's member

# A member's outcome.
DONE = 0
DIVERGED = 1
TOO_MANY_STEPS = 2
RUNNING = 3
STIFF = 4  # It awaits the stiff method.

# Step control, with DOPRI5's factors.
SAFETY = 0.9
LEAST_FACTOR = 0.2
GREATEST_FACTOR = 10.0
FIRST_STEP = 1e-3  # of the whole span
LEAST_RELATIVE_STEP = 4e-16  # A shorter step would hardly change t.
LEAST_STEP = 1e-300
JUMP_STEP = 1e-14  # of the time. A step this short places a jump in the slopes as well as rounding allows.


class Problem(NamedTuple):
    """What to solve."""

    initial: Floats  # (member, state)
    arguments: Floats  # (member, argument)
    atol: Floats  # (member, state)
    negligible: Floats  # (member,): the first `atol`, before any was lowered to follow a trough
    times: Floats  # increasing, none before `start`
    channels: Ints  # the states to record
    start: float
    rtol: float
    longest_step: float
    most_steps: int
    marks: Floats  # Empty, or times from `start` to beyond the last. Some step ends between each two of them.
    depends_on_time: bool


class Solution(NamedTuple):
    series: Floats  # (member, channel, time); written as far as `last_time`
    outcome: Ints  # (member,)
    last_time: Floats  # (member,): how far it got
    last_state: Floats  # (member, state)
    lowest: Floats  # (member, state): as in `Lanes`
    trough: Floats  # (member, state)
    returns: Floats  # (member, state)


class Lanes(NamedTuple):
    """The members in flight. The last dimension of every array is the lane."""

    y: Floats  # (state, lane)
    trial: Floats  # (state, lane): a stage's state, which the right-hand side may overwrite
    result: Floats  # (state, lane): the state at the step's end
    k: Floats  # (stage, state, lane)
    arguments: Floats  # (argument, lane)
    atol: Floats  # (state, lane)
    emerged: Floats  # (state, lane): the time after which the state is no longer new
    lowest: Floats  # (state, lane): its least size since then, or since it last grew back
    trough: Floats  # (state, lane): the least size from which it has grown back
    returns: Floats  # (state, lane): the sum of the times at which it has, as fractions of the span
    t: Floats
    h: Floats
    stage_time: Floats
    error: Floats  # relative to the tolerance
    next_h: Floats
    member: Ints
    written: Ints  # how many output times
    steps: Ints
    next_mark: Ints
    next_check: Ints  # the step at which to look for stiffness
    stiff_checks: Ints  # how many in a row have found the member stiff


def empty_solution(problem: Problem) -> Solution:
    members, states = problem.initial.shape
    return Solution(
        series=np.empty((members, len(problem.channels), len(problem.times))),
        outcome=np.zeros(members, np.int64),
        last_time=np.zeros(members),
        last_state=np.zeros((members, states)),
        lowest=np.full((members, states), np.inf),
        trough=np.full((members, states), np.inf),
        returns=np.zeros((members, states)),
    )


def empty_lanes(problem: Problem, stages: int) -> Lanes:
    states = problem.initial.shape[1]
    arguments = problem.arguments.shape[1]
    return Lanes(
        y=lane_zeros(states),
        trial=lane_zeros(states),
        result=lane_zeros(states),
        k=lane_zeros(stages, states),
        arguments=lane_zeros(arguments),
        atol=lane_zeros(states),
        emerged=lane_zeros(states),
        lowest=lane_zeros(states),
        trough=lane_zeros(states),
        returns=lane_zeros(states),
        t=lane_zeros(),
        h=lane_zeros(),
        stage_time=lane_zeros(),
        error=lane_zeros(),
        next_h=lane_zeros(),
        member=np.zeros(LANES, np.int64),
        written=np.zeros(LANES, np.int64),
        steps=np.zeros(LANES, np.int64),
        next_mark=np.zeros(LANES, np.int64),
        next_check=np.zeros(LANES, np.int64),
        stiff_checks=np.zeros(LANES, np.int64),
    )


@part
def load(problem: Problem, lanes: Lanes, lane: int, member: int) -> None:
    """Put a member in a lane. Its first step has length zero, which only finds the initial slope."""
    for i in range(len(lanes.y)):
        lanes.y[i, lane] = problem.initial[member, i]
        lanes.k[0, i, lane] = 0.0
        lanes.atol[i, lane] = problem.atol[member, i]
        lanes.emerged[i, lane] = problem.start
        lanes.lowest[i, lane] = math.inf
        lanes.trough[i, lane] = math.inf
        lanes.returns[i, lane] = 0.0
    for i in range(len(lanes.arguments)):
        lanes.arguments[i, lane] = problem.arguments[member, i]
    lanes.t[lane] = problem.start
    lanes.h[lane] = 0.0
    lanes.member[lane] = member
    lanes.written[lane] = 0
    lanes.steps[lane] = 0
    lanes.next_mark[lane] = 1


@part
def set_times(lanes: Lanes, fraction: float, last: float) -> None:
    """Set `stage_time` to this fraction of each lane's step."""
    write(lanes.stage_time, read(lanes.t) + fraction * read(lanes.h))
    if fraction == 1.0:  # Rounding may carry a step's end past the last time.
        for lane in range(LANES):
            lanes.stage_time[lane] = min(lanes.stage_time[lane], last)


@part
def evaluate(rhs: Any, lanes: Lanes, out: Floats) -> None:
    """The slopes at `stage_time` and `trial`, into `out` (state, lane)."""
    rhs(lanes.stage_time.ctypes, lanes.trial.ctypes, lanes.arguments.ctypes, out.ctypes)


@part
def combine(weights: Floats, stages: int, k: Floats, i: int, lane: int) -> float:
    """A weighted sum of the first stages' `k`, for state `i`."""
    total = 0.0
    for stage in range(stages):
        total += weights[stage] * k[stage, i, lane]
    return total


@part
def first_after(times: Floats, start: np.uint64, end: float) -> np.uint64:
    """The index of the first time after `end`. A step often spans dozens, so the search begins in strides."""
    stride = np.uint64(8)
    index = start
    while index + stride < len(times) and times[index + stride] <= end:
        index += stride
    while index < len(times) and times[index] <= end:
        index += np.uint64(1)
    return index


@part
def square(x: float) -> float:
    """Not `x ** 2`: Numba compiles that once a process, with its first caller's options, so its rounding would vary."""
    return x * x


@part
def tolerance(lanes: Lanes, rtol: float, i: int, lane: int) -> float:
    """The error that state `i` may have in this step."""
    return lanes.atol[i, lane] + rtol * max(abs(lanes.y[i, lane]), abs(lanes.result[i, lane]))


@part
def propose_steps(lanes: Lanes) -> None:
    """Turn `error` from a sum of squares into a root mean square, and set `next_h`. NaN counts as a large error.

    The factor is error^(-3/16), not the usual error^(-1/5), because square roots vectorise.
    """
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
def _note_return(problem: Problem, lanes: Lanes, i: int, lane: int) -> None:
    """If state `i` has risen clear of the noise, note its trough; and when, if it was in this step."""
    clear = ABOVE_NOISE * problem.negligible[lanes.member[lane]]
    before = abs(lanes.y[i, lane])
    after = abs(lanes.result[i, lane])
    if after <= clear:
        return
    lanes.trough[i, lane] = min(lanes.trough[i, lane], lanes.lowest[i, lane])
    lanes.lowest[i, lane] = math.inf
    if 0.0 < before <= clear:
        time = lanes.t[lane] - lanes.h[lane] * math.log(after / clear) / math.log(after / before)
        lanes.returns[i, lane] += (time - problem.start) / (problem.times[-1] - problem.start)


@part
def _watch_trough(problem: Problem, lanes: Lanes, i: int, lane: int) -> None:
    """After a good step, note how low state `i` has been, and whether it has grown back.

    Its size is the larger at the step's two ends, so that a state which only crosses zero is not low.
    """
    size = max(abs(lanes.y[i, lane]), abs(lanes.result[i, lane]))
    if lanes.y[i, lane] == 0.0:
        lanes.emerged[i, lane] = lanes.t[lane] + EMERGING * (problem.times[-1] - problem.start)
    elif ALLOWED_LOSS * problem.rtol * size < lanes.atol[i, lane] and lanes.t[lane] > lanes.emerged[i, lane]:
        lanes.lowest[i, lane] = min(lanes.lowest[i, lane], size)
    if size > REGROWTH * lanes.lowest[i, lane]:
        _note_return(problem, lanes, i, lane)


@part
def _meets_jump(problem: Problem, lanes: Lanes, slope: Floats, lane: int) -> bool:
    """Whether the step can hardly be shorter, though the states were calm at its start, unlike ones that blow up.

    `slope` is at the step's start, (state, lane).
    """
    h = lanes.h[lane]
    if h > JUMP_STEP * abs(lanes.t[lane]) or not math.isfinite(lanes.error[lane]):
        return False
    negligible = problem.negligible[lanes.member[lane]]
    racing = 0
    for i in range(len(lanes.y)):
        racing += h * abs(slope[i, lane]) > negligible + problem.rtol * abs(lanes.y[i, lane])
    return racing == 0


@part
def accepts(problem: Problem, lanes: Lanes, slope: Floats, lane: int) -> bool:
    """Whether the lane's step is good, or crosses a jump that no step could cross better."""
    if lanes.error[lane] <= 1.0:
        return True
    if not _meets_jump(problem, lanes, slope, lane):
        return False
    lanes.next_h[lane] = lanes.h[lane]
    return True


@part
def step_end(problem: Problem, lanes: Lanes, lane: int) -> float:
    """The time at which the lane's step ends. The last step ends at the last time exactly."""
    last = problem.times[-1]
    if lanes.h[lane] >= last - lanes.t[lane]:
        return last
    return lanes.t[lane] + lanes.h[lane]


@part
def move(problem: Problem, lanes: Lanes, lane: int, end: float) -> int:
    """Take the step's result as the state at `end`. Returns the member's outcome."""
    lanes.t[lane] = end
    for i in range(len(lanes.y)):
        _watch_trough(problem, lanes, i, lane)
        lanes.y[i, lane] = lanes.result[i, lane]
        if not math.isfinite(lanes.y[i, lane]):
            return DIVERGED
    if end >= problem.times[-1]:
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
def plan_step(problem: Problem, lanes: Lanes, lane: int) -> int:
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
def park(problem: Problem, lanes: Lanes, lane: int) -> None:
    """An idle lane is evaluated with the others. It holds the first member's start, where that is safe."""
    load(problem, lanes, lane, 0)
    lanes.member[lane] = IDLE


@part
def finish(lanes: Lanes, lane: int, outcome: int, solution: Solution) -> None:
    member = lanes.member[lane]
    solution.outcome[member] = outcome
    solution.last_time[member] = lanes.t[lane]
    for i in range(len(lanes.y)):
        solution.last_state[member, i] = lanes.y[i, lane]
        solution.lowest[member, i] = lanes.lowest[i, lane]
        solution.trough[member, i] = lanes.trough[i, lane]
        solution.returns[member, i] = lanes.returns[i, lane]
