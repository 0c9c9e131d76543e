"""Experimental design as an analysis: its section, its stages, and what it shows."""

import time
from collections.abc import Iterator
from functools import partial
from typing import Annotated

from pydantic import Discriminator, Tag

from hpcluq.analysis import Analysis, Cost, Inputs, Results
from hpcluq.design import figures, tables
from hpcluq.design.campaigns import simulate_campaigns
from hpcluq.design.costs import sample_costs
from hpcluq.design.kuramoto import KuramotoDesign
from hpcluq.design.ranking import rank_experiments
from hpcluq.design.user_system import UserDesign
from hpcluq.display.chart import Chart
from hpcluq.display.table import Table
from hpcluq.engine.stage import Step
from hpcluq.section import Section

TRIAL_SAMPLES = 128  # Enough for a compiled cost to reach its full speed.
SAMPLE_BYTES = 16  # Each sample's cost is stored twice.


def _kind(table: object) -> str:
    """`[design]` has no key for its kind, which the keys that it does have give away."""
    if isinstance(table, UserDesign):
        return "user"
    if isinstance(table, dict) and table.keys() & {"cost", "bounds", "experiments"}:
        return "user"
    return "kuramoto"


AnyDesign = Annotated[
    Annotated[KuramotoDesign, Tag("kuramoto")] | Annotated[UserDesign, Tag("user")], Discriminator(_kind)
]


class DesignSections(Section):
    design: AnyDesign | None = None


def _stages(sections: DesignSections, inputs: Inputs) -> Iterator[Step]:
    section = sections.design
    assert section
    system = section.system()
    yield Step("costs", partial(sample_costs, section=section, system=system), section.releases_gil)
    yield Step("design", partial(rank_experiments, section=section, system=system), section.releases_gil)
    if section.campaign:
        simulate = partial(simulate_campaigns, section=section.campaign, system=system)
        yield Step("campaign", simulate, section.releases_gil)


def _cost(sections: DesignSections, inputs: Inputs) -> Cost:
    section = sections.design
    assert section
    system = section.system()
    samples = system.samples(seed=0, rows=slice(0, TRIAL_SAMPLES))
    system.cost(samples[:1])  # It may compile.
    began = time.monotonic()
    system.cost(samples)
    seconds = (time.monotonic() - began) / TRIAL_SAMPLES
    return Cost(runs=section.samples, run_seconds=seconds, disk_bytes=SAMPLE_BYTES * section.samples)


def _tables(results: Results) -> Iterator[Table]:
    if results.finished("design"):
        yield tables.uncertainty(results.store)
        yield tables.experiments(results.store)
    if results.finished("campaign"):
        yield tables.campaigns(results.store)


def _charts(results: Results) -> Iterator[Chart]:
    if results.finished("design"):
        caption = "The best experiments. MOCU is the gap between the two lines."
        yield Chart("Ranking", caption, figures.ranking(results.store))
    if results.finished("campaign"):
        caption = "Each way to order the experiments, with its standard error."
        yield Chart("Campaigns", caption, figures.campaigns(results.store))


DESIGN = Analysis(
    sections=DesignSections,
    stages=_stages,
    needs_members=False,
    cost=_cost,
    tables=_tables,
    charts=_charts,
    exports=("design", "campaign"),
)
