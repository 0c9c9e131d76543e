"""Draws of the parameters, and of the series that a Predictor gives for them with its error."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from hpcluq.analysis import Inputs
from hpcluq.display.finding import Finding
from hpcluq.ensemble.members import Members
from hpcluq.errors import InputError
from hpcluq.models.distributions import Distribution
from hpcluq.models.predictor import ErrorModes, Predictor
from hpcluq.numerics.arrays import Floats, at_most, blocks
from hpcluq.numerics.designs import unit_design
from hpcluq.numerics.fields import Values
from hpcluq.store.store import Store

FEWEST_AS_INITIAL = 1000  # Members can stand for the initial distribution if they are at least so many.
MOST_VALUES = 2**26  # of all the drawn series together: 256 MiB
FEWEST_DRAWS = 512  # however long the series
CALL_VALUES = 2**21  # for each call of a predictor
FAILURES_ALLOWED = 0.01  # If the model fails for a greater share of the draws, what is left misleads.


def check_initial(inputs: Inputs, section: str) -> None:
    assert inputs.predicted
    if not inputs.initial and inputs.predicted.members < FEWEST_AS_INITIAL:
        raise InputError(
            f"{section} needs [parameters], with each parameter's distribution. The members stand in for it only if "
            f"there are at least {FEWEST_AS_INITIAL:,}."
        )


def at_levels(initial: Mapping[str, Distribution], levels: Floats) -> Floats:
    """Points of the unit cube as parameters, shape (draw, parameter)."""
    columns = [law.quantile(column) for law, column in zip(initial.values(), levels.T, strict=True)]
    return np.column_stack(columns).astype(float)


def parameter_draws(
    store: Store, distribution: str, initial: Mapping[str, Distribution], most: int, seed: int
) -> Floats:
    """From the "initial" or the "updated" distribution, equally weighted, shape (draw, parameter)."""
    if distribution == "updated":
        draws = store["updated"].read("parameters")
        return draws[np.random.default_rng(seed).permutation(len(draws))[:most]]
    if initial:
        return at_levels(initial, unit_design("sobol", most, list(initial), seed, "draws"))
    members = Members(store["predicted"])
    return members.parameters(at_most(np.arange(members.count), most))


def affordable_draws(predictor: Predictor, most: int) -> int:
    """A power of two, as suits a Sobol design."""
    room = MOST_VALUES // (len(predictor.times) * len(predictor.channels))
    return min(most, 2 ** (max(room, FEWEST_DRAWS).bit_length() - 1))


@dataclass(frozen=True)
class SeriesDraws:
    parameters: Floats  # (draw, parameter)
    series: Values  # (draw, time, channel): less `centre`, so that single precision loses nothing
    centre: Floats  # (time, channel)
    error: Floats  # (time, channel): the RMS of the predictor's error, which the series include
    failed_share: float  # of the draws that were asked for. They are left out.

    def findings(self, distribution: str) -> list[Finding]:
        if self.failed_share == 0:
            return []
        sentence = f"The model fails for {self.failed_share:.1%} of the {distribution} distribution, which is left out."
        remedy = "Mend the model there, or narrow the distribution."
        return [Finding(sentence, remedy, sound=self.failed_share <= FAILURES_ALLOWED)]


def _error(error: ErrorModes, amplitudes: Floats, rng: np.random.Generator) -> Floats:
    """Shape (draw, time, channel), from the modes' amplitudes (draw, mode)."""
    drawn = np.tensordot(amplitudes, error.modes, 1)
    drawn += np.sqrt(error.leftover_variance) * rng.standard_normal(drawn.shape, np.float32)
    return drawn


def series_draws(predictor: Predictor, parameters: Floats, rng: np.random.Generator) -> SeriesDraws:
    shape = predictor.predict(parameters[:1]).series.shape[1:]
    series = np.empty((len(parameters), *shape), np.float32)
    squared_error = np.zeros(shape)
    centre = None
    for rows in blocks(len(parameters), max(CALL_VALUES // int(np.prod(shape)), 1)):
        prediction = predictor.predict(parameters[rows])
        drawn = prediction.series
        if predictor.error:
            amplitudes = np.sqrt(prediction.mode_variance) * rng.standard_normal(prediction.mode_variance.shape)
            error = _error(predictor.error, amplitudes, rng)
            if predictor.error.relative:
                error = drawn * np.expm1(error)
            squared_error += np.einsum("dtc,dtc->tc", error, error)
            drawn += error
        if centre is None:
            centre = np.ma.median(np.ma.masked_invalid(drawn[:9]), axis=0).filled(0.0)
        np.subtract(drawn, centre, out=series[rows])
    assert centre is not None
    finite = np.isfinite(series)
    usable = (finite | ~finite.any(axis=0)).all(axis=(1, 2)) & finite.any(axis=(1, 2))  # A gap in all is no failure.
    if not usable.all():
        series = series[usable]
    return SeriesDraws(parameters[usable], series, centre, np.sqrt(squared_error / len(parameters)), 1 - usable.mean())
