"""The `[forecast]` section."""

from typing import Annotated

from pydantic import Field, field_validator

from hpcluq.section import Section

MOST_LEVELS = 100  # Each is a map of its own.


class ForecastSection(Section):
    quantiles: list[Annotated[float, Field(gt=0, lt=1)]] = Field(
        [0.05, 0.5, 0.95], min_length=1, max_length=MOST_LEVELS
    )
    thresholds: list[float] = Field([], max_length=MOST_LEVELS)

    @field_validator("quantiles", "thresholds")
    @classmethod
    def _distinct(cls, levels: list[float]) -> list[float]:
        return list(dict.fromkeys(levels))


class ForecastSections(Section):
    forecast: ForecastSection | None = None
