"""The report: one HTML file that needs no other."""

import base64
import io
import json
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import matplotlib
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from hpcluq.errors import RunError
from hpcluq.report import design, figures, tables, transfer
from hpcluq.stages.ensemble import failures
from hpcluq.stages.findings import all_findings
from hpcluq.store.files import write_text
from hpcluq.store.lock import last_run
from hpcluq.store.store import Store

STYLE = {
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "font.size": 9,
    "legend.framealpha": 0.85,
    "legend.edgecolor": "none",
}


@dataclass(frozen=True)
class Part:
    """A figure, shown once the stage that it needs is complete."""

    title: str
    needs: str
    draw: Callable[[Store], Figure]
    caption: str
    table: Callable[[Store], tables.Table] | None = None


PARTS = [
    Part("Coherent sets", "transfer", transfer.sets, "Sets that seldom mix. Eigenvalues near 1 count them."),
    Part("Movie", "movie", transfer.frames, "Some frames, with the first row of cells at the bottom."),
    Part("Forecasts", "prior", transfer.held_out, "The error one frame ahead, on frames left out of each fit."),
    Part("Ranking", "design", design.ranking, "The best experiments. MOCU is the gap between the two lines."),
    Part("Campaigns", "campaign", design.campaigns, "Each way to order the experiments, with its standard error."),
    Part("Failed members", "predicted", figures.failed, "Failed members in red, and finished ones in grey."),
    Part(
        "Updated densities",
        "summary",
        figures.densities,
        "Each parameter before and after, with a 95% band. Under the density ratio, the band is too narrow.",
    ),
    Part("Joint density", "summary", figures.joint, "The updated density of each pair; darker is likelier."),
    Part("Series", "predicted", figures.ensemble, "A sample of the members.", tables.ensembles),
    Part("Filter", "filter/predicted", figures.splines, "Three series, their splines, and the values that are kept."),
    Part("Dynamics", "dynamics/predicted", figures.clusters, "Filtered series by cluster.", tables.classifiers),
    Part(
        "Quantities of interest",
        "qoi",
        figures.spectra,
        "Kernel PCA spectra; blue components are kept.",
        tables.kernels,
    ),
]


def write_page(store: Store) -> Path:
    planned = store.attributes.get("stages", [])
    unfinished = [name for name in planned if not store[name].is_complete()]
    shown = [part for part in PARTS if _applies(part, store, planned, unfinished)]
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        parts = [(part, _png(part.draw(store)), part.table and part.table(store)) for part in shown]
    templates = Environment(loader=PackageLoader("hpcluq.report", ""), autoescape=True, undefined=StrictUndefined)
    page = templates.get_template("page.html.j2").render(
        name=store.folder.name,
        findings=all_findings(store),
        unfinished=unfinished,
        error=last_run(store.folder).get("error"),
        tables=tables.headline_tables(store),
        parts=parts,
        study=json.dumps(store.attributes.get("study"), indent=2, ensure_ascii=False),
        packages=store.attributes.get("packages", {}),
    )
    try:
        write_text(path := store.folder / "report.html", page)
    except OSError as error:
        raise RunError(f"Can't write the report in {store.folder}: {error}") from None
    return path


def _applies(part: Part, store: Store, planned: list[str], unfinished: list[str]) -> bool:
    if part.draw is figures.failed:
        return bool(failures(store["predicted"]))
    if part.draw is figures.ensemble:
        return any(partial["done"] for partial in store["predicted"].partials(complete=False).values())
    stage = part.needs.partition("/")[0]
    if part.needs not in planned or any(name.partition("/")[0] == stage for name in unfinished):
        return False
    return part.draw is not figures.joint or len(store["summary"].read("parameter")) > 1


def _png(figure: Figure) -> dict[str, object]:
    figure.savefig(buffer := io.BytesIO(), format="png", dpi=144, metadata={"Software": None})
    return {"data": base64.b64encode(buffer.getvalue()).decode(), "width": int(96 * figure.get_figwidth())}
