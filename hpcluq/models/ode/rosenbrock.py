"""A Rosenbrock method for stiff members: Steinebach's Rodas5P, of order 5(4) with dense output, for many at once.

With J = ∂f/∂y at the step's start, stage i solves one linear system for its increment:

    (I - gamma·hJ) kᵢ = gamma [h f(t + cᵢh, y + Σⱼ aᵢⱼkⱼ) + Σⱼ gᵢⱼkⱼ + dᵢh² ∂f/∂t]

There is no iteration, so every lane does the same work. The derivatives are finite differences of second order, as the
method's order rests on them. A very stiff state can be right at both ends of a step and wrong between them, so the
interpolant's residual counts toward the step's error too.
"""

import math
from typing import Any, NamedTuple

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
from hpcluq.models.ode.lu import System, empty_system, factorise, solve
from hpcluq.models.ode.simd import copy, lane_zeros, read, write
from hpcluq.numerics.arrays import Floats, Ints
from hpcluq.numerics.compiled import kernel, part

STAGES = 8
STATE_NUDGE = 6e-6  # of a state's size: the cube root of the rounding error
TIME_NUDGE = 1e-3  # of the step
GREATEST_SLOPE = 1e300  # Beyond it the matrix overflows, and the state would seem to stand still.
CHECKED_AT = 0.4  # of the step. The interpolant's error may vanish in the middle, by symmetry.


def _triangle(*rows: list[float]) -> Floats:
    """A strictly lower triangular matrix (stage, stage), from its second row on."""
    matrix = np.zeros((STAGES, STAGES))
    for stage, row in enumerate(rows, start=1):
        matrix[stage, :stage] = row
    return matrix


GAMMA = 0.21193756319429014
C = np.array([0, 0.6358126895828704, 0.4095798393397535, 0.9769306725060716, 0.4288403609558664, 1, 1, 1])
D = np.array([GAMMA, -0.42387512638858027, -0.3384627126235924, 1.8046452872882734, 2.325825639765069, 0, 0, 0])
# fmt: off
_SIXTH = [-7.502846399306121, 2.561846144803919, -11.627539656261098, -0.18268767659942256, 0.030198172008377946]
A = _triangle(
    [3.0],
    [2.849394379747939, 0.45842242204463923],
    [-6.954028509809101, 2.489845061869568, -10.358996098473584],
    [2.8029986275628964, 0.5072464736228206, -0.3988312541770524, -0.04721187230404641],
    _SIXTH,
    [*_SIXTH, 1.0],
    [*_SIXTH, 1.0, 1.0],
)
G = _triangle(
    [-14.155112264123755],
    [-17.97296035885952, -2.859693295451294],
    [147.12150275711716, -1.41221402718213, 71.68940251302358],
    [165.43517024871676, -0.4592823456491126, 42.90938336958603, -5.961986721573306],
    [24.854864614690072, -3.0009227002832186, 47.4931110020768, 5.5814197821558125, -0.6610691825249471],
    [30.91273214028599, -3.1208243349937974, 77.79954646070892, 34.28646028294783, -19.097331116725623,
     -28.087943162872662],
    [37.80277123390563, -3.2571969029072276, 112.26918849496327, 66.9347231244047, -40.06618937091002,
     -54.66780262877968, -9.48861652309627],
)
RESULT = np.array([*_SIXTH, 1.0, 1.0, 1.0])  # The last increment is also the error estimate.
_BULGE = np.array([
    [25.948786856663858, -2.5579724845846235, 10.433815404888879, -2.3679251022685204, 0.524948541321073,
     1.1241088310450404, 0.4272876194431874, -0.17202221070155493],
    [-9.91568850695171, -0.9689944594115154, 3.0438037242978453, -24.495224566215796, 20.176138334709044,
     15.98066361424651, -6.789040303419874, -6.710236069923372],
    [11.419903575922262, 2.8879645146136994, 72.92137995996029, 80.12511834622643, -52.072871366152654,
     -59.78993625266729, -0.15582684282751913, 4.883087185713722],
])
# fmt: on

