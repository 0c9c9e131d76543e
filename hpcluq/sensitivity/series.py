"""Sobol indices of the series, by time and as a whole."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial, reduce
from operator import add

import numpy as np

from hpcluq.display.finding import Finding
from hpcluq.emulator.draws import CALL_VALUES, FAILURES_ALLOWED, at_levels
from hpcluq.emulator.field import without_fold
from hpcluq.emulator.maths.emulation import Emulator
from hpcluq.emulator.predictor import EmulatedSeries, channel_spreads
from hpcluq.emulator.runs import read_runs, study_members
from hpcluq.models.distributions import Distribution
from hpcluq.models.predictor import Predictor
from hpcluq.numerics.arrays import Floats, blocks
from hpcluq.numerics.designs import unit_design
from hpcluq.sensitivity.maths.sobol import Indices, Product, Variances, by_output, by_pair, indices, pick_and_freeze
from hpcluq.store.group import Layout
from hpcluq.store.store import Store

REPLICATE_VALUES = 2**24  # The outputs that one design may ask of the predictor, unless that leaves too few samples.
FEWEST_SAMPLES = 512
MOST_SAMPLES = 4096  # in each design. Together they give an index to about 0.001.
MOST_UNEXPLAINED = 0.25  # An emulator that misses more of the variance can't say what the variance is due to.
ORDERS = "first", "total"


@dataclass(frozen=True)
class Designs:
    """One replicate's pair of designs, each of shape (sample, parameter)."""

    a: Floats
    b: Floats

    @classmethod
    def draw(cls, initial: Mapping[str, Distribution], outputs: int, seed: int, replicate: int) -> "Designs":
        room = REPLICATE_VALUES // (max(outputs, 1) * (len(initial) + 2))
        samples = 2 ** (int(np.clip(room, FEWEST_SAMPLES, MOST_SAMPLES)).bit_length() - 1)
        levels = unit_design("sobol", samples, 2 * list(initial), seed, f"sensitivity {replicate}")
        return cls(*(at_levels(initial, half) for half in np.hsplit(levels, 2)))

    def variances(self, function: Callable[[Floats], Floats], outputs: int, product: Product) -> Variances:
        """In runs of samples, so that memory is bounded."""
        size = max(4 * CALL_VALUES // (max(outputs, 1) * (self.a.shape[1] + 2)), 64)
        runs = blocks(len(self.a), size)
        return reduce(add, (pick_and_freeze(function, self.a[rows], self.b[rows], product) for rows in runs))


@dataclass(frozen=True)
class Replicate:
    """The variances on one pair of designs, as `Variances.stacked`, with the last dimensions (time, channel)."""

    variances: Floats
    failed_share: float
    refit: Floats | None = None  # The same, from the emulator less one fold of its members.
    error_variance: Floats | None = None  # (time, channel): the emulator's


def run_replicate(
    store: Store, predictor: Predictor, initial: Mapping[str, Distribution], seed: int, replicate: int
) -> Replicate:
    if isinstance(predictor, EmulatedSeries):
        return _emulated_replicate(store, predictor, initial, seed, replicate)
    centre = predictor.predict(at_levels(initial, np.full((1, len(initial)), 0.5))).series[0]
    gaps = np.isnan(centre).ravel() & np.isfinite(centre).any()  # They are no failure of a sample.
    designs = Designs.draw(initial, centre.size, seed, replicate)
    variances = designs.variances(partial(_outputs, predictor, gaps), centre.size, by_output)
    return Replicate(variances.stacked().reshape(-1, *centre.shape), 1 - variances.samples / len(designs.a))


def _outputs(predictor: Predictor, gaps: np.ndarray, parameters: Floats) -> Floats:
    outputs = predictor.predict(parameters).series.reshape(len(parameters), -1)
    outputs[:, gaps] = 0.0
    return outputs


def _emulated_replicate(
    store: Store, predictor: EmulatedSeries, initial: Mapping[str, Distribution], seed: int, fold: int
) -> Replicate:
    """An output is linear in the emulator's components, so its variances are quadratic forms in their covariances."""
    emulator = predictor.emulator
    designs = Designs.draw(initial, len(emulator.axes), seed, fold)

    def variances_of(learned: Emulator) -> Floats:
        axes = learned.axes
        covariances = designs.variances(learned.expected_scores, len(axes), by_pair).stacked()
        variances = np.array([by_output(covariance @ axes, axes) for covariance in covariances])
        return variances.reshape(len(variances), len(predictor.times), -1)

    runs = read_runs(study_members(store))
    scale = np.tile(channel_spreads(runs.series), len(runs.times))
    refit = without_fold(emulator, runs.parameters, runs.series.reshape(len(runs), -1), fold, scale=scale)
    size = (emulator.scores(designs.a)[1] ** 2).mean()
    error_variance = size * (predictor.error.modes**2).sum(axis=0) + predictor.error.leftover_variance
    return Replicate(variances_of(emulator), 0.0, variances_of(refit), error_variance)


def series_indices(replicates: list[Replicate], predictor: Predictor, names: list[str]) -> Layout:
    """A channel's index as a whole is that of each time, weighted by the variance then."""
    variances = np.array([replicate.variances for replicate in replicates])
    channels = predictor.channels
    if predictor.error is None:
        by_time = indices(variances)
        whole = indices(variances.sum(axis=2))
        unexplained = np.zeros(len(channels))
    else:
        refits = np.array([replicate.refit for replicate in replicates])
        error = np.array([replicate.error_variance for replicate in replicates]).mean(axis=0)
        spread = variances[:, 0].mean(axis=0)
        unexplained = unexplained_share(error.sum(axis=0), spread.sum(axis=0))
        by_time = indices(variances, refits, unexplained_share(error, spread))
        whole = indices(variances.sum(axis=2), refits.sum(axis=2), unexplained)

    failed_share = float(np.mean([replicate.failed_share for replicate in replicates]))
    # A sample is lost if any of its calls fails.
    withheld = (unexplained > MOST_UNEXPLAINED) | (failed_share > FAILURES_ALLOWED * (len(names) + 2))
    variables: dict[str, tuple[tuple[str, ...], object]] = {
        "parameter": (("parameter",), names),
        "time": (("time",), predictor.times),
        "channel": (("channel",), channels),
        "unexplained": (("channel",), unexplained),
    }
    for suffix, dimensions, result in (
        ("", ("parameter", "channel"), whole),
        ("_by_time", ("parameter", "time", "channel"), by_time),
    ):
        for name, values in named(result, suffix=suffix).items():
            variables[name] = dimensions, np.where(withheld, np.nan, values)
    findings = _findings(channels, unexplained, failed_share, bool(withheld.all()))
    return Layout(variables, {"findings": [str(finding) for finding in findings]})


def unexplained_share(error: Floats, explained: Floats) -> Floats:
    return error / np.maximum(error + explained, np.finfo(error.dtype).tiny)


def named(result: Indices, prefix: str = "", suffix: str = "") -> dict[str, Floats]:
    """As the store names them: first, first_lower, first_upper, and the same for total."""
    bounds = {"": result.value, "_lower": result.lower, "_upper": result.upper}
    return {
        f"{prefix}{order}{suffix}{bound}": values[index]
        for index, order in enumerate(ORDERS)
        for bound, values in bounds.items()
    }


def withheld_finding(what: str, unexplained: float) -> Finding:
    return Finding(
        f"The Sobol indices of {what} are withheld, as the emulator misses {unexplained:.0%} of the variance.",
        "Double the members, on a Sobol design. If that does not help, the rest is noise or chaos in the model.",
        sound=False,
    )


def _findings(channels: list[str], unexplained: Floats, failed_share: float, all_withheld: bool) -> list[Finding]:
    poor = unexplained > MOST_UNEXPLAINED
    if poor.any():
        return [withheld_finding(", ".join(np.array(channels)[poor]), unexplained.max())]
    if failed_share == 0:
        return []
    fate = "So the indices are withheld" if all_withheld else "They are left out"
    sentence = f"The model fails in {failed_share:.1%} of the samples for the Sobol indices. {fate}."
    return [Finding(sentence, "Mend the model there, or narrow the distributions.", sound=not all_withheld)]
