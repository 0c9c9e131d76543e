"""A model that is a program: each member gets a folder, a script is run in it, and its output is read."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePath
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field, PositiveFloat

from hpcluq.errors import InputError
from hpcluq.models.base import Model, Times
from hpcluq.models.programs.launch import Launch, Launcher
from hpcluq.models.programs.processes import STDERR, STDOUT
from hpcluq.models.programs.templates import check_template, names_in, read_template, render
from hpcluq.numerics.arrays import Floats
from hpcluq.section import File, FileOrFolder, Keyword, file_digest

SCRIPT, OUTCOME = "run.sh", "outcome.json"


def _inside_member(name: str) -> str:
    if PurePath(name).is_absolute() or ".." in PurePath(name).parts or not PurePath(name).name:
        raise ValueError(f"'{name}' must be a path inside the member's folder")
    return name


MemberPath = Annotated[str, AfterValidator(_inside_member)]


def _named_as_they_are(paths: Any) -> Any:
    return {PurePath(path).name.removesuffix(".j2"): path for path in paths} if isinstance(paths, list) else paths


@dataclass(frozen=True)
class Output:
    times: Floats
    series: Floats  # (time, channel)
    channels: list[str]


class Program(Model):
    times: Times | None = None  # type: ignore[assignment]
    inputs: Annotated[dict[MemberPath, File], BeforeValidator(_named_as_they_are)] = {}
    links: Annotated[dict[MemberPath, FileOrFolder], BeforeValidator(_named_as_they_are)] = {}
    timeout: PositiveFloat | None = None
    retries: int = Field(default=0, ge=0, le=100)
    launch: Annotated[Launch, Keyword] = "worker"
    ranks: int = Field(default=1, ge=1)
    launcher: str | None = None
    keep: Annotated[Literal["all", "failed"], Keyword] = "all"
    patience: int = Field(default=6, ge=1)

    # Settings that decide how a member is run, or how it is read, but not what its program computes.
    RUNNING: ClassVar = {"timeout", "retries", "launch", "ranks", "launcher", "keep", "patience", "block"}
    READING: ClassVar = {"times", "channels"}

    @property
    def releases_gil(self) -> bool:
        return self.launch != "worker"  # Then a worker only waits, and there may be hundreds.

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

    def fingerprint(self) -> dict[str, Any]:
        files = {"inputs", "links", "depends", "script"}
        settings = self.model_dump(mode="json", exclude=self.RUNNING | files, exclude_defaults=True)
        digests = {name: file_digest(source.encode()) for name, source in self.sources.items()}
        digests |= {name: file_digest(path) for name, path in self.links.items()}
        return {**settings, "depends": digests | {path.name: file_digest(path) for path in self.depends}}

    def template_values(self, parameters: Mapping[str, float], member: int, ensemble: str) -> dict[str, Any]:
        given = {"member": member, "ensemble": ensemble, "ranks": self.ranks, "launcher": self.starter.words()}
        return {**given, **self.constants, **parameters}

    @property
    def starter(self) -> Launcher:
        return Launcher(self.launch, self.ranks, self.launcher)

    def check(self, parameters: dict[str, float]) -> None:
        for name in [*parameters, *self.constants]:
            if name in ("member", "ensemble", "ranks", "launcher"):
                raise InputError(f"'{name}' has a meaning of its own in templates. Give the parameter another name.")
        for name in self.inputs.keys() | self.links.keys():
            if name in (SCRIPT, OUTCOME, STDOUT, STDERR) or (name in self.sources and name in self.links):
                raise InputError(f"[model] gives the member a file '{name}', but it has one of that name already.")
        for name in self.sources:
            if linked := [parent for parent in PurePath(name).parents if str(parent) in self.links]:
                raise InputError(f"The input '{name}' would be written into the shared folder '{linked[0]}'.")
        for name, source in self.sources.items():
            check_template(f"The template for {name}", source, self.template_values(parameters, 0, "predicted"))

    def files(self, values: Mapping[str, Any]) -> dict[str, str]:
        """The text of each file that a member starts with."""
        return {name: render(source, values, shell=name == SCRIPT) for name, source in self.sources.items()}

    def lay_out(self, folder: Path, values: Mapping[str, Any]) -> list[str]:
        """Fill an empty folder. Returns the command to run in it."""
        files = self.files(values)
        for name in files.keys() | self.links.keys():
            if os.sep in name:
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (folder / name).write_bytes(text.encode())
        for name, target in self.links.items():
            (folder / name).symlink_to(target)
        # The interpreter is named outright, as a file that another thread has just written may not be executable yet.
        shebang = re.match(r"#![ \t]*(\S+)[ \t]*(.*\S)?", files[SCRIPT])
        command = [*filter(None, shebang.groups() if shebang else ["sh"]), SCRIPT]
        if "launcher" in names_in(self.sources[SCRIPT]):
            return command
        return self.starter.around(command)


def distinct_names(names: list[str] | None, count: int) -> list[str]:
    """The names if they will do for this many channels, else numbers."""
    usable = names and len(set(filter(None, names))) == len(names) == count
    return names if names and usable else [str(number) for number in np.arange(count) + 1]
