"""A site's settings, which many studies share."""

import os
import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, StringConstraints

from hpcluq.section import Section

Line = Annotated[str, StringConstraints(pattern=r"^[^\r\n]*$")]


def _seconds(duration: Any) -> int:
    """SLURM's spellings: minutes, minutes:seconds, hours:minutes:seconds, or days-hours[:minutes[:seconds]]."""
    match = re.fullmatch(r"(?:(\d+)-)?(\d+(?::\d+){0,2})", str(duration).strip())
    if not match:
        raise ValueError(f'write a time as SLURM does, such as "02:00:00" or "1-12", not "{duration}"')
    parts = [int(part) for part in match[2].split(":")]
    units = (3600, 60, 1) if match[1] or len(parts) == 3 else (60, 1)
    return 86400 * int(match[1] or 0) + sum(part * unit for part, unit in zip(parts, units, strict=False))


Duration = Annotated[int, BeforeValidator(_seconds), Field(gt=0)]  # seconds


class Profile(Section):
    account: Line | None = None
    partition: Line | None = None
    qos: Line | None = None
    walltime: Duration = 3600
    cores: int = Field(default=1, ge=1)
    memory: Annotated[str, StringConstraints(pattern=r"^\d+[KMGT]B?$")] | None = None
    modules: list[Line] = []
    setup: list[str] = []
    directives: list[Line] = []
    interface: Line | None = None
    launcher: Line | None = None
    driver_partition: Line | None = None
    driver_walltime: Duration | None = None
    requeues: int = Field(default=10, ge=0, le=1000)
    margin: Duration = 120
    queue_wait: Duration = 86400
    connect_wait: Duration = 180


def default_profile() -> Path | None:
    if named := os.environ.get("HPCLUQ_PROFILE"):
        return Path(named)
    path = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "hpcluq/profile.toml"
    return path if path.exists() else None
