"""A model that is a program: each member gets a folder, a script is run in it, and its output is read."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path, PurePath
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from hpcluq.errors import InputError
from hpcluq.models.base import FORMER, Model, Times
from hpcluq.models.programs.comments import essence_of_input, essence_of_script
from hpcluq.models.programs.launch import Launch, Launcher
from hpcluq.models.programs.output import Output
from hpcluq.models.programs.processes import STDERR, STDOUT
from hpcluq.models.programs.templates import check_template, names_in, read_template, render
from hpcluq.section import File, FileOrFolder, Keyword, file_digest

SCRIPT = "run.sh"
OUTCOME = "outcome.json"
RESERVED_NAMES = ("member", "ensemble", "ranks", "launcher")  # in templates; a parameter may take the place of `seed`


def _inside_member(name: str) -> str:
    path = PurePath(name)
    if path.is_absolute() or ".." in path.parts or not path.name:
        raise ValueError(f"'{name}' must be a path inside the member's folder")
    return name


MemberPath = Annotated[str, AfterValidator(_inside_member)]


def _named_as_they_are(paths: Any) -> Any:
    """In a list, each file keeps its own name, less any .j2."""
    if not isinstance(paths, list):
        return paths
    named: dict[str, Any] = {}
    for path in paths:
        name = PurePath(path).name.removesuffix(".j2")
        if named.setdefault(name, path) != path:
            raise ValueError(
                f"{named[name]} and {path} would both be '{name}' in a member's folder. "
                f'Give each its own name, in a table such as {{ "first/{name}" = "{named[name]}", ... }}'
            )
    return named


Templates = Annotated[dict[MemberPath, File], BeforeValidator(_named_as_they_are)]
Shared = Annotated[dict[MemberPath, FileOrFolder], BeforeValidator(_named_as_they_are)]


class Program(Model):
    """The keys, and the templates, that every kind of program has."""

    times: Times | None = None  # type: ignore[assignment]
    inputs: Templates = {}
    links: Shared = {}
    copies: Shared = {}
    retries: int = Field(default=0, ge=0, le=100)
    launch: Annotated[Launch, Keyword] = "worker"
    ranks: int = Field(default=1, ge=1)
    launcher: str | None = None
    keep: Annotated[Literal["all", "failed"], Keyword] = "all"
    patience: int = Field(default=6, ge=1)

    # Settings that decide how a member is run, or how it is read, but not what its program computes.
    RUNNING: ClassVar = {"timeout", "retries", "launch", "ranks", "launcher", "keep", "patience", "block", "fields"}
    READING: ClassVar = {"times", "channels"}
    # Settings that name files, which count by their content.
    FILES: ClassVar = {"inputs", "links", "copies", "depends", "script"}

    @property
    def releases_gil(self) -> bool:
        return self.launch != "worker"  # Then a worker only waits, and there may be hundreds.

    @property
    def starter(self) -> Launcher:
        return Launcher(self.launch, self.ranks, self.launcher)

    def script_source(self) -> str:
        raise NotImplementedError

    def read(self, folder: Path) -> Output:
        """The output of a member whose script has exited with status 0. Any exception fails the member."""
        raise NotImplementedError

    def explain(self, folder: Path) -> str | None:
        """What the logs say went wrong, for a program whose logs are understood."""
        return None

    def input_sources(self) -> dict[str, str]:
        return {name: read_template(path) for name, path in self.inputs.items()}

    @cached_property
    def sources(self) -> dict[str, str]:
        """Every template, by the file that it becomes. They are read once, and travel to the workers."""
        return {SCRIPT: self.script_source(), **self.input_sources()}

    @property
    def template_names(self) -> set[str]:
        """All that the templates ask for."""
        return set().union(*map(names_in, self.sources.values()))

    @property
    def shared_files(self) -> dict[str, Path]:
        """The user's files and folders that a member gets as they are, by their names in its folder."""
        return self.links | self.copies

    @cached_property
    def shared_digests(self) -> dict[str, str]:
        return {name: file_digest(path) for name, path in self.shared_files.items()}

    def is_written(self, name: str) -> bool:
        """Whether the program writes to this one of the shared files, so that each member needs its own."""
        return name in self.copies

    @property
    def used_constants(self) -> dict[str, Any]:
        """Those that may alter a member."""
        return self.constants

    @property
    def uses_seed(self) -> bool:
        return "seed" in self.template_names - self.constants.keys()

    def fingerprint(self) -> dict[str, Any]:
        trimmed = self.model_copy(update={"constants": self.used_constants})
        settings = trimmed.model_dump(mode="json", exclude=self.RUNNING | self.FILES, exclude_defaults=True)
        files = dict(self.shared_digests)
        for name, source in self.sources.items():
            essence = essence_of_script(source) if name == SCRIPT else essence_of_input(source)
            files[name] = file_digest(essence.encode())
        return {**settings, "files": files, "depends": self.depends_digests()}

    def former_fingerprint(self) -> dict[str, Any]:
        excluded = self.RUNNING | self.FILES
        settings = self.model_dump(mode="json", exclude=excluded, exclude_defaults=True, context=FORMER)
        digests = {name: file_digest(source.encode()) for name, source in self.sources.items()}
        for name, path in (self.links | self.copies).items():
            digests[name] = self.shared_digests.get(name) or file_digest(path)
        digests |= {path.name: file_digest(path) for path in self.depends}
        return {**settings, "depends": digests}

    def former_fault(self, parameters: dict[str, float]) -> str | None:
        """Why members that have the former fingerprint, and parameters like these, were computed wrongly."""
        return None

    def template_values(
        self, parameters: Mapping[str, float], member: int, ensemble: str, seed: int = 1
    ) -> dict[str, Any]:
        given = {"member": member, "ensemble": ensemble, "seed": seed}
        launch = {"ranks": self.ranks, "launcher": self.starter.words()}
        return {**given, **launch, **self.constants, **parameters}

    def check(self, parameters: dict[str, float]) -> None:
        for name in [*parameters, *self.constants]:
            if name in RESERVED_NAMES:
                raise InputError(f"'{name}' has a meaning of its own in templates. Give the parameter another name.")
        self._check_file_names()
        values = self.template_values(parameters, 0, "predicted")
        for name, source in self.sources.items():
            check_template(f"The template for {name}", source, values)

    def _check_file_names(self) -> None:
        """No two files may take one place in a member's folder."""
        shared = [*self.shared_files, *(self.links.keys() & self.copies.keys())]
        places = Counter(map(PurePath, [SCRIPT, OUTCOME, STDOUT, STDERR, *self.input_sources(), *shared]))
        for place, count in places.items():
            if count > 1:
                raise InputError(f"[model] gives the member a file '{place}', but it has one of that name already.")
            for parent in places.keys() & set(place.parents):
                kind = "shared folder" if parent in map(PurePath, shared) else "file"
                raise InputError(f"The input '{place}' would be written into the {kind} '{parent}'.")

    def idle_parameters(self, members: Sequence[Mapping[str, float]]) -> list[str]:
        """The parameters that leave a member's files as they are, when each alone takes these other members' values."""
        idle = list(members[0])
        for base in members:
            if not idle:
                break
            files = self._files_if_any(base)
            for name in list(idle):
                others = {member[name] for member in members} - {base[name]} or {base[name] + 1}
                changed = (self._files_if_any({**base, name: value}) for value in (min(others), max(others)))
                if files is None or any(other != files for other in changed):
                    idle.remove(name)
        return idle

    def _files_if_any(self, parameters: Mapping[str, float]) -> dict[str, str] | None:
        try:
            return self.files(self.template_values(parameters, 0, "predicted"))
        except (ArithmeticError, InputError):
            return None

    def files(self, values: Mapping[str, Any]) -> dict[str, str]:
        """The text of each file that a member starts with."""
        return {name: render(source, values, shell=name == SCRIPT) for name, source in self.sources.items()}

    def lay_out(self, folder: Path, values: Mapping[str, Any]) -> list[str]:
        """Fill a folder that holds only the shared files. Returns the command to run in it."""
        files = self.files(values)
        for name, text in files.items():
            path = folder / name
            if path.parent != folder:
                path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text.encode())
        command = [*_interpreter(files[SCRIPT]), SCRIPT]
        if "launcher" in names_in(self.sources[SCRIPT]):
            return command
        return self.starter.around(command)


def _interpreter(script: str) -> list[str]:
    """It is named outright, as a file that another thread has just written may not be executable yet."""
    shebang = re.match(r"#![ \t]*(\S+)[ \t]*(.*\S)?", script)
    if not shebang:
        return ["sh"]
    return [word for word in shebang.groups() if word]


def distinct_names(names: list[str] | None, count: int) -> list[str]:
    """The names if they will do for this many channels, else numbers."""
    if names and all(names) and len(set(names)) == len(names) == count:
        return names
    return [str(number) for number in range(1, count + 1)]
