"""Inversion as an analysis: its stages, and what it shows."""

from collections.abc import Iterator
from functools import partial

from hpcluq.analysis import Analysis, Cost, Inputs, Results
from hpcluq.display.chart import Chart
from hpcluq.display.finding import stored_findings
from hpcluq.display.table import Table
from hpcluq.engine.stage import Step
from hpcluq.errors import InputError, suggest
from hpcluq.inversion import figures, tables
from hpcluq.inversion.conclusion import conclude
from hpcluq.inversion.maths.events import holds
from hpcluq.inversion.method import Method
from hpcluq.inversion.methods import METHODS
from hpcluq.inversion.ratio.learning import learning_charts, learning_cost, learning_steps
from hpcluq.inversion.section import InversionSections
from hpcluq.inversion.selection import select
from hpcluq.models.programs.program import Program


def _method(name: str) -> Method:
    by_name = {method.name: method for method in METHODS}
    if name not in by_name:
        raise InputError(f"inversion.method: unknown method '{name}'. {suggest(name, by_name)}")
    return by_name[name]


def _stored_method(results: Results) -> Method:
    return _method(results.store["inversion"].attributes["settings"]["method"])


def _stages(sections: InversionSections, inputs: Inputs) -> Iterator[Step]:
    if sections.inversion and not inputs.observed:
        raise InputError("[inversion] needs an [observed] section.")
    if not isinstance(inputs.model, Program):  # Only running a program shows its times and channels.
        select(sections.filter, inputs.ensembles)
    if not sections.inversion:
        yield from learning_steps(sections, inputs)
        return
    assert inputs.predicted
    first_member = dict(zip(inputs.predicted.names, inputs.predicted.parameters[:1].T, strict=True))
    for event in sections.inversion.events.values():
        holds(event, first_member)
    method = _method(sections.inversion.method)
    yield from method.stages(sections, inputs)
    for name in "inversion", "summary":
        yield Step(name, partial(conclude, method, sections, inputs))


def _cost(sections: InversionSections, inputs: Inputs) -> Cost:
    if not sections.inversion:
        return learning_cost(sections, inputs)
    return _method(sections.inversion.method).cost(sections, inputs)


def _tables(results: Results) -> Iterator[Table]:
    store = results.store
    if results.finished("summary"):
        yield tables.parameters(store)
        if "event" in store["summary"]:
            yield tables.events(store)
        yield from _stored_method(results).tables(results)
    elif results.observed.exists and "inversion" not in store.attributes["stages"]:
        note = "Observations are inverted if the study has an [inversion] section, which may be empty."
        yield Table("Inversion", [], [], note)


def _charts(results: Results) -> Iterator[Chart]:
    store = results.store
    if results.finished("summary"):
        caption = "Each parameter before and after, with a 95% band. Under the density ratio, the band is too narrow."
        yield Chart("Updated densities", caption, figures.densities(store))
        if len(store["summary"].read("parameter")) > 1:
            yield Chart("Joint density", "The updated density of each pair; darker is likelier.", figures.joint(store))
        yield from _stored_method(results).charts(results)
    yield from learning_charts(results)


INVERSION = Analysis(
    sections=InversionSections,
    stages=_stages,
    cost=_cost,
    findings=lambda results: stored_findings(results.store["summary"]),
    tables=_tables,
    charts=_charts,
    exports=("summary", "inversion", *(name for method in METHODS for name in method.exports)),
    by_member={"inversion": ("weight", "ratio", "accepted")},
)
