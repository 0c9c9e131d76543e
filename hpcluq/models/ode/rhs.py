"""Compile a right-hand side `f(t, y, *arguments)` into the C function that the compiled methods call."""

import math
import textwrap
import threading
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numba
import numpy as np
from numba.core.errors import NumbaError, NumbaWarning, UnsupportedBytecodeError
from numba.extending import register_jitable
from numba.np.unsafe.ndarray import to_fixed_tuple

from hpcluq.errors import InputError
from hpcluq.models.ode import LANES, systems
from hpcluq.models.ode.rewriting import for_numba, for_python
from hpcluq.numerics.arrays import Floats
from hpcluq.numerics.compiled import cache_folder, compiling_once, kernel

_POINTER = numba.types.CPointer(numba.float64)
_SIGNATURE = numba.void(_POINTER, _POINTER, _POINTER, _POINTER)
_compiling = threading.Lock()


@dataclass(frozen=True)
class CompiledRhs:
    compiled: object  # A C function of pointers to t, y, the arguments and the slopes, each (..., lane).
    interpreted: Callable[..., Any]  # The same in Python, for one member. It can say why it fails.

    def at_times(self, times: Floats, y: Floats, arguments: Sequence[float]) -> Floats:
        """The slopes (time, state) at one state. The count of times is a multiple of LANES."""
        slopes = np.empty((len(times) // LANES, len(y), LANES))
        in_lanes = np.array(arguments, float).repeat(LANES)
        _sweep(self.compiled, times.reshape(-1, LANES), y, np.empty_like(slopes[0]), in_lanes, slopes)
        return slopes.transpose(0, 2, 1).reshape(len(times), len(y))


@kernel
def _sweep(rhs: Any, times: Floats, y: Floats, trial: Floats, arguments: Floats, slopes: Floats) -> None:
    for row in range(len(times)):
        for i in range(len(y)):  # The right-hand side may overwrite its state.
            for lane in range(LANES):
                trial[i, lane] = y[i]
        rhs(times[row].ctypes, trial.ctypes, arguments.ctypes, slopes[row].ctypes)


def compile_rhs(function: Callable[..., Any], states: int, arguments: int) -> CompiledRhs:
    """It is compiled once a process."""
    with _compiling:
        return _compile(function, states, arguments)


@cache
def _compile(function: Callable[..., Any], states: int, arguments: int) -> CompiledRhs:
    if getattr(function, "__module__", None) == systems.__name__:
        return CompiledRhs(_compile_built_in(function, states, arguments), function)
    try:
        with warnings.catch_warnings(action="ignore", category=NumbaWarning):
            # It is not cached on disk, as Numba's cache does not notice edits to a callee.
            compiler = numba.cfunc(_SIGNATURE, error_model="numpy", boundscheck=True)
            compiled = compiler(_in_all_lanes(for_numba(function), states, arguments))
    except (NumbaError, UnsupportedBytecodeError) as error:
        raise InputError(
            f"Numba can't compile {getattr(function, '__name__', 'the right-hand side')}(). Keep to numbers, math and "
            'NumPy, or set solver = "stiff" in [model], which runs any Python. '
            f"Numba says:\n{textwrap.indent(str(error).strip(), '  ')}"
        ) from None
    return CompiledRhs(compiled.ctypes, for_python(function))


def _compile_built_in(function: Callable[..., Any], states: int, arguments: int) -> object:
    register_jitable(forceinline=True, error_model="numpy")(function)
    compiler = numba.cfunc(_SIGNATURE, error_model="numpy", cache=cache_folder() is not None)
    with compiling_once(function):
        return compiler(_in_all_lanes(function, states, arguments)).ctypes


def _in_all_lanes(function: Callable[..., Any], states: int, arguments: int) -> Callable[..., None]:
    def all_lanes(t_pointer: Any, y_pointer: Any, arguments_pointer: Any, out_pointer: Any) -> None:
        t = numba.carray(t_pointer, LANES)
        y = numba.carray(y_pointer, (states, LANES))
        values = numba.carray(arguments_pointer, (arguments, LANES))
        out = numba.carray(out_pointer, (states, LANES))
        for lane in range(LANES):
            inputs = (t[lane], y[:, lane]) + to_fixed_tuple(values[:, lane], arguments)  # noqa: RUF005
            try:
                slope = function(*inputs)
                for i in range(states):
                    out[i, lane] = slope[i]
            except Exception:  # A C function can't raise. NaN fails this member alone.
                for i in range(states):
                    out[i, lane] = math.nan

    return all_lanes


def kuramoto_rhs() -> object:
    """A network has too many couplings to pass one by one, so its right-hand side reads them from the lanes itself."""
    with _compiling:
        return _compile_kuramoto()


@cache
def _compile_kuramoto() -> object:
    with compiling_once(_kuramoto):
        return numba.cfunc(_SIGNATURE, error_model="numpy", cache=cache_folder() is not None)(_kuramoto).ctypes


def _kuramoto(t_pointer: Any, y_pointer: Any, arguments_pointer: Any, out_pointer: Any) -> None:
    """The arguments are n, K, the frequencies, and the couplings below the diagonal."""
    n = int(arguments_pointer[0])
    values = numba.carray(arguments_pointer, (2 + n + n * (n - 1) // 2, LANES))
    theta = numba.carray(y_pointer, (n, LANES))
    out = numba.carray(out_pointer, (n, LANES))
    sin = np.sin(theta)
    cos = np.cos(theta)
    for i in range(n):
        out[i] = values[2 + i]
        for j in range(i):
            pair = 2 + n + i * (i - 1) // 2 + j
            for lane in range(LANES):
                sine_of_difference = sin[j, lane] * cos[i, lane] - cos[j, lane] * sin[i, lane]
                pull = values[1, lane] * values[pair, lane] * sine_of_difference
                out[i, lane] += pull
                out[j, lane] -= pull
