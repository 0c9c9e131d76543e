"""The first release's digests of users' code. Its stores hold them, so they must stay exactly as they are."""

import ast
import inspect
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import cloudpickle

from hpcluq.models.code.modules import Source
from hpcluq.models.code.survey import names_in
from hpcluq.section import file_digest


def former_file_digest(file: Path) -> str:
    """Of the file, and those beside it that it imports, without comments or layout."""
    trees: dict[Path, ast.Module] = {}
    waiting = [file]
    while waiting:
        path = waiting.pop()
        if path in trees:
            continue
        trees[path] = Source(path, path.read_bytes()).parse()
        for name in _top_level_imports(trees[path]):
            module = file.parent / name
            candidates = [module.with_suffix(".py"), *sorted(module.rglob("*.py"))]
            waiting += [candidate for candidate in candidates if candidate.is_file()]
    return file_digest("\0".join(map(ast.unparse, trees.values())).encode())


def _top_level_imports(tree: ast.Module) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]


def former_function_digest(function: Callable[..., Any]) -> str:
    """Of a function's code, its defaults, and the values and plain functions that it names."""
    return file_digest(repr(_essence(function, set())).encode())


def _essence(value: Any, callers: set[int]) -> object:
    value = getattr(value, "py_func", value)
    if inspect.ismodule(value) or inspect.isclass(value) or id(value) in callers:
        return getattr(value, "__name__", "")
    if isinstance(value, partial):
        return [_essence(part, callers) for part in (value.func, value.args, value.keywords)]
    if inspect.iscode(value):
        return value.co_code, value.co_names, [_essence(constant, callers) for constant in value.co_consts]
    if isinstance(value, set | frozenset):
        return sorted(map(repr, value))
    if not inspect.isfunction(value):
        return file_digest(cloudpickle.dumps(value))
    if Path(value.__code__.co_filename).is_relative_to(sys.prefix):
        return value.__qualname__
    named = [value.__globals__[name] for name in sorted(names_in(value.__code__)) if name in value.__globals__]
    enclosed = [cell.cell_contents for cell in value.__closure__ or ()]
    parts = [value.__code__, value.__defaults__, value.__kwdefaults__, *named, *enclosed]
    return [_essence(part, callers | {id(value)}) for part in parts]
