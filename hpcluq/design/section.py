"""The keys of `[design]` that every kind of system shares."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from hpcluq.design.maths.mocu import Box, Experiment
from hpcluq.design.system import System
from hpcluq.errors import InputError, suggest
from hpcluq.section import Keyword, Section, keyword

TRUE_OUTCOMES = ("synchronised", "above")
FALSE_OUTCOMES = ("unsynchronised", "not_synchronised", "below")


def _outcome(word: object) -> bool:
    if isinstance(word, bool):
        return word
    spelling = str(keyword(word)).replace("z", "s")
    if spelling not in TRUE_OUTCOMES + FALSE_OUTCOMES:
        raise ValueError('an outcome is true, "synchronised" or "above"; or false, "unsynchronised" or "below"')
    return spelling in TRUE_OUTCOMES


class CampaignSection(Section):
    systems: int = Field(default=100, ge=1, le=100_000)
    updates: int | None = Field(default=None, ge=1)
    samples: int = Field(default=2000, ge=2, le=1_000_000)


class DesignSection(Section):
    """A kind of system adds its own keys, and builds its `System` from them."""

    samples: int = Field(default=20_000, ge=10, le=20_000_000)
    estimate: Annotated[Literal["search", "trimmed"], Keyword] = "search"
    outcomes: dict[str, Annotated[bool, BeforeValidator(_outcome)]] = {}
    campaign: CampaignSection | None = None

    @property
    def releases_gil(self) -> bool:
        return False

    @property
    def on_gpu(self) -> bool:
        return False

    def system(self) -> System:
        """With the outcomes seen so far applied to its bounds."""
        raise NotImplementedError

    def experiment_name(self, written: str) -> str:
        """The experiment that a key of `outcomes` means."""
        return written

    def after_outcomes(self, box: Box, experiments: list[Experiment]) -> Box:
        """The bounds that are left by the outcomes, taken in the order in which they are listed."""
        by_name = {experiment.name: experiment for experiment in experiments}
        for written, outcome in self.outcomes.items():
            experiment = by_name.get(self.experiment_name(written))
            if experiment is None:
                raise InputError(
                    f"[design] outcomes names '{written}', which is no experiment. {suggest(written, by_name)}"
                )
            _check_possible(box, experiment, outcome)
            box = box.after(experiment, outcome)
        return box


def _check_possible(box: Box, experiment: Experiment, outcome: bool) -> None:
    low = box.lower[experiment.parameter]
    high = box.upper[experiment.parameter]
    if outcome:
        side = "at or above"
        possible = high >= experiment.threshold
    else:
        side = "below"
        possible = low < experiment.threshold
    if not possible:
        raise InputError(
            f"The outcome of {experiment.name} contradicts the bounds. It puts the value {side} "
            f"{experiment.threshold:.6g}, but the bounds, with the outcomes listed before it, are {low:.6g} to "
            f"{high:.6g}."
        )
