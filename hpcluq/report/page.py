"""The report: one HTML file that needs no other."""

import base64
import io
import json
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import matplotlib
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from hpcluq.analysis import Results
from hpcluq.display.chart import Chart
from hpcluq.errors import RunError
from hpcluq.report.headlines import headline_tables
from hpcluq.report.members import member_charts
from hpcluq.store.files import write_text
from hpcluq.store.lock import last_run
from hpcluq.store.store import REPORT, Store
from hpcluq.study.analyses import ANALYSES, all_findings

STYLE = {
    "text.parse_math": False,  # Users' names stay text.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "font.size": 9,
    "legend.framealpha": 0.85,
    "legend.edgecolor": "none",
}
PAGE_DPI = 96  # A CSS pixel's size.
IMAGE_DPI = 144  # Finer, so that figures stay sharp on dense screens.


@dataclass(frozen=True)
class Image:
    data: str  # PNG, in base 64
    width: int  # in CSS pixels


def write_page(store: Store) -> Path:
    """Write report.html beside the store, with all that the study has finished so far."""
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        charts = [(chart, _image(chart.figure)) for chart in _charts(Results.of(store))]
    templates = Environment(loader=PackageLoader("hpcluq.report", ""), autoescape=True, undefined=StrictUndefined)
    page = templates.get_template("page.html.j2").render(
        name=store.folder.name,
        findings=all_findings(store),
        unfinished=[name for name in store.expected_stages() if not store[name].is_complete()],
        error=last_run(store.folder).get("error"),
        tables=headline_tables(store),
        charts=charts,
        study=json.dumps(store.attributes.get("study"), indent=2, ensure_ascii=False),
        packages=store.attributes.get("packages", {}),
    )
    path = store.folder / REPORT
    try:
        write_text(path, page)
    except OSError as error:
        raise RunError(f"Can't write the report in {store.folder}: {error}") from None
    return path


def _charts(results: Results) -> Iterator[Chart]:
    for analysis in ANALYSES:
        yield from analysis.charts(results)
    yield from member_charts(results)


def _image(figure: Figure) -> Image:
    engine = figure.get_layout_engine()
    if engine:  # Left to itself, savefig draws the whole figure once more just to lay it out.
        engine.execute(figure)
        figure.set_layout_engine(None)
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=IMAGE_DPI, metadata={"Software": None})
    return Image(base64.b64encode(buffer.getvalue()).decode(), int(PAGE_DPI * figure.get_figwidth()))
