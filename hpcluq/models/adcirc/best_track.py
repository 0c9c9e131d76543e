"""A storm in the ATCF best-track format, which ADCIRC reads by columns and not by its commas.

A fix has a line for each of its isotachs. Every value is a whole number.
"""

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from hpcluq.errors import InputError
from hpcluq.models.adcirc.records import read_text
from hpcluq.numerics.arrays import Floats, Ints

DATE = slice(8, 18)
KIND = slice(24, 28)
LEAD_HOURS = slice(30, 33)
LATITUDE = slice(34, 39)  # tenths of a degree, and N or S
LONGITUDE = slice(41, 46)
WIND = slice(48, 51)  # knots
PRESSURE = slice(53, 57)  # millibars
ISOTACH = slice(63, 66)  # knots
ISOTACH_RADII = (slice(73, 77), slice(79, 83), slice(85, 89), slice(91, 95))  # nautical miles, by quadrant
OUTER_RADIUS = slice(103, 107)
MAXIMUM_WIND_RADIUS = slice(109, 112)


@dataclass(frozen=True)
class BestTrack:
    lines: list[str]
    fix_of_line: Ints  # (line,)
    times: Floats  # (fix,), in Unix seconds
    latitudes: Floats  # (fix,), in degrees north
    longitudes: Floats  # (fix,), in degrees east


def read_best_track(path: Path) -> BestTrack:
    lines = read_text(path).rstrip().split("\n")
    times: list[float] = []
    places = []
    fix_of_line = []
    for index, line in enumerate(lines):
        try:
            place = (_degrees(line[LATITUDE], "NS"), _degrees(line[LONGITUDE], "EW"))
            _check_numbers(line)
            if not times or _is_dated(line):
                time = datetime.strptime(line[DATE], "%Y%m%d%H").replace(tzinfo=UTC).timestamp()
            else:
                time = times[-1] + 3600 * (whole(line, LEAD_HOURS) - whole(lines[index - 1], LEAD_HOURS))
        except ValueError:
            raise InputError(
                f"Line {index + 1} of {path} is not a best track in the columns that ADCIRC reads."
            ) from None
        if not times or time != times[-1]:
            times.append(time)
            places.append(place)
        fix_of_line.append(len(times) - 1)
    if len(times) < 2:
        raise InputError(f"{path} needs a storm's position at two times or more.")
    latitudes, longitudes = np.transpose(places)
    return BestTrack(lines, np.array(fix_of_line), np.array(times), latitudes, longitudes)


def _is_dated(line: str) -> bool:
    """A forecast's lines all bear the date on which it was made, and differ by their lead."""
    return line[KIND] == "BEST" or whole(line, LEAD_HOURS) == 0


def _check_numbers(line: str) -> None:
    for columns in (WIND, PRESSURE, ISOTACH, *ISOTACH_RADII, OUTER_RADIUS, MAXIMUM_WIND_RADIUS):
        whole(line, columns)


def _degrees(field: str, hemispheres: str) -> float:
    degrees = int(field[:-1]) / 10
    if hemispheres.index(field[-1]) == 1:
        return -degrees
    return degrees


def whole(line: str, columns: slice) -> int:
    """As in Fortran, a blank is 0."""
    return int(line[columns].strip() or 0)


def with_field(line: str, columns: slice, field: object) -> str:
    width = columns.stop - columns.start
    if len(str(field)) > width:
        raise InputError(f"The changed storm has a value of {field}, too large for a best track's columns.")
    return f"{line[: columns.start]}{field:>{width}}{line[columns.stop :]}"


def with_place(line: str, latitude: float, longitude: float) -> str:
    line = with_field(line, LATITUDE, _tenths(latitude, "NS"))
    return with_field(line, LONGITUDE, _tenths(longitude, "EW"))


def _tenths(degrees: float, hemispheres: str) -> str:
    if degrees < 0:
        return f"{round(-10 * degrees)}{hemispheres[1]}"
    return f"{round(10 * degrees)}{hemispheres[0]}"