# At a fraction s of the step, the state is y + s·RESULT·k + s(1 - s)(1, s, s²)·_BULGE·k. These are the increments'
# weights (power, stage) in s, s², s³ and s⁴; and then their weights in the state at CHECKED_AT, and in its rate.
DENSE = np.array([RESULT + _BULGE[0], _BULGE[1] - _BULGE[0], _BULGE[2] - _BULGE[1], -_BULGE[2]])
_POWERS = np.arange(1, 5)
CHECKED_STATE = CHECKED_AT**_POWERS @ DENSE
CHECKED_RATE = (_POWERS * CHECKED_AT ** (_POWERS - 1)) @ DENSE


class Work(NamedTuple):
    """What this method keeps beside `Lanes`, whose `k` holds the increments. Most are (state, lane)."""

    slope: Floats  # at the step's start
    end_slope: Floats
    near: Floats  # the slopes after one nudge
    far: Floats  # and after two
    nudge: Floats  # (lane,)
    change: Floats  # over the last step
    drift: Floats  # h·∂f/∂t
    residual: Floats
    system: System  # I - gamma·hJ


def resume(rhs: object, problem: Problem, solution: Solution) -> None:
    """Carry each STIFF member of `solution` on from where it stopped. `rhs` is as for `rk45.integrate`."""
    states = problem.initial.shape[1]
    members = np.flatnonzero(solution.outcome == STIFF)
    if len(members) == 0:
        states = 0  # The call only compiles, and a large system's matrices need no room.
    work = Work(
        slope=lane_zeros(states),
        end_slope=lane_zeros(states),
        near=lane_zeros(states),
        far=lane_zeros(states),
        nudge=lane_zeros(),
        change=lane_zeros(states),
        drift=lane_zeros(states),
        residual=lane_zeros(states),
        system=empty_system(states),
    )
    _resume(rhs, problem, members, empty_lanes(problem, STAGES), work, solution)


@part
def _weighted(weights: Floats, stages: int, k: Floats, i: int) -> Any:
    """A weighted sum of the first stages' increments of state `i`, in every lane."""
    total = weights[0] * read(k[0, i])
    for stage in range(1, stages):
        total = total + weights[stage] * read(k[stage, i])
    return total


@part
def _set_trial(lanes: Lanes, weights: Floats, stages: int) -> None:
    for i in range(len(lanes.y)):
        write(lanes.trial[i], read(lanes.y[i]) + _weighted(weights, stages, lanes.k, i))


@part
def _difference(work: Work, i: int) -> Any:
    """The change in slope `i` over one nudge, to second order, in every lane. It is exact for mass action."""
    start = read(work.slope[i])
    return 2.0 * (read(work.near[i]) - start) - 0.5 * (read(work.far[i]) - start)


@part
def _nudged_in_state(rhs: Any, lanes: Lanes, work: Work, j: int, nudges: float, out: Floats) -> None:
    copy(lanes.y, lanes.trial)
    write(lanes.trial[j], read(lanes.y[j]) + nudges * read(work.nudge))
    evaluate(rhs, lanes, out)


@part
def _find_matrix(rhs: Any, lanes: Lanes, work: Work, last: float) -> None:
    """I - gamma·hJ. A state is nudged away from zero, as a concentration's slope may be undefined beyond it."""
    matrix = work.system.matrix
    set_times(lanes, 0.0, last)
    for j in range(len(lanes.y)):
        for lane in range(LANES):
            y = lanes.y[j, lane]
            size = max(abs(y), abs(work.change[j, lane]), lanes.atol[j, lane])
            work.nudge[lane] = math.copysign(STATE_NUDGE * size, y)
        _nudged_in_state(rhs, lanes, work, j, 1.0, work.near)
        _nudged_in_state(rhs, lanes, work, j, 2.0, work.far)
        factor = -GAMMA * read(lanes.h) / read(work.nudge)
        for i in range(len(lanes.y)):
            write(matrix[i, j], factor * _difference(work, i))
        write(matrix[j, j], read(matrix[j, j]) + 1.0)


