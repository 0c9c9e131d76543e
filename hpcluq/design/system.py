"""An uncertain system whose operating cost an experiment can lower."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hpcluq.design.maths.mocu import Box, Cost, Experiment
from hpcluq.numerics.arrays import Floats
from hpcluq.numerics.designs import uniforms

SAMPLE_STREAM = "design"  # The random stream of the samples whose costs are stored.


@dataclass(frozen=True)
class System:
    """What the stages need of a Kuramoto network, or of the user's own system. It is sent to the workers."""

    names: list[str]  # of the parameters
    box: Box
    experiments: list[Experiment]
    make_cost: Callable[[], Cost]  # It may compile, so it waits until a cost is needed.
    resolution: float  # the relative precision of the cost

    @cached_property
    def cost(self) -> Cost:
        return self.make_cost()

    def unit_samples(self, seed: int, rows: slice, stream: str = SAMPLE_STREAM) -> Floats:
        """These rows of a repeatable sample of the unit cube, shape (sample, parameter)."""
        return np.column_stack([uniforms(rows, seed, stream, name) for name in self.names])

    def samples(self, seed: int, rows: slice, stream: str = SAMPLE_STREAM) -> Floats:
        """The same rows as points of the box, shape (sample, parameter)."""
        return self.box.at(self.unit_samples(seed, rows, stream))
