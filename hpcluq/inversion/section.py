"""The sections of a study file that ask for an inversion."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from hpcluq.inversion.ratio.maths.filtering import check_settings
from hpcluq.inversion.ratio.section import DynamicsSection, QoiSection
from hpcluq.section import Keyword, Section, Time

MOST_POINTS = 10_000  # Every member stores this many filtered values for each channel.


class FilterSection(Section):
    """`window` and `channels` say what any method compares. The other keys shape the density ratio's splines."""

    window: tuple[Time, Time] | None = None
    channels: list[str] | None = Field(default=None, min_length=1)
    points: int = Field(default=20, ge=2, le=MOST_POINTS)
    tolerance: float = 0.01
    knots: tuple[int, int] = (3, 12)

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if self.window and not self.window[0] < self.window[1]:
            raise ValueError("window must be [start, stop], with start before stop")
        check_settings(self.points, self.tolerance, self.knots)
        return self


class InversionSection(Section):
    method: Annotated[str, Keyword] = "ratio"
    unpredictable: Annotated[Literal["exclude", "keep"], Keyword] = "exclude"
    events: dict[str, str] = {}

    @property
    def keep(self) -> bool:
        """Whether observations that no member predicts are inverted regardless."""
        return self.unpredictable == "keep"


class InversionSections(Section):
    filter: FilterSection | None = None
    dynamics: DynamicsSection | None = None
    qoi: QoiSection | None = None
    inversion: InversionSection | None = None
