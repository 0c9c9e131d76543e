"""Transport from a movie as an analysis: its section, its stages, and what it shows."""

from collections.abc import Iterator
from functools import partial

from hpcluq.analysis import Analysis, Inputs, Results
from hpcluq.display.chart import Chart
from hpcluq.display.finding import stored_findings
from hpcluq.display.table import Table
from hpcluq.engine.stage import Step
from hpcluq.section import Section
from hpcluq.transfer import figures, tables
from hpcluq.transfer.section import TransferSection

IMPORTS = ("hpcluq.transfer.preload",)


class TransferSections(Section):
    transfer: TransferSection | None = None


def _stages(sections: TransferSections, inputs: Inputs) -> Iterator[Step]:
    # These import Numba and SciPy, which a study that is only validated, or has no movie, should not wait for.
    from hpcluq.transfer.load import load_movie
    from hpcluq.transfer.matrices import fit_members
    from hpcluq.transfer.movie import store_movie
    from hpcluq.transfer.passes import PASSES, kalman_pass, pass_name
    from hpcluq.transfer.prior import check_prior, choose_prior
    from hpcluq.transfer.summary import summarise_transfer
    from hpcluq.transfer.transport import analyse_members

    section = sections.transfer
    assert section
    movie = load_movie(section)
    check_prior(section, movie)
    yield Step("movie", partial(store_movie, movie=movie))
    # A fit makes many short calls, between which threads would wait for one another.
    yield Step("prior", partial(choose_prior, section=section, movie=movie), releases_gil=False, imports=IMPORTS)
    if section.is_kalman:
        for step in range(PASSES + 1):
            yield Step(pass_name(step), partial(kalman_pass, section=section, movie=movie, step=step))
    yield Step("matrices", partial(fit_members, section=section, movie=movie))
    yield Step("transport", partial(analyse_members, section=section, movie=movie))
    yield Step("transfer", partial(summarise_transfer, section=section))


def _tables(results: Results) -> Iterator[Table]:
    if results.finished("transfer"):
        yield tables.coherent_sets(results.store)
        yield tables.forecasts(results.store)


def _charts(results: Results) -> Iterator[Chart]:
    store = results.store
    if results.finished("transfer"):
        caption = "Sets that seldom mix. Eigenvalues near 1 count them."
        if not tables.has_clear_sets(store):
            caption = "The sets are not clear, so none are drawn."
        yield Chart("Coherent sets", caption, figures.sets(store))
    if results.finished("movie"):
        yield Chart("Movie", "Some frames, with the first row of cells at the bottom.", figures.frames(store))
    if results.finished("prior"):
        caption = "The error one frame ahead, on frames left out of each fit."
        yield Chart("Forecasts", caption, figures.held_out(store))


TRANSFER = Analysis(
    sections=TransferSections,
    stages=_stages,
    needs_members=False,
    findings=lambda results: stored_findings(results.store["transfer"]),
    tables=_tables,
    charts=_charts,
    exports=("transfer",),
)
