"""Dates and clock times as they are written, to seconds on the wall clock since 1970."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from hpcluq.numerics.arrays import Floats
from hpcluq.readers.cells import LONGEST_VALUE
from hpcluq.readers.units import DAY, HOUR

_CLOCK = re.compile(r"(?<!\d)(\d{1,6}):([0-5]\d)(?::([0-6]\d(?:[.,]\d+)?))?(?![\d.,:]) ?(?:([AaPp])\.?[Mm]\b\.?)?")
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\W+", re.IGNORECASE)
_YEAR_FIRST = "%Y %m %d"
_OTHER_FORMATS = (
    *("%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y", "%y %m %d", "%Y %m"),
    *("%d %b %Y", "%d %b %y", "%b %d %Y", "%b %Y", "%Y %b %d", "%d%b%Y"),
    *("%d %B %Y", "%B %d %Y", "%B %Y"),
)


class DateError(ValueError):
    """What is wrong with one of the texts, and its place among them."""

    def __init__(self, place: int, problem: str) -> None:
        super().__init__(problem)
        self.place = place


@dataclass(frozen=True)
class Moments:
    """One entry for each text that was read."""

    seconds: Floats  # since 1970 if they are dated, and otherwise since midnight
    dated: bool
    zones: list[str]  # what follows the clock time
    may_be_12_hour: bool = False  # Whether all hours are from 1 to 12, with no AM or PM.


def unix_seconds(dates: Any) -> Floats:
    return (dates - np.datetime64(0, "s")) / np.timedelta64(1, "s")


def read_moments(texts: list[str], time_format: str | None) -> Moments:
    """Each text is a date, a clock time or both, and perhaps a zone. `time_format` may cover just the date."""
    if time_format and re.search(r"%[HIMS]", time_format):
        return _by_format(texts, time_format)
    dates = []
    zones = []
    clock = np.zeros(len(texts))
    has_am_or_pm = False
    for place, text in enumerate(texts):
        match = _CLOCK.search(text[:LONGEST_VALUE])
        if match:
            clock[place] = _since_midnight(match)
            has_am_or_pm |= bool(match[4])
        dates.append(text[: match.start()].rstrip("T_,: ") if match else text)
        zones.append(text[match.end() :].strip() if match else "")

    if not any(dates):
        _refuse(np.isnan(clock) | [not text or bool(zone) for text, zone in zip(texts, zones, strict=True)])
        return Moments(clock, False, zones)
    _refuse(~(clock <= DAY))
    may_be_12_hour = not has_am_or_pm and bool(((clock >= HOUR) & (clock < 13 * HOUR)).all())
    return Moments(_midnights(dates, time_format) + clock, True, zones, may_be_12_hour)


def _since_midnight(clock: re.Match[str]) -> float:
    hours, minutes, seconds, half = clock.groups("")
    hour = int(hours)
    if half:
        if hour > 12:
            return np.nan
        hour %= 12
        hour += 12 if half in "Pp" else 0
    return hour * HOUR + int(minutes) * 60 + float(seconds.replace(",", ".") or 0)


def _midnights(dates: list[str], time_format: str | None) -> Floats:
    """The start of each date. One format must read them all, and no other may read them differently."""
    distinct = list(dict.fromkeys(dates))
    plain = [re.sub(r"[-/., ]+", " ", _WEEKDAY.sub("", date[:LONGEST_VALUE])).strip() for date in distinct]
    readings = {time_format: _parse(distinct, time_format)} if time_format else _readings(plain)
    best = max(readings, key=lambda form: np.isfinite(readings[form]).sum())
    if np.isnan(readings[best]).any():
        problem = f'does not match time_format = "{time_format}".' if time_format else _NOT_A_TIME
        raise DateError(dates.index(distinct[np.isnan(readings[best]).argmax()]), problem)
    for form, other in readings.items():
        if np.isfinite(other).all() and (other != readings[best]).any():
            date = distinct[(other != readings[best]).argmax()]
            mark = next((character for character in date if not character.isalnum()), " ")
            choices = " or ".join(f'"{choice.replace(" ", mark)}"' for choice in (best, form))
            first = "day or its year" if form.startswith("%y") else "day or its month"
            raise DateError(dates.index(date), f"may have its {first} first. Set time_format = {choices}.")
    midnight = dict(zip(distinct, readings[best].tolist(), strict=True))
    return np.array([midnight[date] for date in dates])


def _readings(dates: list[str]) -> dict[str, Floats]:
    """What each format makes of the dates. Four digits first leave no doubt, so the others need not be tried."""
    year_first = _parse(dates, _YEAR_FIRST)
    if np.isfinite(year_first).all():
        return {_YEAR_FIRST: year_first}
    if all(len(date) == len("yyyymmdd") for date in dates) and dates[0].isdigit():
        return {"%Y%m%d": _parse(dates, "%Y%m%d")}
    return {_YEAR_FIRST: year_first} | {form: _parse(dates, form) for form in _OTHER_FORMATS}


def _by_format(texts: list[str], time_format: str) -> Moments:
    seconds = _parse(texts, time_format)
    _refuse(np.isnan(seconds), f'does not match time_format = "{time_format}".')
    dated = bool(re.search(r"%[YymbBdj]", time_format))
    if not dated:
        seconds = seconds % DAY
    zone = "UTC" if re.search(r"%[zZ]", time_format) else ""
    return Moments(seconds, dated, [zone] * len(texts))


def _parse(texts: list[str], time_format: str) -> Floats:
    """NaN where a text doesn't match. One with a zone is brought to UTC."""
    import pandas as pd

    with_digits = [text if re.search(r"\d", text) else None for text in texts]  # pandas would read "now" and "today".
    try:
        dates = pd.to_datetime(with_digits, format=time_format, errors="coerce", utc=True)
    except (ValueError, re.error) as error:
        raise DateError(0, f'can\'t be read with time_format = "{time_format}": {error}') from None
    return unix_seconds(dates.tz_convert(None).to_numpy())


_NOT_A_TIME = (
    'is not a time like the others. If it is one, say how it is written, as in time_format = "%d/%m/%Y %H:%M".'
)


def _refuse(wrong: Any, problem: str = _NOT_A_TIME) -> None:
    if wrong.any():
        raise DateError(int(wrong.argmax()), problem)
