"""Inversion as an analysis: its stages, and what it shows.

Every command imports this file, so the methods and the figures are imported only where they are used.
"""

from collections.abc import Iterator

from hpcluq.analysis import Analysis, Cost, Inputs, Results
from hpcluq.display.chart import Chart
from hpcluq.display.finding import Finding, stored_findings
from hpcluq.display.table import Table
from hpcluq.engine.stage import Step
from hpcluq.ensemble.ensemble import Ensemble
from hpcluq.errors import InputError, suggest
from hpcluq.inversion.maths.events import holds
from hpcluq.inversion.method import Method
from hpcluq.inversion.methods import all_methods, method_named
from hpcluq.inversion.section import InversionSection, InversionSections
from hpcluq.inversion.selection import select
from hpcluq.models.programs.program import Program


def _stored_method(results: Results) -> Method:
    return method_named(results.store["inversion"].attributes["settings"]["method"])


def _stages(sections: InversionSections, inputs: Inputs) -> Iterator[Step]:
    from hpcluq.inversion.conclusion import concluding_steps
    from hpcluq.inversion.ratio.learning import learning_steps

    if sections.inversion and not inputs.observed:
        raise InputError("[inversion] needs an [observed] section.")
    if not isinstance(inputs.model, Program):  # Only running a program shows its times and channels.
        select(sections.filter, inputs.ensembles)
    if not sections.inversion:
        yield from learning_steps(sections, inputs)
        return
    assert inputs.predicted
    method = method_named(sections.method_name)
    _check_keys(sections.inversion, method)
    _check_names(sections.inversion, inputs.predicted)

    steps = list(method.stages(sections, inputs))
    own_names = [step.name for step in steps]
    if sections.asks_for_learning:  # A method that has no use for clusters or QoI leaves them to be shown.
        yield from (step for step in learning_steps(sections, inputs) if step.name not in own_names)
    yield from steps
    yield from concluding_steps(method, sections, inputs, own_names)


def _check_keys(section: InversionSection, method: Method) -> None:
    """Refuse a key that the method would ignore."""
    defaults = InversionSection()
    for other in all_methods():
        for key in other.keys:
            if key not in method.keys and getattr(section, key) != getattr(defaults, key):
                reason = "" if section.method else ", which is the default beside [dynamics] or [qoi],"
                raise InputError(
                    f'[inversion] {key} needs method = "{other.name}". '
                    f'The method "{method.name}"{reason} does not use it.'
                )


def _check_names(section: InversionSection, predicted: Ensemble) -> None:
    first_member = dict(zip(predicted.names, predicted.parameters[:1].T, strict=True))
    for event in section.events.values():
        holds(event, first_member)
    if section.shared != "all":
        for name in section.shared:
            if name not in predicted.names:
                raise InputError(f"[inversion] shared: '{name}' is not a parameter. {suggest(name, predicted.names)}")


def _cost(sections: InversionSections, inputs: Inputs) -> Cost:
    from hpcluq.inversion.ratio.learning import learning_cost

    select(sections.filter, inputs.ensembles)  # A trial has now shown a program's times and channels.
    if not sections.inversion:
        return learning_cost(sections, inputs)
    return method_named(sections.method_name).cost(sections, inputs)


def _findings(results: Results) -> Iterator[Finding]:
    if results.finished("summary"):
        from hpcluq.inversion.findings import of_unused_times

        yield from of_unused_times(results)
    yield from stored_findings(results.store["summary"])


def _tables(results: Results) -> Iterator[Table]:
    store = results.store
    if results.finished("summary"):
        from hpcluq.inversion import tables

        yield tables.parameters(store)
        if "event" in store["summary"]:
            yield tables.events(store)
        yield from _stored_method(results).tables(results)
    elif results.observed.exists and "inversion" not in store.attributes["stages"]:
        note = "Observations are inverted if the study has an [inversion] section, which may be empty."
        yield Table("Inversion", [], [], note)


def _charts(results: Results) -> Iterator[Chart]:
    from hpcluq.inversion import figures
    from hpcluq.inversion.ratio.learning import learning_charts
    from hpcluq.inversion.summary import is_withheld

    store = results.store
    if results.finished("summary"):
        if not is_withheld(store):
            yield Chart(
                "Updated densities", "Each parameter before and after, with a 95% band.", figures.densities(store)
            )
            if len(results.predicted.parameter_names) > 1:
                yield Chart(
                    "Joint density", "The updated density of each pair; darker is likelier.", figures.pairs(results)
                )
        yield from _stored_method(results).charts(results)
    yield from learning_charts(results)


def _methods_exports(results: Results) -> list[str]:
    if "inversion" not in results.store.attributes["stages"]:
        return []
    return [name for method in all_methods() for name in method.exports]


INVERSION = Analysis(
    sections=InversionSections,
    stages=_stages,
    cost=_cost,
    findings=_findings,
    tables=_tables,
    charts=_charts,
    exports=("summary", "updated", "inversion"),
    more_exports=_methods_exports,
    by_member={"inversion": ("weight", "ratio", "accepted")},
)
