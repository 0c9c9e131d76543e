"""A user's function, named in the study file as "file.py:name", or passed in Python."""

import inspect
import sys
import threading
import uuid
from collections.abc import Callable, Collection, Hashable, Sequence
from contextlib import suppress
from pathlib import Path
from pickle import PicklingError
from typing import Annotated, Any

import cloudpickle
from pydantic import PlainSerializer, PlainValidator, SerializationInfo, ValidationInfo

from hpcluq.errors import InputError, suggest
from hpcluq.models.base import FORMER
from hpcluq.models.code.former import former_file_digest, former_function_digest
from hpcluq.models.code.loading import Loaded, load_file, load_pickled
from hpcluq.models.code.modules import is_own
from hpcluq.models.code.survey import Survey
from hpcluq.section import beside_study, file_digest

SMALL_FILE_BYTES = 2**16  # It may be rewritten within one tick of the file system's clock, so its content is compared.

_THIS_PROCESS = uuid.uuid4()
_loading = threading.RLock()
_loaded: dict[Hashable, tuple[Sequence[object], Loaded]] = {}  # each with the state of its data files


class UserFunction:
    """It is loaded when it is first needed, and again if its code, or a file in `depends`, has changed since."""

    def __init__(self, name: str, by_position: int | None, depends: Sequence[Path]) -> None:
        self.name = name
        self.by_position = by_position  # How many of its arguments are passed so, if that is known.
        self.depends = depends
        folders = [str(Path(entry).absolute()) for entry in sys.path]
        self.search_path = [folder for folder in folders if is_own(str(Path(folder, "any.py")))]
        self.first_forms: dict[Path, str] = {}  # Digests of the sources that the study began with.

    def load(self) -> Callable[..., Any]:
        return self.loaded().function

    @property
    def digest(self) -> str:
        """Of all the user's own code that it runs."""
        return self.loaded().digest

    @property
    def former_digest(self) -> str:
        """What the first release took as its digest."""
        raise NotImplementedError

    @property
    def files(self) -> list[Path]:
        """Those of the user's own code that it runs."""
        return [source.path for source in self.loaded().sources.values()]

    def loaded(self) -> Loaded:
        with _loading:
            data_state = [_state_of(path) for path in self.depends]
            earlier_state, loaded = _loaded.get(self._key(), (None, None))
            if loaded is None or earlier_state != data_state or not loaded.is_current():
                # A worker on another node did not inherit the search path.
                sys.path += [folder for folder in self.search_path if folder not in sys.path]
                loaded = self._load()
                for key in [key for key, (_, other) in _loaded.items() if loaded.shadows(other)]:
                    del _loaded[key]
                _loaded[self._key()] = data_state, loaded
            self._check_unedited(loaded)
            return loaded

    def _check_unedited(self, loaded: Loaded) -> None:
        for name, source in loaded.sources.items():
            digest = file_digest(loaded.forms[name].encode())
            if self.first_forms.setdefault(source.path, digest) != digest:
                raise InputError(f"{source.path} was edited while the study ran. Run the study again.")

    def _key(self) -> Hashable:
        raise NotImplementedError

    def _load(self) -> Loaded:
        raise NotImplementedError


def _state_of(path: Path) -> object:
    try:
        status = path.stat()
    except OSError:
        return None
    if status.st_size <= SMALL_FILE_BYTES:
        return path, path.read_bytes()
    return path, status.st_size, status.st_mtime_ns, status.st_ctime_ns


class _InFile(UserFunction):
    def __init__(self, file: Path, name: str, by_position: int | None, depends: Sequence[Path]) -> None:
        super().__init__(name, by_position, depends)
        self.file = file

    @property
    def former_digest(self) -> str:
        try:
            return former_file_digest(self.file)
        except InputError:  # That release would have refused this code, so none of its stores can match.
            return ""

    def _key(self) -> Hashable:
        return self.file, self.name, self.by_position

    def _load(self) -> Loaded:
        try:
            return load_file(self.file, self.name, self.by_position)
        except OSError as error:
            raise InputError(f"Can't read {error.filename}: {error.strerror}.") from None


