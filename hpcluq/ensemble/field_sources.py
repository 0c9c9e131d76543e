"""Bring the study's fields into the store, from a file of finished runs or from the outputs that members keep.

No model is run for this. Once stored, a member's field stays for as long as the member does, even if its folder goes.
"""

import json
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from hpcluq.display.finding import Finding
from hpcluq.engine.job import Job
from hpcluq.engine.stage import Stage, Step
from hpcluq.ensemble.fields import MESH, Field, field_group, field_layout, field_names, mesh_layout
from hpcluq.ensemble.findings import naming
from hpcluq.ensemble.members import DONE, Members
from hpcluq.ensemble.recipe import FIELDS, member_folder
from hpcluq.ensemble.section import EnsembleSections
from hpcluq.ensemble.simulate import MEMBERS_FOLDER
from hpcluq.errors import InputError, RunError
from hpcluq.models.adcirc.extremes import EXTREMES
from hpcluq.models.adcirc.model import AdcircModel
from hpcluq.models.base import Model
from hpcluq.models.function import FunctionModel
from hpcluq.models.programs.external import ExternalModel
from hpcluq.models.programs.program import Program
from hpcluq.readers.fields import open_field
from hpcluq.readers.mesh import Mesh
from hpcluq.store.group import Layout
from hpcluq.store.store import Store

TRIED = 8  # finished members, in the search for one whose output shows the mesh
TAKEN_NAMES = {"series", "peak", "exceedance", "time", "channel", "quantile", "threshold", "node", "parameter"}


@dataclass(frozen=True)
class RecordedField:
    """A variable of the file that holds the predicted series."""

    name: str
    file: Path

    def mesh(self, members: Members) -> Mesh:
        with open_field(self.file, self.name, members.count) as source:
            return source.mesh()

    def fill(self, job: Job, members: Members) -> None:
        group = Field.of(members, self.name).group
        stage = Stage(group.name, {}, [members.name])
        if stage.is_in(job.store) and group.is_complete():
            return
        done = members.status() == DONE
        with open_field(self.file, self.name, members.count) as source:
            job.create(stage, _layout(job.store, self.name, members, source.field[0].size, source.units))
            for index, rows in enumerate(group.blocks):
                values = source.values(rows)
                empty = rows.start + np.flatnonzero(np.isnan(values).all(axis=1) & done[rows])
                lacking = dict.fromkeys(empty.tolist(), "the file has no values for it")
                group.write_block(index, {"values": values}, {"lacking": lacking})
                job.progress(group.name, rows.stop, members.count)


@dataclass(frozen=True)
class KeptField:
    """A variable of a file that each member leaves in its folder."""

    name: str
    files: tuple[str, ...]  # The first that exists is read.

    def path(self, members: Members, member: int) -> Path:
        folder = member_folder(members.group.store.parent / MEMBERS_FOLDER / members.name, member)
        paths = [folder / file for file in self.files]
        return next((path for path in paths if path.exists()), paths[0])

    def _example(self, members: Members) -> tuple[Mesh, str]:
        """The mesh and the units, from the first finished member that shows them."""
        reasons = []
        kept = (member for member in members.done().tolist() if self.path(members, member).exists())
        for member, _ in zip(kept, range(TRIED), strict=False):
            try:
                with open_field(self.path(members, member), self.name) as source:
                    return source.mesh(), source.units
            except InputError as error:
                reasons.append(str(error))
        cause = reasons[0] if reasons else f"None has kept a file such as {self.path(members, 0)}."
        raise RunError(f"The {members.name} members are safe, but their field '{self.name}' can't be read. {cause}")

    def mesh(self, members: Members) -> Mesh:
        return self._example(members)[0]

    def fill(self, job: Job, members: Members) -> None:
        field = Field.of(members, self.name)
        group = field.group
        stage = Stage(group.name, {"files": self.files}, outlives_releases=True)
        if not members.count_done():  # As when no round was needed.
            if group.attributes:
                job.touch(group.name)
                group.remove()
            return
        if not (stage.is_in(job.store) and group.attributes["nodes"] == job.store[MESH].attributes["nodes"]):
            mesh, units = self._example(members)
            job.create(stage, _layout(job.store, self.name, members, len(mesh.x), units))
        if group.attributes["members"] != members.count:
            job.touch(group.name)
            group.resize(["values"], members.count)

        partials = group.partials()
        tasks = {}
        for index, rows in enumerate(group.blocks):
            stamps = _stamps(members, rows)
            if index not in partials or partials[index]["stamps"] != stamps or self._mended(field, partials[index]):
                tasks[index] = (field, index, rows, stamps)
        if tasks:
            job.touch(group.name)
        for count, (_, future) in enumerate(job.as_completed(group.name, self._read_block, tasks), 1):
            future.result()
            job.progress(group.name, count, len(tasks))

    def _mended(self, field: Field, partial: dict[str, dict[str, str]]) -> bool:
        """Whether a member that lacked the field has a file to try again."""
        return any(self.path(field.members, int(member)).exists() for member in partial["lacking"])

    def _read_block(self, field: Field, index: int, rows: slice, stamps: list[int | None]) -> None:
        """Rows that are stored already, for the same run of their member, are kept."""
        values = np.full((len(stamps), field.nodes), np.nan, np.float32)
        record = field.group.records.read(index)
        before = record["partial"] if record else {"stamps": [], "lacking": {}}
        stored = field.group.read("values", rows) if record else values
        lacking = {}
        for row, member in enumerate(range(rows.start, rows.stop)):
            if stamps[row] is None:
                continue
            if before["stamps"][row : row + 1] == [stamps[row]] and str(member) not in before["lacking"]:
                values[row] = stored[row]
                continue
            try:
                with open_field(self.path(field.members, member), self.name) as source:
                    if source.field.size != field.nodes:
                        raise InputError(f"It has {source.field.size:,} nodes, but the mesh has {field.nodes:,}.")
                    values[row] = source.values(slice(1))[0]
            except InputError as error:
                lacking[member] = str(error)
        field.group.write_block(index, {"values": values}, {"stamps": stamps, "lacking": lacking})


