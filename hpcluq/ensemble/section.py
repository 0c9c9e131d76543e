"""The sections of a study file that say which members there are, and the rules between them."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, NonNegativeFloat, NonNegativeInt, model_validator

from hpcluq.errors import suggest
from hpcluq.models.distributions import Distribution
from hpcluq.models.kinds import AnyModel
from hpcluq.numerics.designs import Design
from hpcluq.readers.keys import Names, ReadingKeys
from hpcluq.section import File, FileOrFolder, Section, keyword

MOST_MEMBERS = 20_000_000
MOST_PARAMETERS = 1000


def _design(name: Any) -> Any:
    word = str(keyword(name))
    return "latin_hypercube" if word == "lhs" else word


class EnsembleSection(ReadingKeys):
    """Members to draw and simulate, a table of parameters to simulate, or a file of finished series."""

    members: int | None = Field(default=None, ge=1, le=MOST_MEMBERS)
    design: Annotated[Design, BeforeValidator(_design)] = "random"
    table: File | None = None
    file: FileOrFolder | None = None
    files: dict[str, File] | None = Field(default=None, min_length=1)  # One series, with a file for each channel.
    noise: NonNegativeFloat | list[NonNegativeFloat] = 0.0

    @property
    def is_recorded(self) -> bool:
        """Whether its series are read from files, and not simulated."""
        return bool(self.file or self.files)

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.file and self.files:
            raise ValueError("give file or files, not both")
        drawing = sorted(self.model_fields_set & {"members", "design", "parameters"})
        if drawing and self.is_recorded:
            raise ValueError(f"{drawing[0]} can't be used with a file")
        if drawing and self.table:
            raise ValueError(f"{drawing[0]} can't be used with a table")
        if not (self.members or self.table or self.is_recorded):
            raise ValueError("give members (to draw), table (of parameters) or file (of series)")
        reading = sorted(self.model_fields_set & ReadingKeys.model_fields.keys())
        if reading and not self.is_recorded:
            raise ValueError(f"{reading[0]} needs a file")
        return self


class PredictedSection(EnsembleSection):
    fields: Names = []  # Outputs over a mesh or a grid, which the file holds beside its series.

    @model_validator(mode="after")
    def _fields_are_in_a_file(self) -> Self:
        if self.fields and not self.file:
            raise ValueError("fields needs a file. For a model's fields, put the key in [model]")
        return self


class ObservedSection(EnsembleSection):
    parameters: dict[str, Distribution] = {}


class EnsembleSections(Section):
    """The part of a study that comes before any analysis."""

    seed: NonNegativeInt = 0
    exact: bool = False
    model: AnyModel | None = None
    parameters: dict[str, Distribution] = Field(default={}, max_length=MOST_PARAMETERS)
    predicted: PredictedSection | None = None
    observed: ObservedSection | None = None

    @model_validator(mode="after")
    def _sources_exist(self) -> Self:
        for name, ensemble in ("predicted", self.predicted), ("observed", self.observed):
            if ensemble and not ensemble.is_recorded and not self.model:
                raise ValueError(f"[{name}] needs a [model] to run, or a file of series")
        if self.predicted and self.predicted.members and not self.parameters:
            raise ValueError("[predicted] draws members, so [parameters] must give a distribution for each parameter")
        if self.predicted and self.predicted.covariates:
            raise ValueError("covariates belong in [observed]")
        return self

    @model_validator(mode="after")
    def _names_agree(self) -> Self:
        for name in self.parameters:
            if self.model and name in self.model.constants:
                raise ValueError(f"'{name}' is both a parameter and a constant")
            if self.observed and name in self.observed.covariates:
                raise ValueError(f"'{name}' is both a parameter and a covariate")
        if self.observed and self.parameters:
            for name in self.observed.parameters:
                if name not in self.parameters:
                    raise ValueError(f"[observed] parameters has '{name}'. {suggest(name, self.parameters)}")
        return self
