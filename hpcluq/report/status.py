"""How far a study has come, read from its folder without disturbing a run."""

from typing import Any

from hpcluq.display.table import Table
from hpcluq.ensemble.members import Members, holds_members, planned_members
from hpcluq.report.terminal import console, show_table
from hpcluq.store.group import Group
from hpcluq.store.lock import last_run
from hpcluq.store.store import Store

SHOWN_FAILURES = 10


def study_status(store: Store) -> dict[str, Any]:
    run = last_run(store.folder)
    stages = {name: _progress(store[name]) for name in store.attributes.get("stages", [])}
    return {
        "state": run.get("state", "unknown"),
        "complete": bool(stages) and all(stage["complete"] for stage in stages.values()),
        **{key: run.get(key) for key in ("host", "pid", "job", "started", "error", "dashboard", "tunnel")},
        "stages": stages,
        "failures": [
            {"ensemble": members.name, "member": member, "reason": reason}
            for members in planned_members(store)
            for member, reason in sorted(members.failures().items())
        ],
    }


def _progress(group: Group) -> dict[str, Any]:
    """Counts are of members; a stage that is not by members counts as one. The total is None until it starts."""
    attributes, blocks, complete = group.attributes, group.blocks, group.is_complete()
    if not blocks:
        return {"complete": complete, "done": int(complete), "failed": 0, "total": 1 if attributes else None}
    if not holds_members(group):
        done, failed = sum(blocks[index].stop - blocks[index].start for index in group.partials()), 0
    else:
        done = Members(group).count_done()
        failed = len(Members(group).failures())
    return {"complete": complete, "done": done, "failed": failed, "total": attributes["members"]}


def show_status(status: dict[str, Any]) -> None:
    screen = console()
    lines = [f"State: {status['state']}"]
    if status["host"]:
        job = f", job {status['job']}" if status["job"] else ""
        lines[0] += f" (process {status['pid']} on {status['host']}{job}, started {status['started']})"
    lines += [f"{key.capitalize()}: {status[key]}" for key in ("error", "dashboard", "tunnel") if status[key]]
    screen.print("\n".join(lines), soft_wrap=True)
    rows = [
        [name, f"{one['done']:,} of {one['total']:,}" if one["total"] else "waiting", f"{one['failed'] or ''}"]
        for name, one in status["stages"].items()
    ]
    show_table(screen, Table("Stages", ["stage", "done", "failed"], rows))
    for one in status["failures"][:SHOWN_FAILURES]:
        screen.print(f"\n{one['ensemble']} member {one['member']}: {one['reason']}", soft_wrap=True)
    if (more := len(status["failures"]) - SHOWN_FAILURES) > 0:
        screen.print(f"\n{more:,} more failed; --json lists them all.")
