"""A user's plain Python function as a model."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from hpcluq.models.base import Batch, MemberError, Model, describe, run_each
from hpcluq.models.user_code import Function, check_arguments
from hpcluq.numerics.arrays import Floats


class FunctionModel(Model):
    """`function(times, **parameters)` returns a member's series, shape (time,) or (time, channel).

    If `vectorised`, each parameter is a column of shape (member, 1), and the result has a first dimension `member`.
    """

    kind: Literal["function"]
    function: Function
    vectorised: bool = False

    def check(self, parameters: dict[str, float]) -> None:
        check_arguments(self.function.load(), 1, [*parameters, *self.constants])

    def runner(self, names: Sequence[str]) -> Callable[[Floats], Batch]:
        function, times = self.function.load(), self.output_times
        shape = self.output_shape

        def call(values: Any, members: tuple[int, ...]) -> Floats:
            output = function(times.copy(), **dict(zip(names, values, strict=True)), **self.constants)
            return _shaped(output, (*members, *shape))

        def together(parameters: Floats) -> Batch:
            """After an exception, halve the batch until the members that raise it stand alone."""
            try:
                return Batch(call(parameters.T[:, :, None].copy(), (len(parameters),)), {})
            except (Exception, SystemExit) as error:
                if len(parameters) == 1:
                    return Batch(np.full((1, *shape), np.nan), {0: describe(error)})
            return Batch.join([together(half) for half in np.array_split(parameters, 2)])

        def singly(parameters: Floats) -> Batch:
            return run_each(lambda values: call(values.tolist(), ()), parameters, shape)

        return together if self.vectorised else singly


def _shaped(output: Any, shape: tuple[int, ...]) -> Floats:
    """The output as an array of this shape. Only dimensions of length one may differ."""
    series = np.array(output)
    if series.dtype.kind not in "fiub":
        raise MemberError(f"the function returned {type(output).__name__} ({series.dtype}), not real numbers")
    if series.squeeze().shape != tuple(length for length in shape if length != 1):
        wanted = shape[:-1] if shape[-1] == 1 else shape
        raise MemberError(
            f"the function returned shape {series.shape}, not {wanted}. "
            "With several channels, name them in [model] channels, and return them in the last dimension"
        )
    return series.astype(float, copy=False).reshape(shape)
