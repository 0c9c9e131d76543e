"""Keep an adaptive solver from stepping over a pulse, which it can't know of unless it evaluates a slope inside."""

import dis
import inspect
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from hpcluq.numerics.arrays import Floats

NO_MARKS = np.empty(0)
MOST_LEAD_IN_MARKS = 1000  # before the first output time, which may follow a long spin-up
LEAST_RELATIVE_GAP = 1e-12  # Between marks that are closer, a step would be lost in rounding.


def depends_on_time(rhs: Callable[..., Any]) -> bool:
    """False only if its bytecode never reads its first argument."""
    function = getattr(rhs, "py_func", rhs)
    if not inspect.isfunction(function) or function.__code__.co_argcount == 0:
        return True
    code = function.__code__
    time = code.co_varnames[0]
    if time in code.co_cellvars or {"locals", "vars", "eval"} & set(code.co_names):
        return True
    # From Python 3.13, one instruction may name two variables.
    variables = [step.argval for step in dis.get_instructions(code) if "LOAD_FAST" in step.opname]
    return any(time in np.atleast_1d(names) for names in variables)


def used_as_counts(rhs: Callable[..., Any]) -> set[str]:
    """The names in its `int(name)` and `round(name)`."""
    function = getattr(rhs, "py_func", rhs)
    if not inspect.isfunction(function):
        return set()
    steps = pairwise(dis.get_instructions(function))
    return {str(step.argval) for before, step in steps if before.argval in ("int", "round")}


def marks_between(start: float, times: Floats) -> Floats:
    """The output times, led in from `start` at their first spacing, and with one more after the last."""
    lead_in_count = MOST_LEAD_IN_MARKS
    if len(times) > 1:
        lead_in_count = int(min(np.ceil((times[0] - start) / (times[1] - times[0])), MOST_LEAD_IN_MARKS))
    return _spaced(np.concatenate([np.linspace(start, times[0], lead_in_count, endpoint=False), times]), start)


def with_marks(marks: Floats, more: Floats) -> Floats:
    return _spaced(np.union1d(marks[:-1], more[more < marks[-2]]), marks[0])


def _spaced(marks: Floats, start: float) -> Floats:
    """From `start`, without those that rounding would run together, and with one more after the last."""
    least_gap = LEAST_RELATIVE_GAP * np.maximum(np.abs(marks[1:]), LEAST_RELATIVE_GAP * (marks[-1] - start))
    is_apart = np.diff(marks) > least_gap
    marks = np.concatenate([[start], marks[1:-1][is_apart[:-1] & is_apart[1:]], marks[-1:]])
    return np.append(marks, 2 * marks[-1] - marks[-2])
