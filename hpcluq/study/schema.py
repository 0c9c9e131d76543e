"""The study file's sections, and the rules between them."""

from typing import Annotated, Any, Self
from zoneinfo import ZoneInfo

from pydantic import BeforeValidator, Discriminator, Field, NonNegativeFloat, NonNegativeInt, Tag, model_validator

from hpcluq.errors import suggest
from hpcluq.models.adcirc import AdcircModel
from hpcluq.models.costs import KuramotoDesign, UserDesign
from hpcluq.models.distributions import Distribution
from hpcluq.models.external import ExternalModel
from hpcluq.models.function import FunctionModel
from hpcluq.models.kuramoto import KuramotoModel
from hpcluq.models.ode import Oscillator, Selkov, UserOde
from hpcluq.models.pyclaw import PyclawModel
from hpcluq.numerics.designs import Design
from hpcluq.section import File, FileOrFolder, Section, keyword
from hpcluq.stages.dynamics import DynamicsSection
from hpcluq.stages.filter import FilterSection
from hpcluq.stages.inversion import InversionSection
from hpcluq.stages.movie import TransferSection
from hpcluq.stages.qoi import QoiSection

MOST_MEMBERS = 20_000_000
MOST_PARAMETERS = 1000


def _design(name: Any) -> Any:
    return {"lhs": "latin_hypercube"}.get(word := str(keyword(name)), word)


def _kind(table: Any) -> Any:
    return {**table, "kind": keyword(table["kind"])} if isinstance(table, dict) and "kind" in table else table


def _design_kind(table: Any) -> str:
    own = table.keys() & {"cost", "bounds", "experiments"} if isinstance(table, dict) else isinstance(table, UserDesign)
    return "user" if own else "kuramoto"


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


class Study(Section):
    seed: NonNegativeInt = 0
    exact: bool = False
    model: (
        Annotated[
            Oscillator | Selkov | UserOde | FunctionModel | ExternalModel | AdcircModel | PyclawModel | KuramotoModel,
            Field(discriminator="kind"),
            BeforeValidator(_kind),
        ]
        | None
    ) = None
    parameters: dict[str, Distribution] = Field(default={}, max_length=MOST_PARAMETERS)
    predicted: EnsembleSection | None = None
    observed: ObservedSection | None = None
    filter: FilterSection | None = None
    dynamics: DynamicsSection | None = None
    qoi: QoiSection | None = None
    inversion: InversionSection | None = None
    transfer: TransferSection | None = None
    design: (
        Annotated[
            Annotated[KuramotoDesign, Tag("kuramoto")] | Annotated[UserDesign, Tag("user")], Discriminator(_design_kind)
        ]
        | None
    ) = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for name, ensemble in ("predicted", self.predicted), ("observed", self.observed):
            if ensemble and not ensemble.file and not self.model:
                raise ValueError(f"[{name}] needs a [model] to run, or a file of series")
        if not self.predicted and (
            self.model_fields_set - {"seed", "design", "transfer"} or not (self.design or self.transfer)
        ):
            raise ValueError("give a [predicted] section, for an ensemble, or a [design] or [transfer] section")
        if self.predicted and self.predicted.members and not self.parameters:
            raise ValueError("[predicted] draws members, so [parameters] must give a distribution for each parameter")
        if self.inversion and not self.observed:
            raise ValueError("[inversion] needs an [observed] section")
        if self.model and (both := sorted(self.parameters.keys() & self.model.constants.keys())):
            raise ValueError(f"'{both[0]}' is both a parameter and a constant")
        for name in self.observed.parameters if self.observed and self.parameters else ():
            if name not in self.parameters:
                raise ValueError(f"[observed] parameters has '{name}'. {suggest(name, self.parameters)}")
        return self
