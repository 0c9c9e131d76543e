"""A site's settings, which many studies share."""

import os
import re
import tomllib
from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator, Field, StringConstraints, model_validator

from hpcluq.errors import suggest
from hpcluq.section import Section

PROFILES = Path(__file__).parents[1] / "profiles"
MINUTE = 60
HOUR = 60 * MINUTE
DAY = 24 * HOUR


def _seconds(duration: object) -> int:
    """SLURM's spellings: minutes, minutes:seconds, hours:minutes:seconds, or days-hours[:minutes[:seconds]]."""
    match = re.fullmatch(r"(?:(\d+)-)?(\d+(?::\d+){0,2})", str(duration).strip())
    if not match:
        raise ValueError(f'write a time as SLURM does, such as "02:00:00" or "1-12", not "{duration}"')
    days, clock = match.groups()
    parts = [int(part) for part in clock.split(":")]
    starts_with_hours = days is not None or len(parts) == 3
    units = (HOUR, MINUTE, 1) if starts_with_hours else (MINUTE, 1)
    return DAY * int(days or 0) + sum(part * unit for part, unit in zip(parts, units, strict=False))


Line = Annotated[str, StringConstraints(pattern=r"^[^\r\n]*$")]
Duration = Annotated[int, BeforeValidator(_seconds), Field(gt=0)]  # seconds


class Profile(Section):
    """docs/clusters.md explains the keys."""

    site: str | None = None
    account: Line | None = None
    partition: Line | None = None
    qos: Line | None = None
    walltime: Duration = HOUR
    cores: int | None = Field(default=None, ge=1)
    whole_nodes: bool | None = None
    nested_sbatch: bool = True
    max_jobs: int | None = Field(default=None, ge=1)
    memory: Annotated[str, StringConstraints(pattern=r"^\d+[KMGT]B?$")] | None = None
    modules: list[Line] = []
    setup: list[str] = []
    directives: list[Line] = []
    interface: Line | None = None
    launcher: Line | None = None
    driver_partition: Line | None = None
    driver_walltime: Duration | None = None
    requeues: int = Field(default=10, ge=0, le=1000)
    margin: Duration = 2 * MINUTE
    queue_wait: Duration = DAY
    connect_wait: Duration = 3 * MINUTE
    file_wait: Duration = 5 * MINUTE  # NFS may hide a new file for a minute, and a busy server for longer.

    @model_validator(mode="before")
    @classmethod
    def _start_from_site(cls, table: object) -> object:
        if not isinstance(table, dict) or not isinstance(table.get("site"), str):
            return table
        sites = shipped_profiles()
        if table["site"].lower() not in sites:
            raise ValueError(f"unknown site '{table['site']}'. {suggest(table['site'], sites)}")
        return tomllib.loads(sites[table["site"].lower()].read_text("utf-8")) | table


def shipped_profiles() -> dict[str, Path]:
    return {path.stem: path for path in sorted(PROFILES.glob("*.toml"))}


def find_profile(named: Path | None = None) -> Path | None:
    """The file or shipped profile that the option or $HPCLUQ_PROFILE names, or else the user's own, if there is one."""
    if named is None and os.environ.get("HPCLUQ_PROFILE"):
        named = Path(os.environ["HPCLUQ_PROFILE"])
    if named is None:
        settings = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
        own = settings / "hpcluq/profile.toml"
        return own if own.exists() else None
    if named.is_file():
        return named
    return shipped_profiles().get(str(named).lower(), named)
