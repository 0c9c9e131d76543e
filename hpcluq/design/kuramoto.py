"""`[design]` for a Kuramoto network with uncertain couplings."""

import re
from functools import partial
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from hpcluq.design.maths.criteria import RESOLUTION, Criterion, Device, check_device
from hpcluq.design.maths.mocu import Box, Cost, Experiment
from hpcluq.design.section import DesignSection
from hpcluq.design.system import System
from hpcluq.errors import InputError
from hpcluq.models.ode.kuramoto import Matrix, coupling_matrix
from hpcluq.numerics.arrays import Floats
from hpcluq.section import Keyword


class KuramotoDesign(DesignSection):
    """An experiment watches a pair alone. It synchronises just when its coupling is at least half its frequency gap."""

    frequencies: list[float] = Field(min_length=2, max_length=50)
    control_frequency: float | None = None
    lower: Matrix
    upper: Matrix
    criterion: Annotated[Criterion, Keyword] = "locked"
    device: Annotated[Device, Keyword] = "cpu"

    @model_validator(mode="after")
    def _device_fits(self) -> Self:
        check_device(self.criterion, self.device)
        return self

    @property
    def releases_gil(self) -> bool:
        return True

    @property
    def on_gpu(self) -> bool:
        return self.device == "cuda"

    def experiment_name(self, written: str) -> str:
        """A pair may be written in either order, and with any separator."""
        oscillators = re.findall(r"\d+", written)
        return "-".join(sorted(oscillators, key=int))

    def system(self) -> System:
        omega = np.array(self.frequencies)
        first, second = np.triu_indices(len(omega), 1)
        names = [f"{i + 1}-{j + 1}" for i, j in zip(first, second, strict=True)]
        lower = coupling_matrix(self.lower, omega, "[design] lower")[first, second]
        upper = coupling_matrix(self.upper, omega, "[design] upper")[first, second]
        crossed = lower > upper
        if crossed.any():
            raise InputError(f"[design] lower is above upper for the pair {names[crossed.argmax()]}.")

        thresholds = np.abs(omega[first] - omega[second]) / 2
        experiments = [Experiment(name, index, thresholds[index]) for index, name in enumerate(names)]
        box = self.after_outcomes(Box(lower, upper), experiments)
        control_frequency = self.control_frequency
        if control_frequency is None:
            control_frequency = float(omega.mean())
        # Samples lie about the centre, and worst cases near the lower corner.
        typical = np.array([box.at(np.array(0.5)), box.lower])
        make_cost = partial(_network_cost, omega, control_frequency, typical, self.criterion, self.device)
        return System(names, box, experiments, make_cost, RESOLUTION[self.criterion])


def _network_cost(
    omega: Floats, control_frequency: float, typical: Floats, criterion: Criterion, device: Device
) -> Cost:
    from hpcluq.design.maths.control import network_cost

    return network_cost(omega, control_frequency, typical, criterion, device)
