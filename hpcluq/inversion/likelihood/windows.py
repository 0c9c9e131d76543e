"""The group `windows`: the answer from the first window, from the first two, and so on.

Each is inferred afresh from all the values so far. Updating the one before would be cheaper, but would count an offset
that the windows share once for each.
"""

from dataclasses import replace

import numpy as np

from hpcluq.analysis import Inputs, Results
from hpcluq.engine.job import Job
from hpcluq.engine.stage import Stage
from hpcluq.inversion.likelihood import findings, weighing
from hpcluq.inversion.likelihood.description import LEVELS
from hpcluq.inversion.likelihood.fitting import GROUP, Source, predicted_runs, stored_judgements
from hpcluq.inversion.likelihood.individual import INDIVIDUAL, USED
from hpcluq.inversion.likelihood.inference import infer
from hpcluq.inversion.likelihood.maths.tempering import in_turn
from hpcluq.inversion.likelihood.problem import Problem
from hpcluq.inversion.likelihood.reading import Reading, read_problem
from hpcluq.inversion.section import InversionSections
from hpcluq.models.predictor import Predictor
from hpcluq.numerics.arrays import Floats
from hpcluq.numerics.windows import equal_windows
from hpcluq.store.group import Layout
from hpcluq.store.store import Store

WINDOWS = "windows"
STATISTICS = "mean", "std", "lower", "upper"


def follow_windows(sections: InversionSections, inputs: Inputs, source: Source, job: Job) -> None:
    """An estimate that is withheld has no such group."""
    assert sections.inversion
    verdicts = [job.store[name] for name in source.verdicts if job.store[name].attributes]
    is_doubted = any(not finding.sound for group in verdicts for finding in stored_judgements(group))
    if job.store[GROUP].attributes["withheld"] or is_doubted:
        return
    stage = Stage(WINDOWS, {"windows": sections.inversion.windows}, [GROUP, INDIVIDUAL, *source.verdicts])
    job.whole(stage, lambda: _layout(job, sections, inputs, source.load(job.store)))


def _layout(job: Job, sections: InversionSections, inputs: Inputs, predictor: Predictor | None) -> Layout:
    assert sections.inversion
    assert sections.inversion.windows
    results = Results.of(job.store)
    reading = read_problem(job.store, sections, inputs)
    times = np.sort(reading.problem.observations.time)
    windows = sections.inversion.windows
    if isinstance(windows, int):
        windows = equal_windows(times, windows)
    starts, stops = np.transpose(windows)
    ends = stops + 1e-9 * (stops - starts)  # As in `within`.

    tasks = [(results, _until(reading, end), predictor, job.seed) for end in ends[:-1]]
    rows = np.array([*job.map(WINDOWS, _summarise_prefix, tasks), _statistics(_own_draws(job.store))])
    variables = {
        "parameter": (("parameter",), np.array(results.predicted.parameter_names)),
        "window_start": (("window",), starts),
        "window_stop": (("window",), stops),
        "values": (("window",), np.searchsorted(times, ends, side="right")),
    }
    return Layout(variables | {name: (("window", "parameter"), rows[:, i]) for i, name in enumerate(STATISTICS)})


def _until(reading: Reading, end: float) -> Reading:
    """Without the series and the channels that have no values by then."""
    problem = reading.problem
    early = problem.observations.of_values(problem.observations.time <= end)
    has_values = early.counts > 0
    channels, numbers = np.unique(early.channel, return_inverse=True)
    early = replace(early, channel=numbers, outputs=early.outputs[channels]).of_series(has_values)
    return replace(
        reading,
        problem=replace(problem, observations=early, stated_noise=problem.stated_noise[channels]),
        reader=reading.reader.of_channels(channels),
        rows=reading.rows[has_values],
    )


def _summarise_prefix(results: Results, reading: Reading, predictor: Predictor | None, seed: int) -> Floats:
    """NaN where the answer would be withheld."""
    problem = reading.problem
    draws = None
    if len(problem.observations) and not findings.too_few_values(reading):
        if predictor is None:
            draws = _weighed(results, problem, seed)
        else:
            inference = infer(predictor, problem, seed)
            draws = inference.parameters if inference else None
    if draws is None:
        return np.full((len(STATISTICS), len(problem.initial)), np.nan)
    return _statistics(draws)


def _weighed(results: Results, problem: Problem, seed: int) -> Floats | None:
    answer = weighing.weigh(problem, predicted_runs(results), seed, in_turn)
    if answer is None or answer.effective_size < findings.FEWEST_EFFECTIVE:
        return None
    return answer.draws.reshape(-1, len(problem.initial))


def _own_draws(store: Store) -> Floats:
    if store[GROUP].attributes["answer"] == "posterior":
        return store[GROUP].read("draws")
    draws = store[INDIVIDUAL].read("draws")[store[INDIVIDUAL].read("use") == USED]
    return draws.reshape(-1, draws.shape[2])


def _statistics(draws: Floats) -> Floats:
    """(draw, parameter) to (statistic, parameter)."""
    return np.vstack([draws.mean(axis=0), draws.std(axis=0), np.quantile(draws, LEVELS[[0, -1]], axis=0)])
