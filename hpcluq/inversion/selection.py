"""Which window and channels of each ensemble an inversion compares."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hpcluq.ensemble.ensemble import Ensemble
from hpcluq.errors import InputError
from hpcluq.inversion.section import FilterSection
from hpcluq.numerics.arrays import Floats, within
from hpcluq.readers.names import find_names

OVERHANG = 0.05  # A window may reach beyond the series by this share of its length, as round numbers do.
DAY_NUMBERS = (18_000, 90_000)  # Days counted from 1900 or 1858, for dates from about 1950 to 2100.
UNIX_SECONDS = 1e7  # Larger times are taken for dates.


@dataclass(frozen=True)
class Selection:
    """The part of an ensemble's series that is compared."""

    window: tuple[float, float]
    names: list[str]
    channels: list[int]  # where the named channels are in this ensemble


def select(section: FilterSection | None, ensembles: Sequence[Ensemble]) -> list[Selection]:
    """One for each ensemble, of which the predicted is first. The defaults are the common times, and its channels."""
    section = section or FilterSection()
    window = _window(section, {ensemble.name: np.asarray(ensemble.times) for ensemble in ensembles})
    predicted = ensembles[0]
    numbered = [str(index + 1) for index in range(predicted.channel_count)]
    names = section.channels or predicted.channels or numbered
    chosen = bool(section.channels)
    return [Selection(window, names, _channels(ensemble, names, predicted, chosen)) for ensemble in ensembles]


def _window(section: FilterSection, times: dict[str, Floats]) -> tuple[float, float]:
    """`times` are each ensemble's, by its name."""
    spans = "; ".join(f"the {name} run from {own[0]:.15g} to {own[-1]:.15g}" for name, own in times.items())
    first = float(max(own[0] for own in times.values()))
    last = float(min(own[-1] for own in times.values()))
    if first >= last:
        raise InputError(f"The series have no times in common: {spans}. {_likely_cause(times)}")
    window = section.window or (first, last)
    overhang = OVERHANG * (window[1] - window[0])
    if window[0] < first - overhang or window[1] > last + overhang:
        raise InputError(f"[filter] window {list(window)} reaches beyond the series: {spans}.")
    for name, own in times.items():
        if len(own[within(own, window)]) < 2:
            raise InputError(f"The window {list(window)} holds fewer than two of the {name} times.")
    return window


def _likely_cause(times: dict[str, Floats]) -> str:
    """Why the ensembles' times do not overlap."""
    in_days = [name for name, own in times.items() if DAY_NUMBERS[0] < own[0] and own[-1] < DAY_NUMBERS[1]]
    if in_days and any(abs(own[0]) > UNIX_SECONDS for own in times.values()):
        return (
            f"The {in_days[0]} times look like day numbers, as a spreadsheet stores dates. Format that column as "
            "dates, such as 2024-05-31 14:00, and save it again."
        )
    return "Check their units and origin. `time_unit` and `time_origin` put a file's times on the model's clock."


def _channels(ensemble: Ensemble, names: list[str], predicted: Ensemble, chosen: bool) -> list[int]:
    """Channels are matched by name where both sides have names, or the study has `chosen` some; else by order."""
    if ensemble.channel_count == predicted.channel_count == 1 and not chosen:
        return [0]
    if ensemble.channels and (chosen or predicted.channels):
        return find_names(names, ensemble.channels, f"The list of {ensemble.name} channels")
    if ensemble.channel_count == len(names):
        return list(range(len(names)))
    if predicted.channels and ensemble.channel_count == predicted.channel_count:
        return _channels(predicted, names, predicted, chosen)
    raise InputError(
        f"The {ensemble.name} series do not say which of the channels {', '.join(names)} they hold. Name each one's "
        f'column, as in columns = {{ {names[0]} = "NAME" }}, or list those that were observed in [filter] channels.'
    )
