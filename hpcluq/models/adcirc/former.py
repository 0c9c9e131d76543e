"""The cases whose members the first release computed wrongly, so that its store of them is not taken as current."""

import re
from collections.abc import Collection

from hpcluq.models.adcirc.clock import HOT_START_FILES
from hpcluq.models.adcirc.drag import GROUP, OWI, Drag
from hpcluq.models.adcirc.fort15 import Control
from hpcluq.models.adcirc.namelists import locate_group


def former_fault(control: Control, has_wind: bool, names: Collection[str], links: Collection[str]) -> str | None:
    """`names` are the parameters and constants, and `links` the linked files' names in a member's folder."""
    if _overwrites_its_hot_start(control, links):
        return "earlier members could overwrite the hot start file that later ones read"
    if has_wind:
        return _fault_in_stress(control, names)
    varies_drag = "slope" in names or "cap" in names
    if varies_drag and control.knows("NWS") and control.forcing.wind == OWI:
        return _fault_in_rescaling(control)
    return None


def _overwrites_its_hot_start(control: Control, links: Collection[str]) -> bool:
    if not control.knows("IHOT") or HOT_START_FILES.get(control.integer("IHOT")) not in links:
        return False
    return not control.knows("NHSTAR") or control.integer("NHSTAR") != 0


def _fault_in_stress(control: Control, names: Collection[str]) -> str | None:
    drag = Drag.of(control)
    if control.number("STATIM") != 0:
        return "the stored members' wind was placed as if STATIM were 0"
    if drag.air_density != Drag.air_density:
        return "the stored members' wind stress ignored rhoAir in fort.15"
    if drag.cap != Drag.cap and "cap" not in names:
        return "the stored members' wind stress ignored WindDragLimit in fort.15"
    return None


def _fault_in_rescaling(control: Control) -> str | None:
    if Drag.of(control).air_density != Drag.air_density:
        return "the stored members lost the rhoAir in fort.15"
    group = locate_group(control.text, GROUP)
    edited = re.search(rf"&{GROUP}\b", control.text, re.IGNORECASE)  # A group was added only if this is None.
    if group is None and edited is None:
        return None
    if group and edited and group.start == edited.start():
        return None
    return f"the stored members' drag settings were written into a &{GROUP} that ADCIRC does not read"
