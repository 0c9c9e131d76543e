"""Copy series from a user's file into the store."""

from dataclasses import dataclass, replace

import numpy as np

from hpcluq.numerics.arrays import Floats
from hpcluq.stages.ensemble import DONE, FAILED, Ensemble, block_arrays
from hpcluq.stages.job import Job, block_size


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
