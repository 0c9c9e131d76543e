"""Vary Garratt's wind drag, C_d = min(0.001·(0.75 + slope·|u|), cap), as the LUQ paper does, with a stock binary.

The cap is a setting of ADCIRC's, but the slope is fixed in its source. So it is varied in one of two ways. With
NWS = 2, the stress is computed here from a uniform wind. With NWS = 12, the wind is multiplied by s = slope/0.067,
and the air's density is divided by s².
"""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from hpcluq.errors import InputError
from hpcluq.models.adcirc.clock import Clock
from hpcluq.models.adcirc.edits import edit_control
from hpcluq.models.adcirc.fort15 import Control
from hpcluq.models.adcirc.namelists import read_group, with_group_values
from hpcluq.models.adcirc.records import numbers
from hpcluq.models.adcirc.settings import Values, value_of
from hpcluq.numerics.arrays import Floats
from hpcluq.readers.series import read_series

GROUP = "metControl"
PRESSURE = 10.326198  # 1013 mb, in metres of water
SPARE_BLOCKS = 3  # One at the start, one past the end, and one lest rounding ask for another.
DATED = 1e8  # Times beyond this, three years, are taken for Unix seconds.

STRESS = 2  # the NWS for stress at every node
OWI = 12  # the NWS for Oceanweather's files, whose fort.22 holds a multiplier
MULTIPLIER_LINE = 2  # from 0
WITHOUT_DRAG_LAW = (0, 1, 2, 7)  # The NWS that give no wind, or give its stress.
COUPLED_WAVES = 3  # From this many hundreds in NWS, a wave model takes its wind from ADCIRC.
ROUGHNESS = "surface_directional_effective_roughness_length"


@dataclass(frozen=True)
class Drag:
    """The defaults are ADCIRC's."""

    slope: float = 0.067
    cap: float = 0.0035
    air_density: float = 1.293  # kg/m³

    @classmethod
    def of(cls, control: Control) -> "Drag":
        """With the user's own settings."""
        group = read_group(control.text, GROUP)
        law = str(group.get("DragLawString", "default"))
        if law.strip().lower() not in ("default", "garratt"):
            raise InputError(f"`wind`, slope and cap are for Garratt's drag law, but fort.15 asks for {law}.")
        try:
            return cls(
                cap=float(group.get("WindDragLimit", cls.cap)),
                air_density=float(group.get("rhoAir", cls.air_density)),
            )
        except (TypeError, ValueError):
            raise InputError(f"WindDragLimit and rhoAir in the &{GROUP} namelist must each be one number.") from None

    def for_member(self, values: Values) -> "Drag":
        given = {name: value_of(name, values, "The drag") for name in ("slope", "cap") if name in values}
        return replace(self, **given)

    def stress(self, wind: Floats) -> Floats:
        """Over the density of water, in m²/s², from the 10 m wind. Both have shape (2, time)."""
        speed = np.hypot(*wind)
        coefficient = np.minimum(1e-3 * (0.75 + self.slope * speed), self.cap)
        return 1e-3 * self.air_density * coefficient * speed * wind


@dataclass(frozen=True)
class UniformWind:
    source: Path
    times: Floats  # seconds on ADCIRC's clock
    velocity: Floats  # (2, time): eastward and northward, at 10 m

    @classmethod
    def read(cls, path: Path, time_zero: float | None) -> "UniformWind":
        table = read_series(path)
        if len(table.series) != 2 or not np.isfinite(table.series).all():
            raise InputError(f"{path} needs three columns, time, eastward and northward wind, with no gaps or NaN.")
        times = table.times
        if times[0] > DATED:
            if time_zero is None:
                raise InputError(f"{path} has dates, so [model] needs cold_start: the date of the model's time zero.")
            times = times - time_zero
        return cls(path, times, table.series[..., 0])

    def at(self, times: Floats) -> Floats:
        """Shape (2, time). Beyond its ends it stays as it is there."""
        return np.array([np.interp(times, self.times, component) for component in self.velocity])


