"""The loop: review the runs so far and, while the budget lasts and the answer has not settled, add a round."""

import json
from dataclasses import dataclass
from functools import partial

import numpy as np

from hpcluq.analysis import Inputs
from hpcluq.emulator.maths.emulation import FEWEST_MEMBERS
from hpcluq.emulator.runs import read_runs, study_members
from hpcluq.engine.job import Job
from hpcluq.engine.stage import Stage
from hpcluq.ensemble.ensemble import holds_simulations
from hpcluq.ensemble.members import DONE, Members
from hpcluq.ensemble.rounds import Rounds
from hpcluq.errors import InputError
from hpcluq.inversion.likelihood.fitting import settings_of
from hpcluq.inversion.rounds import elsewhere
from hpcluq.inversion.rounds.focus import Focus, read_focus
from hpcluq.inversion.rounds.groups import HISTORY, ROUNDS
from hpcluq.inversion.rounds.history import history_layout, read_history
from hpcluq.inversion.rounds.review import Review, review_round
from hpcluq.inversion.rounds.section import RoundsKeys
from hpcluq.inversion.rounds.verdict import Supply, should_stop
from hpcluq.inversion.section import InversionSections
from hpcluq.models.distributions import Integer
from hpcluq.models.programs.program import Program
from hpcluq.numerics.arrays import Floats, at_most
from hpcluq.section import file_digest
from hpcluq.store.store import Store

MOST_FAILURES = 1000  # of each set of members, that the choice of new runs steers clear of


@dataclass(frozen=True)
class Loop:
    """Its state is all in the store, so it can be stopped anywhere. With no model, the rounds are run elsewhere."""

    sections: InversionSections
    inputs: Inputs
    returned: elsewhere.Returned | None

    @classmethod
    def planned(cls, sections: InversionSections, inputs: Inputs) -> "Loop":
        """Raises InputError for rounds that could not work."""
        keys = sections.inversion
        predicted = inputs.predicted
        assert keys
        assert predicted
        if predicted.members < FEWEST_MEMBERS:
            raise InputError(f"Rounds start from an emulator, which needs at least {FEWEST_MEMBERS} predicted members.")
        if keys.results and inputs.model:
            raise InputError("[inversion] results are for rounds that are run elsewhere, so leave out the [model].")
        _check_same_outputs(inputs)
        returned = elsewhere.read_returned(keys.results, predicted, inputs.initial) if keys.results else None
        return cls(sections, inputs, returned)

    @property
    def keys(self) -> RoundsKeys:
        assert self.sections.inversion
        return self.sections.inversion

    @property
    def names(self) -> list[str]:
        assert self.inputs.predicted
        return self.inputs.predicted.names

    @property
    def batch(self) -> int:
        return self.keys.batch_for(len(self.names))

    def run(self, job: Job) -> None:
        if self.inputs.model:
            self._run_here(job)
        else:
            self._run_elsewhere(job)

    def supply(self, store: Store) -> Supply:
        """Once it has run."""
        reviews = read_history(store[HISTORY])
        awaited = ""
        if not self.inputs.model and len(self._next_round(store, reviews)):
            awaited = elsewhere.instructions(len(reviews))
        return Supply(self.keys.budget, Members(store[ROUNDS]).count, self.batch, awaited)

    def _run_here(self, job: Job) -> None:
        assert self.inputs.model
        assert self.inputs.predicted
        if not holds_simulations(job.store[ROUNDS]):
            _remove_rounds(job)
        rounds = Rounds.of(self.inputs.model, self.inputs.predicted, job.seed)
        rounds.fill(job)
        while True:
            reviews = self._review(job)
            parameters = self._next_round(job.store, reviews)
            if not len(parameters):
                return
            rounds.add(job, parameters, len(reviews))

    def _run_elsewhere(self, job: Job) -> None:
        if holds_simulations(job.store[ROUNDS]) and not job.discard:
            raise InputError(
                f"{job.store.path} holds rounds that a [model] ran, and this study has none. "
                "Use another --out folder to keep them, or --discard to let them go."
            )
        if self.returned:
            self.returned.fill(job)
        else:
            _remove_rounds(job)
        reviews = self._review(job)
        parameters = self._next_round(job.store, reviews)
        if len(parameters):
            elsewhere.issue_table(job.store.folder, len(reviews), self.names, parameters, self._whole)

    @property
    def _whole(self) -> list[bool]:
        return [isinstance(self.inputs.initial.get(name), Integer) for name in self.names]

    def _next_round(self, store: Store, reviews: list[Review]) -> Floats:
        """Shape (run, parameter). It has no rows if the rounds are over."""
        left = max(self.keys.budget - Members(store[ROUNDS]).count, 0)
        proposal = reviews[-1].proposal[: 0 if should_stop(reviews) else left]
        return proposal[np.isfinite(proposal).all(axis=1)]

    def _review(self, job: Job) -> list[Review]:
        """Of round 0 and every later one. Those that the store has for the same runs and observations are kept."""
        store = job.store
        settings = {**settings_of(self.sections, self.inputs, job.seed), "batch": self.batch}
        stage = Stage(HISTORY, settings, ["predicted", "observed"])
        digests = _digests(Members(store[ROUNDS]))
        known: dict[str, Review] = {}
        if stage.is_in(store):
            known = dict(zip(store[HISTORY].attributes["digests"], read_history(store[HISTORY]), strict=False))
        if list(known) == digests and not self._stops_on_a_rough_answer(store, list(known.values())):
            return list(known.values())

        missing = [round_ for round_, digest in enumerate(digests) if digest not in known]
        job.progress(HISTORY, len(digests) - len(missing), len(digests))
        focus = read_focus(store, self.sections, self.inputs)
        reviewed = job.map(
            HISTORY, _review_stored, [(store, focus, round_, self.batch, job.seed) for round_ in missing]
        )
        known |= {digests[round_]: review for round_, review in zip(missing, reviewed, strict=True)}
        reviews = [known[digest] for digest in digests]
        if self._stops_on_a_rough_answer(store, reviews):
            arguments = store, focus, len(reviews) - 1, self.batch, job.seed
            reviews[-1] = job.submit(HISTORY, partial(_review_stored, thorough=True), *arguments).result()
        job.create(stage, history_layout(reviews, digests, self.names))
        job.progress(HISTORY, len(digests), len(digests))
        return reviews

    def _stops_on_a_rough_answer(self, store: Store, reviews: list[Review]) -> bool:
        """The full inference may find what a rough one missed. It must do so while there is budget to act on it."""
        has_budget = Members(store[ROUNDS]).count < self.keys.budget
        return has_budget and should_stop(reviews) and not reviews[-1].thorough