@part
def _watch_growth(lanes: Lanes, work: Work) -> None:
    """An L-stable method damps a vanished state that should grow e-fold in the step. Its trough's depth is unknown."""
    for i in range(len(lanes.y)):
        for lane in range(LANES):
            has_vanished = max(abs(lanes.y[i, lane]), lanes.lowest[i, lane]) < lanes.atol[i, lane]
            if has_vanished and work.system.matrix[i, i, lane] < 1.0 - GAMMA:
                lanes.trough[i, lane] = 0.0


@part
def _find_drift(rhs: Any, lanes: Lanes, work: Work, last: float) -> None:
    """h·∂f/∂t, from times within the step. It is zero if the step is too short to tell them apart."""
    set_times(lanes, TIME_NUDGE, last)
    copy(lanes.y, lanes.trial)
    evaluate(rhs, lanes, work.near)
    for lane in range(LANES):
        nudge = lanes.stage_time[lane] - lanes.t[lane]  # as it was rounded
        lanes.stage_time[lane] = min(lanes.stage_time[lane] + nudge, last)
        work.nudge[lane] = nudge
        if nudge <= 0.0:
            work.nudge[lane] = math.inf
    copy(lanes.y, lanes.trial)
    evaluate(rhs, lanes, work.far)
    nudges_in_step = read(lanes.h) / read(work.nudge)
    for i in range(len(lanes.y)):
        write(work.drift[i], nudges_in_step * _difference(work, i))


@part
def _first_stage(lanes: Lanes, work: Work) -> None:
    for i in range(len(lanes.y)):
        write(lanes.k[0, i], GAMMA * read(lanes.h) * (read(work.slope[i]) + D[0] * read(work.drift[i])))
    solve(work.system, lanes.k[0])


@part
def _later_stage(rhs: Any, lanes: Lanes, work: Work, stage: int, last: float) -> None:
    increment = lanes.k[stage]
    set_times(lanes, C[stage], last)
    _set_trial(lanes, A[stage], stage)
    evaluate(rhs, lanes, increment)
    for i in range(len(lanes.y)):
        slope = read(increment[i]) + D[stage] * read(work.drift[i])
        write(increment[i], GAMMA * (read(lanes.h) * slope + _weighted(G[stage], stage, lanes.k, i)))
    solve(work.system, increment)


@part
def _find_result(rhs: Any, lanes: Lanes, work: Work, last: float) -> None:
    """The state at the step's end, and its slope, which is the next step's first."""
    set_times(lanes, 1.0, last)
    _set_trial(lanes, RESULT, STAGES)
    copy(lanes.trial, lanes.result)
    evaluate(rhs, lanes, work.end_slope)


@part
def _find_residual(rhs: Any, lanes: Lanes, work: Work, last: float) -> None:
    """The interpolant's error: how far it is from obeying the equation, turned into a distance by the step's matrix."""
    set_times(lanes, CHECKED_AT, last)
    _set_trial(lanes, CHECKED_STATE, STAGES)
    evaluate(rhs, lanes, work.residual)
    for i in range(len(lanes.y)):
        rate = _weighted(CHECKED_RATE, STAGES, lanes.k, i)
        write(work.residual[i], GAMMA * (rate - read(lanes.h) * read(work.residual[i])))
    solve(work.system, work.residual)


@part
def _judge(lanes: Lanes, work: Work, rtol: float) -> None:
    """The step's root-mean-square scaled error, and the next step's length."""
    for lane in range(LANES):
        lanes.error[lane] = 0.0
    for i in range(len(lanes.y)):
        for lane in range(LANES):
            scale = tolerance(lanes, rtol, i, lane)
            lanes.error[lane] += square(lanes.k[STAGES - 1, i, lane] / scale) + square(work.residual[i, lane] / scale)
            if not abs(work.end_slope[i, lane]) < GREATEST_SLOPE:
                lanes.error[lane] = math.nan
    propose_steps(lanes)


