"""Which window and channels of each ensemble are filtered."""

import numpy as np

from hpcluq.ensemble.ensemble import Ensemble
from hpcluq.errors import InputError
from hpcluq.inversion.filter import FilterSection, Selection
from hpcluq.numerics.arrays import Floats, within
from hpcluq.readers.parameters import find_names


def select(section: FilterSection, ensembles: list[Ensemble]) -> list[Selection]:
    """The window and the channels, in each ensemble. They default to the common times, and the predicted channels."""
    times = {one.name: np.asarray(one.times) for one in ensembles}
    spans = "; ".join(f"the {name} run from {own[0]:.15g} to {own[-1]:.15g}" for name, own in times.items())
    common = max(own[0] for own in times.values()), min(own[-1] for own in times.values())
    if common[0] >= common[1]:
        raise InputError(f"The series have no times in common: {spans}. {_likely_cause(times)}")
    window = section.window or (float(common[0]), float(common[1]))
    slack = 0.05 * (window[1] - window[0])
    if window[0] < common[0] - slack or window[1] > common[1] + slack:
        raise InputError(f"[filter] window {list(window)} reaches beyond the series: {spans}.")

    predicted = ensembles[0]
    names = section.channels or predicted.channels or [str(i + 1) for i in range(predicted.channel_count)]
    selections = []
    for one in ensembles:
        inside = within(times[one.name], window)
        if inside.stop - inside.start < 2:
            raise InputError(f"The window {list(window)} holds fewer than two of the {one.name} times.")
        selections.append(Selection(window, names, _channels(one, names, predicted, bool(section.channels))))
    return selections


def _likely_cause(times: dict[str, Floats]) -> str:
    """Days counted from 1900 or 1858, for dates from about 1950 to 2100, beside times that are Unix seconds."""
    days = [name for name, own in times.items() if own[0] > 18_000 and own[-1] < 90_000]
    if days and any(abs(own[0]) > 1e7 for own in times.values()):
        return (
            f"The {days[0]} times look like day numbers, as a spreadsheet stores dates. Format that column as dates, "
            "such as 2024-05-31 14:00, and save it again."
        )
    return "Check their units and origin."


def _channels(ensemble: Ensemble, names: list[str], predicted: Ensemble, chosen: bool) -> list[int]:
    if ensemble.channel_count == predicted.channel_count == 1 and not chosen:
        return [0]
    if ensemble.channels and (chosen or predicted.channels):
        return find_names(names, ensemble.channels, f"The list of {ensemble.name} channels")
    if ensemble.channel_count == len(names):
        return list(range(len(names)))
    if predicted.channels and ensemble.channel_count == predicted.channel_count:
        return _channels(predicted, names, predicted, chosen)
    raise InputError(
        f"The {ensemble.name} series have {ensemble.channel_count} unnamed channels, but the filter takes "
        f"{', '.join(names)}. List the channels that were observed in [filter] channels."
    )
