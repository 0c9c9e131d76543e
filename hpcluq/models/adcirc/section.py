"""The keys of `kind = "adcirc"`, and the user's files that they stand for."""

from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from pydantic import model_validator

from hpcluq.cluster.sbatch import JOBSCRIPTS
from hpcluq.errors import InputError
from hpcluq.models.adcirc.case import case_files, is_output
from hpcluq.models.adcirc.drag import OWI, UniformWind
from hpcluq.models.adcirc.edits import edit_control
from hpcluq.models.adcirc.fort15 import Control, parse_control
from hpcluq.models.adcirc.manning import Region
from hpcluq.models.adcirc.records import read_text
from hpcluq.models.adcirc.track import Track
from hpcluq.models.programs.program import SCRIPT, Program
from hpcluq.models.programs.templates import read_template
from hpcluq.section import File, FileOrFolder, Time, file_digest


class AdcircSection(Program):
    """A file that a key names takes the place of the one in the `case` folder."""

    kind: Literal["adcirc"]
    case: FileOrFolder | None = None
    mesh: File | None = None
    control: File | None = None
    edit: dict[str, str | int | float] = {}
    wind: File | None = None
    manning: tuple[Region, ...] = ()
    track: Track | None = None
    cold_start: Time | None = None
    script: File | None = None

    READING: ClassVar = Program.READING | {"cold_start"}
    FILES: ClassVar = Program.FILES | {"case", "mesh", "control", "wind", "manning", "track"}

    @model_validator(mode="after")
    def _has_a_case(self) -> Self:
        if not self.case and not (self.mesh and self.control):
            raise ValueError("give case, a folder in which ADCIRC runs, or else mesh and control")
        if self.case and not self.case.is_dir():
            raise ValueError(f"case must be the folder that holds fort.14 and fort.15, not the file {self.case}")
        for key, path in {"mesh": self.mesh_file, "control": self.control_file}.items():
            if not path.is_file():
                raise ValueError(f"there is no {path}. If it has another name, give that as {key}")
        if self.wind and self.track:
            raise ValueError("give wind or track, not both, as each makes fort.22")
        return self

    def _own_or_in_case(self, own: Path | None, name: str) -> Path:
        if own:
            return own
        assert self.case
        return self.case / name

    @property
    def mesh_file(self) -> Path:
        return self._own_or_in_case(self.mesh, "fort.14")

    @property
    def control_file(self) -> Path:
        return self._own_or_in_case(self.control, "fort.15")

    @cached_property
    def unedited_control(self) -> str:
        return read_text(self.control_file)

    @cached_property
    def control_template(self) -> Control:
        return parse_control(edit_control(self.unedited_control, self.edit))

    @cached_property
    def given_files(self) -> dict[str, Path]:
        """All the user's input, apart from templates, by its name in a member's folder."""
        from_case = {}
        if self.case:
            templates = {"fort.15", *self.inputs}
            in_case = case_files(self.case, self.control_template)
            from_case = {name: path for name, path in in_case.items() if name not in templates}
        files = from_case | self.links | self.copies | {"fort.14": self.mesh_file}
        if self.track and self.track.file:
            files["fort.22"] = self.track.file
        if self.track:  # aswip's earlier results, which each member makes anew
            files.pop("NWS_19_fort.22", None)
            files.pop("NWS_20_fort.22", None)
        if self.wind:
            files.pop("fort.22", None)
        return files

    @cached_property
    def _case_has_multiplier(self) -> bool:
        """Whether the case's fort.22 is the few lines that go with Oceanweather's files, which `slope` changes."""
        if "fort.22" not in self.given_files or "fort.22" in self.links | self.copies or self.track:
            return False
        return self.control_template.knows("NWS") and self.control_template.forcing.wind == OWI

    @property
    def shared_files(self) -> dict[str, Path]:
        """Not those of which each member gets a version of its own."""
        files = dict(self.given_files)
        if self.manning:
            files.pop("fort.13", None)
        if self.track or self._case_has_multiplier:
            files.pop("fort.22", None)
        return files

    def is_written(self, name: str) -> bool:
        return super().is_written(name) or is_output(name)

    def script_source(self) -> str:
        return read_template(self.script or JOBSCRIPTS / "adcirc.sh.j2")

    def input_sources(self) -> dict[str, str]:
        sources = super().input_sources()
        sources["fort.15"] = self.control_template.text
        if self._case_has_multiplier:
            sources["fort.22"] = read_text(self.given_files["fort.22"])
        return sources

    @property
    def used_constants(self) -> dict[str, Any]:
        named: list[object] = [*self.template_names, "slope", "cap"]
        for region in self.manning:
            named += [region.n, region.factor]
        if self.track:
            named += self.track.model_dump().values()
        return {name: value for name, value in self.constants.items() if name in named}

    @cached_property
    def uniform_wind(self) -> UniformWind:
        assert self.wind
        return UniformWind.read(self.wind, self.cold_start)

    def check_file_keys(self) -> None:
        """A file that a key makes can't be given in another way too."""
        named = self.inputs.keys() | self.links.keys() | self.copies.keys()
        if "fort.14" in named or (self.wind and "fort.22" in named):
            raise InputError("[model] mesh gives fort.14, and wind gives fort.22. Leave them out of inputs and links.")
        if self.manning and "fort.13" in self.inputs:
            raise InputError("[[model.manning]] changes fort.13, so give that in `links` or `case`, not in `inputs`.")
        if self.track and ("fort.22" in self.inputs or "fort.22" not in self.given_files):
            raise InputError("[model.track] needs a best track: its own `file`, or fort.22 in `links` or `case`.")

    def watched_files(self) -> list[Path]:
        """Workers read the mesh and fort.13 themselves, for Manning's n."""
        paths = super().watched_files()
        if self.manning:
            node_lists = [region.nodes for region in self.manning]
            paths += filter(None, [self.mesh_file, self.given_files.get("fort.13"), *node_lists])
        return paths

    def fingerprint(self) -> dict[str, Any]:
        settings = super().fingerprint()
        settings.pop("edit", None)  # It counts through the fort.15 that it makes.
        files = settings["files"]
        if not self.script:  # A release may reword its own script without outdating anyone's members.
            del files[SCRIPT]
        for name in self.given_files.keys() - files.keys():
            files[name] = file_digest(self.given_files[name])
        if self.wind:  # Its times are on ADCIRC's clock, so they hold what cold_start does to a member.
            settings["wind"] = file_digest(self.uniform_wind.times.tobytes() + self.uniform_wind.velocity.tobytes())
        if self.manning:
            settings["manning"] = [region.fingerprint() for region in self.manning]
        if self.track:
            settings["track"] = self.track.model_dump(mode="json", exclude={"file"}, exclude_defaults=True)
        return settings

    def former_fingerprint(self) -> dict[str, Any]:
        if self.case or self.manning or self.track:  # No former store has these.
            return self.fingerprint()
        settings = super().former_fingerprint()
        digests = settings["depends"]
        digests["fort.14"] = self.shared_digests["fort.14"]
        digests["wind"] = file_digest(self.wind) if self.wind else None
        if not self.script:
            del digests[SCRIPT]
        return settings
