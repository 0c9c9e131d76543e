"""Compile a right-hand side `f(t, y, *arguments)` into the C function that the RK45 kernel calls."""

import ast
import inspect
import math
import textwrap
import threading
import warnings
from collections.abc import Callable
from contextlib import nullcontext
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
import numpy as np
from numba.core.errors import NumbaError, NumbaWarning, UnsupportedBytecodeError
from numba.extending import is_jitted, register_jitable
from numba.np.unsafe.ndarray import to_fixed_tuple

from hpcluq.errors import InputError
from hpcluq.models.ode import systems
from hpcluq.models.ode.rk45 import LANES
from hpcluq.numerics.compiled import cache_folder, compiling_once

_POINTER = numba.types.CPointer(numba.float64)
_SIGNATURE = numba.void(_POINTER, _POINTER, _POINTER, _POINTER)
_compiling = threading.Lock()


def compile_rhs(function: Callable[..., Any], states: int, arguments: int) -> Any:
    """A C function that evaluates `function` in every lane. It is compiled once a process."""
    with _compiling:
        return _compile(function, states, arguments).ctypes


@cache
def _compile(function: Any, states: int, arguments: int) -> Any:
    built_in = function.__module__ == systems.__name__
    if not built_in:
        function = _returning_tuples(function.py_func if is_jitted(function) else function)
    _register(function)
    # Numba's cache does not notice edits to a callee, so only the built-in systems use it.
    cached = built_in and cache_folder() is not None

    def all_lanes(t_pointer: Any, y_pointer: Any, arguments_pointer: Any, out_pointer: Any) -> None:
        t = numba.carray(t_pointer, LANES)
        y, out = numba.carray(y_pointer, (states, LANES)), numba.carray(out_pointer, (states, LANES))
        values = numba.carray(arguments_pointer, (arguments, LANES))
        for lane in range(LANES):
            inputs = (t[lane], y[:, lane]) + to_fixed_tuple(values[:, lane], arguments)  # noqa: RUF005
            try:
                slope = function(*inputs)
                for i in range(states):
                    out[i, lane] = slope[i]
            except Exception:  # A C function can't raise. NaN fails this member alone.
                for i in range(states):
                    out[i, lane] = math.nan

    try:
        with (
            warnings.catch_warnings(action="ignore", category=NumbaWarning),
            compiling_once(function) if cached else nullcontext(),
        ):
            return numba.cfunc(_SIGNATURE, error_model="numpy", cache=cached)(all_lanes)
    except (NumbaError, UnsupportedBytecodeError) as error:
        raise InputError(
            f'Numba can\'t compile {function.__name__}(). Keep to numbers, math and NumPy, or set solver = "stiff" '
            f"in [model], which runs any Python. Numba says:\n{textwrap.indent(str(error).strip(), '  ')}"
        ) from None


def kuramoto_rhs() -> Any:
    """A network has too many couplings to pass one by one, so its right-hand side reads them from the lanes itself."""
    with _compiling:
        return _compile_kuramoto().ctypes


@cache
def _compile_kuramoto() -> Any:
    with compiling_once(_kuramoto):
        return numba.cfunc(_SIGNATURE, error_model="numpy", cache=cache_folder() is not None)(_kuramoto)


def _kuramoto(t_pointer: Any, y_pointer: Any, arguments_pointer: Any, out_pointer: Any) -> None:
    """The arguments are n, K, the frequencies, and the couplings below the diagonal. Lane 0 is never empty."""
    n = int(arguments_pointer[0])
    values = numba.carray(arguments_pointer, (2 + n + n * (n - 1) // 2, LANES))
    theta, out = numba.carray(y_pointer, (n, LANES)), numba.carray(out_pointer, (n, LANES))
    sin, cos = np.sin(theta), np.cos(theta)
    for i in range(n):
        out[i] = values[2 + i]
        for j in range(i):
            pair = 2 + n + i * (i - 1) // 2 + j
            for lane in range(LANES):
                pull = (
                    values[1, lane] * values[pair, lane] * (sin[j, lane] * cos[i, lane] - cos[j, lane] * sin[i, lane])
                )
                out[i, lane] += pull
                out[j, lane] -= pull


@cache
def _register(function: FunctionType) -> None:
    """Let compiled code call the function, and the plain Python helpers that it calls from its own folder."""
    register_jitable(forceinline=True, error_model="numpy")(function)
    for name in function.__code__.co_names:
        helper = function.__globals__.get(name)
        if inspect.isfunction(helper) and name != function.__name__ and _folder(helper) == _folder(function):
            _register(helper)


def _folder(function: FunctionType) -> Path:
    return Path(function.__code__.co_filename).parent


class _ReturnTuples(ast.NodeTransformer):
    """Rewrites `return [a, b]` and `return np.array([a, b])` as `return (1.0 * a, 1.0 * b)`."""

    def visit_Return(self, node: ast.Return) -> ast.Return:
        match node.value:
            case (
                ast.List(items)
                | ast.Tuple(items)
                | ast.Call(ast.Attribute(attr="array"), [ast.List(items) | ast.Tuple(items)], [])
            ):
                node.value = ast.Tuple([ast.BinOp(ast.Constant(1.0), ast.Mult(), item) for item in items], ast.Load())
        return node


def _returning_tuples(function: FunctionType) -> FunctionType:
    """The same function, returning a tuple of floats where it spelt out a list: that is allocated on every call."""
    try:
        lines, first_line = inspect.getsourcelines(function)
        tree = ast.parse(textwrap.dedent("".join(lines)))
    except (OSError, SyntaxError):  # It was typed at a prompt, or is a lambda in the middle of an expression.
        return function
    definition = tree.body[0]
    if (
        function.__closure__
        or not isinstance(definition, ast.FunctionDef)
        or definition.name != function.__code__.co_name
    ):
        return function
    definition.body = [
        statement if isinstance(statement, ast.FunctionDef) else _ReturnTuples().visit(statement)
        for statement in definition.body
    ]
    ast.increment_lineno(ast.fix_missing_locations(tree), first_line - 1)
    module = compile(tree, function.__code__.co_filename, "exec")
    code = next(item for item in module.co_consts if inspect.iscode(item) and item.co_name == definition.name)
    return FunctionType(code, function.__globals__)
