"""Time series from a user's files: a table, a file of arrays, a folder of series, or a file for each channel.

One rule holds for every reader. What is unambiguous is read. Anything else raises an `InputError` that names the cause
and the key that settles it.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from hpcluq.errors import InputError
from hpcluq.readers.array_series import from_arrays
from hpcluq.readers.arrays import BARE, LABELLED, kind_of, reading
from hpcluq.readers.clock import on_model_clock
from hpcluq.readers.codes import blank_codes
from hpcluq.readers.description import gaps_in, span
from hpcluq.readers.folders import in_natural_order
from hpcluq.readers.keys import ReadingKeys
from hpcluq.readers.names import find_names, listed, named_after
from hpcluq.readers.recording import Note, Origin, Recording, compact
from hpcluq.readers.samples import Samples
from hpcluq.readers.table_series import from_table

SERIES_FILES = ".csv", ".tsv", ".txt", ".dat", ".xlsx", *BARE, *LABELLED
MOST_QUANTITIES = 12  # A table with more columns of values than this is one of replicates.


def read_series(
    path: Path, keys: ReadingKeys | None = None, parameters: Sequence[str] = (), channels: Sequence[str] = ()
) -> Recording:
    """Read series, with their times in order. `parameters` and `channels` are the model's names, where known."""
    keys = keys or ReadingKeys()
    if path.is_dir() and kind_of(path) != ".zarr":
        recording = _from_folder(path, keys)
    else:
        recording = _from_file(path, keys, parameters, channels)
    if recording.channel_count == 1 and _are_channels(path, recording, keys, channels):
        return _as_one_series(path, recording)
    if channels and not keys.columns and _may_be_quantities(path, recording):
        return _with_doubt(recording, channels[0])
    return recording


def read_channels(files: Mapping[str, Path], keys: ReadingKeys) -> Recording:
    """One series, from a file for each channel."""
    if isinstance(keys.columns, dict):
        find_names(list(files), list(keys.columns), "`columns`")
    recordings = {}
    for channel, path in files.items():
        own = {"columns": [keys.columns[channel]]} if isinstance(keys.columns, dict) else {}
        recordings[path, channel] = _from_file(path, keys.model_copy(update=own))

    times = np.unique(np.concatenate([recording.times for recording in recordings.values()]))
    series = np.full((1, len(times), len(files)), np.nan)
    notes = []
    for place, ((path, channel), recording) in enumerate(recordings.items()):
        if recording.members * recording.channel_count > 1:
            names = recording.labels if recording.members > 1 else recording.channels
            raise InputError(
                f"{path} is the file of one channel, but has several series ({listed(names or [])}). Pick one with "
                "`columns` or `where`."
            )
        series[0, np.searchsorted(times, recording.times), place] = recording.series.ravel()
        notes.append(Note(f"{channel}: {path.name}, {recording.origin.time}: {span(recording)}."))
        notes.append(Note(f"Gaps: {gaps_in(recording)}.").about(channel))
        notes += [note.about(channel) for note in recording.origin.notes]
    dated = _all_dated({path: recording for (path, _), recording in recordings.items()})
    first = next(iter(recordings.values()))
    return Recording(times, series, list(files), covariates=first.covariates, origin=Origin("", dated, tuple(notes)))


def _from_file(
    path: Path, keys: ReadingKeys, parameters: Sequence[str] = (), channels: Sequence[str] = ()
) -> Recording:
    with reading(path):
        if kind_of(path) in BARE + LABELLED:
            recording = from_arrays(path, keys, parameters, channels)
        else:
            recording = from_table(path, keys, channels)
    is_one_series = isinstance(keys.columns, dict) and not recording.channels
    if is_one_series:
        recording = _as_one_series(path, recording)
    if isinstance(keys.columns, dict):
        if recording.channel_count != len(keys.columns):
            raise InputError(f"{path}: `columns` must name columns of values, and not the time or the series.")
        recording = replace(recording, channels=list(keys.columns))
    return on_model_clock(path, _without_codes(path, recording, keys), keys)


def _without_codes(path: Path, recording: Recording, keys: ReadingKeys) -> Recording:
    notes = list(recording.origin.notes)
    for place, values in enumerate(recording.by_channel):
        where = f"{path}: '{recording.channels[place]}'" if recording.channels else str(path)
        notes += blank_codes(values, keys.missing, where)
    for name, values in recording.covariates.items():
        blank_codes(values, keys.missing, f"{path}: '{name}'")
        if np.isnan(values).any():
            raise InputError(f"{path}: the covariate '{name}' has a gap, or a code for one. Each series needs a value.")
    kept = recording.values.without_gaps() if isinstance(recording.values, Samples) else recording.values
    return replace(recording, values=kept, origin=replace(recording.origin, notes=tuple(dict.fromkeys(notes))))