FieldSource = RecordedField | KeptField


def _stamps(members: Members, rows: slice) -> list[int | None]:
    """For each member, a checksum that changes if it is run again to another result; None unless it is done."""
    identity = zlib.crc32(json.dumps(members.group.attributes["settings"], sort_keys=True).encode())
    runs = zip(members.group.read("status", rows), members.parameters(rows), members.series(rows), strict=True)
    return [
        zlib.crc32(parameters.tobytes() + series.tobytes(), identity) if status == DONE else None
        for status, parameters, series in runs
    ]


def _layout(store: Store, name: str, members: Members, nodes: int, units: str) -> Layout:
    if nodes != store[MESH].attributes["nodes"]:
        raise InputError(
            f"The field '{name}' has {nodes:,} nodes, but the first field has {store[MESH].attributes['nodes']:,}. "
            "A study's fields share one mesh."
        )
    return field_layout(members.count, nodes, units)


def field_sources(study: EnsembleSections) -> list[FieldSource]:
    """The study's fields. What can be checked before any member runs is checked."""
    sources: list[FieldSource] = []
    if study.predicted and study.predicted.file:
        sources += [RecordedField(name, study.predicted.file) for name in study.predicted.fields]
    elif study.predicted and study.model:
        sources += [KeptField(name, _kept_files(study.model, name, file)) for name, file in study.model.fields.items()]
    for source in sources:
        if not source.name.isidentifier() or source.name in TAKEN_NAMES:
            taken = ", ".join(sorted(TAKEN_NAMES))
            raise InputError(f"A field can't be named '{source.name}'. Use letters, digits and _, and none of {taken}.")
    return sources


def _kept_files(model: Model, name: str, file: str | None) -> tuple[str, ...]:
    if isinstance(model, FunctionModel):
        return (FIELDS,)
    if not isinstance(model, Program):
        raise InputError("[model] fields needs a program, or a Python function that returns them.")
    if model.keep != "all":
        raise InputError('[model] fields are read from the folders of finished members, so they need keep = "all".')
    if file:
        return (file,)
    if isinstance(model, AdcircModel) and name in EXTREMES:
        return (f"{EXTREMES[name].file}.nc", EXTREMES[name].file)
    if isinstance(model, ExternalModel) and model.output:
        return (model.output.file,)
    raise InputError(f'Name the file that holds the field, as in fields = {{ {name} = "maps.nc" }}.')


def field_steps(sources: Sequence[FieldSource]) -> Iterator[Step]:
    """The mesh, and each field of the predicted members."""
    if sources:
        yield Step(MESH, partial(_store_mesh, sources[0]))
    for source in sources:
        yield field_step(source, "predicted")


def field_step(source: FieldSource, ensemble: str, optional: bool = False) -> Step:
    name = field_group(ensemble, source.name)
    return Step(name, lambda job: source.fill(job, Members(job.store[ensemble])), optional=optional)


def _store_mesh(source: FieldSource, job: Job) -> None:
    """It follows the model or the file, and not the number of members, so that it outlives their folders."""
    members = Members(job.store["predicted"])
    stage = Stage(MESH, {"of": members.group.attributes["settings"]}, outlives_releases=True)
    job.whole(stage, lambda: mesh_layout(source.mesh(members)))


def field_findings(store: Store, members: Members) -> Iterator[Finding]:
    """Of the finished members that lack a field."""
    for name in field_names(store, members.name):
        lacking = Field.of(members, name).lacking()
        if lacking:
            yield Finding(
                f"{naming(members, np.array(sorted(lacking)))} lack the field {name}, so its maps rest on the others. "
                f"The first one's reason: {lacking[min(lacking)]}"
            )
