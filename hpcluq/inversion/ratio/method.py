"""The density ratio as a method of inversion."""

from collections.abc import Iterator

from hpcluq.analysis import Cost, Inputs, Results
from hpcluq.engine.job import Job
from hpcluq.engine.stage import Step
from hpcluq.errors import InputError
from hpcluq.inversion.estimate import Estimate
from hpcluq.inversion.initial import initial_step
from hpcluq.inversion.method import Method
from hpcluq.inversion.ratio import tables
from hpcluq.inversion.ratio.coverage import check_coverage
from hpcluq.inversion.ratio.densities import compute_ratio
from hpcluq.inversion.ratio.findings import FEWEST_OBSERVATIONS, USE_LIKELIHOOD
from hpcluq.inversion.ratio.learning import learning_cost, learning_steps
from hpcluq.inversion.ratio.section import QoiSection
from hpcluq.inversion.ratio.weights import weigh_members
from hpcluq.inversion.section import InversionSections


def _with_qoi(sections: InversionSections) -> InversionSections:
    """The ratio needs QoI, whether or not the study has a section for them."""
    return sections.model_copy(update={"qoi": sections.qoi or QoiSection()})


def _stages(sections: InversionSections, inputs: Inputs) -> Iterator[Step]:
    assert sections.inversion
    assert inputs.observed
    if inputs.observed.members < FEWEST_OBSERVATIONS:
        raise InputError(
            f"The density ratio needs at least {FEWEST_OBSERVATIONS} observed series to estimate their density, and "
            f"[observed] has {inputs.observed.members}. {USE_LIKELIHOOD}"
        )
    keep = sections.inversion.keep
    yield initial_step(inputs)
    yield from learning_steps(_with_qoi(sections), inputs)
    yield Step("coverage", lambda job: check_coverage(job, Results.of(job.store)))
    yield Step("ratio", lambda job: compute_ratio(job, Results.of(job.store), keep))


def _estimate(job: Job, sections: InversionSections, inputs: Inputs) -> Estimate:
    assert sections.inversion
    return job.submit("inversion", weigh_members, Results.of(job.store), sections.inversion.keep, job.seed).result()


def _cost(sections: InversionSections, inputs: Inputs) -> Cost:
    return learning_cost(_with_qoi(sections), inputs)


RATIO = Method(
    name="ratio",
    stages=_stages,
    estimate=_estimate,
    cost=_cost,
    tables=lambda results: [tables.clusters(results.store)],
)
