"""The LUQ paper's steps before it inverts: filter the series, cluster them, and learn quantities of interest.

[filter], [dynamics] and [qoi] each ask for their step and those before it, with or without an inversion.
"""

from collections.abc import Callable, Iterator
from functools import partial

from hpcluq.analysis import Cost, Inputs, Results
from hpcluq.display.chart import Chart
from hpcluq.engine.job import Job
from hpcluq.engine.stage import Step
from hpcluq.ensemble.ensemble import Ensemble
from hpcluq.ensemble.members import Members
from hpcluq.inversion.ratio import figures, tables
from hpcluq.inversion.ratio.dynamics import classify, learn_dynamics
from hpcluq.inversion.ratio.filter import run_filter
from hpcluq.inversion.ratio.maths.following import USUAL_KNOTS, points_for
from hpcluq.inversion.ratio.qoi import learn_qoi, transform
from hpcluq.inversion.ratio.section import DynamicsSection
from hpcluq.inversion.ratio.tuning import choose_knots, splines_for
from hpcluq.inversion.section import FilterSection, InversionSections
from hpcluq.inversion.selection import Selection, select
from hpcluq.store.store import Store

FILTER_IMPORTS = (
    "hpcluq.inversion.ratio.method",
    "numba.np.arraymath",
    "hpcluq.inversion.ratio.maths.splines.adaptive",
)
CLUSTER_IMPORTS = ("sklearn.cluster", "sklearn.svm")
QOI_BYTES = 300 * 2**20  # scikit-learn, and one cluster's kernel matrix.
OTHER_VALUES = 8  # About as many more numbers are stored for each member: its cluster, QoI, ratio and weight.


def learning_steps(sections: InversionSections, inputs: Inputs) -> Iterator[Step]:
    ensembles = inputs.ensembles
    section = sections.filter or FilterSection()
    if section.knots is None:
        yield Step("filter", partial(_choose_knots, section, ensembles), imports=FILTER_IMPORTS)
    for index, ensemble in enumerate(ensembles):
        yield Step(f"filter/{ensemble.name}", partial(_filter, section, ensembles, index), imports=FILTER_IMPORTS)

    if sections.dynamics or sections.qoi:
        learn = partial(
            learn_dynamics,
            section=sections.dynamics or DynamicsSection(method="none", clusters=1),
            observations=inputs.observed.members if inputs.observed else None,
        )
        yield Step("dynamics", _on(ensembles[0], learn), imports=CLUSTER_IMPORTS if sections.dynamics else ())
        for ensemble in ensembles:
            yield Step(f"dynamics/{ensemble.name}", _on(ensemble, classify))

    if sections.qoi:
        yield Step("qoi", _on(ensembles[0], partial(learn_qoi, section=sections.qoi)))
        for ensemble in ensembles:
            yield Step(f"qoi/{ensemble.name}", _on(ensemble, transform))


def _on(ensemble: Ensemble, run: Callable[[Job, Members], None]) -> Callable[[Job], None]:
    """A step that works on this ensemble's members, once the job has stored them."""
    return lambda job: run(job, Members(job.store[ensemble.name]))


def _selections(store: Store, section: FilterSection, planned: list[Ensemble]) -> list[Selection]:
    return select(section, [ensemble.resolved(store) for ensemble in planned])


def _choose_knots(section: FilterSection, planned: list[Ensemble], job: Job) -> None:
    choose_knots(job, Members(job.store[planned[0].name]), section, _selections(job.store, section, planned)[0])


def _filter(section: FilterSection, planned: list[Ensemble], index: int, job: Job) -> None:
    selection = _selections(job.store, section, planned)[index]
    run_filter(job, Members(job.store[planned[index].name]), splines_for(job.store, section), selection)


def learning_cost(sections: InversionSections, inputs: Inputs) -> Cost:
    section = sections.filter or FilterSection()
    knots = section.knots or USUAL_KNOTS
    channel_values = (section.points or points_for(knots)) + 2 * knots[1]
    values = 0
    for ensemble in inputs.ensembles:
        values += ensemble.members * (ensemble.channel_count * channel_values + OTHER_VALUES)
    return Cost(worker_bytes=QOI_BYTES if sections.qoi else 0, disk_bytes=8 * values)


def learning_charts(results: Results) -> Iterator[Chart]:
    store = results.store
    if results.finished("filter"):
        yield Chart("Filter", "Three series, their splines, and the values that are kept.", figures.splines(results))
    if results.finished("dynamics"):
        yield Chart("Dynamics", "Filtered series by cluster.", figures.clusters(results), tables.classifiers(store))
    if results.finished("qoi"):
        caption = "Kernel PCA spectra; blue components are kept."
        yield Chart("Quantities of interest", caption, figures.spectra(store), tables.kernels(store))
