"""Find the user's own modules that some code imports, wherever they lie, without importing them."""

import ast
import json
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import resolve_name
from pathlib import Path
from urllib.parse import unquote

from hpcluq.errors import InputError

_STANDARD_LIBRARY = Path(ast.__file__).parent
_HPCLUQ = Path(__file__).parents[2]
_IMPORTS_BY_NAME = {"import_module", "__import__"}


@dataclass(frozen=True)
class Source:
    """A module's file, as it was when it was read."""

    path: Path
    content: bytes

    @property
    def is_python(self) -> bool:
        """Otherwise it is a compiled extension."""
        return self.path.suffix == ".py"

    def parse(self) -> ast.Module:
        try:
            return ast.parse(self.content, self.path)
        except SyntaxError as error:
            raise InputError(f"{self.path}, line {error.lineno}: {error.msg}") from None


@cache
def is_own(file: str) -> bool:
    """Whether a file is the user's: not Python's, ours, or an installed library's."""
    path = Path(file)
    if not path.is_absolute():  # Built-in and frozen modules have a word in place of a path.
        return False
    for folder in path.parents:
        if folder.name in ("site-packages", "dist-packages"):
            return path.relative_to(folder).as_posix() in _installed_from_folders(folder)
        if folder in (_STANDARD_LIBRARY, _HPCLUQ) or folder.name == "lib-dynload":
            return False
    return not any(path.is_relative_to(entry) and _lists(Path(entry), path) for entry in filter(None, sys.path))


def _lists(folder: Path, path: Path) -> bool:
    """Whether pip put the file in this folder, as it does with --target."""
    return path.relative_to(folder).as_posix() in _recorded(folder)


@cache
def _recorded(folder: Path) -> set[str]:
    return {file for record in folder.glob("*.dist-info/RECORD") for file in _files_in(record)}


@cache
def _installed_from_folders(site: Path) -> set[str]:
    """The files of the packages that were installed from a folder of this machine, as by `pip install .`."""
    files: set[str] = set()
    for origin in site.glob("*.dist-info/direct_url.json"):
        with suppress(OSError, ValueError, KeyError):
            folder = Path(unquote(json.loads(origin.read_bytes())["url"].removeprefix("file://")))
            if folder.is_dir() and not origin.parent.name.startswith("hpcluq-"):
                files.update(_files_in(origin.with_name("RECORD")))
    return files


def _files_in(record: Path) -> list[str]:
    return [line.partition(",")[0] for line in record.read_text().splitlines()]


def own_sources(files: dict[str, Path], imports: Iterable[str] = ()) -> dict[str, Source]:
    """By module name: these files, these imports, and all that they import in turn, as far as it is the user's own."""
    sources: dict[str, Source] = {}
    waiting = [*files.items(), *(module for name in imports for module in _own_modules(name))]
    while waiting:
        name, path = waiting.pop(0)
        if name in sources:
            continue
        sources[name] = Source(path, path.read_bytes())
        if sources[name].is_python:
            with suppress(InputError):  # A file that does not parse imports nothing.
                waiting += _used_by(name, sources[name])
    return sources


def _used_by(name: str, source: Source) -> Iterator[tuple[str, Path]]:
    package = name if source.path.name == "__init__.py" else name.rpartition(".")[0]
    nodes = list(ast.walk(source.parse()))
    for imported in _import_statements(nodes, package):
        yield from _own_modules(imported)
    by_name = any(getattr(node, "id", getattr(node, "attr", None)) in _IMPORTS_BY_NAME for node in nodes)
    for text in {node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}:
        if text.endswith(".py") and len(text) < 255 and (source.path.parent / text).is_file():
            yield text, source.path.parent / text  # It is run as a script, or loaded by its path.
        elif by_name:
            yield from _possibly_named(text, package)


def _import_statements(nodes: list[ast.AST], package: str) -> Iterator[str]:
    """What `from a import b` names may be a module, so both a and a.b are given."""
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                module = resolve_name("." * node.level + (node.module or ""), package)
                yield from (f"{module}.{alias.name}" for alias in node.names)


def _possibly_named(text: str, package: str) -> Iterator[tuple[str, Path]]:
    """The modules that `import_module` might make of a string: the one that it names, and all inside that."""
    name = text.rstrip(".")
    if text.startswith("."):
        name = package + name
    if not all(part.isidentifier() for part in name.split(".")):
        return
    yield from _own_modules(name)
    specs = list(_specs(name))
    if len(specs) == name.count(".") + 1:
        for folder in specs[-1][1].submodule_search_locations or ():
            for path in sorted(Path(folder).rglob("*.py")):
                yield from _own_modules(".".join([name, *path.relative_to(folder).with_suffix("").parts]))


def _own_modules(name: str) -> Iterator[tuple[str, Path]]:
    """The files that importing a dotted name would run."""
    for module, spec in _specs(name):
        if spec.has_location and spec.origin:
            if not is_own(spec.origin) or not Path(spec.origin).is_file():
                return
            yield module, Path(spec.origin)


def _specs(name: str) -> Iterator[tuple[str, ModuleSpec]]:
    """Of a, a.b and a.b.c, as far as they exist. What is imported already is ignored, as it may be another study's."""
    module, *inner_names = name.split(".")
    spec = next(filter(None, (finder.find_spec(module, None) for finder in sys.meta_path)), None)
    while spec:
        yield module, spec
        if not inner_names or not spec.submodule_search_locations:
            return
        inner_name = inner_names.pop(0)
        module += f".{inner_name}"
        spec = PathFinder.find_spec(inner_name, list(spec.submodule_search_locations))
