"""Copies of a user's right-hand side and its helpers, made fit for Numba. The user's own objects stay as they are."""

import ast
import dis
import inspect
import textwrap
from collections.abc import Callable
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numba
from numba.core.errors import NumbaError
from numba.extending import is_jitted

from hpcluq.models.code.survey import is_users_function, is_users_module, names_in

_INLINED = {"forceinline": True, "error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}


def for_numba(rhs: Callable[..., Any]) -> Callable[..., Any]:
    """It, and each helper of the user's, is compiled with its indices checked."""
    function = getattr(rhs, "py_func", rhs)
    if not inspect.isfunction(function):
        raise NumbaError(f"it is a {type(function).__name__}, and not a plain function")
    return _Copier(compiled=True).copy(function, _returning_tuples(function))


def for_python(rhs: Callable[..., Any]) -> Callable[..., Any]:
    """Nothing of the user's is compiled, not even the helpers that the user gave to Numba."""
    function = getattr(rhs, "py_func", rhs)
    return _Copier(compiled=False).copy(function, function.__code__)


class _Copier:
    def __init__(self, compiled: bool) -> None:
        self.compiled = compiled
        self.copies: dict[object, Callable[..., Any]] = {}

    def copy(self, original: Any, code: CodeType) -> Callable[..., Any]:
        """A function with this code, in which the names of helpers stand for their copies."""
        function = getattr(original, "py_func", original)
        namespace: dict[str, object] = {"__name__": function.__module__}
        cells = tuple(CellType() for _ in code.co_freevars)
        copied = self._wrapped(FunctionType(code, namespace, None, function.__defaults__, cells), original)
        self.copies[original] = copied  # Before its helpers, which may call it.
        names = names_in(code)
        for name in names & function.__globals__.keys():
            namespace[name] = self._stand_in(function.__globals__[name], names, set())
        for cell, source in zip(cells, function.__closure__ or (), strict=True):
            cell.cell_contents = self._stand_in(source.cell_contents, names, set())
        if self.compiled and is_jitted(original) and not original._can_compile:  # The user stated its types.
            for signature in original.nopython_signatures:
                copied.compile(signature)
            copied.disable_compile()
        return copied

    def _wrapped(self, function: FunctionType, original: Any) -> Any:
        if not self.compiled:
            return function
        if is_jitted(original):
            return numba.jit(function, locals=original.locals, **original.targetoptions | {"boundscheck": True})
        return numba.njit(function, boundscheck=True, **_INLINED)

    def _stand_in(self, value: Any, names: set[str], inside: set[ModuleType]) -> object:
        function = value.py_func if is_jitted(value) else value
        if inspect.isfunction(function) and is_users_function(function):
            return self.copies.get(value) or self.copy(value, function.__code__)
        if isinstance(value, ModuleType) and value not in inside and is_users_module(value):
            module = ModuleType(value.__name__)
            for name in names & vars(value).keys():
                setattr(module, name, self._stand_in(vars(value)[name], names, inside | {value}))
            return module
        return value


class _ReturnTuples(ast.NodeTransformer):
    """Rewrites `return [a, b]` and `return np.array([a, b])` as `return (1.0 * a, 1.0 * b)`."""

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.FunctionDef:
        return node  # What an inner function returns is used in other ways.

    def visit_Return(self, node: ast.Return) -> ast.Return:
        match node.value:
            case (
                ast.List(items)
                | ast.Tuple(items)
                | ast.Call(ast.Attribute(attr="array"), [ast.List(items) | ast.Tuple(items)], [])
            ):
                node.value = ast.Tuple([ast.BinOp(ast.Constant(1.0), ast.Mult(), item) for item in items], ast.Load())
        return node


def _returning_tuples(function: FunctionType) -> CodeType:
    """Its code, returning a tuple of floats where it spelt out a list. A list would be allocated on every call."""
    code = function.__code__
    try:
        lines, first_line = inspect.getsourcelines(code)
        tree = ast.parse(textwrap.dedent("".join(lines)))
        definition = tree.body[0]
    except (OSError, SyntaxError, IndexError):  # It was typed at a prompt, or is a lambda inside an expression.
        return code
    if code.co_freevars or not isinstance(definition, ast.FunctionDef) or definition.name != code.co_name:
        return code
    ast.increment_lineno(tree, first_line - 1)
    if _operations(_compiled(tree, code)) != _operations(code):  # The file was edited after it was defined.
        return code
    definition.body = [_ReturnTuples().visit(statement) for statement in definition.body]
    return _compiled(ast.fix_missing_locations(tree), code)


def _compiled(tree: ast.Module, like: CodeType) -> CodeType:
    module = compile(tree, like.co_filename, "exec")
    return next(item for item in module.co_consts if inspect.iscode(item) and item.co_name == like.co_name)


def _operations(code: CodeType) -> list[object]:
    """What the code does, without the details of calls and jumps, which depend on the module around it."""
    operations: list[object] = []
    for step in dis.get_instructions(code):
        if inspect.iscode(step.argval):
            operations.append(_operations(step.argval))
        elif step.opcode in dis.hasjrel:
            operations.append(step.opname)
        elif step.opname not in ("PUSH_NULL", "EXTENDED_ARG"):
            operations.append((step.opname.replace("METHOD", "ATTR"), repr(step.argval)))
    return operations
