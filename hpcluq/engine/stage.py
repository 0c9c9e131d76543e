"""What a stage is: a group of the store, what it is computed from, and the step that brings it up to date."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from hpcluq import __version__
from hpcluq.store.store import Store

if TYPE_CHECKING:
    from hpcluq.engine.job import Job


@dataclass(frozen=True)
class Stage:
    """A group of the store, and what it is computed from: its own settings, and other stages."""

    name: str
    settings: Mapping[str, Any]
    inputs: Sequence[str] = ()
    outlives_releases: bool = False  # A new release redoes the analysis, but never the simulations.

    @property
    def fingerprint(self) -> dict[str, Any]:
        """As the group's attributes record it."""
        settings = dict(self.settings)
        if not self.outlives_releases:
            settings["hpcluq"] = __version__
        return json.loads(json.dumps({"settings": settings, "inputs": self.inputs}))

    def is_in(self, store: Store) -> bool:
        """Whether the store's group is this stage's. Inputs need no check: a stage that changes removes its users."""
        attributes = store[self.name].attributes
        return all(attributes.get(key) == value for key, value in self.fingerprint.items())


@dataclass(frozen=True)
class Step:
    """One item of a study's plan. `run` brings the group `name` up to date, and does nothing if it is so already."""

    name: str
    run: Callable[["Job"], None]
    releases_gil: bool = True  # If any step's tasks don't, local workers are processes and not threads.
    imports: tuple[str, ...] = ()  # Slow modules that its tasks need. Worker processes share one import of them.
    optional: bool = False  # Whether a finished study may lack its group.
