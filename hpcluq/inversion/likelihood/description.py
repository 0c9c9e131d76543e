"""How an answer fits the observations, in the arrays that the store keeps and the report draws."""

from dataclasses import dataclass

import numpy as np

from hpcluq.inversion.likelihood.answer import Answer
from hpcluq.inversion.likelihood.maths.noise import Noise
from hpcluq.inversion.likelihood.maths.observations import Interpolation, Observations
from hpcluq.inversion.likelihood.problem import BATCH_VALUES, Problem
from hpcluq.inversion.likelihood.reading import Reading
from hpcluq.numerics.arrays import Floats, Ints, at_most, blocks
from hpcluq.store.group import Variables

LEVELS = np.array([0.025, 0.5, 0.975])
SHOWN_SERIES = 6  # These get a band of fitted curves,
CURVE_DRAWS = 120  # from this many draws,
CURVE_TIMES = 1000  # at no more than this many times.
JUDGED_SERIES = 300  # These have their residuals judged,
STORED_VALUES = 20_000  # and this many of their values are stored.
FINER_STENCIL = 6  # times, through which a polynomial shows the cubic's error


@dataclass(frozen=True)
class Fit:
    """Some of the series that were used, each with the prediction of one of its draws; one record, with their mean."""

    series: Ints  # counted among those that were used
    observations: Observations
    predicted: Floats  # (value,)
    residuals: Floats  # (value,)
    interpolation_error: Floats  # (value,): how the residuals change if more of the model's times are interpolated

    @classmethod
    def of(cls, problem: Problem, answer: Answer, times: Floats, outputs: int) -> "Fit":
        """`outputs` is how many channels the model has."""
        series = at_most(np.arange(answer.used.sum()), JUDGED_SERIES)
        observations = problem.observations.of_series(answer.used)
        observations = observations.of_series(np.isin(np.arange(observations.series_count), series))
        interpolation = Interpolation.to(observations, times, problem.errors.positive)
        finer = Interpolation.to(observations, times, problem.errors.positive, FINER_STENCIL)
        repeats = max(1, 32 // len(series)) if problem.is_record else 1

        predicted = np.zeros((2, len(observations)))
        for batch in blocks(len(series), max(1, BATCH_VALUES // (len(times) * outputs * repeats))):
            values = np.flatnonzero((observations.series >= batch.start) & (observations.series < batch.stop))
            count = batch.stop - batch.start
            runs = answer.outputs(np.tile(series[batch], repeats), np.repeat(np.arange(repeats), count))
            mean = runs.reshape(repeats, count, *runs.shape[1:]).mean(axis=0)
            for row, rule in zip(predicted, [interpolation, finer], strict=True):
                row[values] = rule.of_values(values).of_own(mean, observations.series[values] - batch.start)
        dispersion = answer.noise.typical().dispersion[observations.channel]
        residuals = problem.errors.residuals(observations.value, predicted, dispersion)
        return cls(series, observations, predicted[0], residuals[0], residuals[1] - residuals[0])


def fit_variables(reading: Reading, answer: Answer, fit: Fit, times: Floats) -> Variables:
    rows = reading.rows[answer.used][fit.series]
    observations = fit.observations
    shown = fit.series[:SHOWN_SERIES]
    first_series = np.argsort(observations.series, kind="stable")
    is_shown = observations.series[first_series] < SHOWN_SERIES
    kept = np.sort(
        np.append(at_most(first_series[is_shown], STORED_VALUES), at_most(first_series[~is_shown], STORED_VALUES))
    )

    inside = np.flatnonzero((times >= reading.reader.window[0]) & (times <= reading.reader.window[1]))
    span = np.arange(max(inside[0] - 1, 0), min(inside[-1] + 2, len(times))) if len(inside) else np.arange(len(times))
    span = span[:: -(-len(span) // CURVE_TIMES)]
    curves = [_band(answer, series, span, observations.outputs, len(times)) for series in shown]
    return {
        "value_series": (("value",), rows[observations.series[kept]]),
        "value_channel": (("value",), observations.channel[kept]),
        "value_time": (("value",), observations.time[kept]),
        "observed": (("value",), observations.value[kept]),
        "fitted": (("value",), fit.predicted[kept]),
        "residual": (("value",), fit.residuals[kept]),
        "shown": (("shown",), rows[:SHOWN_SERIES]),
        "time": (("time",), times[span]),
        "quantile": (("quantile",), LEVELS),
        "curve": (("shown", "quantile", "time", "channel"), np.array(curves)),
    }


def _band(answer: Answer, series: int, span: Ints, outputs: Ints, times: int) -> Floats:
    """Quantiles of a series' fitted outputs, shape (quantile, time, channel)."""
    draws = np.linspace(0, answer.draws.shape[1] - 1, min(CURVE_DRAWS, answer.draws.shape[1])).astype(np.int64)
    parts = []
    for batch in blocks(len(draws), max(1, BATCH_VALUES // (times * (outputs.max() + 1)))):
        runs = answer.outputs(np.full(len(draws[batch]), series), draws[batch])
        parts.append(runs[:, span][:, :, outputs])
    return np.quantile(np.vstack(parts), LEVELS, axis=0)


def noise_variables(problem: Problem, noise: Noise) -> Variables:
    """From draws (draw, channel). The size of a correlated part is its median where there is one."""
    is_correlated = noise.correlated > 0
    channels = range(noise.white.shape[1])
    sizes = noise.dispersion if problem.errors.name == "counts" else noise.white
    columns = {
        "noise": np.median(sizes, axis=0),
        "noise_lower": np.quantile(sizes, LEVELS[0], axis=0),
        "noise_upper": np.quantile(sizes, LEVELS[-1], axis=0),
        "stated_noise": np.where(problem.stated_noise > 0, problem.stated_noise, np.nan),
        "offset": noise.offset.mean(axis=0),
        "offset_std": noise.offset.std(axis=0),
        "offset_probability": (noise.offset_size > 0).mean(axis=0),
        "correlated": [_median(noise.correlated[is_correlated[:, channel], channel]) for channel in channels],
        "correlation_time": [_median(noise.memory[is_correlated[:, channel], channel]) for channel in channels],
        "correlated_probability": is_correlated.mean(axis=0),
    }
    return {name: (("channel",), np.asarray(values)) for name, values in columns.items()}


def _median(values: Floats) -> float:
    return float(np.median(values)) if len(values) else 0.0
