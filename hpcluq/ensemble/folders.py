"""A member's folder, and the record that its program leaves there when it ends."""

import json
import os
import shutil
import uuid
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path

from hpcluq.ensemble.block import BLOCK_SECONDS
from hpcluq.models.programs.program import OUTCOME
from hpcluq.store.files import read_json, write_json

SET_ASIDE = "replaced"  # Beside the members' folders, it keeps those of earlier studies that were in the way.


@dataclass(frozen=True)
class Outcome:
    """How a program's run ended. Whether its output can be read is recorded apart, in the store."""

    key: str  # the recipe's
    parameters: dict[str, float] | list[float]  # Older folders have a list, and a key that covers its order.
    failure: str | None
    seconds: float
    files: list[str] = field(default_factory=list)  # all that the folder held at the end

    @classmethod
    def read(cls, folder: Path) -> "Outcome | None":
        content = read_json(folder / OUTCOME)
        return cls(**content) if content else None

    def write(self, folder: Path) -> None:
        if self.seconds > BLOCK_SECONDS:
            write_json(folder / OUTCOME, asdict(self))
        else:  # Waiting for the disk would cost as much as the member did, and its block will be flushed in a moment.
            (folder / OUTCOME).write_text(json.dumps(vars(self)))

    def deleted_files(self, folder: Path) -> list[str]:
        return [name for name in self.files if not (folder / name).exists()]


def files_in(folder: Path) -> list[str]:
    """Relative to the folder. Links to folders are not followed."""
    prefix_length = len(str(folder)) + 1
    return [f"{parent}/{name}"[prefix_length:] for parent, _, names in os.walk(folder) for name in names]


def member_folders(root: Path) -> Iterator[tuple[int, Path]]:
    """Each member that has a folder, in order."""
    for folder in sorted(root.glob("[0-9]*")):
        if folder.name.isdigit():
            yield int(folder.name), folder


def remove_member_folder(folder: Path) -> None:
    """The outcome goes first, so that no part of a folder is ever taken for a finished run."""
    (folder / OUTCOME).unlink(missing_ok=True)
    shutil.rmtree(folder)


def make_empty(folder: Path) -> None:
    """If a program has run to its end in the folder, that is set aside and not removed."""
    if folder.exists():
        outcome = Outcome.read(folder)
        if outcome and not outcome.failure:
            (folder.parent / SET_ASIDE).mkdir(exist_ok=True)
            folder.rename(folder.parent / SET_ASIDE / f"{folder.name}-{uuid.uuid4().hex[:8]}")
        else:
            remove_member_folder(folder)
    folder.mkdir(parents=True)
