"""The likelihood method as a study gets it: with an emulator, and rounds, wherever the model can't be called freely."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from hpcluq.analysis import Cost, Inputs, Results
from hpcluq.display.chart import Chart
from hpcluq.display.table import Table
from hpcluq.engine.job import Job
from hpcluq.engine.stage import Step
from hpcluq.ensemble.recorded import Recorded
from hpcluq.errors import InputError
from hpcluq.inversion.estimate import Estimate
from hpcluq.inversion.likelihood.method import LIKELIHOOD, fitting_steps, model_source
from hpcluq.inversion.rounds import figures, tables
from hpcluq.inversion.rounds.section import RoundsKeys
from hpcluq.inversion.rounds.stages import checked, few_runs_steps, has_rounds
from hpcluq.inversion.section import InversionSections


def _stages(sections: InversionSections, inputs: Inputs) -> Iterator[Step]:
    """A budget marks even a quick model as costly."""
    if has_rounds(sections) and isinstance(inputs.observed, Recorded) and inputs.observed.covariates:
        raise InputError(
            "[observed] covariates need the model itself for each series, so leave out [inversion] budget."
        )
    if not has_rounds(sections) and model_source(sections, inputs):
        return LIKELIHOOD.stages(sections, inputs)
    return few_runs_steps(sections, inputs, partial(fitting_steps, sections, inputs))


def _estimate(job: Job, sections: InversionSections, inputs: Inputs) -> Estimate:
    return checked(job.store, LIKELIHOOD.estimate(job, sections, inputs))


def _cost(sections: InversionSections, inputs: Inputs) -> Cost:
    keys = sections.inversion
    assert keys
    assert inputs.predicted
    cost = LIKELIHOOD.cost(sections, inputs)
    if not keys.budget:
        return cost
    batch = min(keys.batch_for(len(inputs.predicted.names)), keys.budget)
    place = "" if inputs.model else ", to be run elsewhere"
    note = f"Rounds: at most {-(-keys.budget // batch):,} of {batch:,} runs, and {keys.budget:,} runs in all{place}."
    return replace(cost, added_members=keys.budget if inputs.model else 0, notes=(note,))


def _tables(results: Results) -> Iterator[Table]:
    yield from LIKELIHOOD.tables(results)
    yield from tables.tables(results)


def _charts(results: Results) -> Iterator[Chart]:
    yield from LIKELIHOOD.charts(results)
    yield from figures.charts(results)


LIKELIHOOD_WITH_FEW_RUNS = replace(
    LIKELIHOOD,
    stages=_stages,
    estimate=_estimate,
    keys=(*LIKELIHOOD.keys, *RoundsKeys.model_fields),
    cost=_cost,
    tables=_tables,
    charts=_charts,
)
