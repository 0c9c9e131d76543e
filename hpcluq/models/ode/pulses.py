"""Find pulses that are briefer than an output interval, by scanning the slopes over time at a fixed state."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hpcluq.models.ode.forcing import with_marks
from hpcluq.numerics.arrays import Floats, Ints

SCAN_POINTS = 2**16  # They see a pulse of one minute in 45 days.
MOST_VALUES = 2**22  # A system of more than 64 states is scanned at fewer times, down to FEWEST_POINTS.
FEWEST_POINTS = 2**10
# A peak's fall over half an interval, as a share of that over a whole one. It is 1/4 for a smooth peak, 1/2 for a kink,
# and 1 for a pulse.
SHARP = 0.75
# About a pulse, over QUIET of the values have fallen by FLOOR of its height. About a wave, which no solver steps over
# unawares, a fifth have.
FLOOR = 0.9
QUIET = 0.45
SHORT_DURATION = 16  # times the scan's spacing
ROUNDING = 1e-9  # of a slope's largest value
SLIVER = 1e-3  # of the scan's spacing: the gap between the two marks that make a step end in a pulse


class Pulses(NamedTuple):
    onsets: Floats  # the times at which they reach their tops
    briefest: float  # the least width, at half the height


def _scan_times(marks: Floats, states: int) -> Floats:
    """From the start to the last output time, and off the round numbers at which pulses tend to begin."""
    count = int(np.clip(MOST_VALUES >> (states - 1).bit_length(), FEWEST_POINTS, SCAN_POINTS))
    return marks[0] + (marks[-2] - marks[0]) * (np.arange(count) + 1 / np.pi) / count


def meeting_pulses(marks: Floats, states: int, slopes: Callable[[Floats, float], Floats]) -> Floats:
    """`marks`, with more at any brief pulse. `slopes(times, value)` is (time, state), with every parameter at `value`.

    The parameters' own values are not used, as a member's steps must not depend on the other members. They are given a
    short duration, and then two times. If a pulse moves with those it may come at any time, so every step is short.
    """
    if marks[-2] == marks[0]:
        return marks
    times = _scan_times(marks, states)
    spacing = times[1] - times[0]
    stand_ins = SHORT_DURATION * spacing, times[len(times) // 3], times[3 * len(times) // 5]
    short, early, late = (_find(slopes(times, float(value)), times, marks) for value in stand_ins)
    if not np.array_equal(early.onsets, late.onsets):
        longest_step = max(min(early.briefest, late.briefest) - spacing, spacing)
        return with_marks(marks, np.arange(marks[0], marks[-2], longest_step))
    onsets = np.union1d(short.onsets, early.onsets)
    return with_marks(marks, np.concatenate([onsets, onsets + SLIVER * spacing]))


def _find(slopes: Floats, times: Floats, marks: Floats) -> Pulses:
    spacing = times[1] - times[0]
    reach = (np.diff(marks)[np.searchsorted(marks, times) - 1] / spacing).astype(int)  # an interval, in points
    onsets = []
    widths = [np.inf]
    for column in np.nan_to_num(slopes, posinf=0.0, neginf=0.0).T.copy():
        for values in column, -column:
            for first, last in _tops(values):
                middle = (first + last) // 2
                width = _pulse_width(values, middle, reach[middle])
                if width:
                    onsets.append(times[first])
                    widths.append(width * spacing)
    return Pulses(np.unique(onsets), min(widths))


def _tops(values: Floats) -> Ints:
    """The first and last points of each local maximum, which may be flat. Shape (top, 2)."""
    steps = np.diff(values)
    moving = np.flatnonzero(np.abs(steps) > ROUNDING * np.abs(values).max())
    is_turn = (steps[moving[:-1]] > 0) & (steps[moving[1:]] < 0)
    return np.column_stack([moving[:-1][is_turn] + 1, moving[1:][is_turn]])


def _pulse_width(values: Floats, top: int, reach: int) -> int:
    """In points, at half the height. It is 0 unless the values fall sharply from the top, and stay down."""
    sides = [values[max(top - reach, 0) : top + 1][::-1], values[top : top + reach + 1]]
    falls = [values[top] - side for side in sides]
    judged = [fall for fall in falls if len(fall) > reach] or falls  # A side may be cut short by the span's end.
    height = min(fall.max() for fall in judged)
    is_sharp = all(fall[: reach // 2 + 2].max() > SHARP * height for fall in judged)
    is_quiet = np.mean(np.concatenate(judged) > FLOOR * height) > QUIET
    if not (is_sharp and is_quiet):
        return 0
    return max(sum(int((fall > height / 2).argmax()) for fall in falls) - 1, 1)
