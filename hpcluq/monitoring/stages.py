"""Judge each channel in each window, and pick the best few one at a time, each given those before it."""

from functools import partial
from itertools import product

import numpy as np

from hpcluq.analysis import Inputs
from hpcluq.emulator.draws import affordable_draws, parameter_draws, series_draws
from hpcluq.emulator.source import PredictorSource
from hpcluq.engine.job import Job
from hpcluq.engine.stage import Stage
from hpcluq.ensemble.ensemble import Ensemble
from hpcluq.errors import InputError, RunError
from hpcluq.models.predictor import Predictor
from hpcluq.monitoring.maths.choice import Choice, choose
from hpcluq.monitoring.maths.information import Measurement, Samples
from hpcluq.monitoring.section import MonitoringSection
from hpcluq.numerics.arrays import Floats
from hpcluq.numerics.designs import stream
from hpcluq.numerics.windows import equal_windows, window_slices
from hpcluq.store.group import Layout

NAME = "monitoring"
MOST_DRAWS = 4096
MOST_PAIRS = 20_000


def measurement_noise(section: MonitoringSection, inputs: Inputs) -> float | list[float]:
    """The section's, or else that of the observations."""
    if section.noise:
        return section.noise
    if inputs.observed and np.all(inputs.observed.noise):
        return inputs.observed.noise
    raise InputError("[monitoring] needs noise: the standard deviation of one measurement, in the series' units.")


def check_fit(section: MonitoringSection, noise: float | list[float], ensemble: Ensemble) -> list[tuple[float, float]]:
    """The windows, if they and the noise suit the members' times and channels."""
    assert ensemble.times is not None
    if np.ndim(noise) and np.size(noise) != ensemble.channel_count:
        raise InputError(
            f"[monitoring] noise needs one value, or one for each of the {ensemble.channel_count} channels."
        )
    if isinstance(section.windows, int):
        windows = equal_windows(ensemble.times, min(section.windows, len(ensemble.times)))
    else:
        windows = section.windows
        for window, inside in zip(windows, window_slices(ensemble.times, windows), strict=True):
            if inside.start == inside.stop:
                span = f"{ensemble.times[0]:.15g} to {ensemble.times[-1]:.15g}"
                raise InputError(f"[monitoring] window {list(window)} holds none of the model's times, {span}.")
    if len(windows) * ensemble.channel_count > MOST_PAIRS:
        raise InputError(f"[monitoring] channels times windows is over the limit of {MOST_PAIRS:,}.")
    return windows


def plan_monitoring(section: MonitoringSection, inputs: Inputs, job: Job) -> None:
    """What is left to learn is the updated distribution's variance, if an inversion has given one."""
    source = PredictorSource(inputs)
    distribution = "updated" if job.store["updated"].attributes else "initial"
    needs = source.stage_inputs + (["updated"] if distribution == "updated" else [])
    noise = measurement_noise(section, inputs)
    settings = {**section.model_dump(), "noise": noise, "seed": job.seed, "initial": inputs.initial_settings}
    job.whole(Stage(NAME, settings, needs), partial(_choose, section, inputs, distribution, job))


def _choose(section: MonitoringSection, inputs: Inputs, distribution: str, job: Job) -> Layout:
    assert inputs.predicted
    ensemble = inputs.predicted.resolved(job.store)
    noise = measurement_noise(section, inputs)
    windows = check_fit(section, noise, ensemble)
    predictor = PredictorSource(inputs).load(job.store)
    parameters = parameter_draws(
        job.store, distribution, inputs.initial, affordable_draws(predictor, MOST_DRAWS), job.seed
    )
    slices = window_slices(predictor.times, windows)
    noises = np.resize(noise, ensemble.channel_count)
    choice = job.submit(NAME, _judge, predictor, parameters, noises, slices, section.choose, job.seed).result()
    chosen = [divmod(index, len(windows)) for index in choice.chosen]

    channels = predictor.channels
    variables = {
        "channel": (("channel",), channels),
        "window": (("window",), np.arange(len(windows))),
        "parameter": (("parameter",), ensemble.names),
        "window_start": (("window",), [start for start, _ in windows]),
        "window_stop": (("window",), [stop for _, stop in windows]),
        "information": (("channel", "window", "parameter"), choice.alone.reshape(len(channels), len(windows), -1)),
        "chosen_channel": (("choice",), [channels[channel] for channel, _ in chosen]),
        "chosen_window": (("choice",), [window for _, window in chosen]),
        "chosen_information": (("choice", "parameter"), choice.together),
    }
    return Layout(variables, {"distribution": distribution})


def _judge(
    predictor: Predictor, parameters: Floats, noise: Floats, windows: list[slice], count: int, seed: int
) -> Choice:
    """The candidates are each channel's windows in turn. One task judges them all, so the series are drawn once."""
    draws = series_draws(predictor, parameters, stream(seed, NAME))
    if len(draws.series) < len(parameters) / 2:
        raise RunError(f"The model fails for {draws.failed_share:.0%} of the draws, so no gauge can be judged.")
    candidates = []
    for channel, window in product(range(len(noise)), range(len(windows))):
        outputs = np.nan_to_num(draws.series[:, windows[window], channel].astype(float))
        candidates.append(Measurement.of(outputs / noise[channel], stream(seed, NAME, str((channel, window)))))
    return choose(candidates, Samples.of(draws.parameters), count)
