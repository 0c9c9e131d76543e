"""A file's times on the model's clock, which `time_origin` and `time_unit` describe."""

from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from hpcluq.errors import InputError
from hpcluq.readers.keys import ReadingKeys
from hpcluq.readers.recording import Origin, Recording
from hpcluq.readers.samples import Samples
from hpcluq.readers.units import SECONDS


def on_model_clock(path: Path, recording: Recording, keys: ReadingKeys) -> Recording:
    if keys.time_origin is None and keys.time_unit is None:
        return recording
    zero = _zero(path, recording.origin, keys)
    step = _step(path, recording.origin, keys)
    values = recording.values
    if isinstance(values, Samples):
        values = replace(values, time=(values.time - zero) / step)
    unit = keys.time_unit or recording.origin.unit
    source = f"{recording.origin.time}, in {unit}" if unit else recording.origin.time
    if keys.time_origin:
        source += f" since {keys.time_origin}"
    origin = replace(recording.origin, time=source, dated=False, unit=unit)
    return replace(recording, times=(recording.times - zero) / step, values=values, origin=origin)


def _zero(path: Path, origin: Origin, keys: ReadingKeys) -> float:
    """The model's time 0, on the file's clock."""
    zero = keys.time_origin
    if not isinstance(zero, datetime):
        if origin.dated:
            raise InputError(f"{path} has dates. Give that of the model's time 0, as in time_origin = 2024-03-01.")
        return zero or 0.0
    if not origin.dated:
        raise InputError(f"time_origin is a date, but {path} has none. Give the number that is the model's time 0.")
    return zero.replace(tzinfo=zero.tzinfo or keys.timezone or UTC).timestamp()


def _step(path: Path, origin: Origin, keys: ReadingKeys) -> float:
    """The model's unit of time, in the file's."""
    if keys.time_unit is None:
        return 1.0
    if origin.unit is None:
        raise InputError(
            f"{path} does not state the unit of its times, so they can't be converted to {keys.time_unit}. If they "
            'are in that unit already, leave out time_unit. If not, give theirs in their name, as in "time (h)".'
        )
    return SECONDS[keys.time_unit] / SECONDS[origin.unit]
