"""Walk all that a loaded function can reach: its code, the values that it names, and the user's helpers and classes."""

import dis
import inspect
import random
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from hpcluq.models.apart.generators import AnyGenerator
from hpcluq.models.code.modules import is_own
from hpcluq.section import file_digest

_PLAIN = type(None), bool, int, float, complex, str, bytes, type(...), range
_GLOBAL_GENERATORS = np.random.mtrand._rand, vars(random)["_inst"]


class Survey:
    """`digest` changes with whatever the function's results depend on, but not with its layout or docstrings.

    If `by_position` is given, the order of the function's arguments after that many does not count. Without
    `reads_arrays` the content of arrays does not, which saves reading a large mesh only to find generators.
    """

    def __init__(self, function: Callable[..., Any], by_position: int | None = None, reads_arrays: bool = True) -> None:
        self.words: set[str] = set()  # the names and strings in the user's code
        self.imports: set[str] = set()  # the modules that a worker imports, to unpickle it or as it runs
        self.files: dict[str, Path] = {}  # of the user's modules that it reaches
        self.generators: list[AnyGenerator] = []
        self.calls_numba = False
        self._numbers: dict[tuple[str, str], str] = {}
        self._assigned: set[str] = set()
        self._visited: dict[int, tuple[object, str]] = {}  # The object is held, so that its id is not used again.
        self._reads_arrays = reads_arrays
        self._entry = function
        self._by_position = by_position
        self.digest = self._visit(function)

    @property
    def module_numbers(self) -> dict[tuple[str, str], str]:
        """By module and name, the digests of the numbers and arrays that it reads from the user's modules."""
        return {key: digest for key, digest in self._numbers.items() if key[1] not in self._assigned}

    def _visit(self, value: object) -> str:
        if type(value) in _PLAIN:
            if isinstance(value, str):
                self.words.add(value)
            return repr(value)
        if id(value) not in self._visited:
            self._visited[id(value)] = value, "cycle"
            self._visited[id(value)] = value, file_digest(repr(self._parts(value)).encode())
        return self._visited[id(value)][1]

    def _all(self, values: Iterable[object]) -> list[str]:
        return [self._visit(value) for value in values]

    def _parts(self, value: Any) -> object:
        """What tells the value from others, with its contents as digests."""
        kind = type(value)
        if kind in (list, tuple):
            return kind.__name__, self._all(value)
        if kind is dict:
            return self._all(value), self._all(value.values())
        if kind in (set, frozenset):
            return sorted(self._all(value))
        if isinstance(value, np.ndarray) and not self._reads_arrays:
            return value.shape
        if kind is np.ndarray and not value.dtype.hasobject:
            return str(value.dtype), value.shape, file_digest(value.tobytes())
        if isinstance(value, np.random.Generator | np.random.BitGenerator | np.random.RandomState | random.Random):
            return self._generator(value)
        if isinstance(value, CodeType):
            return self._code(value), value.co_varnames[: value.co_argcount]
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, ModuleType):
            return self._module(value)
        if isinstance(value, type):
            return self._class(value)
        return self._instance(value)

    def _generator(self, generator: np.random.Generator | AnyGenerator) -> str:
        """Its state does not count, as each member seeds it."""
        if isinstance(generator, np.random.Generator):
            return self._visit(generator.bit_generator)
        if generator not in _GLOBAL_GENERATORS:
            self.generators.append(generator)
        return type(generator).__name__

    def _code(self, code: CodeType) -> object:
        """Instructions with their arguments' values, as a docstring shifts the numbering of constants."""
        self.words.update(code.co_names)
        instructions = []
        module = ""
        for instruction in dis.get_instructions(code):
            argument = instruction.argval
            if instruction.opname == "STORE_GLOBAL":
                self._assigned.add(argument)
            elif instruction.opname == "IMPORT_NAME":
                module = argument
                self.imports.add(module)
            elif instruction.opname == "IMPORT_FROM":
                self.imports.add(f"{module}.{argument}")
            instructions.append((instruction.opname, self._visit(argument)))
        return instructions

    def _function(self, function: FunctionType) -> object:
        cells = self._all(_cell_contents(function))
        if not is_users_function(function):
            made_for_user = "<locals>" in function.__code__.co_qualname  # as a decorator's wrapper is
            return function.__qualname__, cells if made_for_user else None
        self._note_home(function)
        code = function.__code__
        positional = code.co_varnames[: code.co_argcount]
        defaults = dict(zip(reversed(positional), reversed(function.__defaults__ or ()), strict=False))
        defaults.update(function.__kwdefaults__ or {})
        if function is self._entry:
            positional = positional[: self._by_position]
        names = sorted(names_in(code))
        named = self._named(function.__globals__, names, set())
        for content in _cell_contents(function):
            named += self._inside(content, names, set())
        return (
            self._code(code),
            positional,
            self._all(sorted(defaults.items())),
            cells,
            named,
            self._visit(vars(function)),
        )

    def _named(self, namespace: dict[str, Any], names: list[str], entered: set[ModuleType]) -> list[object]:
        """The values of these names in a module, and in the user's modules that they lead to."""
        parts: list[object] = []
        for name in names:
            if name in namespace and not name.startswith("__"):
                value = namespace[name]
                parts += [name, self._visit(value), *self._inside(value, names, entered)]
                if isinstance(value, int | float | np.number | np.ndarray):
                    self._numbers[namespace.get("__name__", ""), name] = self._visit(value)
        return parts

    def _inside(self, value: object, names: list[str], entered: set[ModuleType]) -> list[object]:
        if isinstance(value, ModuleType) and value not in entered and is_users_module(value):
            entered.add(value)
            return self._named(vars(value), names, entered)
        return []

    def _module(self, module: ModuleType) -> str:
        if is_users_module(module):
            self.imports.add(module.__name__)
            if getattr(module, "__file__", None):
                self.files[module.__name__] = Path(str(module.__file__))
        return module.__name__

    def _note_home(self, definition: FunctionType | type) -> None:
        """What is defined at the top of a module is pickled as its name, and so runs with all of that module."""
        module = sys.modules.get(definition.__module__)
        if module and hasattr(module, definition.__qualname__.partition(".")[0]) and "<" not in definition.__qualname__:
            self._visit(module)

    def _class(self, kind: type) -> object:
        if not _is_users_class(kind):
            return kind.__qualname__
        self._note_home(kind)
        members = [
            (name, self._visit(member))
            for name, member in sorted(vars(kind).items())
            if inspect.isfunction(member) or not name.startswith(("__", "_abc_"))
        ]
        return kind.__name__, self._all(kind.__bases__), members

    def _instance(self, value: Any) -> object:
        if isinstance(value, MethodType):
            return self._all([value.__func__, value.__self__])
        if isinstance(value, staticmethod | classmethod):
            return self._visit(value.__func__)
        if isinstance(value, property):
            return self._all([value.fget, value.fset])
        if isinstance(value, cached_property):
            return self._visit(value.func)
        with suppress(Exception):  # What can't be pickled, such as an open file, counts by its type alone.
            self.calls_numba |= type(value).__module__.startswith("numba")
            is_wrapper = "__wrapped__" in getattr(value, "__dict__", ())  # as a cache is, or a Numba function
            if is_wrapper and not _is_users_class(type(value)):
                return self._all([type(value), value.__wrapped__])
            recipe = value.__reduce_ex__(4)
            if isinstance(recipe, str):
                return recipe
            return self._all([list(part) if isinstance(part, Iterator) else part for part in recipe])
        return self._visit(type(value))


def is_users_function(function: FunctionType) -> bool:
    """One that was typed in a notebook has no file."""
    file = function.__globals__.get("__file__")
    return not file or function.__globals__.get("__name__") == "__main__" or _is_users(file)


def _is_users_class(kind: type) -> bool:
    module = sys.modules.get(kind.__module__)
    return module is None or module.__name__ == "__main__" or is_users_module(module)


def is_users_module(module: ModuleType) -> bool:
    """The script that is running is left out: its functions travel by value, and the rest of it does not count."""
    if module.__name__ == "__main__":
        return False
    file = vars(module).get("__file__")
    if file:
        return _is_users(file)
    return any(is_own(str(Path(folder, "__init__.py"))) for folder in vars(module).get("__path__", ()))


def _is_users(file: str) -> bool:
    return is_own(str(Path(file).absolute()))


def _cell_contents(function: FunctionType) -> Iterator[object]:
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # It is empty.
            yield cell.cell_contents


def names_in(code: CodeType) -> set[str]:
    """The globals and attributes that the code names, or the functions that are nested in it."""
    names = set(code.co_names)
    for constant in code.co_consts:
        if inspect.iscode(constant):
            names |= names_in(constant)
    return names
