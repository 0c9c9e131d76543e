"""From a study and its store to the `Problem`."""

from dataclasses import dataclass, replace

import numpy as np

from hpcluq.analysis import Inputs, Results
from hpcluq.ensemble.members import Members
from hpcluq.errors import InputError
from hpcluq.inversion.likelihood.maths.errors import ERRORS, Counts, Errors, Lognormal, Proportional
from hpcluq.inversion.likelihood.maths.observations import Observations
from hpcluq.inversion.likelihood.maths.scores import NormalScores
from hpcluq.inversion.likelihood.problem import Problem
from hpcluq.inversion.section import InversionSections
from hpcluq.inversion.selection import select
from hpcluq.models.distributions import Integer
from hpcluq.numerics.arrays import Floats, Ints, Mask, at_most
from hpcluq.store.store import Store

# A population is fitted to a sample of its series, which has about this many values, within these limits.
SAMPLE_VALUES = 600_000
SAMPLE_SERIES = 30, 1000
PROBED_SERIES = 16  # These show how many values a series has.


@dataclass(frozen=True)
class Reader:
    """Reads the observed values that are compared. It is cheap to send to a worker."""

    observed: Members
    window: tuple[float, float]
    names: list[str]  # of the channels
    columns: Ints  # (channel,), among the observed channels
    outputs: Ints  # (channel,), among the model's
    errors: Errors
    windows: list[tuple[float, float]] | None = None  # If given, only times inside one of them count.

    def of_channels(self, channels: Ints) -> "Reader":
        names = [self.names[channel] for channel in channels]
        return replace(self, names=names, columns=self.columns[channels], outputs=self.outputs[channels])

    def read(self, rows: Ints) -> tuple[Ints, Observations]:
        """Those of these series that have any values to compare, and the values."""
        samples = self.observed.samples(rows)
        inside = _is_inside(samples.time, [self.window])
        if self.windows:
            inside &= _is_inside(samples.time, self.windows)
        observations = Observations.of_samples(
            samples.member[inside],
            samples.time[inside],
            samples.values[inside][:, self.columns],
            self.observed.covariates(rows),
            self.outputs,
        )
        if isinstance(self.errors, Proportional):
            observations = observations.of_values(observations.value != 0)  # A zero would have no error at all.
        self._check(observations, rows)
        has_values = observations.counts > 0
        return rows[has_values], observations.of_series(has_values)

    def _check(self, observations: Observations, rows: Ints) -> None:
        values = observations.value
        if isinstance(self.errors, Lognormal):
            wrong = values <= 0
            rule = (
                'errors = "lognormal" needs values above zero. If such a value stands for a gap, list it in '
                '[observed] missing; otherwise use errors = "proportional", "counts" or "normal"'
            )
        elif isinstance(self.errors, Counts):
            wrong = (values < 0) | (np.abs(values - values.round()) > 1e-6)
            rule = 'errors = "counts" needs whole numbers that are not negative. For rates, use "proportional"'
        else:
            return
        if wrong.any():
            first = wrong.argmax()
            (label,) = self.observed.labels(rows[[observations.series[first]]])
            raise InputError(
                f"Observed series {label} has {values[first]:g} in {self.names[observations.channel[first]]} at time "
                f"{observations.time[first]:.15g}, but {rule}."
            )


def _is_inside(times: Floats, windows: list[tuple[float, float]]) -> Mask:
    """The windows are in order, and their ends count to within rounding."""
    starts, stops = np.transpose(windows)
    slack = 1e-9 * (stops - starts)
    begun = np.searchsorted(starts - slack, times, side="right")
    ended = np.searchsorted(stops + slack, times)
    return begun > ended


@dataclass(frozen=True)
class Reading:
    problem: Problem
    reader: Reader
    rows: Ints  # (series,): the observed series that the problem holds
    is_whole: bool  # Whether those are all that there are.


def read_problem(store: Store, sections: InversionSections, inputs: Inputs) -> Reading:
    """Once the predicted and the observed members are in the store."""
    section = sections.inversion
    assert section
    assert inputs.predicted
    assert inputs.observed
    results = Results.of(store)
    names = inputs.predicted.names
    shared = np.array([section.shared == "all" or name in section.shared for name in names])
    reader = _reader(results, sections, inputs)

    done = results.observed.done()
    chosen = done
    if not shared.all():
        chosen = at_most(done, _sample_size(reader, done))
    rows, observations = reader.read(chosen)
    if not len(rows):
        place = "[inversion] windows" if reader.windows else f"the window {list(reader.window)}"
        raise InputError(f"No observed values of {', '.join(reader.names)} lie in {place}.")
    present = np.unique(observations.channel)
    if len(present) < len(reader.names):
        reader = reader.of_channels(present)
        rows, observations = reader.read(chosen)

    problem = Problem(
        observations=observations,
        initial=_initial(results.predicted, inputs),
        errors=reader.errors,
        stated_noise=_stated_noise(inputs.observed.resolved(store).channel_count, inputs.observed.noise, reader),
        discrepancy=section.discrepancy == "auto",
        shared=shared,
        keep=section.keep,
    )
    return Reading(problem, reader, rows, len(chosen) == len(done))


def _reader(results: Results, sections: InversionSections, inputs: Inputs) -> Reader:
    assert sections.inversion
    predicted, observed = select(sections.filter, [ensemble.resolved(results.store) for ensemble in inputs.ensembles])
    times = results.predicted.times
    window = max(observed.window[0], float(times[0])), min(observed.window[1], float(times[-1]))
    windows = sections.inversion.windows
    return Reader(
        observed=results.observed,
        window=window,
        names=observed.names,
        columns=np.array(observed.channels),
        outputs=np.array(predicted.channels),
        errors=ERRORS[sections.inversion.errors],
        windows=windows if isinstance(windows, list) else None,
    )


def _sample_size(reader: Reader, done: Ints) -> int:
    if len(done) <= SAMPLE_SERIES[0]:
        return len(done)
    probed, observations = reader.read(done[:PROBED_SERIES])
    return int(np.clip(SAMPLE_VALUES * len(probed) // max(len(observations), 1), *SAMPLE_SERIES))


def _initial(predicted: Members, inputs: Inputs) -> NormalScores:
    if not inputs.initial:
        return NormalScores.of_sample(predicted.parameters())
    laws = [inputs.initial[name] for name in predicted.parameter_names]
    whole = tuple(column for column, law in enumerate(laws) if isinstance(law, Integer))
    quantiles = [law.law.ppf if isinstance(law, Integer) else law.quantile for law in laws]
    return replace(NormalScores.of_quantiles(quantiles, [law.support for law in laws]), whole=whole)


def _stated_noise(observed_channels: int, noise: float | list[float], reader: Reader) -> Floats:
    """A list has a value for each observed channel, or for each that is compared."""
    if not isinstance(noise, list):
        return np.full(len(reader.names), noise)
    if len(noise) == observed_channels:
        return np.array(noise)[reader.columns]
    if len(noise) == len(reader.names):
        return np.array(noise)
    raise InputError(f"[observed] noise needs one value, or one for each channel: {', '.join(reader.names)}.")
