"""Forecasts as an analysis: the stages, and what they show."""

from collections.abc import Iterator
from functools import partial

from hpcluq.analysis import Analysis, Inputs, Results
from hpcluq.display.chart import Chart
from hpcluq.display.finding import Finding, stored_findings
from hpcluq.display.table import Table
from hpcluq.engine.stage import Step
from hpcluq.forecast import figures
from hpcluq.forecast.section import ForecastSections
from hpcluq.store.group import Group

DISTRIBUTIONS = "initial", "updated"
MOST_ROWS = 24  # channels in a table; the export has them all


def _stages(sections: ForecastSections, inputs: Inputs) -> Iterator[Step]:
    from hpcluq.emulator.draws import check_initial
    from hpcluq.emulator.field import field_emulator_steps
    from hpcluq.emulator.source import PredictorSource
    from hpcluq.forecast.stages import forecast

    assert sections.forecast
    check_initial(inputs, "[forecast]")
    yield from PredictorSource(inputs).steps()
    yield from field_emulator_steps(inputs)
    for distribution in DISTRIBUTIONS:
        run = partial(forecast, sections.forecast, inputs, distribution)
        yield Step(f"forecast/{distribution}", run, optional=distribution == "updated")


def _finished(results: Results) -> dict[str, Group]:
    return {name: results.store[f"forecast/{name}"] for name in DISTRIBUTIONS if results.finished(f"forecast/{name}")}


def _findings(results: Results) -> list[Finding]:
    return [finding for group in _finished(results).values() for finding in stored_findings(group)]


def _tables(results: Results) -> Iterator[Table]:
    for distribution, group in _finished(results).items():
        header = ["channel", *(f"{100 * level:g}%" for level in group.read("quantile"))]
        columns = [[f"{peak:.4g}" for peak in peaks] for peaks in group.read("peak")]
        if "threshold" in group:
            header += [f"chance over {threshold:g}" for threshold in group.read("threshold")]
            columns += [[f"{chance:.3f}" for chance in chances] for chances in group.read("exceedance")]
        note = ""
        if group.read("peak_error").any():
            header.append("emulator's error")
            columns.append([f"{error:.2g}" for error in group.read("peak_error")])
            note = "The emulator's error is a standard deviation, and is part of the spread."
        rows = [list(row) for row in zip(group.read("channel").tolist(), *columns, strict=True)]
        yield Table(f"Peaks under the {distribution} distribution", header, rows[:MOST_ROWS], note)


def _charts(results: Results) -> Iterator[Chart]:
    groups = _finished(results)
    if groups:
        caption = "A band spans the quantiles, and its line is the middle one. A dotted line is a threshold."
        yield Chart("Forecast", caption, figures.series(results, groups))
        yield from figures.maps(results.store, groups)


FORECAST = Analysis(
    sections=ForecastSections,
    stages=_stages,
    findings=_findings,
    tables=_tables,
    charts=_charts,
    exports=("forecast/initial", "forecast/updated"),
)
