"""The sections of a study file that ask for an inversion."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from hpcluq.inversion.ratio.maths.filtering import check_settings
from hpcluq.inversion.ratio.maths.following import USUAL_KNOTS, USUAL_POINTS
from hpcluq.inversion.ratio.section import DynamicsSection, QoiSection
from hpcluq.inversion.rounds.section import RoundsKeys
from hpcluq.section import Keyword, Section, Time, Windows, keyword

MOST_POINTS = 10_000  # Every member stores this many filtered values for each channel.
MOST_WINDOWS = 1000  # Each costs a whole inference.

Errors = Literal["normal", "lognormal", "proportional", "counts"]


class FilterSection(Section):
    """`window` and `channels` say what any method compares. The other keys shape the density ratio's splines."""

    window: tuple[Time, Time] | None = None
    channels: list[str] | None = Field(default=None, min_length=1)
    points: int | None = Field(default=None, ge=2, le=MOST_POINTS)
    tolerance: float = 0.01
    knots: tuple[int, int] | None = None  # By default, as many as the members' series need.

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if self.window and not self.window[0] < self.window[1]:
            raise ValueError("window must be [start, stop], with start before stop")
        check_settings(self.points or USUAL_POINTS, self.tolerance, self.knots or USUAL_KNOTS)
        return self


def _one_word(name: object) -> str:
    """So that "log_normal", as [parameters] spells it, means "lognormal"."""
    return str(keyword(name)).replace("_", "")


def _names_or_all(shared: object) -> object:
    """One name needs no list."""
    if isinstance(shared, str) and shared != "all":
        return [shared]
    return shared


class InversionSection(RoundsKeys):
    method: Annotated[str | None, Keyword] = None
    unpredictable: Annotated[Literal["exclude", "keep"], Keyword] = "exclude"
    events: dict[str, str] = {}
    errors: Annotated[Errors, BeforeValidator(_one_word)] = "normal"
    discrepancy: Annotated[Literal["auto", "none"], Keyword] = "auto"
    shared: Annotated[list[str] | Literal["all"], BeforeValidator(_names_or_all)] = []
    windows: Annotated[int, Field(ge=1, le=MOST_WINDOWS)] | Windows | None = None

    @property
    def keep(self) -> bool:
        """Whether observations that no member predicts are inverted regardless."""
        return self.unpredictable == "keep"


class InversionSections(Section):
    filter: FilterSection | None = None
    dynamics: DynamicsSection | None = None
    qoi: QoiSection | None = None
    inversion: InversionSection | None = None

    @property
    def asks_for_learning(self) -> bool:
        """Whether the study asks for the LUQ paper's clusters or QoI."""
        return self.dynamics is not None or self.qoi is not None

    @property
    def method_name(self) -> str:
        if self.inversion and self.inversion.method:
            return self.inversion.method
        return "ratio" if self.asks_for_learning else "likelihood"
