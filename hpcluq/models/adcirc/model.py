"""ADCIRC as a model: the files that each member starts with, and the series that is read from it."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from hpcluq.errors import InputError
from hpcluq.models.adcirc import drag
from hpcluq.models.adcirc.best_track import BestTrack, read_best_track
from hpcluq.models.adcirc.clock import check_hot_start, run_clock
from hpcluq.models.adcirc.extremes import check_extremes
from hpcluq.models.adcirc.faults import Log, is_forcing_with_nan
from hpcluq.models.adcirc.former import former_fault
from hpcluq.models.adcirc.fort14 import node_count
from hpcluq.models.adcirc.fort15 import Control, parse_control
from hpcluq.models.adcirc.fort61 import read_fort61
from hpcluq.models.adcirc.manning import load_friction, loading_manning
from hpcluq.models.adcirc.records import read_text
from hpcluq.models.adcirc.section import AdcircSection
from hpcluq.models.adcirc.settings import Values
from hpcluq.models.adcirc.stations import station_names
from hpcluq.models.adcirc.track import ASWIP_OPTIONS, HOLLAND
from hpcluq.models.base import MemberError
from hpcluq.models.programs.output import Output
from hpcluq.models.programs.program import SCRIPT, distinct_names
from hpcluq.models.programs.templates import Words


class AdcircModel(AdcircSection):
    def template_values(
        self, parameters: Mapping[str, float], member: int, ensemble: str, seed: int = 1
    ) -> dict[str, Any]:
        """The script also sees `aswip`: the command that fits a vortex to the changed track, if it needs one."""
        return {"aswip": self._aswip, **super().template_values(parameters, member, ensemble, seed)}

    @property
    def _aswip(self) -> Words:
        control = self.control_template
        if self.track and control.knows("NWS") and control.forcing.wind in ASWIP_OPTIONS:
            return Words(["aswip", *ASWIP_OPTIONS[control.forcing.wind]])
        return Words()

    def check(self, parameters: dict[str, float]) -> None:
        self.check_file_keys()
        super().check(parameters)
        control = self._control_for(parameters)
        self._check_edits(control)
        check_extremes(control, self.fields)
        if not self.wind:
            check_hot_start(control, self.given_files)
        if self._aswip and "aswip" not in self.sources[SCRIPT]:
            raise InputError("With NWS = 19 or 20, your script must run aswip on each member's fort.22 first.")
        self.files(self.template_values(parameters, 0, "predicted"))
        for name, path in self.shared_files.items():
            if is_forcing_with_nan(name, path):
                raise InputError(f"{path} holds NaN, which ADCIRC would turn into a finite but wrong result.")

    def _control_for(self, parameters: dict[str, float]) -> Control:
        """As the user's template and edits give it."""
        return parse_control(super().files(self.template_values(parameters, 0, "predicted"))["fort.15"])

    def _check_edits(self, edited: Control) -> None:
        if edited.obstacle and not parse_control(self.unedited_control).obstacle:
            raise InputError(
                f"With [model] edit, ADCIRC would misread fort.15: {edited.obstacle}. "
                "A setting that adds or drops lines must be changed in the file itself."
            )

    def former_fault(self, parameters: dict[str, float]) -> str | None:
        if self.case or self.manning or self.track:
            return None
        names = parameters.keys() | self.constants.keys()
        return former_fault(self._control_for(parameters), bool(self.wind), names, self.links | self.copies)

    def files(self, values: Values) -> dict[str, str]:
        files = super().files(values)
        if self.manning:
            friction = load_friction(self.manning, self.mesh_file, self.given_files.get("fort.13"))
            files["fort.15"] = loading_manning(parse_control(files["fort.15"]))
            files["fort.13"] = friction.fort13(values)
        if self.track:
            files["fort.22"] = self._track_file(parse_control(files["fort.15"]), values)
        if self.wind:
            files |= self._stress_files(parse_control(files["fort.15"]), values)
        elif "slope" in values or "cap" in values:
            files |= self._drag_files(parse_control(files["fort.15"]), files.get("fort.22"), values)
        return files

    @cached_property
    def _storm(self) -> BestTrack:
        return read_best_track(self.given_files["fort.22"])

    def _track_file(self, control: Control, values: Values) -> str:
        assert self.track
        if control.forcing.wind != HOLLAND and not self._aswip:
            raise InputError(f"[model.track] needs NWS = 8, 19 or 20, but fort.15 has NWS = {control.forcing.nws}.")
        return self.track.fort22(self._storm, values)

    @cached_property
    def _node_count(self) -> int:
        return node_count(self.mesh_file)

    def _stress_files(self, control: Control, values: Values) -> dict[str, str]:
        if control.forcing.wind != drag.STRESS:
            raise InputError(f"[model] wind needs NWS = 2, but fort.15 has NWS = {control.forcing.nws}.")
        clock = run_clock(control, self.given_files)
        law = drag.Drag.of(control).for_member(values)
        return drag.supplied_stress(control, clock, self.uniform_wind, law, self._node_count)

    def _drag_files(self, control: Control, fort22: str | None, values: Values) -> dict[str, str]:
        """Where the wind can be rescaled, slope and cap always set the drag. Elsewhere a template may claim either."""
        is_rescalable = fort22 is not None and control.knows("NWS") and control.forcing.wind == drag.OWI
        given = {name: values[name] for name in ("slope", "cap") if name in values}
        if not is_rescalable:
            given = {name: value for name, value in given.items() if name not in self.template_names}
        if "slope" in given:
            return drag.rescaled_wind(control, fort22, given)
        if "cap" in given:
            return {"fort.15": drag.with_cap(control, given)}
        return {}

    def explain(self, folder: Path) -> str | None:
        return Log.read(folder).cause_of_failure

    def read(self, folder: Path) -> Output:
        log = Log.read(folder)
        self._check_run(folder, log)
        written = [path for path in (folder / "fort.61.nc", folder / "fort.61") if path.exists()]
        if not written:
            raise MemberError("it wrote no fort.61; set NOUTE in fort.15")
        stations = read_fort61(written[0], _plans_its_records(folder / "fort.15"))
        count = stations.elevation.shape[1]
        if self.channels and len(self.channels) != count:
            raise MemberError(f"it has {count} stations, but [model] channels names {len(self.channels)}")
        # ADCIRC reports the nearest element for a station outside the mesh, however far away that is.
        if len(log.stations_outside) == count:
            raise MemberError("all its elevation stations lie outside the mesh")
        stations.elevation[:, log.stations_outside] = np.nan
        times = stations.times
        if self.cold_start and not stations.dated:
            times = times + self.cold_start
        names = self.channels or stations.names or self._station_names
        return Output(times, stations.elevation, distinct_names(names, count))

    def _check_run(self, folder: Path, log: Log) -> None:
        if log.error:
            raise MemberError(f"ADCIRC went on after: {log.error}")
        if log.is_cut_short:
            raise MemberError("ADCIRC's log does not end normally")
        shared = self.shared_files  # These were searched once, before any member ran.
        for path in folder.iterdir():
            if path.name not in shared and is_forcing_with_nan(path.name, path):
                raise MemberError(f"its forcing, {path.name}, holds NaN")

    @cached_property
    def _station_names(self) -> list[str]:
        return station_names(self.control_template, self.given_files)


def _plans_its_records(fort15: Path) -> bool:
    """ADCIRC counts the records that it plans from TOUTSE, even if the run starts later and never writes the first."""
    control = parse_control(read_text(fort15))
    if not control.knows("TOUTSE"):
        return True
    return control.integer("IHOT") == 0 and control.number("TOUTSE") >= control.number("STATIM")
