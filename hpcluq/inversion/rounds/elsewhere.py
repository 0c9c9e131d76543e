"""Rounds that are run elsewhere: the next one goes out as a table, and the results come back as files."""

import csv
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from hpcluq.ensemble.ensemble import Ensemble
from hpcluq.ensemble.recorded import Recorded, read_recorded
from hpcluq.ensemble.section import EnsembleSection
from hpcluq.errors import InputError
from hpcluq.inversion.densities import Axis
from hpcluq.models.distributions import Distribution
from hpcluq.numerics.arrays import Floats, Ints
from hpcluq.readers.names import find_names
from hpcluq.readers.recording import Recording
from hpcluq.store.group import Layout

SAME_TIME = 1e-3  # as a share of the shortest step; a file of text rounds its times
ENDS = np.array([1e-4, 1 - 1e-4])  # The levels that bound an initial distribution's range.
MOST_OUTSIDE = 0.5  # of a round's runs
ROUNDED = 0.01  # A value may pass the range by this share of its width, and still count as inside,
FAR_OUTSIDE = 1.0  # and none may pass it by this.


@dataclass(frozen=True)
class Returned(Recorded):
    """The `rounds` group, from a file for each round."""

    round: Ints  # (member,), from 1

    def layout(self, block: int) -> Layout:
        layout = super().layout(block)
        return replace(layout, variables={**layout.variables, "round": (("member",), self.round)})


def read_returned(
    results: Sequence[EnsembleSection], predicted: Ensemble, initial: Mapping[str, Distribution]
) -> Returned:
    """On the times and channels of the predicted members."""
    parts = [_read_round(section, number, predicted, initial) for number, section in enumerate(results, 1)]
    parameters = np.vstack([part.parameters for part in parts])
    series = np.vstack([part.recording.series for part in parts])
    assert predicted.times is not None
    return Returned(
        name="rounds",
        times=predicted.times,
        channels=predicted.channels,
        channel_count=predicted.channel_count,
        names=predicted.names,
        parameters=parameters,
        settings={"results": [part.settings for part in parts]},
        noise=predicted.noise,
        recording=Recording(predicted.times, series, predicted.channels),
        round=np.repeat(np.arange(1, len(parts) + 1), [part.members for part in parts]),
    )


def _read_round(
    section: EnsembleSection, number: int, predicted: Ensemble, initial: Mapping[str, Distribution]
) -> Recorded:
    part = read_recorded("rounds", section, predicted.names, predicted.channels or [])
    source = section.file or f"Round {number} of [inversion] results"
    if not np.isfinite(part.parameters).all():
        raise InputError(
            f"{source} does not give each series' parameters. In [inversion] results, name the round's table too: "
            f'{{ file = "...", table = "{table_name(number)}" }}.'
        )
    for column, name in enumerate(predicted.names):
        _check_range(part.parameters[:, column], predicted.parameters[:, column], initial.get(name), name, str(source))
    assert predicted.times is not None
    series = part.recording.series[..., _channels(part, predicted, str(source))]
    series = _on_times(series, part.recording.times, predicted.times, str(source))
    return replace(part, recording=Recording(predicted.times, series))


def _check_range(values: Floats, predicted: Floats, law: Distribution | None, name: str, source: str) -> None:
    """A few runs just outside do no harm, and nor does narrowing the initial distribution once a round has run."""
    known = predicted[np.isfinite(predicted)]
    if law:
        known = np.append(known, law.quantile(ENDS))
    axis = Axis(bool(law and law.logarithmic and known.min() > 0))
    low, high = axis.place(np.array([known.min(), known.max()]))
    places = np.nan_to_num(axis.place(values), nan=-np.inf, neginf=-np.inf)
    beyond = np.maximum(low - places, places - high)
    is_outside = beyond > ROUNDED * (high - low)
    if low < high and (is_outside.mean() > MOST_OUTSIDE or beyond.max() > FAR_OUTSIDE * (high - low)):
        raise InputError(
            f"{source} has {name} = {values[beyond.argmax()]:.6g}, and {is_outside.sum()} of its {len(values)} runs "
            f"lie outside the initial range, {known.min():.6g} to {known.max():.6g}. Check its units and the order of "
            "its columns. If the runs are right, widen [parameters]."
        )


def _channels(part: Recorded, predicted: Ensemble, source: str) -> list[int]:
    if part.channels and predicted.channels and predicted.channel_count > 1:
        return find_names(predicted.channels, part.channels, source)
    if part.channel_count != predicted.channel_count:
        raise InputError(f"{source} has {part.channel_count} channels, but [predicted] has {predicted.channel_count}.")
    return list(range(part.channel_count))


def _on_times(series: Floats, own: Floats, times: Floats, source: str) -> Floats:
    """The values at these times, of which the series may have more."""
    tolerance = SAME_TIME * np.diff(times).min(initial=np.ptp(own))
    places = np.minimum(np.searchsorted(own, times - tolerance), len(own) - 1)
    lacking = np.abs(own[places] - times) > tolerance
    if lacking.any():
        raise InputError(
            f"{source} has no values at time {times[lacking.argmax()]:.15g}. A round needs the times of [predicted]."
        )
    return series[:, places]


def table_name(round_: int) -> str:
    return f"round_{round_}.csv"


def issue_table(folder: Path, round_: int, names: list[str], parameters: Floats, whole: list[bool]) -> None:
    """`whole` marks whole-number parameters. A table that is there already is kept, as its runs may be under way."""
    path = folder / table_name(round_)
    if path.exists():
        return
    text = io.StringIO()
    header = [f"'{name}" if name.startswith(("=", "+", "-", "@")) else name for name in names]  # Not as a formula.
    columns = [
        np.round(values).astype(int) if is_whole else values
        for values, is_whole in zip(parameters.T, whole, strict=True)
    ]
    rows = zip(*(column.tolist() for column in columns), strict=True)
    csv.writer(text, lineterminator="\n").writerows([header, *rows])
    partial = path.with_suffix(".partial")
    partial.write_text(text.getvalue(), encoding="utf-8")
    partial.replace(path)


def instructions(round_: int) -> str:
    return (
        f"Run the parameters in {table_name(round_)}, beside the store, and add their series to [inversion] results: "
        f'{{ file = "...", table = ".../{table_name(round_)}" }}.'
    )
