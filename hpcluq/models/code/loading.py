"""Load a user's function from its files as they are now, whatever this process has imported before."""

import importlib
import re
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.machinery import ExtensionFileLoader
from importlib.util import cache_from_source
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from hpcluq.errors import InputError, suggest
from hpcluq.models.base import describe
from hpcluq.models.code.modules import Source, own_sources
from hpcluq.models.code.normal_form import normal_forms
from hpcluq.models.code.survey import Survey, is_users_module
from hpcluq.section import file_digest

ENTRY = ""  # In place of a module's name, for the file that the study names. That file may thus be renamed.

_imported_for_studies: set[str] = set()


@dataclass(frozen=True)
class Loaded:
    """A function, with the code that it was loaded from."""

    function: Callable[..., Any]
    survey: Survey
    sources: dict[str, Source]
    forms: dict[str, str]  # each source's normal form
    digest: str

    @property
    def text(self) -> str:
        return "\n".join([*self.forms.values(), *self.survey.words])

    @property
    def may_draw(self) -> bool:
        """Whether its code speaks of random numbers."""
        return bool(self.survey.generators or re.search(r"random|\brvs\b", self.text))

    def shadows(self, other: "Loaded") -> bool:
        """Whether they have different modules of one name, so that the other's late imports would now find ours."""
        names = self.sources.keys() & other.sources.keys() - {ENTRY}
        return any(self.sources[name].path != other.sources[name].path for name in names)

    def is_current(self) -> bool:
        with suppress(OSError):
            return all(source.path.read_bytes() == source.content for source in self.sources.values())
        return False


def load_file(file: Path, name: str, by_position: int | None) -> Loaded:
    """Its digest is of the source text alone, so that it does not depend on what importing the file does."""
    entry = Source(file, file.read_bytes())
    code = compile(entry.parse(), file, "exec")
    if sys.path[:1] != [str(file.parent)]:
        sys.path.insert(0, str(file.parent))
    module = ModuleType(f"hpcluq_model_{file_digest(bytes(file))}")
    module.__file__ = str(file)
    importlib.invalidate_caches()
    with _importing_afresh(own_sources({ENTRY: file}), restore=False) as imported:
        sys.modules[module.__name__] = module
        try:
            exec(code, vars(module))
        except (Exception, SystemExit) as error:
            raise InputError(f"Importing {file} failed. {describe(error)}") from error
    function = vars(module).get(name)
    if not callable(function):
        defined = [key for key, value in vars(module).items() if callable(value)]
        raise InputError(f"{file} has no function '{name}'. {suggest(name, defined)}")
    survey = Survey(function, reads_arrays=False)
    reached = {key: path for key, path in (survey.files | imported).items() if path != file}
    sources = own_sources({ENTRY: file, **reached})  # Importing it may have added to the search path.
    _imported_for_studies.update(_packages(sources))
    forms = normal_forms(sources, [name], None if by_position is None else (name, by_position))
    return Loaded(function, survey, sources, forms, _digest(forms))


def load_pickled(pickled: bytes, imports: Collection[str], by_position: int | None, restore: bool) -> Loaded:
    """If `restore`, this is the user's own session, and it keeps the modules that it had."""
    importlib.invalidate_caches()
    with _importing_afresh(own_sources({}, imports), restore) as imported:
        try:
            function = cloudpickle.loads(pickled)
        except Exception as error:
            raise InputError(f"Importing the modules that the function uses failed. {describe(error)}") from error
        survey = Survey(function, by_position)
    sources = own_sources(imported, survey.imports)
    if not restore:
        _imported_for_studies.update(_packages(sources))
    used = {*survey.words, *re.findall(r"\w+", pickled.decode("ascii", "replace"))}
    forms = normal_forms(sources, used)
    return Loaded(function, survey, sources, forms, _digest({**forms, ENTRY: survey.digest}))


def _digest(forms: Mapping[str, str]) -> str:
    return file_digest(repr(sorted(forms.items())).encode())


@contextmanager
def _importing_afresh(sources: Mapping[str, Source], restore: bool) -> Iterator[dict[str, Path]]:
    """A long-lived process may hold older versions of the user's modules, or another study's of the same names.

    Yields a dict that is filled, at the end, with the user's files that were imported inside.
    """
    _drop_doubtful_bytecode([source.path for source in sources.values() if source.is_python])
    held = _take_out(_packages(sources) | _imported_for_studies)
    before = set(sys.modules)
    imported: dict[str, Path] = {}
    try:
        yield imported
    finally:
        for name, module in list(sys.modules.items()):
            if name not in before and isinstance(module, ModuleType) and is_users_module(module):
                file = Path(vars(module).get("__file__") or "")
                if file.is_file():
                    imported[name] = file.absolute()
        if restore:
            _take_out(_packages(held))
            sys.modules.update(held)


def _packages(modules: Iterable[str]) -> set[str]:
    return {name.partition(".")[0] for name in modules if not name.endswith(".py")}


def _take_out(packages: Collection[str]) -> dict[str, ModuleType]:
    """Remove them from `sys.modules`, except any with a compiled extension, which can't be imported twice."""
    modules = {name: module for name, module in list(sys.modules.items()) if name.partition(".")[0] in packages}
    compiled = _packages(name for name, module in modules.items() if _is_extension(module))
    return {name: sys.modules.pop(name) for name in modules if name.partition(".")[0] not in compiled}


def _is_extension(module: ModuleType) -> bool:
    return isinstance(getattr(module, "__loader__", None), ExtensionFileLoader)


def _drop_doubtful_bytecode(files: Sequence[Path]) -> None:
    """Python trusts cached bytecode if the source has the same size, and was saved in the same second."""
    for file in files:
        bytecode = Path(cache_from_source(str(file)))
        with suppress(OSError):
            if bytecode.stat().st_mtime_ns <= file.stat().st_mtime_ns:
                bytecode.unlink()
