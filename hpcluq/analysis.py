"""What an analysis is: the sections that ask for it, its stages, and what it shows and exports."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from hpcluq.display.chart import Chart
from hpcluq.display.finding import Finding
from hpcluq.display.table import Table
from hpcluq.engine.stage import Step
from hpcluq.ensemble.ensemble import Ensemble
from hpcluq.ensemble.field_sources import FieldSource
from hpcluq.ensemble.members import Members
from hpcluq.models.base import Model
from hpcluq.models.distributions import Distribution, Integer
from hpcluq.section import Section
from hpcluq.store.store import Store

Sections = TypeVar("Sections", bound=Section)


@dataclass(frozen=True)
class Results:
    """A store, with the members that its analyses work on. It is cheap to send to a worker."""

    store: Store
    predicted: Members
    observed: Members

    @classmethod
    def of(cls, store: Store) -> "Results":
        return cls(store, Members(store["predicted"]), Members(store["observed"]))

    def finished(self, stage: str) -> bool:
        """Whether the study has this stage, and it is complete with all its parts, such as filter/observed."""
        parts = [name for name in self.store.expected_stages() if stage in (name, name.partition("/")[0])]
        return bool(parts) and all(self.store[name].is_complete() for name in parts)


@dataclass(frozen=True)
class Inputs:
    """What a study gives each of its analyses, before anything has run."""

    model: Model | None
    initial: Mapping[str, Distribution]  # Empty where only a table or a file gives the parameters.
    predicted: Ensemble | None
    observed: Ensemble | None
    fields: Sequence[FieldSource] = ()

    @property
    def initial_settings(self) -> dict[str, str]:
        """The distributions, for the settings of a stage that draws from them."""
        return {name: str(law) for name, law in self.initial.items()}

    @property
    def whole_names(self) -> list[str]:
        """The parameters that a model is given as integers."""
        return [name for name, law in self.initial.items() if isinstance(law, Integer)]

    @property
    def ensembles(self) -> list[Ensemble]:
        return [ensemble for ensemble in (self.predicted, self.observed) if ensemble]


@dataclass(frozen=True)
class Cost:
    """What `hpcluq check` expects some work to take."""

    runs: int = 0  # of a model, or of a cost function
    run_seconds: float = 0.0  # for each of them
    worker_bytes: int = 0
    disk_bytes: int = 0
    added_members: int = 0  # The most that it adds to the predicted ones; each costs what they do.
    notes: tuple[str, ...] = ()  # sentences to print


@dataclass(frozen=True)
class Analysis(Generic[Sections]):
    """One question that a study can ask. docs/contributing.md shows how to add one.

    `sections` has an optional field for each table of the study file that asks for the analysis. `stages` yields its
    steps in order, and raises InputError for whatever can be refused before work starts.

    `findings`, `tables` and `charts` are asked of every store, finished or not, and yield what it has so far.

    Every command imports every analysis, to know its sections. So its module imports its stages only inside `stages`.
    """

    sections: type[Sections]
    stages: Callable[[Sections, Inputs], Iterator[Step]]
    needs_members: bool = True  # Whether it works on [predicted].
    cost: Callable[[Sections, Inputs], Cost] = lambda sections, inputs: Cost()
    findings: Callable[[Results], Iterable[Finding]] = lambda results: ()
    tables: Callable[[Results], Iterable[Table]] = lambda results: ()
    charts: Callable[[Results], Iterable[Chart]] = lambda results: ()
    exports: tuple[str, ...] = ()  # groups of the store
    more_exports: Callable[[Results], Iterable[str]] = lambda results: ()  # Those that only a slow import can name.
    # For some of those groups, the variables that join the exported table of predicted members.
    by_member: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    def is_asked(self, study: Section) -> bool:
        return any(getattr(study, name) is not None for name in self.sections.model_fields)

    def exported_groups(self, results: Results) -> list[str]:
        return [*self.exports, *self.more_exports(results)]
