"""The one list of the kinds of model that `[model]` can name."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from hpcluq.models.adcirc.model import AdcircModel
from hpcluq.models.function import FunctionModel
from hpcluq.models.ode.kuramoto import KuramotoModel
from hpcluq.models.ode.model import Oscillator, Selkov, UserOde
from hpcluq.models.programs.external import ExternalModel
from hpcluq.models.pyclaw import PyclawModel
from hpcluq.section import keyword


def _kind_as_keyword(table: object) -> object:
    if isinstance(table, dict) and "kind" in table:
        return {**table, "kind": keyword(table["kind"])}
    return table


AnyModel = Annotated[
    Oscillator | Selkov | UserOde | FunctionModel | ExternalModel | AdcircModel | PyclawModel | KuramotoModel,
    Field(discriminator="kind"),
    BeforeValidator(_kind_as_keyword),
]
