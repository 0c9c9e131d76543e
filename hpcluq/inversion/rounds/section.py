"""The keys of [inversion] that add runs in rounds."""

from os import PathLike
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from hpcluq.ensemble.section import EnsembleSection
from hpcluq.section import Section

MOST_ADDED = 5000  # An emulator learns from no more, and a model that can run so often needs no rounds.
LARGEST_BATCH = 500
DEFAULT_BATCH_LIMITS = (8, 64)


def _as_table(entry: Any) -> Any:
    return {"file": entry} if isinstance(entry, str | PathLike) else entry


def _recorded(section: EnsembleSection) -> EnsembleSection:
    if not section.is_recorded:
        raise ValueError("give the file that holds the round's series")
    return section


RoundResults = Annotated[EnsembleSection, BeforeValidator(_as_table), AfterValidator(_recorded)]


class RoundsKeys(Section):
    budget: int = Field(default=0, ge=0, le=MOST_ADDED)
    batch: int | None = Field(default=None, ge=1, le=LARGEST_BATCH)
    results: list[RoundResults] = []  # of rounds that were run elsewhere, each given as [predicted] gives a file

    def batch_for(self, parameters: int) -> int:
        """The default does not depend on the budget, so that raising that continues the same rounds."""
        least, most = DEFAULT_BATCH_LIMITS
        return self.batch or min(max(3 * parameters + 2, least), most)
