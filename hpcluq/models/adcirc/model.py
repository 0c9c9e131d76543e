"""ADCIRC as a model, with the LUQ paper's wind drag: C_d = min(0.001·(0.75 + slope·|u|), cap).

A stock binary has the slope fixed, so it is varied in one of two ways. With NWS = 2, the stress is computed here from
a uniform wind. With NWS = 12, the wind is multiplied by s = slope/0.067, and the air's density is divided by s².
"""

import mmap
import re
import shutil
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np

from hpcluq.cluster.sbatch import JOBSCRIPTS
from hpcluq.errors import InputError
from hpcluq.models.adcirc import fort15
from hpcluq.models.adcirc.fort61 import read_fort61
from hpcluq.models.base import MemberError
from hpcluq.models.programs.processes import STDERR, STDOUT
from hpcluq.models.programs.program import Output, Program, distinct_names
from hpcluq.models.programs.templates import read_template
from hpcluq.numerics.arrays import Floats
from hpcluq.readers.series import read_series
from hpcluq.section import File, Time, file_digest

STOCK = {"slope": 0.067, "cap": 0.0035}
AIR_DENSITY = 1.293  # kg/m³
PRESSURE = 10.326198  # 1013 mb, in metres of water
FORCING = re.compile(r"fort\.(19|20|22|23|2\d\d)$")
_TROUBLE = re.compile(r"^.*(?:\bERROR:|runtime error|DOES NOT LIE WITHIN ANY ELEMENT).*$", re.MULTILINE)


