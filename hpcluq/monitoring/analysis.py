"""Monitoring as an analysis: its stages, and what it shows."""

from collections.abc import Iterator
from functools import partial

from hpcluq.analysis import Analysis, Inputs, Results
from hpcluq.display.chart import Chart
from hpcluq.display.table import Table, span
from hpcluq.engine.stage import Step
from hpcluq.models.programs.program import Program
from hpcluq.monitoring.figures import MOST_PARAMETERS, information_figure
from hpcluq.monitoring.section import MonitoringSections


def _stages(sections: MonitoringSections, inputs: Inputs) -> Iterator[Step]:
    from hpcluq.emulator.draws import check_initial
    from hpcluq.emulator.source import PredictorSource
    from hpcluq.monitoring.stages import check_fit, measurement_noise, plan_monitoring

    section = sections.monitoring
    assert section and inputs.predicted
    check_initial(inputs, "[monitoring]")
    noise = measurement_noise(section, inputs)
    if not isinstance(inputs.model, Program):  # Only running a program shows its times and channels.
        check_fit(section, noise, inputs.predicted)
    yield from PredictorSource(inputs).steps()
    yield Step("monitoring", partial(plan_monitoring, section, inputs))


def _tables(results: Results) -> Iterator[Table]:
    if not results.finished("monitoring"):
        return
    group = results.store["monitoring"]
    starts = group.read("window_start")
    stops = group.read("window_stop")
    choices = zip(
        group.read("chosen_channel"), group.read("chosen_window"), group.read("chosen_information"), strict=True
    )
    rows = [
        [str(channel), span(starts[window], stops[window]), *(f"{share:.0%}" for share in shares[:MOST_PARAMETERS])]
        for channel, window, shares in choices
    ]
    note = (
        f"The share of each parameter's {group.attributes['distribution']} variance that a row is expected to remove, "
        "together with the rows above it."
    )
    yield Table(
        "Where to measure", ["channel", "window", *group.read("parameter")[:MOST_PARAMETERS].tolist()], rows, note
    )


def _charts(results: Results) -> Iterator[Chart]:
    if not results.finished("monitoring"):
        return
    caption = "The share of each parameter's variance that one channel removes in one window. The chosen are numbered."
    yield Chart("Monitoring", caption, information_figure(results.store["monitoring"]))


MONITORING = Analysis(
    sections=MonitoringSections, stages=_stages, tables=_tables, charts=_charts, exports=("monitoring",)
)