@part
def _record(problem: Problem, lanes: Lanes, lane: int, end: float, out: Floats) -> None:
    """Write the step's quartic interpolant at the output times up to `end`, into `out` (channel, time)."""
    start = np.uint64(lanes.written[lane])
    stop = first_after(problem.times, start, end)
    if stop == start:
        return
    lanes.written[lane] = stop
    t = lanes.t[lane]
    per_h = 1.0 / lanes.h[lane]
    for channel in range(len(problem.channels)):
        i = problem.channels[channel]
        y = lanes.y[i, lane]
        linear = combine(DENSE[0], STAGES, lanes.k, i, lane)
        quadratic = combine(DENSE[1], STAGES, lanes.k, i, lane)
        cubic = combine(DENSE[2], STAGES, lanes.k, i, lane)
        quartic = combine(DENSE[3], STAGES, lanes.k, i, lane)
        for j in range(start, stop):
            s = (problem.times[j] - t) * per_h
            out[channel, j] = y + s * (linear + s * (quadratic + s * (cubic + s * quartic)))


@part
def _accept(problem: Problem, lanes: Lanes, work: Work, lane: int, out: Floats) -> int:
    """Move the lane to its step's end. Returns the member's outcome."""
    end = step_end(problem, lanes, lane)
    _record(problem, lanes, lane, end, out)
    for i in range(len(lanes.y)):
        work.change[i, lane] = lanes.result[i, lane] - lanes.y[i, lane]
        work.slope[i, lane] = work.end_slope[i, lane]
    return move(problem, lanes, lane, end)


@part
def _advance(problem: Problem, lanes: Lanes, work: Work, lane: int, out: Floats) -> int:
    """Accept or reject the lane's step, and set its next. Returns the member's outcome."""
    if accepts(problem, lanes, work.slope, lane):
        outcome = _accept(problem, lanes, work, lane, out)
        if outcome != RUNNING:
            return outcome
    elif lanes.h[lane] == 0.0:  # The slopes are undefined a nudge away.
        return DIVERGED
    return plan_step(problem, lanes, lane)


@part
def _forget(work: Work, lane: int) -> None:
    for i in range(len(work.slope)):
        work.slope[i, lane] = 0.0
        work.change[i, lane] = 0.0


@part
def _take_over(problem: Problem, lanes: Lanes, lane: int, member: int, solution: Solution) -> None:
    """Put a member in a lane, as it was when it proved stiff."""
    load(problem, lanes, lane, member)
    lanes.t[lane] = solution.last_time[member]
    lanes.written[lane] = first_after(problem.times, np.uint64(0), lanes.t[lane])
    for i in range(len(lanes.y)):
        lanes.y[i, lane] = solution.last_state[member, i]
        lanes.lowest[i, lane] = solution.lowest[member, i]
        lanes.trough[i, lane] = solution.trough[member, i]
        lanes.returns[i, lane] = solution.returns[member, i]


@kernel
def _resume(rhs: Any, problem: Problem, members: Ints, lanes: Lanes, work: Work, solution: Solution) -> None:
    if len(members) == 0:
        return
    for lane in range(LANES):
        park(problem, lanes, lane)
    last = problem.times[-1]
    started = 0
    finished = 0
    while finished < len(members):
        for lane in range(LANES):
            if lanes.member[lane] == IDLE and started < len(members):
                _take_over(problem, lanes, lane, members[started], solution)
                started += 1
        _find_matrix(rhs, lanes, work, last)
        _watch_growth(lanes, work)
        factorise(work.system)
        if problem.depends_on_time:
            _find_drift(rhs, lanes, work, last)
        _first_stage(lanes, work)
        for stage in range(1, STAGES):
            _later_stage(rhs, lanes, work, stage, last)
        _find_result(rhs, lanes, work, last)
        _find_residual(rhs, lanes, work, last)
        _judge(lanes, work, problem.rtol)
        for lane in range(LANES):
            member = lanes.member[lane]
            if member == IDLE:
                continue
            outcome = _advance(problem, lanes, work, lane, solution.series[member])
            if outcome != RUNNING:
                finish(lanes, lane, outcome, solution)
                park(problem, lanes, lane)
                _forget(work, lane)
                finished += 1
