"""The keys of a study file that say how to read a file of series."""

from typing import Annotated, Any
from zoneinfo import ZoneInfo

from pydantic import BeforeValidator, Field

from hpcluq.section import Section


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


Names = Annotated[list[str], BeforeValidator(_as_list)]  # One name, or several.


class ReadingKeys(Section):
    """Each settles something that a file may leave open. A file that leaves nothing open needs none."""

    variable: str | None = None
    columns: Names | None = Field(default=None, min_length=1)
    timezone: ZoneInfo | None = None
    time: Names | None = Field(default=None, min_length=1)
    series: str | None = None
    covariates: Names = []
