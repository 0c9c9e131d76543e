"""Inversion as an analysis: its sections, its stages, and what it shows."""

from collections.abc import Iterator
from functools import partial

from hpcluq.analysis import Analysis, Cost, Inputs, Results
from hpcluq.display.chart import Chart
from hpcluq.display.finding import stored_findings
from hpcluq.display.table import Table
from hpcluq.engine.job import Job
from hpcluq.engine.stage import Step
from hpcluq.ensemble.ensemble import Ensemble
from hpcluq.errors import InputError
from hpcluq.inversion import figures, tables
from hpcluq.inversion.coverage import check_coverage
from hpcluq.inversion.filter import FilterSection, run_filter
from hpcluq.inversion.likelihood.stages import learn_frame, project
from hpcluq.inversion.maths.events import holds
from hpcluq.inversion.ratio.densities import compute_ratio
from hpcluq.inversion.ratio.dynamics import DynamicsSection, classify, learn_dynamics
from hpcluq.inversion.ratio.qoi import QoiSection, learn_qoi, transform
from hpcluq.inversion.selection import select
from hpcluq.inversion.summary import summarise
from hpcluq.inversion.weights import InversionSection, invert
from hpcluq.models.programs.program import Program
from hpcluq.section import Section

FILTER_IMPORTS = ("hpcluq.inversion.analysis", "numba.np.arraymath", "hpcluq.inversion.maths.splines")
CLUSTER_IMPORTS = ("sklearn.cluster", "sklearn.svm")
QOI_BYTES = 300 * 2**20  # scikit-learn, and one cluster's kernel matrix.


class InversionSections(Section):
    filter: FilterSection | None = None
    dynamics: DynamicsSection | None = None
    qoi: QoiSection | None = None
    inversion: InversionSection | None = None

    @property
    def by_ratio(self) -> bool:
        return self.inversion is not None and self.inversion.method == "ratio"


def _stages(sections: InversionSections, inputs: Inputs) -> Iterator[Step]:
    """A section asks for its stage and all those before it."""
    ensembles = inputs.ensembles
    if sections.inversion and not inputs.observed:
        raise InputError("[inversion] needs an [observed] section.")
    section = sections.filter or FilterSection()
    if not isinstance(inputs.model, Program):  # Only running a program shows its times and channels.
        select(section, ensembles)
    for index, ensemble in enumerate(ensembles):
        yield Step(f"filter/{ensemble.name}", partial(_filter, section, ensembles, index), imports=FILTER_IMPORTS)
    # The likelihood needs neither clusters nor QoI, so with it they are learned only if the study asks.
    if sections.dynamics or sections.qoi or sections.by_ratio:
        observations = inputs.observed.members if inputs.observed else None
        dynamics = sections.dynamics or DynamicsSection(method="none", clusters=1)
        imports = CLUSTER_IMPORTS if sections.dynamics else ()
        yield Step("dynamics", partial(learn_dynamics, section=dynamics, observations=observations), imports=imports)
        for ensemble in ensembles:
            yield Step(f"dynamics/{ensemble.name}", partial(classify, ensemble=ensemble.name))
    if sections.qoi or sections.by_ratio:
        yield Step("qoi", partial(learn_qoi, section=sections.qoi or QoiSection()))
        for ensemble in ensembles:
            yield Step(f"qoi/{ensemble.name}", partial(transform, ensemble=ensemble.name))
    if (inversion := sections.inversion) and inputs.observed:
        for event in inversion.events.values():
            holds(event, dict(zip(ensembles[0].names, ensembles[0].parameters[:1].T, strict=True)))
        yield Step("coverage", check_coverage)
        if sections.by_ratio:
            yield Step("ratio", partial(compute_ratio, keep=inversion.keep))
        else:
            yield Step("likelihood", partial(learn_frame, noise=inputs.observed.noise))
            for ensemble in ensembles:
                yield Step(f"likelihood/{ensemble.name}", partial(project, ensemble=ensemble.name))
        yield Step("inversion", partial(invert, section=inversion))
        yield Step("summary", partial(summarise, initial=inputs.initial, events=inversion.events))


def _filter(section: FilterSection, planned: list[Ensemble], index: int, job: Job) -> None:
    ensembles = [ensemble.resolved(job.store) for ensemble in planned]
    run_filter(job, ensembles[index], section, select(section, ensembles)[index])


def _cost(sections: InversionSections, inputs: Inputs) -> Cost:
    section = sections.filter or FilterSection()
    channel_values = section.points + 2 * section.knots[1]
    values = sum(ensemble.members * (ensemble.channel_count * channel_values + 8) for ensemble in inputs.ensembles)
    return Cost(worker_bytes=QOI_BYTES if sections.qoi or sections.by_ratio else 0, disk_bytes=8 * values)


def _tables(results: Results) -> Iterator[Table]:
    store = results.store
    if results.finished("summary"):
        yield tables.parameters(store)
        if "event" in store["summary"]:
            yield tables.events(store)
        yield tables.clusters(store) if "mean_ratio" in store["inversion"] else tables.noise(store)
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
    if results.finished("filter"):
        yield Chart("Filter", "Three series, their splines, and the values that are kept.", figures.splines(store))
    if results.finished("dynamics"):
        yield Chart("Dynamics", "Filtered series by cluster.", figures.clusters(store), tables.classifiers(store))
    if results.finished("qoi"):
        caption = "Kernel PCA spectra; blue components are kept."
        yield Chart("Quantities of interest", caption, figures.spectra(store), tables.kernels(store))


INVERSION = Analysis(
    sections=InversionSections,
    stages=_stages,
    cost=_cost,
    findings=lambda results: stored_findings(results.store["summary"]),
    tables=_tables,
    charts=_charts,
    exports=("summary", "inversion"),
    by_member={"inversion": ("weight", "ratio", "accepted")},
)
