"""The tables that close a run in the terminal, and open its report."""

from hpcluq.analysis import Results
from hpcluq.display.table import Table
from hpcluq.report.members import members_table
from hpcluq.store.store import Store
from hpcluq.study.analyses import ANALYSES


def headline_tables(store: Store) -> list[Table]:
    """Each analysis's. Until one has learned something from the members, a count of them comes first."""
    results = Results.of(store)
    tables = []
    learned = False
    for analysis in ANALYSES:
        own_tables = list(analysis.tables(results))
        learned |= analysis.needs_members and any(table.rows for table in own_tables)
        tables += own_tables
    if results.predicted.exists and not learned:
        tables.insert(0, members_table(store))
    return tables
