"""A field's emulator in the store: the steps that learn it, and what analyses ask of it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

import numpy as np

from hpcluq.analysis import Inputs
from hpcluq.emulator.maths.emulation import FEWEST_MEMBERS, Emulator, learn
from hpcluq.emulator.maths.field import Basis, Nodes
from hpcluq.emulator.predictor import emulator_variables, logged_parameters, read_emulator
from hpcluq.emulator.runs import MOST_RUNS, study_members
from hpcluq.engine.job import Job
from hpcluq.engine.stage import Stage, Step
from hpcluq.ensemble.field_sources import KeptField, field_step
from hpcluq.ensemble.fields import Field
from hpcluq.errors import RunError
from hpcluq.numerics.arrays import Floats, Ints, Mask, at_most
from hpcluq.numerics.fields import Values
from hpcluq.store.group import Arrays, Column, Layout
from hpcluq.store.store import Store

MOST_SAMPLED = 20_000  # nodes. A pattern that so many miss is left to each node's leftover.
SAMPLE_VALUES = 2**21  # The sample passes through the driver, so it is kept to 8 MiB.
FOLDS = 8


@dataclass(frozen=True)
class FieldRuns:
    """The members that a field's emulator learns from, in one or more sets."""

    sets: list[tuple[Field, Ints]]

    @classmethod
    def of(cls, store: Store, name: str) -> "FieldRuns":
        fields = [Field.of(members, name) for members in study_members(store)]
        return cls([(field, at_most(field.rows(), MOST_RUNS)) for field in fields if field.group.attributes])

    @property
    def first(self) -> Field:
        return self.sets[0][0]

    def parameters(self) -> Floats:
        return np.vstack([field.members.parameters(rows) for field, rows in self.sets])

    def values(self, nodes: slice) -> Values:
        """Shape (member, node)."""
        return np.vstack([field.values(rows, nodes) for field, rows in self.sets])


@dataclass(frozen=True)
class FieldEmulator:
    runs: FieldRuns
    basis: Basis
    emulator: Emulator  # Its outputs are the basis's scores.
    held_out: Floats  # (member, component): each member's error when its fold is left out
    held_out_size: Floats  # (member,): the size that the emulator then expected of that error

    @classmethod
    def read(cls, store: Store, name: str) -> "FieldEmulator":
        group = store[emulator_group(name)]
        basis = Basis(group.read("scores"), group.read("patterns"))
        errors = group.read("held_out"), group.read("held_out_size")
        return cls(FieldRuns.of(store, name), basis, read_emulator(group), *errors)

    def nodes(self, nodes: slice) -> Nodes:
        return Nodes.of(self.runs.values(nodes), self.basis)

    def draw(self, parameters: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """The expected scores at these parameters, and a draw of their error. Both have shape (sample, component)."""
        scores, sizes = self.emulator.predict(parameters)
        standardised = self.held_out / self.held_out_size[:, None]
        root = np.linalg.qr(standardised / np.sqrt(len(standardised)), mode="r")
        return scores, sizes[:, None] * (rng.standard_normal((len(scores), len(root))) @ root)


def emulator_group(name: str) -> str:
    return f"emulator/fields/{name}"


def field_emulator_steps(inputs: Inputs) -> Iterator[Step]:
    """They must follow any rounds, whose fields they read."""
    assert inputs.predicted
    logged = logged_parameters(inputs.predicted.names, inputs.initial)
    for source in inputs.fields:
        if isinstance(source, KeptField):
            yield field_step(source, "rounds", optional=True)
        yield Step(emulator_group(source.name), partial(_learn_field, source.name, logged))


def without_fold(emulator: Emulator, parameters: Floats, outputs: Floats, fold: int, **options: Floats) -> Emulator:
    """The emulator learned again, with its kernel kept, from all members but every FOLDS-th from `fold`."""
    kept = np.arange(len(parameters)) % FOLDS != fold
    return learn(parameters[kept], outputs[kept], logged=emulator.logged, like=emulator, **options)


def _learn_field(name: str, logged: Mask, job: Job) -> None:
    runs = FieldRuns.of(job.store, name)
    stage = Stage(emulator_group(name), {"logged": logged.tolist()}, [field.group.name for field, _ in runs.sets])

    def compute() -> Layout:
        count = sum(len(rows) for _, rows in runs.sets)
        if count <= FEWEST_MEMBERS:
            raise RunError(f"Maps of {name} need over {FEWEST_MEMBERS} finished members, but {count} have it.")
        sampled = at_most(np.arange(runs.first.nodes), min(MOST_SAMPLED, SAMPLE_VALUES // count))
        tasks = [
            (runs, nodes, sampled[(nodes.start <= sampled) & (sampled < nodes.stop)])
            for nodes in runs.first.node_blocks
        ]
        sample = np.hstack(job.map(stage.name, _sample_block, tasks))
        return job.submit(stage.name, _learn, runs.parameters(), sample, logged).result()

    job.whole(stage, compute)


def _sample_block(runs: FieldRuns, nodes: slice, sampled: Ints) -> Values:
    return runs.values(nodes)[:, sampled - nodes.start]


def _learn(parameters: Floats, sample: Values, logged: Mask) -> Layout:
    basis = Basis.of(sample)
    emulator = learn(parameters, basis.scores.copy(), logged=logged)
    held_out = np.empty_like(basis.scores)
    sizes = np.empty(len(parameters))
    for fold in range(min(FOLDS, len(parameters))):
        rows = slice(fold, None, FOLDS)
        predicted, sizes[rows] = without_fold(emulator, parameters, basis.scores, fold).predict(parameters[rows])
        held_out[rows] = basis.scores[rows] - predicted
    variables = {
        **emulator_variables(emulator),
        "scores": (("run", "output"), basis.scores),
        "patterns": (("run", "pattern"), basis.patterns),
        "held_out": (("run", "output"), held_out),
        "held_out_size": (("run",), sizes),
    }
    return Layout(variables, {"held_out_share": emulator.held_out_share})


class Maps(Protocol):
    """What an analysis makes of one field."""

    @property
    def emulator(self) -> FieldEmulator: ...

    def columns(self) -> dict[str, Column]: ...

    def block(self, wanted: slice) -> dict[str, Values]:
        """The columns at these nodes."""


def fill_with_maps(job: Job, stage: Stage, layout: Layout, maps: Sequence[Maps]) -> None:
    """Store the layout's variables, and then the maps, by blocks of nodes."""
    if not maps:
        job.whole(stage, lambda: layout)
        return
    field = maps[0].emulator.runs.first
    columns = {name: column for field_maps in maps for name, column in field_maps.columns().items()}
    layout = replace(layout, columns=columns, members=field.nodes, block=field.node_blocks[0].stop, by_node=True)
    job.by_blocks(stage, layout, partial(_map_block, maps))


def _map_block(maps: Sequence[Maps], nodes: slice) -> tuple[Arrays, None]:
    return {name: values for field_maps in maps for name, values in field_maps.block(nodes).items()}, None
