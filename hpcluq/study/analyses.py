"""The one list of analyses. They run, and are shown, in this order."""

from pkgutil import resolve_name
from typing import Any

from hpcluq.analysis import Analysis, Results
from hpcluq.display.finding import Finding
from hpcluq.ensemble.field_sources import field_findings
from hpcluq.ensemble.findings import failure_findings
from hpcluq.ensemble.members import planned_members
from hpcluq.store.store import Store

ANALYSES: list[Analysis[Any]] = [
    resolve_name("hpcluq.inversion.analysis:INVERSION"),
    resolve_name("hpcluq.forecast.analysis:FORECAST"),
    resolve_name("hpcluq.sensitivity.analysis:SENSITIVITY"),
    resolve_name("hpcluq.monitoring.analysis:MONITORING"),
    resolve_name("hpcluq.design.analysis:DESIGN"),
    resolve_name("hpcluq.transfer.analysis:TRANSFER"),
]


def all_findings(store: Store) -> list[Finding]:
    """Those about failed members, and then each analysis's."""
    findings = []
    for members in planned_members(store):
        findings += failure_findings(members)
        findings += field_findings(store, members)
    for analysis in ANALYSES:
        findings += analysis.findings(Results.of(store))
    return findings
