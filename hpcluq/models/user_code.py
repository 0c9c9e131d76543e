"""A user's function, named in the study file as "file.py:name", or passed in Python."""

import ast
import hashlib
import inspect
import sys
import threading
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from pickle import PicklingError
from types import ModuleType
from typing import Annotated, Any

import cloudpickle
from pydantic import PlainSerializer, PlainValidator, ValidationInfo

from hpcluq.errors import InputError, suggest
from hpcluq.models.base import describe
from hpcluq.section import beside_study, file_digest

_loading = threading.RLock()


@dataclass(frozen=True)
class UserFunction:
    file: Path
    name: str
    digest: str  # of the file and those that it imports from its folder, without comments or layout

    def load(self) -> Callable[..., Any]:
        with _loading:
            module = _execute(self.file, self.digest)
        if not callable(function := getattr(module, self.name, None)):
            defined = [name for name, value in vars(module).items() if callable(value)]
            raise InputError(f"{self.file} has no function '{self.name}'. {suggest(self.name, defined)}")
        return function


@dataclass(frozen=True)
class GivenFunction(UserFunction):
    """One that was passed in Python. It travels to the workers by value."""

    pickled: bytes

    def load(self) -> Callable[..., Any]:
        return _unpickled(self.pickled)


@cache
def _unpickled(pickled: bytes) -> Callable[..., Any]:
    return cloudpickle.loads(pickled)


def _essence(value: Any, seen: set[int]) -> Any:
    """What decides a function's results: its code, its defaults, and the values and local helpers that it names."""
    value = getattr(value, "py_func", value)
    if inspect.ismodule(value) or inspect.isclass(value) or id(value) in seen:
        return getattr(value, "__name__", "")
    if isinstance(value, partial):
        return [_essence(part, seen) for part in (value.func, value.args, value.keywords)]
    if inspect.iscode(value):
        return value.co_code, value.co_names, [_essence(constant, seen) for constant in value.co_consts]
    if not inspect.isfunction(value):
        return sorted(map(repr, value)) if isinstance(value, set | frozenset) else file_digest(cloudpickle.dumps(value))
    if Path(value.__code__.co_filename).is_relative_to(sys.prefix):
        return value.__qualname__
    named = [value.__globals__[name] for name in sorted(_names(value.__code__)) if name in value.__globals__]
    parts = [value.__code__, value.__defaults__, value.__kwdefaults__, *named]
    return [
        _essence(part, seen | {id(value)}) for part in parts + [cell.cell_contents for cell in value.__closure__ or ()]
    ]


def _names(code: Any) -> set[str]:
    return set(code.co_names).union(*(_names(inner) for inner in code.co_consts if inspect.iscode(inner)))


def _parse(reference: Any, info: ValidationInfo) -> UserFunction:
    if callable(reference):
        try:
            digest, pickled = file_digest(repr(_essence(reference, set())).encode()), cloudpickle.dumps(reference)
        except (TypeError, PicklingError) as error:
            raise ValueError(f"the function can't be sent to workers: {error}") from None
        return GivenFunction(Path(), getattr(reference, "__name__", "function"), digest, pickled)
    file, _, name = str(reference).rpartition(":")
    if not file or not name.isidentifier():
        raise ValueError(f'write "file.py:function", not "{reference}"')
    path = beside_study(Path(file if file.endswith(".py") else f"{file}.py"), info)
    return UserFunction(path, name, _digest(_sources(path)))


Function = Annotated[
    UserFunction,
    PlainValidator(_parse),
    PlainSerializer(lambda function: {"name": function.name, "code": function.digest}),
]


def _sources(file: Path) -> dict[Path, ast.Module]:
    """The file, and those beside it that it imports, directly or not."""
    found: dict[Path, ast.Module] = {}
    waiting = [file]
    while waiting:
        if (path := waiting.pop()) in found:
            continue
        try:
            found[path] = ast.parse(path.read_bytes(), path)
        except SyntaxError as error:
            raise InputError(f"{path}, line {error.lineno}: {error.msg}") from None
        for name in _imported(found[path]):
            module = file.parent / name
            waiting += [
                other for other in (module.with_suffix(".py"), *sorted(module.rglob("*.py"))) if other.is_file()
            ]
    return found


def _imported(tree: ast.Module) -> Iterable[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]


def _digest(sources: dict[Path, ast.Module]) -> str:
    return hashlib.sha256("\0".join(map(ast.unparse, sources.values())).encode()).hexdigest()[:16]


@cache
def _execute(file: Path, digest: str) -> ModuleType:
    sources = _sources(file)
    if _digest(sources) != digest:
        raise InputError(f"{file}, or a file that it imports, was edited while the study ran. Run the study again.")
    # A long-lived process may hold older versions of these modules, or another study's of the same names.
    local = {path.relative_to(file.parent).parts[0].removesuffix(".py") for path in sources if path != file}
    for name in [name for name in sys.modules if name.partition(".")[0] in local - {"hpcluq"}]:
        del sys.modules[name]
    sys.path.insert(0, str(file.parent))
    module = sys.modules[f"hpcluq_model_{digest}"] = ModuleType(f"hpcluq_model_{digest}")
    module.__file__ = str(file)
    try:
        exec(compile(file.read_bytes(), file, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        raise InputError(f"Importing {file} failed. {describe(error)}") from error
    return module


def arguments_of(function: Callable[..., Any], leading: int) -> dict[str, inspect.Parameter]:
    """The function's arguments after the first few, which are passed by position."""
    return dict(list(inspect.signature(function).parameters.items())[leading:])


def check_arguments(
    function: Callable[..., Any], leading: int, given: Collection[str], used_elsewhere: Collection[str] = ()
) -> None:
    """Raise InputError unless the parameters and constants that the study gives match the function's arguments."""
    arguments = arguments_of(function, leading)
    call = f"{getattr(function, '__name__', 'function')}({', '.join(inspect.signature(function).parameters)})"
    takes_any = any(argument.kind is argument.VAR_KEYWORD for argument in arguments.values())
    for name in given:
        if name not in arguments and name not in used_elsewhere and not takes_any:
            hint = suggest(name, arguments) if arguments else "Its parameters must follow its time arguments."
            raise InputError(f"The study gives '{name}', but {call} has no such parameter. {hint}")
    for name, argument in arguments.items():
        named = argument.kind not in (argument.VAR_KEYWORD, argument.VAR_POSITIONAL)
        if named and name not in given and argument.default is argument.empty:
            raise InputError(f"{call} needs '{name}'. Add it to [parameters], or to constants in [model].")