def _check_same_outputs(inputs: Inputs) -> None:
    """A file of runs may stand beside a model that adds to them."""
    model = inputs.model
    predicted = inputs.predicted
    assert predicted
    if model is None or model.times is None or predicted.times is None:
        return
    times = model.output_times
    if times.shape != predicted.times.shape or not np.allclose(times, predicted.times, 0, 1e-6 * np.ptp(times)):
        raise InputError("Rounds add the model's runs to those of [predicted], so the two need the same times.")
    if isinstance(model, Program):  # Only running it shows its channels.
        return
    channels = model.output_channels
    renamed = len(channels) > 1 and predicted.channels not in (None, channels)
    if len(channels) != predicted.channel_count or renamed:
        raise InputError(
            f"Rounds add the model's runs to [predicted], so that needs its channels: {', '.join(channels)}."
        )


def _remove_rounds(job: Job) -> None:
    if job.store[ROUNDS].attributes:
        job.touch(ROUNDS)
        job.store[ROUNDS].remove()


def _digests(members: Members) -> list[str]:
    """For round 0 and each later one, what identifies the runs up to it."""
    digests = [file_digest(b"")]
    if not members.count:
        return digests
    rounds = members.group.read("round")
    parameters = members.parameters()
    status = members.status()
    settings = members.group.attributes["settings"]
    for round_ in range(1, rounds.max() + 1):
        source = settings["results"][round_ - 1] if "results" in settings else settings
        own = rounds == round_
        identity = [digests[-1], source, parameters[own].tolist(), status[own].tolist()]
        digests.append(file_digest(json.dumps(identity, sort_keys=True).encode()))
    return digests


def _review_stored(store: Store, focus: Focus, round_: int, batch: int, seed: int, thorough: bool = False) -> Review:
    sets = study_members(store)
    runs = read_runs(sets)
    failed = np.vstack([_failed(members, round_) for members in sets])
    runs = focus.observed_part(runs.take(runs.round <= round_))
    return review_round(focus, runs, failed, round_, batch, seed, thorough)


def _failed(members: Members, round_: int) -> Floats:
    """The parameters of those that have failed, up to this round."""
    failed = members.status() != DONE
    if "round" in members.group:
        failed &= members.group.read("round") <= round_
    return members.parameters(at_most(np.flatnonzero(failed), MOST_FAILURES))
