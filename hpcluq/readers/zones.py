"""From the time on a wall clock to UTC. A zone that the file states outranks the study's."""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np

from hpcluq.numerics.arrays import Floats, Ints

# Hours east of UTC, for the abbreviations that have one meaning. CST, BST and IST each have several.
_HOURS = {
    **{"Z": 0, "UT": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3},
    **{"EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "AKST": -9, "AKDT": -8, "HST": -10},
    **{"JST": 9, "AEST": 10, "AEDT": 11, "AWST": 8, "NZST": 12, "NZDT": 13},
}
_OFFSET = re.compile(r"(?:UTC|GMT)? ?([-+])(2[0-3]|[01]?\d)(?::?([0-5]\d)|(\.\d+))?$", re.IGNORECASE)
_ABBREVIATION = "|".join([*(name for name in _HOURS if len(name) > 2), "[A-Z][SD]T"])
_IN_A_NAME = re.compile(
    rf"(?<![A-Za-z])((?i:(UTC|GMT)( ?[-+]\d[\d:.]*)?|LST/LDT|lst|local)|{_ABBREVIATION})(?![A-Za-z])"
)
_IN_A_TITLE = re.compile(r"(?i:time ?zone(?: hours)?|times (?:are )?in)[\s:=,(]+([-+\w/:.]+)")
_STANDARD_TIME = re.compile(r"local standard|standard time", re.IGNORECASE)
_ASK = 'Name the zone in the study, as in timezone = "America/New_York".'


def zone_in_name(name: str) -> str:
    """As in "Time (GMT)" or "Date Time, GMT-05:00". Empty if it states none."""
    match = _IN_A_NAME.search(name)
    if not match:
        return ""
    is_local_standard = match[1].lower() == "local" and _STANDARD_TIME.search(name)
    return "LST" if is_local_standard else match[1]


def zone_in_title(title: str) -> str:
    """As in "Time zone: UTC". Empty if it states none."""
    match = _IN_A_TITLE.search(title)
    if not match:
        return ""
    word = match[1].rstrip(".")
    if "zone" not in match[0].lower():
        return zone_in_name(title[match.start(1) :])
    if word.istitle() and word.isalpha() and _STANDARD_TIME.search(title):
        return "LST"
    return signed(word)


def signed(zone: str) -> str:
    """Where a zone is expected, a bare number is hours east of UTC."""
    return f"+{zone}" if zone[:1].isdigit() else zone


def resolve(stated: str, study_zone: ZoneInfo | None, year: int) -> tzinfo:
    """The zone that a file means by these words, in that year. A ValueError says why it can't be told."""
    if not stated:
        return study_zone or UTC
    if stated.upper() in _HOURS:
        return timezone(timedelta(hours=_HOURS[stated.upper()]))
    offset = _OFFSET.match(stated)
    if offset:
        size = timedelta(hours=int(offset[2]) + float(offset[4] or 0), minutes=int(offset[3] or 0))
        return timezone(-size if offset[1] == "-" else size)
    if "/" in stated and stated.upper() != "LST/LDT":
        try:
            return ZoneInfo(stated)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError(f"has '{stated}', which is not a time zone. Say how to read it in time_format.") from None
    if not stated.replace("/", "").isalpha():
        raise ValueError(f"has '{stated}' where a time zone would be. Say how to read it in time_format.")
    if not study_zone:
        raise ValueError(f"is in local times ('{stated}'). {_ASK}")
    return _within(study_zone, stated, year)


def _within(zone: ZoneInfo, stated: str, year: int) -> tzinfo:
    """One of the study's zone's two offsets, if the file names it. LST is local standard time, all year."""
    seasons = [datetime(year, month, 15, tzinfo=zone) for month in (1, 7)]
    offsets = {moment.tzname(): moment.utcoffset() or timedelta() for moment in seasons}
    offsets["LST"] = min(offsets.values())
    if stated.upper() in offsets:
        return timezone(offsets[stated.upper()])
    if stated.isupper() and stated not in ("LST/LDT", "LOCAL"):
        raise ValueError(f'is in {stated}, which conflicts with timezone = "{zone.key}". Correct one of them.')
    return zone


def to_utc(wall: Floats, zone: tzinfo, member: Ints) -> Floats:
    """Unix seconds, from seconds since 1970 on the zone's clocks. NaN where the clocks skip a time, or repeat it and
    the order of the member's rows doesn't show which is meant."""
    fixed = zone.utcoffset(None)
    if fixed is not None:
        return wall - fixed.total_seconds()
    in_summer = _localised(wall, zone, np.ones(len(wall), bool))
    in_winter = _localised(wall, zone, np.zeros(len(wall), bool))
    for twice_over in np.unique(member[in_summer < in_winter]):
        rows = np.flatnonzero(member == twice_over)
        if wall[rows[0]] > wall[rows[-1]]:
            rows = rows[::-1]
        try:
            in_summer[rows] = _localised(wall[rows], zone, "infer")
        except ValueError:
            in_summer[rows[in_summer[rows] < in_winter[rows]]] = np.nan
    return in_summer


def _localised(wall: Floats, zone: tzinfo, ambiguous: object) -> Floats:
    import pandas as pd

    whole = np.floor(wall)
    dates = pd.DatetimeIndex(whole.astype(np.int64).astype("datetime64[s]"))
    utc = dates.tz_localize(zone, ambiguous=ambiguous, nonexistent="NaT").tz_convert(None)
    return wall + (utc - dates).total_seconds().to_numpy()
