"""The study file: the sections that describe its ensembles, and those of every analysis."""

from typing import TYPE_CHECKING, Self

from pydantic import create_model, model_validator

from hpcluq.ensemble.section import EnsembleSections
from hpcluq.study.analyses import ANALYSES

if TYPE_CHECKING:
    _AllSections = EnsembleSections
else:
    # Pydantic lists the fields of the last base first.
    _AllSections = create_model(
        "AllSections", __base__=(*(analysis.sections for analysis in reversed(ANALYSES)), EnsembleSections)
    )


class Study(_AllSections):
    """A checked study. It is an instance of each analysis's `sections`."""

    @model_validator(mode="after")
    def _has_work(self) -> Self:
        standalone = [
            name for analysis in ANALYSES if not analysis.needs_members for name in analysis.sections.model_fields
        ]
        given = self.model_fields_set - {"seed"}
        stands_alone = given <= set(standalone) and any(getattr(self, name) for name in standalone)
        if not self.predicted and not stands_alone:
            others = " or ".join(f"[{name}]" for name in standalone)
            raise ValueError(f"give a [predicted] section, with members = 200 say, or a {others} section")
        return self
