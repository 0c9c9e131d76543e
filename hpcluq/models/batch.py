"""What a model gives back for some members."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from hpcluq.numerics.arrays import Floats, Ints, Mask

Fields = dict[str, NDArray[np.float32]]


@dataclass(frozen=True)
class Batch:
    """Some members' output. A member that failed is NaN, and has its reason under its row number."""

    series: Floats  # (member, time, channel)
    failures: dict[int, str]
    gaps: Mask | None = None  # Shaped as `series`: the NaNs that the model masked, which are no failure.
    fields: Fields = field(default_factory=dict)  # each (member, ...), and -inf where the model masked it

    @staticmethod
    def failed(shape: tuple[int, int], reason: str) -> "Batch":
        """One member, whose series would have been shaped (time, channel)."""
        return Batch(np.full((1, *shape), np.nan), {0: reason})

    def take(self, rows: Ints) -> "Batch":
        failures = {new: self.failures[old] for new, old in enumerate(rows.tolist()) if old in self.failures}
        fields = {name: values[rows] for name, values in self.fields.items()}
        if self.gaps is None:
            return Batch(self.series[rows], failures, None, fields)
        return Batch(self.series[rows], failures, self.gaps[rows], fields)

    @staticmethod
    def join(batches: Sequence["Batch"]) -> "Batch":
        """A member that lacks one of the fields is NaN in it. One whose field has another shape fails."""
        series = np.concatenate([batch.series for batch in batches])
        gaps = None
        if any(batch.gaps is not None for batch in batches):
            gaps = np.zeros(series.shape, bool)
        joined = Batch(series, {}, gaps)
        start = 0
        for batch in batches:
            joined._place(batch, slice(start, start + len(batch.series)))
            start += len(batch.series)
        return joined

    def _place(self, part: "Batch", rows: slice) -> None:
        """Copy in all but the part's series."""
        for row, reason in part.failures.items():
            self.failures[rows.start + row] = reason
        if self.gaps is not None and part.gaps is not None:
            self.gaps[rows] = part.gaps
        for name, values in part.fields.items():
            if name not in self.fields:
                self.fields[name] = np.full((len(self.series), *values.shape[1:]), np.nan, np.float32)
            shape = self.fields[name].shape[1:]
            if values.shape[1:] == shape:
                self.fields[name][rows] = values
            else:
                self.series[rows] = np.nan
                reason = f"its field '{name}' has shape {values.shape[1:]}, and other members' have {shape}"
                self.failures.update(dict.fromkeys(range(rows.start, rows.stop), reason))
