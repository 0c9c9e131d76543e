"""Monitoring as an analysis: its stages, and what it shows."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from hpcluq.analysis import Analysis, Inputs, Results
from hpcluq.display.chart import OBSERVED, Chart, panels
from hpcluq.display.table import Table, span
from hpcluq.engine.stage import Step
from hpcluq.models.programs.program import Program
from hpcluq.monitoring.section import MonitoringSections

MOST_PARAMETERS = 9  # that are shown; the export has them all
MOST_LABELS = 25  # channels that an axis has room to name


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
    group = results.store["monitoring"]
    information = group.read("information")
    channels = group.read("channel").tolist()
    names = group.read("parameter")[:MOST_PARAMETERS]
    figure, plots = panels(len(names), height=1.6 + 0.2 * min(len(channels), MOST_LABELS))
    labelled = np.arange(len(channels))[:: 1 + (len(channels) - 1) // MOST_LABELS]
    for column, (axes, name) in enumerate(zip(plots, names, strict=True)):
        image = axes.imshow(information[..., column], "Blues", aspect="auto", vmin=0, vmax=1)
        for rank, (channel, window) in enumerate(
            zip(group.read("chosen_channel"), group.read("chosen_window"), strict=True), 1
        ):
            axes.text(
                window, channels.index(channel), str(rank), color=OBSERVED, ha="center", va="center", weight="bold"
            )
        axes.set_yticks(labelled, [channels[row] for row in labelled])
        axes.set(title=name, xlabel="window")
        axes.locator_params("x", integer=True)
    figure.colorbar(image, ax=plots, shrink=0.8)
    caption = "The share of each parameter's variance that one channel removes in one window. The chosen are numbered."
    yield Chart("Monitoring", caption, figure)


MONITORING = Analysis(
    sections=MonitoringSections, stages=_stages, tables=_tables, charts=_charts, exports=("monitoring",)
)
