"""What a model is."""

import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, Field, field_validator, model_validator

from hpcluq.errors import InputError
from hpcluq.numerics.arrays import Floats, Ints
from hpcluq.section import File, Section, file_digest

MOST_TIMES = 10_000_000


@dataclass(frozen=True)
class Batch:
    """Some members' output. A member that failed is NaN, and has its reason under its row number."""

    series: Floats  # (member, time, channel)
    failures: dict[int, str]

    def take(self, rows: Ints) -> "Batch":
        failures = {new: self.failures[old] for new, old in enumerate(rows.tolist()) if old in self.failures}
        return Batch(self.series[rows], failures)

    @staticmethod
    def join(batches: Sequence["Batch"]) -> "Batch":
        starts = np.cumsum([0] + [len(batch.series) for batch in batches])
        failures = {
            int(start + row): reason
            for start, batch in zip(starts, batches, strict=False)
            for row, reason in batch.failures.items()
        }
        return Batch(np.concatenate([batch.series for batch in batches]), failures)


class TimeRange(Section):
    start: float
    stop: float
    count: int = Field(ge=2, le=MOST_TIMES)

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if not self.start < self.stop:
            raise ValueError(f"start ({self.start}) must be less than stop ({self.stop})")
        return self


def _range_or_list(times: Any) -> Any:
    if isinstance(times, dict):
        return TimeRange.model_validate(times)
    if not isinstance(times, list | tuple | np.ndarray) or len(times) == 0:
        raise ValueError("give { start = ..., stop = ..., count = ... } or a list of times")
    if not (np.diff(np.asarray(times, float)) > 0).all():
        raise ValueError("the times must strictly increase")
    return list(times)


Times = Annotated[TimeRange | list[float], BeforeValidator(_range_or_list)]


class Model(Section):
    """A `[model]` section. It is sent to the workers as it is, and runs members there."""

    times: Times
    channels: list[str] | None = Field(default=None, min_length=1)
    constants: dict[str, Any] = {}
    depends: list[File] = []
    block: int | None = Field(default=None, ge=1, le=1_000_000)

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

    def fingerprint(self) -> dict[str, Any]:
        """All that decides a member's output, given its parameters."""
        settings = self.model_dump(mode="json", exclude={"block", "depends"}, exclude_defaults=True)
        return {**settings, "depends": {path.name: file_digest(path) for path in self.depends}}

    def check(self, parameters: dict[str, float]) -> None:
        """Raise InputError unless members with parameters like these can run."""
        raise NotImplementedError

    def runner(self, names: Sequence[str]) -> Callable[[Floats], Batch]:
        """Load the model. The result runs the members whose parameters, shape (member, name), it is given."""
        raise NotImplementedError


def run_each(member: Callable[[Floats], Floats], parameters: Floats, shape: tuple[int, int]) -> Batch:
    """Run members one at a time. An exception fails that member alone."""
    series, failures = np.full((len(parameters), *shape), np.nan), {}
    for row, values in enumerate(parameters):
        try:
            series[row] = member(values)
        except (Exception, SystemExit) as error:
            failures[row] = describe(error)
    return Batch(series, failures)


class MemberError(Exception):
    """A member failed, for the reason given."""


def describe(error: BaseException) -> str:
    """An exception as a member's reason for failing, with the line that raised it."""
    if isinstance(error, MemberError | InputError):
        return str(error)
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {str(error)[:500]} ({Path(place.filename).name}, line {place.lineno})"
