"""The `[monitoring]` section."""

from typing import Annotated

from pydantic import Field, PositiveFloat

from hpcluq.section import Section, Windows

MOST_WINDOWS = 1000


class MonitoringSection(Section):
    windows: Annotated[int, Field(ge=1, le=MOST_WINDOWS)] | Windows = 5
    choose: int = Field(default=3, ge=1, le=100)
    noise: PositiveFloat | list[PositiveFloat] | None = None


class MonitoringSections(Section):
    monitoring: MonitoringSection | None = None
