"""Sensitivity as an analysis: its section, its stages, and what it shows."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from hpcluq.analysis import Analysis, Inputs, Results
from hpcluq.display.chart import Chart
from hpcluq.display.finding import stored_findings
from hpcluq.display.table import Table
from hpcluq.engine.stage import Step
from hpcluq.errors import InputError
from hpcluq.section import Section
from hpcluq.sensitivity import figures

MOST_ROWS = 30  # of the table; the export has them all
NEGLIGIBLE = 0.005  # A total index that would print as 0.00.


class SensitivitySection(Section):
    """It has no keys."""


class SensitivitySections(Section):
    sensitivity: SensitivitySection | None = None


def _stages(sections: SensitivitySections, inputs: Inputs) -> Iterator[Step]:
    from hpcluq.emulator.field import field_emulator_steps
    from hpcluq.emulator.source import PredictorSource
    from hpcluq.sensitivity.stages import estimate_indices

    if not inputs.initial:
        raise InputError("[sensitivity] needs [parameters], as Sobol indices are of independent, stated distributions.")
    yield from PredictorSource(inputs).steps()
    yield from field_emulator_steps(inputs)
    yield Step("sensitivity", partial(estimate_indices, inputs))


def _tables(results: Results) -> Iterator[Table]:
    if not results.finished("sensitivity"):
        return
    group = results.store["sensitivity"]
    names = group.read("parameter")
    first, total = (
        np.stack([group.read(order + bound) for bound in ("", "_lower", "_upper")], axis=-1)
        for order in ("first", "total")
    )
    rows = [
        [str(channel), str(names[row]), _with_interval(*first[row, column]), _with_interval(*total[row, column])]
        for column, channel in enumerate(group.read("channel"))
        for row in np.argsort(-total[:, column, 0], kind="stable")
        if total[row, column, 0] >= NEGLIGIBLE
    ]
    note = "Shares of each series' variance, with 95% intervals. Parameters with no effect are left out."
    if rows:
        yield Table("Sobol indices", ["channel", "parameter", "alone", "in all"], rows[:MOST_ROWS], note)


def _with_interval(value: float, lower: float, upper: float) -> str:
    return f"{value:.3f} ({lower:.3f} to {upper:.3f})"


def _charts(results: Results) -> Iterator[Chart]:
    if not results.finished("sensitivity"):
        return
    group = results.store["sensitivity"]
    caption = "The share of the variance that each parameter explains alone, and that it has any part in."
    yield Chart("Sensitivity", caption, figures.whole(group))
    if len(group.read("time")) > 1:
        yield Chart("Sensitivity in time", "Total indices, with their 95% intervals.", figures.by_time(group))
    yield from figures.maps(results.store, group)


SENSITIVITY = Analysis(
    sections=SensitivitySections,
    stages=_stages,
    findings=lambda results: stored_findings(results.store["sensitivity"]),
    tables=_tables,
    charts=_charts,
    exports=("sensitivity",),
)