def _are_channels(path: Path, recording: Recording, keys: ReadingKeys, channels: Sequence[str]) -> bool:
    """Whether the series are named after the model's channels, and so are one record."""
    labels = recording.labels or []
    named = [labels[place] for place in named_after(channels, labels)]
    if len(named) == len(labels):
        return bool(labels) and len(channels) > 1
    is_wide = not recording.channels
    if is_wide and not keys.columns and not all(map(str.isdigit, named)):
        others = [label for label in labels if label not in named]
        raise InputError(
            f"{path} has columns that are the model's channels ({listed(named)}), and others ({listed(others)}). "
            "List the ones to read in `columns`."
        )
    return False


def _may_be_quantities(path: Path, recording: Recording) -> bool:
    """Whether it is a wide table whose columns are named as different things are, not as "gauge 1" or "gauge B"."""
    is_table = path.is_file() and kind_of(path) not in BARE + LABELLED
    if not is_table or recording.channels or recording.members > MOST_QUANTITIES:
        return False
    words = {tuple(re.findall(r"[^\W\d_]{2,}", label.lower())) for label in recording.labels or []}
    return len(words) > 1


def _with_doubt(recording: Recording, channel: str) -> Recording:
    text = (
        f"The columns {listed(recording.labels or [])} are taken to be separate series of one quantity. List them in "
        f'`columns` to confirm that, or say which is the model\'s, as in columns = {{ {channel} = "NAME" }}.'
    )
    notes = (*recording.origin.notes, Note(text, warns=True))
    return replace(recording, origin=replace(recording.origin, notes=notes))


def _as_one_series(path: Path, recording: Recording) -> Recording:
    """With what were its series as channels."""
    if recording.members == 1 and recording.channel_count > 1:
        return recording
    if recording.channel_count > 1:
        raise InputError(f"{path} should hold one series, but has {recording.members}, each with several channels.")
    covariates = {name: values[:1] for name, values in recording.covariates.items()}
    series = recording.series.transpose(2, 1, 0)
    names = recording.labels or recording.channels
    return Recording(recording.times, series, names, covariates=covariates, origin=recording.origin)


def _from_folder(folder: Path, keys: ReadingKeys) -> Recording:
    """Each file is one series, on times of its own. Its columns are the channels."""
    entries = in_natural_order(folder)
    files = [entry for entry in entries if kind_of(entry) in SERIES_FILES]
    if not files:
        raise InputError(f"{folder} holds no data files ({', '.join(SERIES_FILES)}).")
    recordings = {file: _as_channels(file, _from_file(file, keys)) for file in files}
    first = recordings[files[0]]
    parts = [_matched(file, recording, first) for file, recording in recordings.items()]
    samples = Samples(
        members=len(files),
        member=np.repeat(np.arange(len(files)), [len(part.time) for part in parts]),
        time=np.concatenate([part.time for part in parts]),
        values=np.concatenate([part.values for part in parts]),
    )
    times = np.unique(np.concatenate([recording.times for recording in recordings.values()]))
    covariates = {
        name: np.concatenate([recording.covariates[name] for recording in recordings.values()])
        for name in keys.covariates
    }
    notes = [note.about(file.name) for file, recording in recordings.items() for note in recording.origin.notes]
    unread = [entry.name for entry in entries if entry not in recordings]
    if unread:
        notes.insert(0, Note(f"Files that are not read: {listed(unread)}."))
    origin = Origin(first.origin.time, _all_dated(recordings), tuple(notes))
    return Recording(
        times, compact(times, samples), first.channels, [file.stem for file in files], {}, covariates, origin
    )


def _as_channels(file: Path, recording: Recording) -> Recording:
    """A long table of one series has its channels already."""
    return recording if recording.members == 1 and recording.channels else _as_one_series(file, recording)


def _matched(file: Path, recording: Recording, first: Recording) -> Samples:
    """A file's samples, with the channels in the order of the first file's."""
    samples = recording.samples
    if first.channels and len(first.channels) > 1:
        places = find_names(first.channels, recording.channels or [], str(file))
        return replace(samples, values=samples.values[:, places]).without_gaps()
    if recording.channel_count != first.channel_count:
        raise InputError(
            f"{file} has {recording.channel_count} columns of values, but the first file has {first.channel_count}."
        )
    return samples


def _all_dated(recordings: Mapping[Path, Recording]) -> bool:
    """Whether the files have dates. Plain numbers beside them must be Unix seconds, and so lie among them."""
    dated = [recording.times for recording in recordings.values() if recording.origin.dated]
    if not dated:
        return False
    earliest = min(times[0] for times in dated)
    for path, recording in recordings.items():
        if not recording.origin.dated and recording.times[-1] < earliest:
            raise InputError(f"{path} has plain numbers for times, but other files have dates. Write them all alike.")
    return True