def supplied_stress(control: Control, clock: Clock, wind: UniformWind, drag: Drag, nodes: int) -> dict[str, str]:
    """fort.22 for NWS = ±2, and the fort.15 that goes with it."""
    interval = control.number("WTIMINC")
    if not interval > 0:
        raise InputError(f"fort.15 has WTIMINC = {interval:g}, but it must be a positive number of seconds.")
    if wind.times[0] > clock.start or wind.times[-1] < clock.end - interval:
        raise InputError(
            f"{wind.source} spans {wind.times[0]:g} to {wind.times[-1]:g} s, but the run is {clock.start:g} to "
            f"{clock.end:g} on ADCIRC's clock, which counts STATIM and any hot start."
        )
    nws = _nws_for(control, clock)
    first = clock.cold_start
    if nws < 0:
        first = clock.start
    times = first + interval * np.arange((clock.end - first) // interval + SPARE_BLOCKS)
    # A block is "node τx τy p" for every node, and only the node's number differs. Joining the numbers is quickest.
    labels = [*map(str, range(1, nodes + 1)), ""]
    blocks = [f" {x:.9e} {y:.9e} {PRESSURE}\n".join(labels) for x, y in drag.stress(wind.at(times)).T]
    files = {"fort.22": "".join(blocks)}
    if nws != control.forcing.nws:
        files["fort.15"] = edit_control(control.text, {"NWS": nws})
    return files


def _nws_for(control: Control, clock: Clock) -> int:
    """With 2 the first block is for STATIM, and with -2 for the hot start.

    After a hot start with STATIM other than 0, ADCIRC finds its place in the file under only one of the two.
    """
    nws = control.forcing.nws
    if clock.start == clock.cold_start or clock.cold_start == 0:
        return nws
    wanted = abs(nws)
    if clock.retimed:
        wanted = -wanted
    if wanted != nws and abs(nws) != STRESS:  # The sign would move the waves' times too.
        raise InputError(f"After this hot start ADCIRC misplaces the wind under NWS = {nws}. Use NWS = {wanted}.")
    return wanted


def with_cap(control: Control, values: Values) -> str:
    """fort.15, for a wind of any kind to which ADCIRC applies its own drag law."""
    if control.forcing.wind in WITHOUT_DRAG_LAW:
        raise _no_way(control, "cap")
    return with_group_values(control.text, GROUP, {"WindDragLimit": Drag.of(control).for_member(values).cap})


def rescaled_wind(control: Control, fort22: str | None, values: Values) -> dict[str, str]:
    """fort.15 and fort.22 for NWS = ±12. Members still share the wind files."""
    if control.forcing.wind != OWI or fort22 is None:
        raise _no_way(control, "slope")
    if ROUGHNESS in control.attributes:
        raise _not_rescalable(f"{ROUGHNESS} would reduce it by the wrong share")
    if control.forcing.waves >= COUPLED_WAVES:
        raise _not_rescalable(f"under NWS = {control.forcing.nws} the wave model would take it for the true wind")
    drag = Drag.of(control).for_member(values)
    if not drag.slope > 0:
        raise InputError(f"slope is {drag.slope:g}, but with NWS = 12 it must be positive.")
    scale = drag.slope / Drag.slope
    lines = fort22.split("\n")
    try:
        lines[MULTIPLIER_LINE] = repr(scale * numbers(lines[MULTIPLIER_LINE])[0])
    except IndexError:
        raise InputError("With NWS = 12, line 3 of fort.22 must be the wind multiplier.") from None
    settings = {"rhoAir": drag.air_density / scale**2, "WindDragLimit": drag.cap}
    return {"fort.15": with_group_values(control.text, GROUP, settings), "fort.22": "\n".join(lines)}


def _no_way(control: Control, name: str) -> InputError:
    return InputError(
        f"fort.15 has NWS = {control.forcing.nws}. To vary the drag's {name}, use NWS = 2 with a `wind` table, or "
        "NWS = 12 with fort.22 in the `case` folder or among the `inputs`."
    )


def _not_rescalable(consequence: str) -> InputError:
    return InputError(f"The drag's slope is varied by rescaling the wind, and {consequence}. Only cap can vary here.")
