"""A hurricane's track, wind and size: the keys of `[model.track]`, and the fort.22 that they give a member."""

from typing import Self

import numpy as np
from pydantic import model_validator

from hpcluq.errors import InputError
from hpcluq.models.adcirc import best_track
from hpcluq.models.adcirc.best_track import BestTrack, whole, with_field, with_place
from hpcluq.models.adcirc.settings import Setting, Values, value_of
from hpcluq.numerics.arrays import Floats
from hpcluq.section import File, Section, Time

KM_PER_DEGREE = 111.195  # along a great circle
AMBIENT_PRESSURE = 1013  # mb. ADCIRC measures a storm's deficit from this, whatever the file says.
HOLLAND = 8  # The NWS for which ADCIRC reads the track as it is.
# For these, `aswip` must first fit the vortex to the isotachs. The options are those of ADCIRC's manual.
ASWIP_OPTIONS = {19: ("-n", "19", "-m", "2", "-z", "1"), 20: ("-n", "20", "-m", "4", "-z", "2")}


class Track(Section):
    """Shifts are in kilometres, and the rest are factors."""

    file: File | None = None
    across: Setting = 0.0
    along: Setting = 0.0
    wind: Setting = 1.0
    pressure: Setting = 1.0
    radius: Setting = 1.0
    grow: tuple[Time, Time] | None = None

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.grow and not self.grow[0] < self.grow[1]:
            raise ValueError("grow must be two dates, the earlier first")
        return self

    def fort22(self, storm: BestTrack, values: Values) -> str:
        shares = self._shares(storm.times)
        across = shares * value_of(self.across, values, "[model.track] across")
        along = shares * value_of(self.along, values, "[model.track] along")
        latitudes, longitudes = _shifted(storm, across, along)
        wind = _factors(self.wind, values, "wind", shares)
        pressure = _factors(self.pressure, values, "pressure", shares)
        radius = _factors(self.radius, values, "radius", shares)
        lines = []
        for line, fix in zip(storm.lines, storm.fix_of_line, strict=True):
            line = with_place(line, latitudes[fix], longitudes[fix])
            lines.append(_rescaled(line, wind[fix], pressure[fix], radius[fix]))
        return "\n".join(lines) + "\n"

    def _shares(self, times: Floats) -> Floats:
        """How much of each change applies at each fix."""
        if self.grow is None:
            return np.ones(len(times))
        return np.interp(times, self.grow, [0.0, 1.0])


def _factors(setting: Setting, values: Values, key: str, shares: Floats) -> Floats:
    factor = value_of(setting, values, f"[model.track] {key}")
    if not factor > 0:
        raise InputError(f"[model.track] {key} is {factor:g}, but it is a factor and must be positive.")
    return 1 + shares * (factor - 1)


def _shifted(storm: BestTrack, across: Floats, along: Floats) -> tuple[Floats, Floats]:
    """Each fix, moved to the right of the storm's heading and ahead along it, on the plane that touches it."""
    shrink = np.cos(np.radians(storm.latitudes))
    eastward = np.gradient(np.unwrap(storm.longitudes, period=360)) * shrink
    northward = np.gradient(storm.latitudes)
    moving = np.flatnonzero(np.hypot(eastward, northward) > 0)
    headings = np.zeros(len(shrink))  # clockwise from north
    if len(moving):  # While it stalls, its heading turns from the one before to the one after.
        known = np.unwrap(np.arctan2(eastward[moving], northward[moving]))
        headings = np.interp(np.arange(len(shrink)), moving, known)
    east = along * np.sin(headings) + across * np.cos(headings)
    north = along * np.cos(headings) - across * np.sin(headings)
    return storm.latitudes + north / KM_PER_DEGREE, storm.longitudes + east / (KM_PER_DEGREE * shrink)


def _rescaled(line: str, wind: float, pressure: float, radius: float) -> str:
    """The isotachs' speeds go with the wind, and their radii with the radius, so the storm keeps its shape."""
    for columns in (best_track.WIND, best_track.ISOTACH):
        line = _scaled(line, columns, wind)
    for columns in (*best_track.ISOTACH_RADII, best_track.OUTER_RADIUS, best_track.MAXIMUM_WIND_RADIUS):
        line = _scaled(line, columns, radius)
    central = whole(line, best_track.PRESSURE)
    if 0 < central < AMBIENT_PRESSURE:
        deficit = pressure * (AMBIENT_PRESSURE - central)
        line = with_field(line, best_track.PRESSURE, round(AMBIENT_PRESSURE - deficit))
    return line


def _scaled(line: str, columns: slice, factor: float) -> str:
    """0 means that a value is missing, so none becomes 0 and none stops being so."""
    value = whole(line, columns)
    if value <= 0:
        return line
    return with_field(line, columns, max(1, round(factor * value)))
