"""The group `individual`: each observed series' own estimate, under the population."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from hpcluq.analysis import Inputs, Results
from hpcluq.engine.job import Job
from hpcluq.engine.stage import Stage
from hpcluq.inversion.likelihood import population as chains
from hpcluq.inversion.likelihood import search, weighing
from hpcluq.inversion.likelihood.cohort import Cohort
from hpcluq.inversion.likelihood.fitting import GROUP, Source, predicted_runs
from hpcluq.inversion.likelihood.maths.intervals import Spread
from hpcluq.inversion.likelihood.maths.population import Population
from hpcluq.inversion.likelihood.maths.scores import NormalScores
from hpcluq.inversion.likelihood.problem import Problem
from hpcluq.inversion.likelihood.reading import Reader, read_problem
from hpcluq.inversion.likelihood.sampling import stored_population
from hpcluq.inversion.section import InversionSections
from hpcluq.models.predictor import Predictor
from hpcluq.numerics.arrays import Floats, Ints, Mask
from hpcluq.numerics.designs import stream
from hpcluq.store.group import Arrays, Column, Group, Layout

INDIVIDUAL = "individual"
USED = 0
OUTLYING = 1
EMPTY = 2
MEMBER_DRAWS = 64  # for a series that the population was not fitted to
POOL = 256  # Other series' fits, from the best of which a series' own search begins.


@dataclass(frozen=True)
class _Draws:
    """For the series of a block that have values."""

    rows: Ints
    used: Mask  # (row,)
    parameters: Floats  # (row, draw, parameter)
    members: Ints | None  # (row, draw)


@dataclass(frozen=True)
class _Others:
    """How to draw for series that were not in the sample that the population was fitted to."""

    results: Results
    problem: Problem  # without its observations
    reader: Reader
    predictor: Predictor | None
    scales: weighing.Scales | None
    seed: int

    def __call__(self, rows: Ints) -> _Draws:
        group = self.results.store[GROUP]
        rng = stream(self.seed, "likelihood", "series", str(rows[:1]))
        rows, observations = self.reader.read(rows)
        if not len(rows):
            return _Draws(rows, np.zeros(0, bool), np.empty((0, 1, len(self.problem.initial))), None)
        problem = self.problem.with_observations(observations)
        population, noise = stored_population(group)
        if self.predictor is None:
            return self._weighed(problem, population, rows, rng)

        fitted = group.read("draws")
        pool = fitted[:POOL, -1]
        pool[:, problem.shared] = np.median(fitted[0][:, problem.shared], axis=0)
        cohort = Cohort.of(problem, self.predictor, noise)
        used, scores = chains.draw_series(cohort, population, problem.initial.scores(pool), rng)
        parameters = problem.initial.parameters(scores)
        shared_draws = rng.integers(fitted.shape[1], size=scores.shape[:2])
        parameters[:, :, problem.shared] = fitted[0][shared_draws][:, :, problem.shared]
        return _Draws(rows, used, parameters, None)

    def _weighed(self, problem: Problem, population: Population, rows: Ints, rng: np.random.Generator) -> _Draws:
        assert self.scales
        predicted = self.results.predicted
        candidates = weighing.candidates_for(
            problem, self.scales, predicted_runs(self.results), self.seed, str(rows[0])
        )
        parameters = predicted.parameters()
        members = weighing.draw_members(candidates, problem.initial.scores(parameters), population, MEMBER_DRAWS, rng)
        fitted = weighing.predicted_by(
            problem, self.scales, predicted.times, weighing.outputs_of(predicted, members[:, 0])
        )
        return _Draws(rows, ~search.is_outlying(problem, fitted), parameters[members], members)


def estimate_each(sections: InversionSections, inputs: Inputs, source: Source, job: Job) -> None:
    """One record has no such group, and nor has an estimate that is withheld."""
    fitted = job.store[GROUP]
    stage = Stage(INDIVIDUAL, {}, [GROUP])
    if fitted.attributes["withheld"] or fitted.attributes["answer"] != "population":
        return
    if stage.is_in(job.store) and job.store[INDIVIDUAL].is_complete():
        return
    results = Results.of(job.store)
    observed = results.observed
    reading = read_problem(job.store, sections, inputs)
    _, draws, parameters = fitted.read("draws").shape
    if reading.is_whole:
        block = observed.count
        draw = partial(_sampled, fitted)
    else:
        block = len(reading.rows)
        draws = min(-(-weighing.POPULATION_DRAWS // observed.count), chains.BLOCK_SWEEPS)
        predictor = source.load(job.store)
        scales = None
        if predictor is None:
            runs = predicted_runs(results)
            refitted = job.submit(INDIVIDUAL, weighing.fit_scales, reading.problem, runs, job.seed).result()
            assert refitted
            scales = refitted[0]
        problem = replace(reading.problem, observations=reading.problem.observations.of_values(np.arange(0)))
        draw = partial(_Others(results, problem, reading.reader, predictor, scales, job.seed))

    estimate = Column({"parameter": parameters})
    columns = dict.fromkeys(["mean", "std", "lower", "median", "upper"], estimate)
    columns["draws"] = Column({"draw": draws, "parameter": parameters})
    columns["use"] = Column({}, np.int8(EMPTY), {"flag_values": [0, 1, 2], "flag_meanings": "used outlying empty"})
    if "drawn_member" in fitted:
        columns["drawn_member"] = Column({"draw": draws}, np.int64(-1))
    variables = {
        "parameter": (("parameter",), fitted.read("parameter").tolist()),
        "label": (("member",), observed.labels(np.arange(observed.count))),
    }
    layout = Layout(variables, {}, columns, observed.count, block)
    job.by_blocks(stage, layout, partial(_estimate_block, draw, reading.problem.initial, columns))


def _sampled(fitted: Group, rows: Ints) -> _Draws:
    """The sample was all the series, so their draws are those of the fit."""
    outlying = fitted.read("outlying")
    used = fitted.read("used")
    order = np.append(np.arange(len(used)), np.zeros(len(outlying), np.int64))
    members = fitted.read("drawn_member")[order] if "drawn_member" in fitted else None
    return _Draws(np.append(used, outlying), np.arange(len(order)) < len(used), fitted.read("draws")[order], members)


def _estimate_block(
    draw: "partial[_Draws]", initial: NormalScores, columns: dict[str, Column], rows: slice
) -> tuple[Arrays, None]:
    count = rows.stop - rows.start
    arrays = {name: np.full((count, *column.shape.values()), column.fill) for name, column in columns.items()}
    drawn = draw(np.arange(rows.start, rows.stop))
    arrays["use"][drawn.rows - rows.start] = np.where(drawn.used, USED, OUTLYING)
    if not drawn.used.any():
        return arrays, None
    places = drawn.rows[drawn.used] - rows.start
    parameters = drawn.parameters[drawn.used]
    arrays["mean"][places] = parameters.mean(axis=1)
    arrays["median"][places] = np.median(parameters, axis=1)
    spread = Spread.of_chains(parameters, initial)
    arrays["std"][places] = spread.std
    arrays["lower"][places] = spread.lower
    arrays["upper"][places] = spread.upper
    kept = slice(-arrays["draws"].shape[1], None)
    arrays["draws"][places] = parameters[:, kept]
    if drawn.members is not None:
        arrays["drawn_member"][places] = drawn.members[drawn.used][:, kept]
    return arrays, None
