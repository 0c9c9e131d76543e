"""Copy series from a user's file into the store."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hpcluq.engine.job import Job, block_size
from hpcluq.ensemble.ensemble import Ensemble, block_arrays
from hpcluq.ensemble.members import DONE, FAILED
from hpcluq.ensemble.section import EnsembleSection
from hpcluq.errors import InputError
from hpcluq.numerics.arrays import Floats
from hpcluq.readers.parameters import read_parameters
from hpcluq.readers.series import read_series
from hpcluq.section import file_digest


@dataclass(frozen=True)
class Recorded(Ensemble):
    series: Floats  # (member, time, channel)
    labels: list[str] | None

    def fill(self, job: Job) -> None:
        group = job.store[self.name]
        if self.stage.is_in(job.store) and group.is_complete():
            return
        layout = self.layout(block_size(self.members, self.row_bytes))
        labels = {"label": (("member",), self.labels)} if self.labels else {}
        job.create(self.stage, replace(layout, variables={**layout.variables, **labels}))
        for index, rows in enumerate(group.blocks):
            empty = np.isnan(self.series[rows]).all(axis=(1, 2))
            failures = {int(rows.start + row): "the file has no values for it" for row in np.flatnonzero(empty)}
            arrays = block_arrays(self.series[rows], self.parameters[rows], np.where(empty, FAILED, DONE))
            group.write_block(index, arrays, {"done": int((~empty).sum()), "failures": failures})
            job.progress(self.name, rows.stop, self.members)


def read_recorded(name: str, section: EnsembleSection, names: list[str]) -> Recorded:
    assert section.file
    how: dict[str, Any] = section.model_dump(mode="json", include={"variable", "columns", "timezone"})
    found = read_series(section.file, names, **how)
    members, _, channels = found.series.shape
    values = read_parameters(section.table, names) if section.table else found.parameters
    names = names or list(values)
    if name == "predicted" and (not names or values.keys() != set(names)):
        raise InputError(
            f'{section.file} does not give each series\' parameters. Add table = "parameters.csv" to [predicted], '
            "with a column for each parameter, and a row for each series in the same order."
        )
    for column in values.values():
        if column.shape != (members,):
            raise InputError(f"{section.file} has {members} series, but there are parameters for {len(column)}.")
    parameters = np.column_stack([values.get(parameter, np.full(members, np.nan)) for parameter in names])
    digests = [file_digest(path) for path in (section.file, section.table) if path]
    settings = {"files": digests, **how, "parameters": names}
    return Recorded(
        name,
        found.times,
        found.channels,
        channels,
        names,
        parameters,
        settings,
        section.noise,
        found.series,
        found.labels,
    )
