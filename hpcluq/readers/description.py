"""How a file was read, in words, so that its owner can see a misreading before anything runs."""

import numpy as np

from hpcluq.readers.names import listed
from hpcluq.readers.recording import Recording
from hpcluq.readers.samples import Samples

MOST_NAMES = 6
MOST_NOTES = 20
MOST_WARNINGS = 3


def describe(recording: Recording) -> list[str]:
    """A line each for the time, the series, the channels and the gaps; then what was left out."""
    origin = recording.origin
    lines = [
        f"Time: {origin.time}: {span(recording)}." if origin.time else f"Time: {span(recording)}.",
        f"Series: {_counted(recording.members, recording.labels)}.",
        f"Channels: {_counted(recording.channel_count, recording.channels)}.",
    ]
    if origin.time:  # Channels from several files have times of their own, and each has its gaps in a note.
        lines.append(f"Gaps: {gaps_in(recording)}.")
    for name, values in recording.covariates.items():
        lines.append(f"Covariate '{name}': from {values.min():g} to {values.max():g}.")
    return lines + _first([note.text for note in origin.notes if not note.warns], MOST_NOTES)


def warnings_about(recording: Recording) -> list[str]:
    return _first([note.text for note in recording.origin.notes if note.warns], MOST_WARNINGS)


def _first(notes: list[str], most: int) -> list[str]:
    if len(notes) <= most:
        return notes
    return [*notes[:most], f"There are {len(notes) - most:,} more such notes."]


def span(recording: Recording) -> str:
    if len(recording.times) == 1:
        return f"one time, {_time(recording.times[0], recording.origin.dated)}"
    first, last = (_time(time, recording.origin.dated) for time in recording.times[[0, -1]])
    return f"{len(recording.times):,} times from {first} to {last}"


def _time(time: float, dated: bool) -> str:
    if dated:
        return f"{np.datetime64(round(time), 's')} UTC".replace("T", " ", 1)
    return f"{time:.10g}"


def _counted(count: int, names: list[str] | None) -> str:
    return f"{count:,} ({listed(names, MOST_NAMES)})" if names else f"{count:,}"


def gaps_in(recording: Recording) -> str:
    values = recording.by_channel
    gaps = int(np.isnan(values).sum())
    if isinstance(recording.values, Samples) or (recording.members > 1 and 2 * gaps > values.size):
        return f"each series has its own times, and there are {values.size - gaps:,} values in all"
    return f"{gaps:,} of {values.size:,} values" if gaps else "none"
