"""The sections of a study file that say which members there are, and the rules between them."""

from typing import Annotated, Any, Self
from zoneinfo import ZoneInfo

from pydantic import BeforeValidator, Field, NonNegativeFloat, NonNegativeInt, model_validator

from hpcluq.errors import suggest
from hpcluq.models.distributions import Distribution
from hpcluq.models.kinds import AnyModel
from hpcluq.numerics.designs import Design
from hpcluq.section import File, FileOrFolder, Section, keyword

MOST_MEMBERS = 20_000_000
MOST_PARAMETERS = 1000


def _design(name: Any) -> Any:
    return {"lhs": "latin_hypercube"}.get(word := str(keyword(name)), word)


class EnsembleSection(Section):
    """Members to draw and simulate, a table of parameters to simulate, or a file of finished series."""

    members: int | None = Field(default=None, ge=1, le=MOST_MEMBERS)
    design: Annotated[Design, BeforeValidator(_design)] = "random"
    table: File | None = None
    file: FileOrFolder | None = None
    variable: str | None = None
    columns: list[str] | None = None
    timezone: ZoneInfo | None = None
    noise: NonNegativeFloat | list[NonNegativeFloat] = 0.0

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.file or self.table:
            if drawn := sorted(self.model_fields_set & {"members", "design", "parameters"}):
                raise ValueError(f"{drawn[0]} can't be used with a {'file' if self.file else 'table'}")
        elif not self.members:
            raise ValueError("give members (to draw), table (of parameters) or file (of series)")
        if not self.file and (reading := sorted(self.model_fields_set & {"variable", "columns", "timezone"})):
            raise ValueError(f"{reading[0]} needs a file")
        return self


class ObservedSection(EnsembleSection):
    parameters: dict[str, Distribution] = {}


class EnsembleSections(Section):
    """The part of a study that comes before any analysis."""

    seed: NonNegativeInt = 0
    exact: bool = False
    model: AnyModel | None = None
    parameters: dict[str, Distribution] = Field(default={}, max_length=MOST_PARAMETERS)
    predicted: EnsembleSection | None = None
    observed: ObservedSection | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for name, ensemble in ("predicted", self.predicted), ("observed", self.observed):
            if ensemble and not ensemble.file and not self.model:
                raise ValueError(f"[{name}] needs a [model] to run, or a file of series")
        if self.predicted and self.predicted.members and not self.parameters:
            raise ValueError("[predicted] draws members, so [parameters] must give a distribution for each parameter")
        if self.model and (both := sorted(self.parameters.keys() & self.model.constants.keys())):
            raise ValueError(f"'{both[0]}' is both a parameter and a constant")
        for name in self.observed.parameters if self.observed and self.parameters else ():
            if name not in self.parameters:
                raise ValueError(f"[observed] parameters has '{name}'. {suggest(name, self.parameters)}")
        return self
