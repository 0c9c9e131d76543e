"""Any program as a model."""

from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeInt, model_validator

from hpcluq.models.base import MemberError
from hpcluq.models.programs.output import Output
from hpcluq.models.programs.program import MemberPath, Program
from hpcluq.models.programs.templates import read_template
from hpcluq.models.user_code import Function
from hpcluq.numerics.arrays import Floats
from hpcluq.readers.output import read_output
from hpcluq.section import File, Section


class OutputFile(Section):
    """Where a program leaves its series. Columns are given by name, or by place from 0."""

    file: MemberPath
    time: NonNegativeInt | str = 0
    columns: list[NonNegativeInt | str] = Field(default=[1], min_length=1)


class ExternalModel(Program):
    """A script of the user's, whose output is a file of columns, or is read by a function of theirs."""

    kind: Literal["external"]
    script: File
    output: OutputFile | None = None
    reader: Function | None = None

    READING: ClassVar = Program.READING | {"output", "reader"}

    @model_validator(mode="after")
    def _one_way_to_read(self) -> Self:
        if bool(self.output) == bool(self.reader):
            raise ValueError("give either output (a file and its columns) or reader (a function)")
        if self.output and len(set(self.output_channels)) != len(self.output.columns):
            raise ValueError("the output's columns must differ, and `channels` must have one name for each")
        return self

    @property
    def output_channels(self) -> list[str]:
        if self.output and not self.channels:
            return [str(column) for column in self.output.columns]
        return super().output_channels

    @property
    def used_constants(self) -> dict[str, Any]:
        return {name: value for name, value in self.constants.items() if name in self.template_names}

    @property
    def releases_gil(self) -> bool:
        return super().releases_gil and self.reader is None

    def script_source(self) -> str:
        return read_template(self.script)

    def check(self, parameters: dict[str, float]) -> None:
        super().check(parameters)
        if self.reader:
            self.reader.load()

    def read(self, folder: Path) -> Output:
        times, series = self._times_and_series(folder)
        channels = self.output_channels
        if series.ndim == 1:
            series = series[:, None]
        if times.ndim != 1 or series.shape != (len(times), len(channels)):
            raise MemberError(
                f"the reader returned shape {series.shape}, for {times.size} times and {len(channels)} channels"
            )
        gaps = np.ma.getmaskarray(series)
        values = np.ma.filled(series, np.nan)
        if not (np.isfinite(values) | gaps).all() or (gaps.size and gaps.all()):
            raise MemberError("its output has NaN or infinite values")
        return Output(times, values, channels)

    def _times_and_series(self, folder: Path) -> tuple[Floats, Floats]:
        """A reader's series may be a masked array, whose masked values are gaps."""
        if self.reader:
            times, series = self.reader.load()(folder)
            return np.asarray(times, float), np.ma.asarray(series, float)
        assert self.output
        path = folder / self.output.file
        if not path.is_file():
            raise MemberError(f"it wrote no {self.output.file}")
        return read_output(path, self.output.time, self.output.columns)
