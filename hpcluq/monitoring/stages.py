"""Judge each channel in each window, and pick the best few one at a time, each given those before it."""

from dataclasses import dataclass
from functools import partial, reduce
from operator import add

import numpy as np

from hpcluq.analysis import Inputs
from hpcluq.emulator.draws import affordable_draws, parameter_draws, series_draws
from hpcluq.emulator.source import PredictorSource
from hpcluq.engine.job import Job
from hpcluq.engine.stage import Stage
from hpcluq.ensemble.ensemble import Ensemble
from hpcluq.errors import InputError, RunError
from hpcluq.models.predictor import Predictor
from hpcluq.monitoring.maths.information import Measurement, variance_removed
from hpcluq.monitoring.section import MonitoringSection
from hpcluq.numerics.arrays import Floats
from hpcluq.numerics.designs import stream
from hpcluq.numerics.windows import equal_windows, window_slices
from hpcluq.store.group import Layout

NAME = "monitoring"
MOST_DRAWS = 4096
MOST_PAIRS = 20_000
PAIRS_A_TASK = 16  # Each task draws the series again, so it should have some work to show for that.
MOST_TASKS = 32

Pair = tuple[int, int]  # (channel, window)


@dataclass(frozen=True)
class Candidates:
    """What a task needs to judge any pairs."""

    predictor: Predictor
    parameters: Floats  # (draw, parameter)
    noise: Floats  # (channel,)
    windows: list[slice]
    seed: int

    def judge(self, pairs: list[Pair], chosen: list[Pair]) -> Floats:
        """The share of each parameter's variance that each pair removes with the chosen ones: (pair, parameter)."""
        draws = series_draws(self.predictor, self.parameters, stream(self.seed, NAME))
        if len(draws.series) < len(self.parameters) / 2:
            raise RunError(f"The model fails for {draws.failed_share:.0%} of the draws, so no gauge can be judged.")

        def measure(pair: Pair) -> Measurement:
            channel, window = pair
            outputs = np.nan_to_num(draws.series[:, self.windows[window], channel].astype(float))
            return Measurement.of(outputs / self.noise[channel], stream(self.seed, NAME, str(pair)))

        known = [reduce(add, map(measure, chosen))] if chosen else []
        return np.array([variance_removed(reduce(add, known, measure(pair)), draws.parameters) for pair in pairs])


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
    candidates = Candidates(predictor, parameters, np.resize(noise, ensemble.channel_count), slices, job.seed)

    pairs = [(channel, window) for channel in range(ensemble.channel_count) for window in range(len(windows))]
    alone = _judge(job, candidates, pairs, [])
    chosen: list[Pair] = []
    together = []
    while pairs and len(chosen) < section.choose:
        shares = _judge(job, candidates, pairs, chosen) if chosen else alone
        best = int(shares.mean(axis=1).argmax())
        chosen.append(pairs.pop(best))
        together.append(shares[best])

    channels = predictor.channels
    variables = {
        "channel": (("channel",), channels),
        "window": (("window",), np.arange(len(windows))),
        "parameter": (("parameter",), ensemble.names),
        "window_start": (("window",), [start for start, _ in windows]),
        "window_stop": (("window",), [stop for _, stop in windows]),
        "information": (("channel", "window", "parameter"), alone.reshape(len(channels), len(windows), -1)),
        "chosen_channel": (("choice",), [channels[channel] for channel, _ in chosen]),
        "chosen_window": (("choice",), [window for _, window in chosen]),
        # More data never tell less, so an estimate that falls is raised to the one before it.
        "chosen_information": (("choice", "parameter"), np.maximum.accumulate(together)),
    }
    return Layout(variables, {"distribution": distribution})


def _judge(job: Job, candidates: Candidates, pairs: list[Pair], chosen: list[Pair]) -> Floats:
    size = max(PAIRS_A_TASK, len(pairs) // MOST_TASKS)
    tasks = [(pairs[start : start + size], chosen) for start in range(0, len(pairs), size)]
    return np.vstack(job.map(NAME, candidates.judge, tasks))
