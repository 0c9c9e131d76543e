"""The fields that ADCIRC writes at the end of a run: each node's extreme over time."""

from collections.abc import Iterable
from dataclasses import dataclass

from hpcluq.errors import InputError
from hpcluq.models.adcirc.fort15 import Control


@dataclass(frozen=True)
class Extreme:
    file: str  # as text; as netCDF it ends in .nc
    switch: str  # The setting of fort.15 that turns it on.


EXTREMES = {
    "zeta_max": Extreme("maxele.63", "NOUTGE"),
    "vel_max": Extreme("maxvel.63", "NOUTGV"),
    "wind_max": Extreme("maxwvel.63", "NOUTGW"),
    "pressure_min": Extreme("minpr.63", "NOUTGW"),
}


def check_extremes(control: Control, fields: Iterable[str]) -> None:
    """Refuse a field that ADCIRC would not write, before the members are paid for."""
    for name in EXTREMES.keys() & fields:
        switch = EXTREMES[name].switch
        if control.knows(switch) and control.integer(switch) == 0:
            raise InputError(
                f"[model] fields has {name}, but ADCIRC writes no {EXTREMES[name].file} while fort.15 has "
                f"{switch} = 0. Turn that output on, with an interval as long as the run to keep it small."
            )
