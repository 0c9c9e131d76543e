"""An emulator for one inversion: of the outputs that were observed, and closest to the runs that fit them best."""

from dataclasses import dataclass, replace

import numpy as np

from hpcluq.analysis import Inputs
from hpcluq.emulator.predictor import EmulatedSeries, channel_spreads, emulate, logarithms, logged_parameters
from hpcluq.emulator.runs import Runs
from hpcluq.inversion.likelihood.maths.errors import Lognormal
from hpcluq.inversion.likelihood.maths.observations import STENCIL, Observations
from hpcluq.inversion.likelihood.problem import Problem
from hpcluq.inversion.likelihood.reading import read_problem
from hpcluq.inversion.rounds.maths.misfit import Misfit, on_grid, slack
from hpcluq.inversion.section import InversionSections
from hpcluq.numerics.arrays import Floats, Mask, at_most
from hpcluq.store.store import Store

MOST_SERIES = 256  # Of a population, this many say which runs are close to it.
MOST_VALUES = 2**22  # in those series together
CLEARLY_BETTER = 0.85  # Further parameters are logged only if that leaves this share of the held-out error.


@dataclass(frozen=True)
class Focus:
    """What the emulator is for."""

    problem: Problem
    logged: Mask  # (parameter,): those whose initial distribution is on a log scale

    @property
    def relative(self) -> bool:
        """Whether the outputs' logarithms are emulated."""
        return isinstance(self.problem.errors, Lognormal)

    def observed_part(self, runs: Runs) -> Runs:
        """Only the span of times that is needed, and with gaps for the channels that were not observed."""
        observations = self.problem.observations
        start = max(np.searchsorted(runs.times, observations.time.min()) - STENCIL, 0)
        stop = np.searchsorted(runs.times, observations.time.max()) + STENCIL
        observed = np.isin(np.arange(runs.series.shape[2]), observations.outputs)
        series = np.where(observed, runs.series[:, start:stop], np.nan)
        return replace(runs, series=series, times=runs.times[start:stop])

    def as_emulated(self, series: Floats) -> Floats:
        return logarithms(series) if self.relative else series

    def misfit(self, runs: Runs) -> Misfit:
        """For series on these runs' times, `as_emulated`."""
        observed = _on_times_of(runs, self.problem.observations)
        scale = channel_spreads(self.as_emulated(runs.series[runs.round == 0]))
        return Misfit(self.as_emulated(observed), scale, offsets=self.problem.discrepancy and self.problem.is_record)

    def misfits(self, runs: Runs) -> Floats:
        """Each run's own."""
        return self.misfit(runs)(self.as_emulated(runs.series))

    def emulate(self, runs: Runs) -> EmulatedSeries:
        """From the `observed_part` of some runs. Positive parameters often act by their logs, so that is tried."""
        run_slack = slack(self.misfits(runs))
        plain = emulate(runs, self.logged, relative=self.relative, slack=run_slack)
        positive = (self.problem.initial.support[:, 0] >= 0) & (runs.parameters > 0).all(axis=0)
        if not (positive & ~self.logged).any():
            return plain
        logged = emulate(runs, self.logged | positive, relative=self.relative, slack=run_slack)
        return logged if _typical_error(logged) < CLEARLY_BETTER * _typical_error(plain) else plain


def read_focus(store: Store, sections: InversionSections, inputs: Inputs) -> Focus:
    assert inputs.predicted
    problem = read_problem(store, sections, inputs).problem
    return Focus(problem, logged_parameters(inputs.predicted.names, inputs.initial))


def _typical_error(predictor: EmulatedSeries) -> float:
    return float(np.nansum(predictor.emulator.importance * predictor.emulator.held_out_error))


def _on_times_of(runs: Runs, observations: Observations) -> Floats:
    """Some of the observed series, shape (series, time, channel), laid out as the runs are."""
    most = int(np.clip(MOST_VALUES // runs.series[0].size, 1, MOST_SERIES))
    chosen = at_most(np.unique(observations.series), most)
    return on_grid(observations.of_values(np.isin(observations.series, chosen)), runs.times, runs.series.shape[2])
