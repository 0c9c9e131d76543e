"""An emulator of members' series as a Predictor, and how a group of the store holds one."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from hpcluq.emulator.maths.emulation import FEWEST_MEMBERS, Emulator, learn, usable
from hpcluq.emulator.runs import Runs
from hpcluq.errors import RunError
from hpcluq.models.distributions import Distribution
from hpcluq.models.predictor import ErrorModes, Prediction
from hpcluq.numerics.arrays import Floats, Mask
from hpcluq.store.group import Group, Layout, Variables

TYPICAL_QUANTILE = 0.7  # of a normal variable's distance from its centre, this is about a standard deviation

_DIMENSIONS = {
    "logged": ("parameter",),
    "origin": ("parameter",),
    "metric": ("parameter", "direction"),
    "centres": ("centre", "parameter"),
    "weights": ("centre", "component"),
    "explainer": ("centre", "feature"),
    "mean": ("output",),
    "axes": ("component", "output"),
    "error_scores": ("mode", "component"),
    "leftover_variance": ("output",),
    "held_out_error": ("run",),
    "importance": ("run",),
}


@dataclass(frozen=True)
class EmulatedSeries:
    """A Predictor. Its emulator's outputs are a series, flattened, or the logarithm of that if it is `relative`."""

    emulator: Emulator
    times: Floats
    channels: list[str]
    relative: bool

    @cached_property
    def error(self) -> ErrorModes:
        modes = self._as_series(self.emulator.error_modes)
        leftover = self._as_series(self.emulator.leftover_variance[None])[0]
        return ErrorModes(modes, leftover, self.relative)

    def predict(self, parameters: Floats, covariates: Floats | None = None) -> Prediction:
        """The members were run without covariates, so these have no effect."""
        outputs, sizes = self.emulator.predict(parameters)
        if self.relative:
            np.exp(outputs, out=outputs)
            outputs[:, np.isnan(self.emulator.mean)] = 0.0  # No run was positive there.
        mode_variance = np.outer(sizes**2, np.ones(len(self.emulator.error_scores)))
        return Prediction(self._as_series(outputs), mode_variance)

    def _as_series(self, outputs: Floats) -> Floats:
        return outputs.reshape(len(outputs), len(self.times), outputs.shape[1] // len(self.times))

    def layout(self) -> Layout:
        variables = {**emulator_variables(self.emulator), "time": (("time",), self.times)}
        attributes = {
            "channels": self.channels,
            "relative": self.relative,
            "held_out_share": self.emulator.held_out_share,
        }
        return Layout(variables, attributes)

    @classmethod
    def read(cls, group: Group) -> "EmulatedSeries":
        attributes = group.attributes
        return cls(read_emulator(group), group.read("time"), attributes["channels"], attributes["relative"])


def emulate(runs: Runs, logged: Mask, *, relative: bool = False, slack: Floats | None = None) -> EmulatedSeries:
    """Each channel counts alike, whatever its units. `logged` and `slack` are as in `learn`."""
    series = logarithms(runs.series) if relative else runs.series
    outputs = series.reshape(len(runs), series.shape[1] * series.shape[2])
    count = usable(runs.parameters, outputs).sum()
    if count < FEWEST_MEMBERS:
        raise RunError(
            f"An emulator needs at least {FEWEST_MEMBERS} finished runs, but there are {count}. Add members."
        )
    scale = np.tile(channel_spreads(series[runs.round == 0]), len(runs.times))
    emulator = learn(runs.parameters, outputs, scale=scale, logged=logged, slack=slack)
    return EmulatedSeries(emulator, runs.times, runs.channels, relative)


def logarithms(series: Floats) -> Floats:
    """A value that is not positive becomes a gap."""
    return np.log(np.where(series > 0, series, np.nan))


def channel_spreads(series: Floats) -> Floats:
    """The typical RMS distance of members, shape (member, time, channel), from their median, in each channel.

    A few wild members don't change it. A channel that does not vary is given its own size, or 1.
    """
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # Some slices are all gaps.
        distances = np.sqrt(np.nanmean((series - _median_member(series)) ** 2, axis=1))
        typical = np.nanquantile(distances, TYPICAL_QUANTILE, axis=0)
        largest = np.nanmax(distances, axis=0)
    size = np.abs(np.nan_to_num(series)).max(axis=(0, 1))
    rounding = 1e-9 * size
    return np.select([typical > rounding, largest > rounding, size > 0], [typical, largest, size], 1.0)


def _median_member(series: Floats) -> Floats:
    """`np.nanmedian` along the first axis, which takes ten times as long."""
    ordered = np.sort(series, axis=0)
    counts = (~np.isnan(series)).sum(axis=0)
    return np.take_along_axis(ordered, np.array([(counts - 1) // 2, counts // 2]), axis=0).mean(axis=0)


def logged_parameters(names: Sequence[str], initial: Mapping[str, Distribution]) -> Mask:
    """Those whose initial distribution is on a log scale."""
    return np.array([name in initial and initial[name].logarithmic for name in names])


def emulator_variables(emulator: Emulator) -> Variables:
    return {field.name: (_DIMENSIONS.get(field.name, ()), getattr(emulator, field.name)) for field in fields(Emulator)}


def read_emulator(group: Group) -> Emulator:
    return Emulator(**{field.name: group.read(field.name) for field in fields(Emulator)})
