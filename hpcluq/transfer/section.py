"""The keys of `[transfer]`."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt, model_validator

from hpcluq.section import File, FileOrFolder, Keyword, Section

Method = Literal["rml", "kalman", "tempered_kalman", "least_squares"]
RML_MEMBERS = 50  # Enough for 90% intervals.
KALMAN_MEMBERS = 200  # These must also estimate a covariance.
LENGTHS = ("speed", "length", "width")  # The scales that have a unit.


class Extent(Section):
    x: tuple[float, float]
    y: tuple[float, float]

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if not (self.x[0] < self.x[1] and self.y[0] < self.y[1]):
            raise ValueError("each must be [low, high]")
        return self


class FixedScales(Section):
    """Those of the prior's scales that the user sets, in the extent's unit. The rest are learned."""

    roughness: PositiveFloat | None = None
    speed: PositiveFloat | None = None
    length: PositiveFloat | None = None
    width: PositiveFloat | None = None
    variation: PositiveFloat | None = None
    memory: float | None = Field(default=None, ge=0, le=1)


def rescaled(scales: dict[str, float], factor: float) -> dict[str, float]:
    """In another unit of length."""
    lengths = {name: value * factor for name, value in scales.items() if name in LENGTHS}
    return scales | lengths


def _as_list(paths: object) -> object:
    if isinstance(paths, list):
        return paths
    return [paths]


class TransferSection(Section):
    file: Annotated[list[FileOrFolder], BeforeValidator(_as_list)] = Field(min_length=1)
    variable: str | None = None
    states: bool = False
    positions: bool = False
    particles: PositiveFloat | None = None
    grid: tuple[PositiveInt, PositiveInt] | None = None
    extent: Extent | None = None
    periodic: list[Literal["x", "y"]] = []
    mask: FileOrFolder | None = None
    max_displacement: PositiveFloat | None = None
    method: Annotated[Method, Keyword] = "rml"
    prior: Annotated[Literal["drift", "independent"], Keyword] | None = None
    prior_matrices: File | None = None
    scales: FixedScales = Field(default_factory=FixedScales)
    members: int | None = Field(default=None, ge=2, le=10_000)
    sets: int = Field(default=2, ge=1, le=50)
    forecast: int = Field(default=5, ge=1, le=100)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.positions and not self.grid:
            raise ValueError("positions need grid = [columns, rows] to be counted on")
        if self.prior and self.prior_matrices:
            raise ValueError("give prior or prior_matrices, not both")
        return self

    @property
    def grid_shape(self) -> tuple[int, int] | None:
        """(rows, columns), as arrays have them."""
        if self.grid is None:
            return None
        columns, rows = self.grid
        return rows, columns

    @property
    def is_kalman(self) -> bool:
        return self.method in ("kalman", "tempered_kalman")

    @property
    def member_count(self) -> int:
        if self.method == "least_squares":
            return 1
        if self.members:
            return self.members
        if self.is_kalman:
            return KALMAN_MEMBERS
        return RML_MEMBERS
