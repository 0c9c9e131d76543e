"""A program's output, and putting it on the study's times."""

from dataclasses import dataclass, replace

import numpy as np

from hpcluq.models.base import MemberError
from hpcluq.numerics.arrays import Floats

STEP_TOLERANCE = 1e-6  # Times that differ by this share of a step are the same, as programs round what they print.
ROUNDING = 1e-15  # The same, as a share of the time itself, for times that are far from zero.


@dataclass(frozen=True)
class Output:
    times: Floats
    series: Floats  # (time, channel)
    channels: list[str]


def on_times(output: Output, wanted: Floats | None, interpolate: bool) -> Output:
    """The output at the wanted times, which it must span. With none wanted, it keeps its own."""
    distinct = _with_distinct_times(output)
    times = distinct.times
    if wanted is None:
        return distinct
    slack = STEP_TOLERANCE * (wanted[-1] - wanted[0]) / len(wanted) + ROUNDING * abs(wanted[-1])
    if len(times) == len(wanted) and (np.abs(times - wanted) <= slack).all():
        return distinct
    if times[0] > wanted[0] + slack or times[-1] < wanted[-1] - slack:
        raise MemberError(
            f"its output is short: it spans {times[0]:.10g} to {times[-1]:.10g}, "
            f"not {wanted[0]:.10g} to {wanted[-1]:.10g}"
        )
    if not interpolate:
        raise MemberError("its output's times differ from the other members'; set times in [model] to interpolate")
    return replace(output, times=wanted, series=_interpolated(output, wanted))


def _with_distinct_times(output: Output) -> Output:
    """Where rows repeat a time, the last counts."""
    times = output.times
    if len(times) == 0:
        raise MemberError("its output is empty")
    if not np.isfinite(times).all():
        raise MemberError("its output has a time that is NaN or infinite")
    steps = np.diff(times)
    if (steps < 0).any():
        row = int((steps < 0).argmax())
        raise MemberError(f"its output's times go back, from {times[row]:.10g} to {times[row + 1]:.10g}")
    last = np.append(steps > 0, True)
    return replace(output, times=times[last], series=output.series[last])


def _interpolated(output: Output, wanted: Floats) -> Floats:
    """Linear interpolation. A repeated time marks a jump: its first row ends one line, and its last starts the next."""
    times = output.times.copy()
    ends_a_line = np.append(np.diff(times) == 0, False)
    times[ends_a_line] = np.nextafter(times[ends_a_line], -np.inf)
    _, rows = np.unique(times, return_index=True)
    return np.column_stack([np.interp(wanted, times[rows], channel) for channel in output.series[rows].T])
