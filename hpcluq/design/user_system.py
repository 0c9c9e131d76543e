"""`[design]` for the user's own cost function."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from hpcluq.design.maths.mocu import Box, Experiment
from hpcluq.design.section import DesignSection
from hpcluq.design.system import System
from hpcluq.errors import RunError, suggest
from hpcluq.models.base import describe
from hpcluq.models.user_code import Function, UserFunction, check_arguments
from hpcluq.numerics.arrays import Floats
from hpcluq.section import Section

RESOLUTION = 1e-10  # The function is taken to be exact, but for rounding.


class Threshold(Section):
    parameter: str
    threshold: float


class UserDesign(DesignSection):
    """`cost(**parameters)` takes an array for each parameter, and returns an array of costs."""

    cost: Function
    bounds: dict[str, tuple[float, float]] = Field(min_length=1, max_length=1000)
    experiments: dict[str, Threshold] = Field(min_length=1)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for name, (low, high) in self.bounds.items():
            if low > high:
                raise ValueError(f"the bounds of '{name}' must be [low, high]")
        for experiment in self.experiments.values():
            name = experiment.parameter
            if name not in self.bounds:
                raise ValueError(f"an experiment names '{name}'. {suggest(name, self.bounds)}")
        return self

    def system(self) -> System:
        names = list(self.bounds)
        check_arguments(self.cost.load(), 0, names)
        experiments = [
            Experiment(name, names.index(experiment.parameter), experiment.threshold)
            for name, experiment in self.experiments.items()
        ]
        lower = np.array([low for low, _ in self.bounds.values()])
        upper = np.array([high for _, high in self.bounds.values()])
        box = self.after_outcomes(Box(lower, upper), experiments)
        return System(names, box, experiments, partial(CheckedCost, self.cost, names), RESOLUTION)


@dataclass(frozen=True)
class CheckedCost:
    function: UserFunction
    names: list[str]  # of its parameters

    def __call__(self, points: Floats) -> Floats:
        """From shape (sample, parameter) to (sample,). The function gets copies, which it is free to change."""
        arguments = dict(zip(self.names, points.T.copy(), strict=True))
        try:
            costs = np.asarray(self.function.load()(**arguments), float)
        except Exception as error:
            raise RunError(f"{self.function.name}() failed on arrays of parameters. {describe(error)}") from error
        if costs.shape != (len(points),) or not np.isfinite(costs).all():
            raise RunError(f"{self.function.name}() must return one finite cost for each sample.")
        return costs
