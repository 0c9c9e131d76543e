"""Any program as a model."""

from pathlib import Path
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeInt, model_validator

from hpcluq.errors import InputError
from hpcluq.models.base import MemberError
from hpcluq.models.programs.program import MemberPath, Output, Program
from hpcluq.models.programs.templates import names_in, read_template
from hpcluq.models.user_code import Function
from hpcluq.readers.output import read_output
from hpcluq.section import File, Section


class OutputFile(Section):
    file: MemberPath
    time: NonNegativeInt | str = 0
    columns: list[NonNegativeInt | str] = Field(default=[1], min_length=1)


class ExternalModel(Program):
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
        return self.channels or ([str(column) for column in self.output.columns] if self.output else ["y"])

    @property
    def releases_gil(self) -> bool:
        return super().releases_gil and self.reader is None

    def script_source(self) -> str:
        return read_template(self.script)

    def check(self, parameters: dict[str, float]) -> None:
        super().check(parameters)
        used = set().union(*map(names_in, self.sources.values()))
        if "member" not in used and (unused := sorted(parameters.keys() - used)):
            raise InputError(f"No template uses the parameter '{unused[0]}', so it could change nothing.")
        if self.reader:
            self.reader.load()

    def read(self, folder: Path) -> Output:
        if self.output:
            if not (path := folder / self.output.file).is_file():
                raise MemberError(f"it wrote no {self.output.file}")
            times, series = read_output(path, self.output.time, self.output.columns)
        else:
            assert self.reader
            times, series = (np.asarray(values, float) for values in self.reader.load()(folder))
        series, channels = series[:, None] if series.ndim == 1 else series, self.output_channels
        if times.ndim != 1 or series.shape != (len(times), len(channels)):
            raise MemberError(
                f"the reader returned shape {series.shape}, for {times.size} times and {len(channels)} channels"
            )
        if not np.isfinite(series).all():
            raise MemberError("its output has NaN or infinite values")
        return Output(times, series, channels)