class AdcircModel(Program):
    kind: Literal["adcirc"]
    mesh: File
    control: File
    edit: dict[str, str | int | float] = {}
    wind: File | None = None
    cold_start: Time | None = None
    script: File | None = None

    READING: ClassVar = Program.READING | {"cold_start"}

    def script_source(self) -> str:
        return read_template(self.script or JOBSCRIPTS / "adcirc.sh.j2")

    def input_sources(self) -> dict[str, str]:
        return {**super().input_sources(), "fort.15": fort15.edit_control(read_template(self.control), self.edit)}

    def fingerprint(self) -> dict[str, Any]:
        settings = {
            key: value for key, value in super().fingerprint().items() if key not in ("mesh", "control", "wind")
        }
        settings["depends"] |= {"fort.14": file_digest(self.mesh), "wind": self.wind and file_digest(self.wind)}
        if not self.script:  # A release may reword its own script without outdating anyone's members.
            del settings["depends"]["run.sh"]
        return settings

    def check(self, parameters: dict[str, float]) -> None:
        super().check(parameters)
        if "fort.14" in self.sources | self.links or (self.wind and "fort.22" in self.sources | self.links):
            raise InputError("[model] mesh gives fort.14, and wind gives fort.22. Leave them out of inputs and links.")
        self.files(self.template_values(parameters, 0, "predicted"))
        for name, path in self.links.items():
            if FORCING.match(name) and _has_nan(path):
                raise InputError(f"{path} holds NaN, which ADCIRC would turn into a finite but wrong result.")

    def files(self, values: Mapping[str, Any]) -> dict[str, str]:
        files = super().files(values)
        if not self.wind and not values.keys() & STOCK.keys():
            return files
        control, drag = fort15.parse_control(files["fort.15"]), {key: values.get(key, STOCK[key]) for key in STOCK}
        if self.wind and control.wind_format == 2:
            return files | {"fort.22": self._stress_file(control, **drag)}
        if not self.wind and abs(control.wind_format) % 100 == 12 and "fort.22" in files:
            return files | _rescaled(files, drag["slope"], values.get("cap"))
        raise InputError(
            f"fort.15 has NWS = {control.wind_format}. To vary the drag, use NWS = 2 with a `wind` table, or NWS = 12 "
            "with fort.22 among the `inputs` and no `wind`."
        )

    @cached_property
    def _wind(self) -> tuple[Floats, Floats]:
        """Seconds from the start of the run, and the 10 m wind as (2, time)."""
        assert self.wind
        table = read_series(self.wind)
        if len(table.series) != 2 or not np.isfinite(table.series).all():
            raise InputError(
                f"{self.wind} needs three columns, time, eastward and northward wind, with no gaps or NaN."
            )
        dated = table.times[0] > 1e8
        return table.times - dated * (self.cold_start or 0.0), table.series[..., 0]

    def _stress_file(self, control: fort15.Control, slope: float, cap: float) -> str:
        given, wind = self._wind
        if given[0] > 0 or given[-1] < control.seconds - control.wind_interval:
            raise InputError(
                f"{self.wind} spans {given[0]:g} to {given[-1]:g} s, but the run is 0 to {control.seconds:g}."
            )
        times = control.wind_interval * np.arange(control.seconds // control.wind_interval + 3)
        u, v = (np.interp(times, given, component) for component in wind)
        speed = np.hypot(u, v)
        factor = 1e-3 * AIR_DENSITY * np.minimum(1e-3 * (0.75 + slope * speed), cap) * speed
        with self.mesh.open(errors="replace") as mesh:
            counts = [mesh.readline() for _ in range(2)][1].replace(",", " ").split()
        if len(counts) < 2 or not counts[1].isdigit():
            raise InputError(f"{self.mesh} has no element and node counts on its second line.")
        nodes = [*map(str, range(1, int(counts[1]) + 1)), ""]
        return "".join(
            f" {x:.9e} {y:.9e} {PRESSURE}\n".join(nodes) for x, y in zip(factor * u, factor * v, strict=True)
        )

    def lay_out(self, folder: Path, values: Mapping[str, Any]) -> list[str]:
        if self.ranks > 1:  # adcprep opens the mesh for writing.
            shutil.copyfile(self.mesh, folder / "fort.14")
        else:
            (folder / "fort.14").symlink_to(self.mesh)
        return super().lay_out(folder, values)

    def explain(self, folder: Path) -> str | None:
        found = _TROUBLE.search(_log(folder))
        return " ".join(found[0].split()) if found else None

    def read(self, folder: Path) -> Output:
        """ADCIRC exits with 0 after a misspelt namelist key, a station outside the mesh, or NaN in its forcing."""
        if trouble := self.explain(folder):
            raise MemberError(f"ADCIRC went on after: {trouble}")
        log = (folder / STDERR).read_text(errors="replace")  # Only some builds announce their run here.
        if "Begin timestepping" in log and "terminating normally" not in log:
            raise MemberError("ADCIRC's log does not end normally")
        for path in folder.iterdir():
            if FORCING.match(path.name) and not path.is_symlink() and _has_nan(path):
                raise MemberError(f"its forcing, {path.name}, holds NaN")
        if not (written := [path for path in (folder / "fort.61.nc", folder / "fort.61") if path.exists()]):
            raise MemberError("it wrote no fort.61; set NOUTE in fort.15")
        stations = read_fort61(written[0])
        count = stations.elevation.shape[1]
        if self.channels and len(self.channels) != count:
            raise MemberError(f"it has {count} stations, but [model] channels names {len(self.channels)}")
        names = self.channels or stations.names or fort15.station_names(self.sources["fort.15"])
        times = stations.times + (0 if stations.dated else self.cold_start or 0)
        return Output(times, stations.elevation, distinct_names(names, count))


def _rescaled(files: Mapping[str, str], slope: float, cap: float | None) -> dict[str, str]:
    scale, lines = slope / STOCK["slope"], files["fort.22"].splitlines()
    try:
        lines[2] = repr(scale * float(re.split(r"[\s,!]+", lines[2].strip())[0]))
    except (IndexError, ValueError):
        raise InputError("With NWS = 12, line 3 of fort.22 must be the wind multiplier.") from None
    limit = {} if cap is None else {"WindDragLimit": cap}
    control = fort15.set_met_control(files["fort.15"], rhoAir=AIR_DENSITY / scale**2, **limit)
    return {"fort.15": control, "fort.22": "\n".join([*lines, ""])}


def _log(folder: Path) -> str:
    return "".join(
        (folder / name).read_text(errors="replace") for name in (STDERR, STDOUT, "fort.16") if (folder / name).exists()
    )


def _has_nan(path: Path) -> bool:
    if path.stat().st_size == 0:
        return False
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
        suspect = any(text.find(word) >= 0 for word in (b"NaN", b"nan", b"NAN"))
        return suspect and bool(re.search(rb"(?i)(?<![a-z])nan(?![a-z])", text))
