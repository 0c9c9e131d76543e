"""Copy series from a user's files into the store."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hpcluq.engine.job import Job, block_size
from hpcluq.ensemble.ensemble import Ensemble, block_arrays
from hpcluq.ensemble.members import DONE, FAILED
from hpcluq.ensemble.section import EnsembleSection
from hpcluq.errors import InputError
from hpcluq.numerics.arrays import Floats
from hpcluq.readers.description import describe, warnings_about
from hpcluq.readers.keys import ReadingKeys
from hpcluq.readers.parameters import read_parameters
from hpcluq.readers.recording import Recording
from hpcluq.readers.samples import Samples
from hpcluq.readers.series import read_channels, read_series
from hpcluq.section import file_digest
from hpcluq.store.group import Arrays, DamagedError, Group, Layout
from hpcluq.store.store import Store

# Every fingerprint has these keys. It has the others only where they are set, so that a new key changes none.
_ALWAYS_RECORDED = {"variable", "columns", "timezone"}


@dataclass(frozen=True)
class Recorded(Ensemble):
    """Members whose series come from files."""

    recording: Recording
    source: str = field(default="", kw_only=True)  # what messages call the file

    @property
    def description(self) -> list[str]:
        """How the files were read, under a line that names them."""
        return [f"[{self.name}] {self.source}", *(f"  {line}" for line in describe(self.recording))]

    @property
    def covariates(self) -> Mapping[str, Floats]:
        """Each has shape (member,)."""
        return self.recording.covariates

    @property
    def row_bytes(self) -> int:
        values = self.recording.values
        if not isinstance(values, Samples):
            return super().row_bytes
        return 1 + (values.member.nbytes + values.time.nbytes + values.values.nbytes) // self.members

    def cautions(self) -> list[str]:
        return [f"[{self.name}] {self.source}: {warning}" for warning in warnings_about(self.recording)]

    def layout(self, block: int) -> Layout:
        layout = super().layout(block)
        variables = dict(layout.variables)
        columns = dict(layout.columns)
        if self.recording.labels:
            variables["label"] = ("member",), self.recording.labels
        if self.covariates:
            variables["covariate"] = ("covariate",), list(self.covariates)
            variables["covariates"] = ("member", "covariate"), np.column_stack(list(self.covariates.values()))
        if isinstance(self.recording.values, Samples):
            del columns["series"]
            variables["sample_member"] = ("sample",), self.recording.values.member
            variables["sample_time"] = ("sample",), self.recording.values.time
            variables["sample_value"] = ("sample", "channel"), self.recording.values.values
        return replace(layout, variables=variables, columns=columns)

    def conflict(self, store: Store) -> str | None:
        cause = super().conflict(store)
        group = store[self.name]
        if not cause and group.is_complete() and not self._is_copied_in(group):
            return "its file is now read differently"
        return cause

    def fill(self, job: Job) -> None:
        group = job.store[self.name]
        if self.stage.is_in(job.store) and group.is_complete() and not self.conflict(job.store):
            return
        job.create(self.stage, self.layout(block_size(self.members, self.row_bytes)))
        for index, rows in enumerate(group.blocks):
            arrays = self._block(rows)
            empty = np.flatnonzero(arrays["status"] == FAILED)
            failures = {int(rows.start + row): "the file has no values for it" for row in empty}
            done = len(arrays["status"]) - len(empty)
            group.write_block(index, arrays, {"done": done, "failures": failures})
            job.progress(self.name, rows.stop, self.members)

    def _block(self, rows: slice) -> Arrays:
        values = self.recording.values
        if isinstance(values, Samples):
            empty = np.diff(values.starts)[rows] == 0
            return {"parameters": self.parameters[rows], "status": np.where(empty, FAILED, DONE)}
        empty = np.isnan(values[rows]).all(axis=(1, 2))
        return block_arrays(values[rows], self.parameters[rows], np.where(empty, FAILED, DONE))

    def _is_copied_in(self, group: Group) -> bool:
        """Whether the group holds what was read just now. The same bytes and keys don't prove it: the model's channels
        bear on how a table is read, and so does the release that read it."""
        layout = self.layout(block=1)
        if group.attributes["members"] != self.members or group.attributes["channels"] != (self.channels or []):
            return False
        try:
            for name, (_, values) in layout.variables.items():
                if not _same(group.read(name), np.asarray(values)):
                    return False
            for rows in group.blocks:
                if not all(_same(group.read(name, rows), values) for name, values in self._block(rows).items()):
                    return False
        except DamagedError:
            return False
        return True


def _same(stored: NDArray[Any], read: NDArray[Any]) -> bool:
    if read.dtype.kind == "f":
        return np.array_equal(stored, read, equal_nan=True)
    return stored.tolist() == read.tolist()


def read_recorded(name: str, section: EnsembleSection, names: list[str], channels: Sequence[str] = ()) -> Recorded:
    """`names` are the study's parameters, and `channels` the model's, where they are known."""
    if section.files:
        recording = read_channels(section.files, section)
    else:
        assert section.file
        recording = read_series(section.file, section, names, channels)
    values = read_parameters(section.table, names, recording.labels) if section.table else recording.parameters
    names = names or list(values)
    source = str(section.file or "files")
    if name == "predicted" and (not names or values.keys() != set(names)):
        raise InputError(
            f'{source} does not give each series\' parameters. Add table = "parameters.csv" to [predicted], '
            "with a column for each parameter, and a row for each series."
        )
    for column in values.values():
        if column.shape != (recording.members,):
            raise InputError(f"{source} has {recording.members} series, but there are parameters for {len(column)}.")
    unknown = np.full(recording.members, np.nan)
    return Recorded(
        name=name,
        times=recording.times,
        channels=recording.channels,
        channel_count=recording.channel_count,
        names=names,
        parameters=np.column_stack([values.get(parameter, unknown) for parameter in names]).astype(float),
        settings=_settings(section, names),
        noise=section.noise,
        recording=recording,
        source=source,
    )


def _settings(section: EnsembleSection, names: list[str]) -> dict[str, Any]:
    """What the stored copy is made from."""
    paths = [section.file, *(section.files or {}).values(), section.table]
    given = section.model_fields_set & ReadingKeys.model_fields.keys()
    keys = section.model_dump(mode="json", include=_ALWAYS_RECORDED | given)
    return {"files": [file_digest(path) for path in paths if path], **keys, "parameters": names}
