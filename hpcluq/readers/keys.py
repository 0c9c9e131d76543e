"""The keys of a study file that say how to read a file of series."""

from datetime import datetime
from typing import Annotated, Any
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, Field

from hpcluq.readers.condition import parse_condition
from hpcluq.readers.units import Unit, unit_in
from hpcluq.section import Section


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple | dict | None) else [value]


def _checked_condition(text: str) -> str:
    parse_condition(text)
    return text


def _in_full(unit: object) -> object:
    return unit_in(str(unit)) or unit


Names = Annotated[list[str], BeforeValidator(_as_list)]  # One name, or several.


class ReadingKeys(Section):
    """Each settles something that a file may leave open. A file that leaves nothing open needs none."""

    variable: str | None = None
    columns: Annotated[list[str] | dict[str, str] | None, BeforeValidator(_as_list)] = Field(default=None, min_length=1)
    timezone: ZoneInfo | None = None
    time: Names | None = Field(default=None, min_length=1)
    time_format: str | None = Field(default=None, min_length=1)
    time_origin: float | datetime | None = None
    time_unit: Annotated[Unit, BeforeValidator(_in_full)] | None = None
    series: Names | None = Field(default=None, min_length=1)
    missing: Annotated[list[float | str] | None, BeforeValidator(_as_list)] = None
    where: Annotated[str, AfterValidator(_checked_condition)] | None = None
    covariates: Names = []

    @property
    def column_names(self) -> list[str]:
        """The file's names for the chosen columns. `columns` may give each the name of its channel."""
        return list(self.columns.values() if isinstance(self.columns, dict) else self.columns or [])
