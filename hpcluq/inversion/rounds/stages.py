"""The likelihood's steps where the model is costly, or only a file of runs: by the members alone, or by an emulator."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from functools import partial

import numpy as np

from hpcluq.analysis import Inputs
from hpcluq.display.finding import Finding
from hpcluq.emulator.maths.emulation import FEWEST_MEMBERS
from hpcluq.emulator.predictor import EmulatedSeries
from hpcluq.emulator.runs import Runs, read_runs, study_members
from hpcluq.engine.job import Job
from hpcluq.engine.stage import Stage, Step
from hpcluq.inversion.estimate import Estimate
from hpcluq.inversion.initial import initial_step
from hpcluq.inversion.likelihood import fitting
from hpcluq.inversion.likelihood.findings import AIMED_EFFECTIVE
from hpcluq.inversion.likelihood.fitting import Source, settings_of, stored_judgements
from hpcluq.inversion.rounds.focus import Focus, read_focus
from hpcluq.inversion.rounds.groups import CHECK, CHOICE, EMULATOR, HISTORY, ROUNDS
from hpcluq.inversion.rounds.history import read_history
from hpcluq.inversion.rounds.loop import Loop
from hpcluq.inversion.rounds.review import trust_at
from hpcluq.inversion.rounds.verdict import Supply, judge
from hpcluq.inversion.section import InversionSections
from hpcluq.store.group import Layout
from hpcluq.store.store import Store

IMPORTS = ("hpcluq.inversion.rounds.stages", "scipy.optimize")
GOOD_EMULATOR = 0.3  # With a larger held-out error, as a share of the spread, members that suffice are preferred.
MEMBERS_ALONE = Source(["initial"], lambda store: None)
EMULATED = Source([EMULATOR], lambda store: EmulatedSeries.read(store[EMULATOR]), verdicts=[CHECK])


def has_rounds(sections: InversionSections) -> bool:
    assert sections.inversion
    return bool(sections.inversion.budget or sections.inversion.results)


def few_runs_steps(
    sections: InversionSections, inputs: Inputs, fitting_steps: Callable[[Source], Iterable[Step]]
) -> Iterator[Step]:
    """`fitting_steps` are the likelihood's own, for a source of predictions. Which source is known only at run time."""
    loop = Loop.planned(sections, inputs) if has_rounds(sections) else None
    few = _FewRuns(sections, inputs, loop)
    if loop:
        yield Step(ROUNDS, loop.run, imports=IMPORTS, optional=True)
        yield Step(HISTORY, lambda job: None)  # The loop keeps it.
    else:
        yield initial_step(inputs)
    yield Step(CHOICE, few.choose, imports=IMPORTS)
    yield Step(EMULATOR, partial(_if_emulated, few.learn, None), optional=True)
    for emulated, alone in zip(fitting_steps(EMULATED), fitting_steps(MEMBERS_ALONE), strict=True):
        yield replace(emulated, run=partial(_if_emulated, emulated.run, alone.run))
        if emulated.name == fitting.GROUP:
            yield Step(CHECK, partial(_if_emulated, few.check, None), optional=True)


def checked(store: Store, estimate: Estimate) -> Estimate:
    """With what is known of its emulator, if it had one; withheld if that can't be trusted."""
    if not store[CHECK].attributes:
        return estimate
    findings = stored_judgements(store[CHECK])
    if all(finding.sound for finding in findings):
        return replace(estimate, findings=[*estimate.findings, *findings])
    if estimate.sample is None:
        findings += estimate.findings
    return Estimate(sample=None, findings=findings)


def _if_emulated(then: Callable[[Job], None], otherwise: Callable[[Job], None] | None, job: Job) -> None:
    if job.store[CHOICE].attributes["predictions"] == "emulator":
        then(job)
    elif otherwise:
        otherwise(job)


