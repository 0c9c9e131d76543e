"""A user's plain Python function as a model."""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from hpcluq.models.base import MemberError
from hpcluq.models.batch import Batch
from hpcluq.models.python_model import CalledModel
from hpcluq.models.request import Request, Solve
from hpcluq.models.user_code import FunctionOfTimes, UserFunction


class FunctionModel(CalledModel):
    """`function(times, **parameters)` returns a member's series, shape (time,) or (time, channel).

    It may return `(series, fields)`, where `fields` is a dict of arrays. If `vectorised`, each parameter is a column of
    shape (member, 1), and each result has a first dimension `member`.
    """

    kind: Literal["function"]
    function: FunctionOfTimes
    vectorised: bool = False

    BY_POSITION = 1

    @property
    def code(self) -> UserFunction:
        return self.function

    @property
    def quick(self) -> bool:
        return self.vectorised

    def check(self, parameters: dict[str, float]) -> None:
        self._check_arguments(parameters)

    def _solver(self, names: Sequence[str]) -> Solve:
        calls = _Calls(self, names)
        if self.vectorised and not self._random_arguments(names) and not calls.separator.generators.compiled:
            return calls.together
        return calls.singly


class _Calls:
    """The two ways to call a loaded function."""

    def __init__(self, model: FunctionModel, names: Sequence[str]) -> None:
        self.function = model.function.load()
        self.vectorised = model.vectorised
        self.times = model.output_times
        self.shape = model.output_shape
        self.constants = model._constants_copier()
        self.keywords = model._keywords(names)
        self.separator = model._separator()

    def singly(self, request: Request) -> Batch:
        def member(row: int) -> Batch:
            keywords = self.keywords(request, row)
            if self.vectorised:
                keywords |= request.take(slice(row, row + 1)).columns()
            return self._call(keywords, 1)

        return self.separator.run_each(member, request, self.shape)

    def together(self, request: Request) -> Batch:
        """After an exception, the batch is halved until the members that raise it stand alone."""
        if len(request) <= 1:
            return self.singly(request)
        try:
            batch = self.separator.run_together(lambda: self._call(self.constants() | request.columns(), len(request)))
        except (Exception, SystemExit):
            middle = len(request) // 2
            halves = request.take(slice(middle)), request.take(slice(middle, None))
            return Batch.join([self.together(half) for half in halves])
        return batch or self.singly(request)

    def _call(self, keywords: Mapping[str, object], members: int) -> Batch:
        output = self.function(self.times.copy(), **keywords)
        fields = {}
        if isinstance(output, tuple) and len(output) == 2 and isinstance(output[1], Mapping):
            fields = {str(name): self._field(name, values, members) for name, values in output[1].items()}
            output = output[0]
        series = self._series(output, members)
        if np.ma.is_masked(series):
            return Batch(np.ma.filled(series, np.nan), {}, np.ma.getmaskarray(series), fields)
        return Batch(np.asarray(series), {}, None, fields)

    def _series(self, output: object, members: int) -> NDArray[np.float64]:
        """Shaped (member, time, channel). Only dimensions of length one may have been left out, or added."""
        series = _numbers(output)
        wanted = [members, *self.shape]
        if [length for length in series.shape if length != 1] == [length for length in wanted if length != 1]:
            return series.astype(float, copy=False).reshape(wanted)
        if not self.vectorised:
            wanted.pop(0)
        if wanted[-1] == 1:
            wanted.pop()
        raise MemberError(
            f"the function returned shape {series.shape}, not {tuple(wanted)}. "
            "With several channels, name them in [model] channels, and return them in the last dimension"
        )

    def _field(self, name: str, output: object, members: int) -> NDArray[np.float32]:
        """Shaped (member, ...)."""
        values = np.ma.filled(_numbers(output).astype(np.float32), -np.inf)
        if not self.vectorised:
            return values[None]
        if values.shape[:1] != (members,):
            raise MemberError(f"the field '{name}' has shape {values.shape}; its first dimension must be the member")
        return values


def _numbers(output: object) -> NDArray[np.number]:
    """A copy, as the function may use its array again. What was masked stays so."""
    numbers = _masked(output) if _has_mask(output) else np.array(output)
    if numbers.dtype.kind not in "fiub":
        raise MemberError(f"the function returned {type(output).__name__} ({numbers.dtype}), not real numbers")
    return numbers


def _has_mask(output: object) -> bool:
    if not isinstance(output, list | tuple):
        return np.ma.isMaskedArray(output)
    if {float, np.float64}.issuperset(map(type, output)):  # Long lists of numbers are passed quickly.
        return False
    return any(map(_has_mask, output))


def _masked(output: object) -> np.ma.MaskedArray:
    if isinstance(output, list | tuple):
        return np.ma.stack([_masked(item) for item in output])
    return np.ma.array(output, copy=True)
