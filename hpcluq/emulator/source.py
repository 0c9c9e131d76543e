"""The study's Predictor: its model if that is quick, and otherwise an emulator of its members."""

from collections.abc import Iterator
from dataclasses import dataclass

from hpcluq.analysis import Inputs
from hpcluq.emulator.predictor import EmulatedSeries, emulate, logged_parameters
from hpcluq.emulator.runs import read_runs, study_members
from hpcluq.engine.job import Job
from hpcluq.engine.stage import Stage, Step
from hpcluq.ensemble.simulate import Simulated
from hpcluq.models.predictor import ModelPredictor, Predictor, is_quick
from hpcluq.numerics.arrays import Mask
from hpcluq.store.group import Layout
from hpcluq.store.store import Store

GROUP = "emulator/series"
IMPORTS = ("hpcluq.emulator.source", "scipy.optimize")


@dataclass(frozen=True)
class PredictorSource:
    """An analysis yields `steps()`, lists `stage_inputs` among its stages' inputs, and then calls `load`.

    The emulator serves the whole initial distribution, and depends on no observations. Its step must follow any rounds.
    """

    inputs: Inputs

    @property
    def emulated(self) -> bool:
        return not is_quick(self.inputs.model)

    @property
    def stage_inputs(self) -> list[str]:
        """The groups that the predictor depends on. A change of model removes `predicted`."""
        return [GROUP] if self.emulated else ["predicted"]

    def steps(self) -> Iterator[Step]:
        if self.emulated:
            yield Step(GROUP, self._learn, imports=IMPORTS)

    def load(self, store: Store) -> Predictor:
        """On the driver, after the steps. The result can be sent to workers."""
        if self.emulated:
            return EmulatedSeries.read(store[GROUP])
        predicted = self.inputs.predicted
        assert isinstance(predicted, Simulated)  # Its model has the typical value of any covariate.
        return ModelPredictor(predicted.recipe.model, predicted.names, (), self.inputs.whole_names)

    def _learn(self, job: Job) -> None:
        assert self.inputs.predicted
        logged = logged_parameters(self.inputs.predicted.names, self.inputs.initial)
        sets = [members.name for members in study_members(job.store)]
        stage = Stage(GROUP, {"logged": logged.tolist()}, sets)
        job.whole(stage, lambda: job.submit(GROUP, _learn_series, job.store, logged).result())


def _learn_series(store: Store, logged: Mask) -> Layout:
    return emulate(read_runs(study_members(store)), logged).layout()
