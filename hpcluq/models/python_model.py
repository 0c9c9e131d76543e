"""What the models that run inside Python share: functions, ODEs and PyClaw."""

import inspect
import pickle
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Self
from weakref import WeakKeyDictionary

import numpy as np

from hpcluq.models.apart.generators import Generators, member_generator
from hpcluq.models.apart.members import Separator
from hpcluq.models.apart.scratch import ScratchFiles
from hpcluq.models.base import Model, Runner
from hpcluq.models.code.survey import Survey
from hpcluq.models.isolated import isolated_runner
from hpcluq.models.request import Request, Solve, as_runner
from hpcluq.models.user_code import UserFunction, arguments_of, check_arguments, takes_any_name

MOST_COPIED_VALUES = 100_000  # in an argument's default. More is data, such as a mesh, and not a state.

# What a process learns of a function's scratch files lasts as long as the function is loaded.
_separators: WeakKeyDictionary[Survey, dict[Path, Separator]] = WeakKeyDictionary()


class PythonModel(Model):
    """With a timeout, its members run in a process of their own, which can be ended."""

    def runner(self, names: Sequence[str]) -> Runner:
        if self.timeout:
            return isolated_runner(self, names)
        return as_runner(names, self._solver(names))

    def _solver(self, names: Sequence[str]) -> Solve:
        """Load the model in this process."""
        raise NotImplementedError


class CalledModel(PythonModel):
    """A model that is a function, whose arguments are filled by name from parameters, constants and defaults."""

    BY_POSITION: ClassVar[int]  # How many arguments come before those.

    @property
    def code(self) -> UserFunction | None:
        """None if the function is one of ours."""
        raise NotImplementedError

    def _function(self) -> Callable[..., Any]:
        assert self.code
        return self.code.load()

    def _arguments(self) -> dict[str, inspect.Parameter]:
        return arguments_of(self._function(), self.BY_POSITION)

    def _names_used_elsewhere(self) -> list[str]:
        """The parameters and constants that the model uses, though its function need not."""
        return []

    def _used_constants(self) -> dict[str, Any]:
        arguments = self._arguments()
        if takes_any_name(arguments):
            return self.constants
        used = {*arguments, *self._names_used_elsewhere()}
        return {name: value for name, value in self.constants.items() if name in used}

    def _constants_copier(self) -> Callable[[], dict[str, Any]]:
        """A function that gives new copies of the constants, and of the defaults that a member might change in place.

        Unpickling copies a long list far faster than `copy.deepcopy`.
        """
        defaults = {
            name: argument.default
            for name, argument in self._arguments().items()
            if argument.kind is not argument.POSITIONAL_ONLY and _is_small_array(argument.default)
        }
        return partial(pickle.loads, pickle.dumps(defaults | self._used_constants()))

    def _random_arguments(self, names: Collection[str] = ()) -> list[str]:
        """Those of `seed` and `rng` that the function takes, and that nothing else gives a value."""
        return [
            name
            for name, argument in self._arguments().items()
            if name in ("seed", "rng") and name not in [*names, *self.constants] and not _has_default(argument)
        ]

    @property
    def uses_seed(self) -> bool:
        return bool(self.code and (self._random_arguments() or self.code.loaded().may_draw))

    def with_covariates(self, typical: Mapping[str, float]) -> Self:
        defaulted = [name for name, argument in self._arguments().items() if _has_default(argument)]
        return super().with_covariates({name: value for name, value in typical.items() if name not in defaulted})

    def fingerprint(self) -> dict[str, Any]:
        return Model.fingerprint(self.model_copy(update={"constants": self._used_constants()}))

    def watched_files(self) -> list[Path]:
        if self.code is None:
            return super().watched_files()
        return [*super().watched_files(), *self.code.files]

    def _check_arguments(self, names: Collection[str]) -> None:
        """A constant that the function does not take is let pass, unless it may be meant for something else."""
        given = [*names, *self.constants, *self._random_arguments(names)]
        harmless = []
        if all(name in given for name in self._arguments()) and self.code:
            words = {word.lower() for word in self.code.loaded().survey.words}
            harmless = [name for name in self.constants if name.lower() not in words]
        check_arguments(self._function(), self.BY_POSITION, given, [*self._names_used_elsewhere(), *harmless])

    def _keywords(self, names: Sequence[str]) -> Callable[[Request, int], dict[str, Any]]:
        """A function that gives a member's arguments. They are its own, and it may change them."""
        constants = self._constants_copier()
        random_arguments = self._random_arguments(names)

        def keywords(request: Request, row: int) -> dict[str, Any]:
            values = constants() | request.values(row)
            if "seed" in random_arguments:
                values["seed"] = request.seed(row)
            if "rng" in random_arguments:
                values["rng"] = member_generator(request.seed(row))
            return values

        return keywords

    def _separator(self) -> Separator:
        if self.code is None:
            return Separator(Generators(), ScratchFiles("", []))
        loaded = self.code.loaded()
        by_folder = _separators.setdefault(loaded.survey, {})
        if Path.cwd() not in by_folder:
            generators = Generators(loaded.survey.generators, loaded.survey.calls_numba and loaded.may_draw)
            scratch = ScratchFiles(loaded.text + repr(self.constants), self.code.files)
            by_folder[Path.cwd()] = Separator(generators, scratch)
        return by_folder[Path.cwd()]


def _has_default(argument: inspect.Parameter) -> bool:
    return argument.default is not None and argument.default is not argument.empty


def _is_small_array(value: object) -> bool:
    if isinstance(value, list):
        return len(value) <= MOST_COPIED_VALUES and all(isinstance(item, int | float) for item in value)
    return isinstance(value, np.ndarray) and value.size <= MOST_COPIED_VALUES and not value.dtype.hasobject
