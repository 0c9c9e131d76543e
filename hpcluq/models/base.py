"""What a model is."""

import traceback
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Protocol, Self

import numpy as np
from pydantic import BeforeValidator, Field, PositiveFloat, TypeAdapter, field_validator, model_validator

from hpcluq.errors import InputError
from hpcluq.models.batch import Batch
from hpcluq.numerics.arrays import Floats, Ints
from hpcluq.section import File, Section, Time, file_digest

MOST_TIMES = 10_000_000
LONGEST_MESSAGE = 500  # characters of an exception, as each failed member's reason is stored

# As the context of `model_dump`, it asks for users' functions as the first release identified them.
FORMER = "former"

Enough = Callable[[Batch], bool]


class Runner(Protocol):
    """A loaded model."""

    def __call__(
        self,
        parameters: Floats,
        seeds: Ints | None = None,
        whole: Mapping[str, Ints] | None = None,
        enough: Enough | None = None,
    ) -> Batch:
        """Run the members whose `parameters` are shaped (member, name).

        `seeds` (member,) fix their random numbers; by default a member's seed follows from its parameters. `whole` has
        the exact values (member,) of the parameters that are whole numbers.

        A model that runs members one by one shows each to `enough`. Once that is true, it returns those that it has.
        """


class TimeRange(Section):
    start: Time
    stop: Time
    count: int = Field(ge=2, le=MOST_TIMES)

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if not self.start < self.stop:
            raise ValueError(f"start ({self.start}) must be less than stop ({self.stop})")
        return self


def _range_or_list(times: object) -> TimeRange | list[float]:
    if isinstance(times, dict):
        return TimeRange.model_validate(times)
    if not isinstance(times, list | tuple | np.ndarray) or len(times) == 0:
        raise ValueError("give { start = ..., stop = ..., count = ... } or a list of times")
    numbers = TypeAdapter(list[Time]).validate_python(list(times))
    if not (np.diff(numbers) > 0).all():
        raise ValueError("the times must strictly increase")
    return numbers


Times = Annotated[TimeRange | list[float], BeforeValidator(_range_or_list)]


def _fields_as_table(fields: object) -> object:
    if isinstance(fields, list):
        return {str(name): None for name in fields}
    return fields


class Model(Section):
    """A `[model]` section. It is sent to the workers as it is, and runs members there."""

    times: Times
    channels: list[str] | None = Field(default=None, min_length=1)
    constants: dict[str, Any] = {}
    depends: list[File] = []
    block: int | None = Field(default=None, ge=1, le=1_000_000)
    timeout: PositiveFloat | None = None  # seconds for each member
    # The outputs over a mesh or grid to analyse, each with its file in a member's folder if it has one.
    fields: Annotated[dict[str, str | None], BeforeValidator(_fields_as_table)] = {}

    @field_validator("channels")
    @classmethod
    def _distinct(cls, channels: list[str] | None) -> list[str] | None:
        if channels and len(set(channels)) < len(channels):
            raise ValueError("a channel is named twice")
        return channels

    @property
    def output_times(self) -> Floats:
        if isinstance(self.times, TimeRange):
            return np.linspace(self.times.start, self.times.stop, self.times.count)
        return np.array(self.times)

    @property
    def output_channels(self) -> list[str]:
        return self.channels or ["y"]

    @property
    def output_shape(self) -> tuple[int, int]:
        return len(self.output_times), len(self.output_channels)

    @property
    def releases_gil(self) -> bool:
        """Whether threads can run members side by side. If not, workers are processes."""
        return False

    @property
    def quick(self) -> bool:
        """Whether it runs many members in one call, compiled or vectorised, so that analyses may call it freely."""
        return False

    @property
    def side_by_side(self) -> int:
        """How many members it runs in little more time than one."""
        return 1

    @property
    def uses_seed(self) -> bool:
        """Whether a member's output may depend on its seed."""
        return False

    def with_covariates(self, typical: Mapping[str, float]) -> Self:
        """The model, with these values for the covariates that it has no value of its own for."""
        return self.model_copy(update={"constants": {**typical, **self.constants}})

    def fingerprint(self) -> dict[str, Any]:
        """All that decides a member's output, given its parameters and its seed."""
        return {**self._settings(), "depends": self.depends_digests()}

    def former_fingerprint(self) -> dict[str, Any]:
        """The fingerprint that the first release gave this model, by which the stores that it wrote are recognised."""
        return {**self._settings(FORMER), "depends": {path.name: file_digest(path) for path in self.depends}}

    def _settings(self, context: str | None = None) -> dict[str, Any]:
        left_out = {"block", "depends", "timeout", "fields"}
        return self.model_dump(mode="json", exclude=left_out, exclude_defaults=True, context=context)

    def depends_digests(self) -> dict[str, str]:
        """Each file's digest, under as much of its path as tells it from the others. So the study may be moved."""
        return {_distinct_tail(path, self.depends): file_digest(path) for path in self.depends}

    def watched_files(self) -> list[Path]:
        """The files whose content is part of the fingerprint."""
        return list(self.depends)

    def check(self, parameters: dict[str, float]) -> None:
        """Raise InputError unless members with parameters like these can run."""
        raise NotImplementedError

    def runner(self, names: Sequence[str]) -> Runner:
        """Load the model, for members that give these parameters. Each overrides a constant of the same name."""
        raise NotImplementedError


def _distinct_tail(path: Path, paths: Sequence[Path]) -> str:
    """The shortest end of the path that none of the other paths has."""
    length = 1
    while any(other != path and other.parts[-length:] == path.parts[-length:] for other in paths):
        length += 1
    return Path(*path.parts[-length:]).as_posix()


class MemberError(Exception):
    """A member failed, for the reason given."""


def describe(error: BaseException) -> str:
    """An exception as a member's reason for failing, with the line that raised it."""
    if isinstance(error, MemberError | InputError):
        return str(error)
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {str(error)[:LONGEST_MESSAGE]} ({Path(frame.filename).name}, line {frame.lineno})"
