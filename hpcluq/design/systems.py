"""Uncertain systems whose operating cost an experiment can lower: Kuramoto networks, or the user's own."""

import re
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from hpcluq.design.maths.criteria import check_device
from hpcluq.design.maths.mocu import Box, Cost, Experiment
from hpcluq.errors import InputError, RunError, suggest
from hpcluq.models.base import describe
from hpcluq.models.ode.kuramoto import Matrix, coupling_matrix
from hpcluq.models.user_code import Function, UserFunction, check_arguments
from hpcluq.numerics.arrays import Floats
from hpcluq.section import Keyword, Section, keyword


@dataclass(frozen=True)
class System:
    names: list[str]
    box: Box
    experiments: list[Experiment]
    cost: Cost
    resolution: float  # the relative precision of the cost


def _outcome(word: Any) -> Any:
    spelling = str(keyword(word)).replace("z", "s")
    true, false = ("synchronised", "above"), ("unsynchronised", "not_synchronised", "below")
    if not isinstance(word, bool) and spelling not in true + false:
        raise ValueError('an outcome is true, "synchronised" or "above"; or false, "unsynchronised" or "below"')
    return word if isinstance(word, bool) else spelling in true


class CampaignSection(Section):
    systems: int = Field(default=100, ge=1, le=100_000)
    updates: int | None = Field(default=None, ge=1)
    samples: int = Field(default=2000, ge=2, le=1_000_000)


class DesignSection(Section):
    samples: int = Field(default=20_000, ge=10, le=20_000_000)
    estimate: Annotated[Literal["search", "trimmed"], Keyword] = "search"
    outcomes: dict[str, Annotated[bool, BeforeValidator(_outcome)]] = {}
    campaign: CampaignSection | None = None

    @property
    def releases_gil(self) -> bool:
        return False

    def system(self) -> System:
        """With the outcomes seen so far applied to its bounds."""
        raise NotImplementedError

    def _label(self, written: str) -> str:
        return written

    def _observed(self, box: Box, experiments: list[Experiment]) -> Box:
        known = {experiment.name: experiment for experiment in experiments}
        for written, outcome in self.outcomes.items():
            if (experiment := known.get(self._label(written))) is None:
                raise InputError(
                    f"[design] outcomes names '{written}', which is no experiment. {suggest(written, known)}"
                )
            low, high = box.lower[experiment.parameter], box.upper[experiment.parameter]
            if high < experiment.threshold if outcome else low >= experiment.threshold:
                raise InputError(
                    f"The outcome of {experiment.name} contradicts the bounds. It puts the value "
                    f"{'at or above' if outcome else 'below'} {experiment.threshold:.6g}, but the bounds, with the "
                    f"outcomes listed before it, are {low:.6g} to {high:.6g}."
                )
            box = box.after(experiment, outcome)
        return box


class KuramotoDesign(DesignSection):
    """An experiment watches a pair alone. It synchronises just when its coupling is at least half its frequency gap."""

    frequencies: list[float] = Field(min_length=2, max_length=50)
    control_frequency: float | None = None
    lower: Matrix
    upper: Matrix
    criterion: Annotated[Literal["locked", "horizon"], Keyword] = "locked"
    device: Annotated[Literal["cpu", "cuda"], Keyword] = "cpu"

    @model_validator(mode="after")
    def _device_fits(self) -> Self:
        check_device(self.criterion, self.device)
        return self

    @property
    def releases_gil(self) -> bool:
        return True

    def _label(self, written: str) -> str:
        return "-".join(sorted(re.findall(r"\d+", written), key=int))

    def system(self) -> System:
        omega = np.array(self.frequencies)
        pairs = np.triu_indices(len(omega), 1)
        names = [f"{i + 1}-{j + 1}" for i, j in zip(*pairs, strict=True)]
        lower, upper = (
            coupling_matrix(getattr(self, key), omega, f"[design] {key}")[pairs] for key in ("lower", "upper")
        )
        if (lower > upper).any():
            raise InputError(f"[design] lower is above upper for the pair {names[(lower > upper).argmax()]}.")
        thresholds = np.abs(omega[pairs[0]] - omega[pairs[1]]) / 2
        experiments = [Experiment(name, index, thresholds[index]) for index, name in enumerate(names)]
        box = self._observed(Box(lower, upper), experiments)
        control = float(omega.mean()) if self.control_frequency is None else self.control_frequency
        # Samples lie about the centre, and worst cases near the lower corner.
        typical = np.array([box.at(np.array(0.5)), box.lower])
        cost = partial(_network_cost, omega, control, typical, self.criterion, self.device)
        return System(names, box, experiments, cost, 1e-8 if self.criterion == "locked" else 2e-5)


def _network_cost(
    omega: Floats, control: float, typical: Floats, criterion: Any, device: Any, values: Floats
) -> Floats:
    from hpcluq.design.maths.control import network_cost

    places = np.zeros((len(omega), len(omega)), int)
    places[np.triu_indices(len(omega), 1)] = np.arange(values.shape[1])
    places += places.T  # The diagonal takes any value, as it has no effect.
    return network_cost(omega, values[:, places], control, typical[:, places], criterion, device)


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
        for one in self.experiments.values():
            if one.parameter not in self.bounds:
                raise ValueError(f"an experiment names '{one.parameter}'. {suggest(one.parameter, self.bounds)}")
        return self

    def system(self) -> System:
        names = list(self.bounds)
        check_arguments(self.cost.load(), 0, names)
        experiments = [
            Experiment(key, names.index(one.parameter), one.threshold) for key, one in self.experiments.items()
        ]
        box = self._observed(Box(*np.array(list(self.bounds.values())).T.copy()), experiments)
        return System(names, box, experiments, partial(_user_cost, self.cost, names), 1e-10)


def _user_cost(function: UserFunction, names: list[str], values: Floats) -> Floats:
    try:
        costs = np.asarray(function.load()(**dict(zip(names, values.T.copy(), strict=True))), float)
    except Exception as error:
        raise RunError(f"{function.name}() failed on arrays of parameters. {describe(error)}") from error
    if costs.shape != (len(values),) or not np.isfinite(costs).all():
        raise RunError(f"{function.name}() must return one finite cost for each sample.")
    return costs