@dataclass(frozen=True)
class _FewRuns:
    sections: InversionSections
    inputs: Inputs
    loop: Loop | None

    def choose(self, job: Job) -> None:
        sets = [members.name for members in study_members(job.store)]
        settings = {**settings_of(self.sections, self.inputs, job.seed), "rounds": self.loop is not None}
        job.whole(Stage(CHOICE, settings, [*sets, "observed"]), lambda: self._choice(job, sets))

    def _choice(self, job: Job, sets: list[str]) -> Layout:
        """The members are tried alone first. If they serve, the likelihood's stage is then up to date already."""
        if self.loop or ROUNDS in sets:
            return _chosen("emulator", "The study has rounds, whose runs are not a sample of the initial distribution.")
        if study_members(job.store)[0].count_done() < FEWEST_MEMBERS:
            return _chosen("members", "There are too few members to learn an emulator.")

        fitting.fit(self.sections, self.inputs, MEMBERS_ALONE, job)
        alone = job.store[fitting.GROUP]
        if "effective_size" not in alone:
            return _chosen("emulator", "The members alone give no answer.")
        size = float(alone.read("effective_size"))
        reason = f"The members alone have an effective size of {size:,.0f}."
        if size >= AIMED_EFFECTIVE:
            return _chosen("members", reason)
        if not alone.attributes["withheld"] and self._learned(job).attributes["held_out_share"] > GOOD_EMULATOR:
            return _chosen("members", f"{reason} An emulator of them is too rough to do better.")
        return _chosen("emulator", reason)

    def learn(self, job: Job) -> None:
        job.whole(Stage(EMULATOR, {}, [CHOICE]), lambda: self._learned(job))

    def _learned(self, job: Job) -> Layout:
        return job.submit(EMULATOR, _learn, job.store, read_focus(job.store, self.sections, self.inputs)).result()

    def check(self, job: Job) -> None:
        supply = self._supply(job.store)

        def compute() -> Layout:
            focus = read_focus(job.store, self.sections, self.inputs)
            return job.submit(CHECK, _check, job.store, focus, supply, job.seed).result()

        job.whole(Stage(CHECK, asdict(supply), [EMULATOR, fitting.GROUP, HISTORY]), compute)

    def _supply(self, store: Store) -> Supply:
        if self.loop:
            return self.loop.supply(store)
        assert self.sections.inversion
        assert self.inputs.predicted
        spent = sum(members.count for members in study_members(store)[1:])
        return Supply(0, spent, self.sections.inversion.batch_for(len(self.inputs.predicted.names)), awaited="")


def _chosen(predictions: str, reason: str) -> Layout:
    return Layout({}, {"predictions": predictions, "reason": reason})


def _runs(store: Store, focus: Focus) -> Runs:
    return focus.observed_part(read_runs(study_members(store)))


def _learn(store: Store, focus: Focus) -> Layout:
    """The emulator, and beside it what the report shows of each run."""
    runs = _runs(store, focus)
    layout = focus.emulate(runs).layout()
    variables = {
        "run_parameters": (("run", "parameter"), runs.parameters),
        "run_round": (("run",), runs.round),
        "misfit": (("run",), focus.misfits(runs)),
        "parameter": (("parameter",), study_members(store)[0].parameter_names),
    }
    return replace(layout, variables={**layout.variables, **variables})


def _check(store: Store, focus: Focus, supply: Supply, seed: int) -> Layout:
    fitted = store[fitting.GROUP]
    findings: list[Finding] = []
    variables = {}
    if "draws" in fitted:
        runs = _runs(store, focus)
        draws = fitted.read("draws").reshape(-1, runs.parameters.shape[1])
        trust = trust_at(focus, runs, EmulatedSeries.read(store[EMULATOR]), draws, seed)
        findings = judge(trust, len(runs), read_history(store[HISTORY]), supply)
        variables = {name: ((), np.float64(value)) for name, value in asdict(trust).items()}
    return Layout(variables, {"judgements": [asdict(finding) for finding in findings]})
