"""Dormand-Prince 5(4) with dense output, for many members at once.

The coefficients are those of Hairer, Nørsett and Wanner's DOPRI5, and so is the estimate of the fastest rate. One
departure: at a tight tolerance a fast mode shortens the step well before it threatens stability, so that counts as
stiff too.
"""

import math
from typing import Any

import numpy as np

from hpcluq.models.ode import LANES
from hpcluq.models.ode.lanes import (
    DIVERGED,
    IDLE,
    RUNNING,
    STIFF,
    Lanes,
    Problem,
    Solution,
    accepts,
    combine,
    empty_lanes,
    empty_solution,
    evaluate,
    finish,
    first_after,
    load,
    move,
    park,
    plan_step,
    propose_steps,
    set_times,
    square,
    step_end,
    tolerance,
)
from hpcluq.models.ode.simd import copy
from hpcluq.numerics.arrays import Floats
from hpcluq.numerics.compiled import kernel, part

STAGES = 7

# A member is stiff if several checks in a row find its step held back by a fast mode that accuracy has no need of.
STEPS_A_CHECK = 64  # Checking every eighth step would cost other members 6% of their time.
STEPS_A_RECHECK = 8
STIFF_CHECKS = 6
HELD_BACK = 3.0  # A step that may grow more than this is limited by something other than its error.
STABILITY_EDGE = 2.5  # of h|λ|. The method is stable to 3.3, and the step swings about that.
RESOLVED_EDGE = 30.0  # of h|λ| / rtol^(1/5). A mode that is being followed accurately has about 4.
LEAST_STEPS_SAVED = 500  # With fewer to go, changing method gains little.
STIFF_STEP_COST = 4  # in steps of this method, for a small system
MOST_STIFF_STATES = 1000  # The lanes' dense matrices then take 128 MB.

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
LAST_STAGES_APART = A[-1] - A[-2]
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


def integrate(rhs: object, problem: Problem) -> Solution:
    """Solve each member, or stop where it proves STIFF.

    `rhs(t, y, arguments, out)` is a C function that evaluates all the lanes.
    """
    solution = empty_solution(problem)
    _integrate(rhs, problem, empty_lanes(problem, STAGES), solution)
    return solution


@part
def _stage(rhs: Any, lanes: Lanes, stage: int, last: float) -> None:
    """Find a stage's slopes. The last stage's state is the step's result."""
    for i in range(len(lanes.y)):
        for lane in range(LANES):
            lanes.trial[i, lane] = lanes.y[i, lane] + lanes.h[lane] * combine(A[stage], stage, lanes.k, i, lane)
    if stage == STAGES - 1:
        copy(lanes.trial, lanes.result)
    set_times(lanes, C[stage], last)
    evaluate(rhs, lanes, lanes.k[stage])


@part
def _judge(lanes: Lanes, rtol: float) -> None:
    """The step's root-mean-square scaled error, and the next step's length."""
    for lane in range(LANES):
        lanes.error[lane] = 0.0
    for i in range(len(lanes.y)):
        for lane in range(LANES):
            scale = tolerance(lanes, rtol, i, lane)
            lanes.error[lane] += square(lanes.h[lane] * combine(ERROR, STAGES, lanes.k, i, lane) / scale)
    propose_steps(lanes)


@part
def _record(problem: Problem, lanes: Lanes, lane: int, end: float, out: Floats) -> None:
    """Write the step's quartic interpolant at the output times up to `end`, into `out` (channel, time)."""
    times = problem.times
    t = lanes.t[lane]
    h = lanes.h[lane]
    start = np.uint64(lanes.written[lane])  # Unsigned indices need no test for wrapping, so the loop vectorises.
    stop = first_after(times, start, end)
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
        quartic = h * combine(DENSE, STAGES, lanes.k, i, lane)
        for j in range(start, stop):
            s = (times[j] - t) * per_h
            out[channel, j] = y + s * (rise + (1.0 - s) * (bend + s * (twist + (1.0 - s) * quartic)))


@part
def _accept(problem: Problem, lanes: Lanes, lane: int, out: Floats) -> int:
    """Move the lane to its step's end. Returns the member's outcome."""
    end = step_end(problem, lanes, lane)
    _record(problem, lanes, lane, end, out)
    for i in range(len(lanes.y)):
        lanes.k[0, i, lane] = lanes.k[STAGES - 1, i, lane]  # The last slope is the next step's first.
    return move(problem, lanes, lane, end)


@part
def _step_times_rate(lanes: Lanes, rtol: float, lane: int) -> float:
    """h|λ| for the fastest mode. The last two stages share a time, so their slopes differ by λ times their states."""
    slopes_apart = 0.0
    states_apart = 0.0  # over h
    for i in range(len(lanes.y)):
        scale = tolerance(lanes, rtol, i, lane)
        slopes_apart += square((lanes.k[STAGES - 1, i, lane] - lanes.k[STAGES - 2, i, lane]) / scale)
        states_apart += square(combine(LAST_STAGES_APART, STAGES, lanes.k, i, lane) / scale)
    return math.sqrt(slopes_apart / states_apart)


@part
def _looks_stiff(problem: Problem, lanes: Lanes, lane: int) -> bool:
    """Whether a fast mode holds this step back, with so many such steps to go that the stiff method would pay."""
    states = len(lanes.y)
    h = lanes.h[lane]
    if lanes.next_h[lane] > HELD_BACK * h or states > MOST_STIFF_STATES:
        return False
    remaining = problem.times[-1] - lanes.t[lane]
    unavoidable_steps = len(problem.marks) + remaining / problem.longest_step
    matrix_cost = states * states
    if remaining < h * (LEAST_STEPS_SAVED + matrix_cost + STIFF_STEP_COST * unavoidable_steps):
        return False
    edge = min(STABILITY_EDGE, RESOLVED_EDGE * problem.rtol**0.2)
    return _step_times_rate(lanes, problem.rtol, lane) > edge


@part
def _proves_stiff(problem: Problem, lanes: Lanes, lane: int) -> bool:
    if not _looks_stiff(problem, lanes, lane):
        lanes.stiff_checks[lane] = 0
        lanes.next_check[lane] += STEPS_A_CHECK
        return False
    lanes.stiff_checks[lane] += 1
    lanes.next_check[lane] += STEPS_A_RECHECK
    return lanes.stiff_checks[lane] >= STIFF_CHECKS


@part
def _advance(problem: Problem, lanes: Lanes, lane: int, out: Floats) -> int:
    """Accept or reject the lane's step, and set its next. Returns the member's outcome."""
    if lanes.steps[lane] == lanes.next_check[lane] and _proves_stiff(problem, lanes, lane):
        return STIFF
    if accepts(problem, lanes, lanes.k[0], lane):
        outcome = _accept(problem, lanes, lane, out)
        if outcome != RUNNING:
            return outcome
    elif lanes.h[lane] == 0.0:  # The initial slope is undefined.
        return DIVERGED
    return plan_step(problem, lanes, lane)


@kernel
def _integrate(rhs: Any, problem: Problem, lanes: Lanes, solution: Solution) -> None:
    members = len(solution.series)
    if members == 0:
        return
    for lane in range(LANES):
        park(problem, lanes, lane)
    last = problem.times[-1]
    started = 0
    finished = 0
    while finished < members:
        for lane in range(LANES):
            if lanes.member[lane] == IDLE and started < members:
                load(problem, lanes, lane, started)
                lanes.next_check[lane] = STEPS_A_CHECK
                lanes.stiff_checks[lane] = 0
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
                finish(lanes, lane, outcome, solution)
                park(problem, lanes, lane)
                finished += 1