class _Given(UserFunction):
    """One that was passed in Python. What the session defined travels by value, and modules are read from disk."""

    # Each value that a module's number has had on being imported. The session may hold any of these.
    imported_numbers: set[tuple[tuple[str, str], str]] = set()

    def __init__(self, function: Callable[..., Any], by_position: int | None, depends: Sequence[Path]) -> None:
        super().__init__(getattr(function, "__name__", "function"), by_position, depends)
        self.pickled = cloudpickle.dumps(function)
        self._former_digest = ""
        with suppress(TypeError, PicklingError, ValueError):  # That release would have refused it.
            self._former_digest = former_function_digest(function)
        survey = Survey(function)
        self.imports = survey.imports
        self.session_numbers = survey.module_numbers
        self.session = _THIS_PROCESS

    @property
    def former_digest(self) -> str:
        return self._former_digest

    def loaded(self) -> Loaded:
        loaded = super().loaded()
        if self.session == _THIS_PROCESS:
            self._check_session(loaded.survey.module_numbers)
        return loaded

    def _check_session(self, on_disk: dict[tuple[str, str], str]) -> None:
        """After `helper.GAIN = 2` in a notebook, the members would silently run with the file's value."""
        self.imported_numbers.update(on_disk.items())
        for (module, name), digest in self.session_numbers.items():
            if (module, name) in on_disk and ((module, name), digest) not in self.imported_numbers:
                raise InputError(
                    f"{module}.{name} has another value in this session than importing {module} gives it, and members "
                    f"import it. Reload {module}, or pass the value in the model's constants."
                )

    def _key(self) -> Hashable:
        return self.pickled, self.by_position

    def _load(self) -> Loaded:
        return load_pickled(self.pickled, self.imports, self.by_position, restore=self.session == _THIS_PROCESS)


def _parse(by_position: int | None, reference: object, info: ValidationInfo) -> UserFunction:
    depends = (info.data or {}).get("depends", [])
    if callable(reference):
        try:
            return _Given(reference, by_position, depends)
        except (TypeError, PicklingError) as error:
            raise ValueError(f"the function can't be sent to workers: {error}") from None
    file, _, name = str(reference).rpartition(":")
    if not file or not name.isidentifier():
        raise ValueError(f'write "file.py:function", not "{reference}"')
    path = beside_study(Path(file.removesuffix(".py") + ".py"), info)
    return _InFile(path, name, by_position, depends)


def _identity(function: UserFunction, info: SerializationInfo) -> dict[str, str]:
    if info.context == FORMER:
        return {"name": function.name, "code": function.former_digest}
    return {"name": function.name, "code": function.digest}


def _parser(by_position: int | None) -> PlainValidator:
    return PlainValidator(lambda reference, info: _parse(by_position, reference, info))


Function = Annotated[UserFunction, _parser(None), PlainSerializer(_identity)]
# These take their parameters by name: after nothing, after the times, and after t and y.
Setup = Annotated[UserFunction, _parser(0), PlainSerializer(_identity)]
FunctionOfTimes = Annotated[UserFunction, _parser(1), PlainSerializer(_identity)]
RightHandSide = Annotated[UserFunction, _parser(2), PlainSerializer(_identity)]


def arguments_of(function: Callable[..., Any], leading: int) -> dict[str, inspect.Parameter]:
    """The function's arguments after the first few, which are passed by position."""
    return dict(list(inspect.signature(function).parameters.items())[leading:])


def takes_any_name(arguments: dict[str, inspect.Parameter]) -> bool:
    return any(argument.kind is argument.VAR_KEYWORD for argument in arguments.values())


def check_arguments(
    function: Callable[..., Any], leading: int, given: Collection[str], used_elsewhere: Collection[str] = ()
) -> None:
    """Raise InputError unless the parameters and constants that the study gives match the function's arguments."""
    arguments = arguments_of(function, leading)
    call = f"{getattr(function, '__name__', 'function')}({', '.join(inspect.signature(function).parameters)})"
    for name in given:
        if name not in arguments and name not in used_elsewhere and not takes_any_name(arguments):
            hint = "Its parameters must follow its time arguments."
            if arguments:
                hint = suggest(name, arguments)
            raise InputError(f"The study gives '{name}', but {call} has no such parameter. {hint}")
    for name, argument in arguments.items():
        is_named = argument.kind not in (argument.VAR_KEYWORD, argument.VAR_POSITIONAL)
        if is_named and name not in given and argument.default is argument.empty:
            raise InputError(f"{call} needs '{name}'. Add it to [parameters], or to constants in [model].")
