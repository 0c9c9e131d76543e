"""What an analysis may call as often as it needs: parameters in, outputs and their error out."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from hpcluq.models.base import Model, Runner
from hpcluq.numerics.arrays import Floats


@dataclass(frozen=True)
class Prediction:
    """The outputs at some points in parameter space. A point at which the model fails is NaN."""

    series: Floats  # (point, time, channel)
    mode_variance: Floats  # (point, mode): the variance of the amplitude of each of `ErrorModes.modes`


@dataclass(frozen=True)
class ErrorModes:
    """The shape of a predictor's error, which is the same at every point.

    The error is a sum of `modes`, with independent normal amplitudes of mean zero, plus a white leftover. So it is
    correlated across times and channels.
    """

    modes: Floats  # (mode, time, channel)
    leftover_variance: Floats  # (time, channel)
    relative: bool = False  # Whether it is the error of the outputs' logarithm.


class Predictor(Protocol):
    """A quick model, or an emulator of a costly one. It can be sent to a worker."""

    @property
    def times(self) -> Floats: ...

    @property
    def channels(self) -> list[str]: ...

    @property
    def error(self) -> ErrorModes | None:
        """None if it is the model itself."""

    def predict(self, parameters: Floats, covariates: Floats | None = None) -> Prediction:
        """`parameters` is (point, parameter), in the study's order, and `covariates` is (point, covariate).

        A point's result does not depend on the points beside it.
        """


@dataclass(frozen=True)
class ModelPredictor:
    """The model itself. It always runs at its own times, as its output may depend on them."""

    model: Model
    parameter_names: Sequence[str]
    covariate_names: Sequence[str] = ()
    whole_names: Sequence[str] = ()  # The parameters that the model is given as integers.

    @property
    def times(self) -> Floats:
        return self.model.output_times

    @property
    def channels(self) -> list[str]:
        return self.model.output_channels

    @property
    def error(self) -> None:
        return None

    def predict(self, parameters: Floats, covariates: Floats | None = None) -> Prediction:
        columns = parameters
        if covariates is not None:
            columns = np.hstack([parameters, covariates])
        whole = {
            name: values.round().astype(np.int64)
            for name, values in zip(self.parameter_names, parameters.T, strict=True)
            if name in self.whole_names
        }
        with np.errstate(all="ignore"):
            batch = self._run(columns, whole=whole)
        return Prediction(batch.series, np.empty((len(parameters), 0)))

    @cached_property
    def _run(self) -> Runner:
        return self.model.runner([*self.parameter_names, *self.covariate_names])

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """The loaded model stays behind, as compiled code can't be sent."""
        return ModelPredictor, (self.model, self.parameter_names, self.covariate_names, self.whole_names)


def is_quick(model: Model | None) -> bool:
    """Whether analyses may call it freely. That follows from the study, and never from a measured time."""
    return model is not None and model.quick
