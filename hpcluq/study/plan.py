"""Which stages a study needs, in what order. Building a plan checks all that can be checked before work starts."""

from dataclasses import dataclass

from hpcluq.analysis import Inputs
from hpcluq.engine.stage import Step
from hpcluq.ensemble.build import build_ensembles
from hpcluq.ensemble.ensemble import Ensemble
from hpcluq.ensemble.field_sources import field_sources, field_steps
from hpcluq.models.programs.program import Program
from hpcluq.study.analyses import ANALYSES
from hpcluq.study.schema import Study


@dataclass(frozen=True)
class Plan:
    study: Study
    inputs: Inputs
    steps: list[Step]

    @property
    def ensembles(self) -> list[Ensemble]:
        return self.inputs.ensembles

    @property
    def stage_names(self) -> list[str]:
        return [step.name for step in self.steps]

    @property
    def threads(self) -> bool:
        """Whether threads will do as workers."""
        model = self.study.model
        return (model is None or model.releases_gil) and all(step.releases_gil for step in self.steps)

    @property
    def imports(self) -> list[str]:
        """The slow modules that the steps' tasks need."""
        return list(dict.fromkeys(module for step in self.steps for module in step.imports))

    @property
    def ranks(self) -> int:
        """How many cores a member takes."""
        return self.study.model.ranks if isinstance(self.study.model, Program) else 1

    @property
    def launch(self) -> str:
        return self.study.model.launch if isinstance(self.study.model, Program) else "worker"


def plan_study(study: Study) -> Plan:
    """The ensembles come first, and then each analysis that the study has a section for."""
    predicted, observed = build_ensembles(study)
    inputs = Inputs(study.model, study.parameters, predicted, observed, field_sources(study))
    steps = [Step(ensemble.name, ensemble.fill) for ensemble in inputs.ensembles]
    steps += field_steps(inputs.fields)
    for analysis in ANALYSES:
        if analysis.is_asked(study):
            steps += analysis.stages(study, inputs)
    # Analyses that share a step, such as learning the emulator, each name it.
    return Plan(study, inputs, list({step.name: step for step in steps}.values()))
