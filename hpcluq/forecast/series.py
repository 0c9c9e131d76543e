"""The forecast of each series, and of its peak, from draws of the parameters."""

import numpy as np

from hpcluq.display.finding import Finding
from hpcluq.emulator.draws import SeriesDraws, series_draws
from hpcluq.emulator.maths.emulation import learn
from hpcluq.emulator.predictor import EmulatedSeries, channel_spreads
from hpcluq.emulator.runs import read_runs, study_members
from hpcluq.errors import RunError
from hpcluq.forecast.section import ForecastSection
from hpcluq.models.predictor import Predictor
from hpcluq.numerics.arrays import Floats, blocks
from hpcluq.store.group import Layout
from hpcluq.store.store import Store

TILE = 64  # Outputs whose draws are sorted at once, so that they stay in the cache.
ROUGH = 0.5  # If the emulator's error is this share of a forecast's spread, it has widened it by a sixth.
UNLEARNED = 0.8  # At this share of the members' own spread, held out, the emulator has learned little of the model.


def forecast_series(
    store: Store,
    predictor: Predictor,
    parameters: Floats,
    section: ForecastSection,
    distribution: str,
    rng: np.random.Generator,
) -> Layout:
    """`parameters`, shape (draw, parameter), are equally weighted."""
    draws = series_draws(predictor, parameters, rng)
    if not len(draws.series):
        raise RunError(f"The model fails for every draw of the {distribution} distribution, so there is no forecast.")
    if isinstance(predictor, EmulatedSeries):
        peaks, peak_error = _emulated_peaks(store, predictor, draws.parameters, rng)
    else:
        peaks = _peaks(draws)
        peak_error = np.zeros(peaks.shape[1])
    quantiles, variance = _quantiles_and_variance(draws, section.quantiles)
    findings = draws.findings(distribution) + _error_findings(predictor, draws, variance, distribution)
    variables = {
        "quantile": (("quantile",), section.quantiles),
        "time": (("time",), predictor.times),
        "channel": (("channel",), predictor.channels),
        "series": (("quantile", "time", "channel"), quantiles),
        "series_error": (("time", "channel"), draws.error),
        "peak": (("quantile", "channel"), np.quantile(peaks, section.quantiles, axis=0)),
        "peak_error": (("channel",), peak_error),
    }
    if section.thresholds:
        chances = [(peaks > threshold).mean(axis=0) for threshold in section.thresholds]
        variables["threshold"] = ("threshold",), section.thresholds
        variables["exceedance"] = ("threshold", "channel"), np.where(np.isnan(peaks[0]), np.nan, chances)
    return Layout(variables, {"draws": len(peaks), "findings": [str(finding) for finding in findings]})


def _quantiles_and_variance(draws: SeriesDraws, levels: list[float]) -> tuple[Floats, Floats]:
    """Shapes (quantile, time, channel) and (time, channel). NumPy sorts a row faster than it picks from a column."""
    outputs = draws.series.reshape(len(draws.series), -1)
    places = np.array(levels) * (len(outputs) - 1)
    below = np.floor(places).astype(int)
    above = np.ceil(places).astype(int)
    quantiles = np.empty((outputs.shape[1], len(levels)))
    variance = np.empty(outputs.shape[1])
    for tile in blocks(outputs.shape[1], TILE):
        ordered = outputs[:, tile].T.copy()
        ordered.sort(axis=1)
        quantiles[tile] = ordered[:, below] + (places - below) * (ordered[:, above] - ordered[:, below])
        variance[tile] = ordered.var(axis=1, dtype=float)
    shape = draws.centre.shape
    return draws.centre + quantiles.T.reshape(-1, *shape), variance.reshape(shape)


def _peaks(draws: SeriesDraws) -> Floats:
    """Shape (draw, channel)."""
    return np.array([np.fmax.reduce(series + draws.centre) for series in draws.series])


def _emulated_peaks(
    store: Store, predictor: EmulatedSeries, parameters: Floats, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Draws of the peaks, shape (draw, channel), and the RMS of the error in them, shape (channel,).

    The members' peaks get an emulator of their own. That of the series blunts a peak whose timing varies, and its
    error, added at every time, would bias the maximum upwards.
    """
    runs = read_runs(study_members(store))
    known = np.fmax.reduce(runs.series, axis=1)
    emulator = learn(runs.parameters, known, scale=channel_spreads(known[:, None]), logged=predictor.emulator.logged)
    peaks, sizes = emulator.predict(parameters)
    variance = np.outer(sizes**2, (emulator.error_modes**2).sum(axis=0)) + emulator.leftover_variance
    return peaks + np.sqrt(variance) * rng.standard_normal(peaks.shape), np.sqrt(variance.mean(axis=0))


def _error_findings(predictor: Predictor, draws: SeriesDraws, variance: Floats, distribution: str) -> list[Finding]:
    if not isinstance(predictor, EmulatedSeries):
        return []
    spread = np.sqrt(np.nansum(variance, axis=0))
    error = np.sqrt(np.nansum(draws.error**2, axis=0))
    rough = [channel for channel, mostly in zip(predictor.channels, error > ROUGH * spread, strict=True) if mostly]
    if not rough:
        return []
    return [
        Finding(
            f"Much of the {distribution} forecast's spread at {', '.join(rough)} is the emulator's error, or noise in "
            "the members, and not the parameters' effect.",
            "More runs would narrow it.",
            sound=predictor.emulator.held_out_share < UNLEARNED,
        )
    ]
