"""The members that are added round by round, at parameters that an analysis chooses. They are kept like any others."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from hpcluq.engine.job import Job
from hpcluq.ensemble.build import Draws, simulated_ensemble
from hpcluq.ensemble.ensemble import Ensemble
from hpcluq.ensemble.execute import Executed
from hpcluq.ensemble.members import Members
from hpcluq.ensemble.simulate import Simulated
from hpcluq.errors import RunError
from hpcluq.models.base import Model
from hpcluq.numerics.arrays import Floats, Ints
from hpcluq.store.files import read_json, write_json
from hpcluq.store.group import RECORDS
from hpcluq.store.store import Store

ROUNDS = "rounds"


@dataclass(frozen=True)
class Planned:
    """Every member that a round has asked for, whether or not it has run."""

    parameters: Floats  # (member, parameter)
    round: Ints  # (member,)


def plan_file(store: Store) -> Path:
    """It is apart from the group, which is rebuilt when a program's output is read in another way."""
    return store.path / RECORDS / f"{ROUNDS}.plan.json"


@dataclass(frozen=True)
class Rounds:
    """The `rounds` group. It has the model, the parameters and the noise of `predicted`, and depends on no more."""

    empty: Simulated  # the ensemble before its first round

    @classmethod
    def of(cls, model: Model, predicted: Ensemble, seed: int) -> "Rounds":
        """`predicted` may be the model's own members, or a file of runs that were made elsewhere."""
        whole: tuple[str, ...] = ()
        if isinstance(predicted, Simulated):
            predicted.recipe.check_inputs()
            model = predicted.recipe.model
            whole = predicted.recipe.whole
        columns = {name: np.empty(0, int if name in whole else float) for name in predicted.names}
        return cls(simulated_ensemble(ROUNDS, model, Draws(columns, {"design": "table"}), predicted.noise, seed))

    def members(self, store: Store) -> Members:
        return Members(store[ROUNDS])

    def planned(self, store: Store) -> Planned:
        plan = read_json(plan_file(store))
        if not plan or plan["key"] != self.empty.recipe.key:
            return Planned(self.empty.parameters, np.empty(0, np.int64))
        parameters = np.column_stack([plan["parameters"][name] for name in self.empty.names]).astype(float)
        return Planned(parameters, np.array(plan["round"], np.int64))

    def add(self, job: Job, parameters: Floats, round: int) -> None:
        """Plan these members, shape (member, parameter), and run them. A run that is stopped resumes with them."""
        self._check_model(job.store)
        names = self.empty.names
        is_whole = [name in self.empty.recipe.whole for name in names]
        earlier = self.planned(job.store)
        every = np.vstack([earlier.parameters, np.where(is_whole, np.round(parameters), parameters)])
        plan = {
            "key": self.empty.recipe.key,
            "parameters": dict(zip(names, every.T.tolist(), strict=True)),
            "round": earlier.round.tolist() + [int(round)] * len(parameters),
        }
        write_json(plan_file(job.store), plan)
        self.fill(job)

    def fill(self, job: Job) -> None:
        """Run the planned members that are missing, side by side. `predicted` must be in the store."""
        self._check_model(job.store)
        ensemble = self._ensemble(job.store)
        if ensemble.members == 0:
            return
        if isinstance(ensemble, Executed) and ensemble.channels is None:
            predicted = Members(job.store["predicted"])
            times = predicted.times if ensemble.times is None else ensemble.times
            ensemble = ensemble.with_axes(times, predicted.channels or ensemble.recipe.model.output_channels)
        if not job.store[ROUNDS].attributes:
            job.create(ensemble.stage, ensemble.layout(1))
        Simulated.prepare(ensemble, job)
        ensemble.run_missing(job)

    def _check_model(self, store: Store) -> None:
        """The run began by settling which rounds it keeps, so a difference now is a file that has changed since."""
        cause = self.empty.conflict(store)
        if cause:
            raise RunError(f"The model changed while the study ran ({cause}). Finished rounds are kept.")

    def guard(self, store: Store) -> None:
        self._ensemble(store).guard(store)

    def prepare(self, job: Job) -> None:
        """Remove what another model left."""
        ensemble = self._ensemble(job.store)
        if ensemble.members == 0:
            plan_file(job.store).unlink(missing_ok=True)
        Ensemble.prepare(ensemble, job)
        if isinstance(ensemble, Executed) and job.discard:
            ensemble.folders(job.store).remove_outdated()

    def _ensemble(self, store: Store) -> Simulated:
        planned = self.planned(store)
        variables = {"round": (("member",), planned.round)}
        return replace(self.empty, parameters=planned.parameters, variables=variables).resolved(store)
