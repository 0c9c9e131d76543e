"""A study as it is written, before it is checked. Reading one needs no slow import."""

import copy
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hpcluq.errors import InputError

MOST_BYTES = 16 * 2**20  # Far more than anyone types; a larger file is data, named by mistake.
PROCESS_KINDS = ("function", "external", "adcirc", "pyclaw")  # Their members hold the GIL.


@dataclass(frozen=True)
class Draft:
    table: dict[str, Any]
    name: str  # as messages give it
    folder: Path  # where its relative paths start

    @property
    def expects_processes(self) -> bool:
        """A guess at whether local workers will be processes. The plan decides, and a wrong guess costs only time."""
        model = self.table.get("model")
        if not isinstance(model, dict):
            return "transfer" in self.table
        if str(model.get("solver")).lower() == "stiff":
            return True
        return str(model.get("kind")).lower() in PROCESS_KINDS and model.get("launch", "worker") == "worker"

    @property
    def expected_imports(self) -> list[str]:
        """A guess at the slow modules that the workers' first tasks need."""
        if "transfer" in self.table:
            return ["hpcluq.transfer.preload"]
        return []


def read_draft(source: str | Path | Mapping[str, Any], overrides: Sequence[str] = ()) -> Draft:
    """Each override is "KEY=VALUE", with a dotted key. A dict's relative paths start at the working folder."""
    if isinstance(source, Mapping):
        draft = Draft(copy.deepcopy(dict(source)), "The study", Path())
    else:
        draft = Draft(read_toml(Path(source)), str(source), Path(source).parent)
    for override in overrides:
        _apply(draft.table, override)
    return draft


def default_out(study: object) -> Path:
    """For a study's file, or a study that was given in Python."""
    if isinstance(study, str | Path):
        return Path("results") / Path(study).stem
    return Path("results/study")


def read_toml(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MOST_BYTES:
            raise InputError(f"{path} is over the {MOST_BYTES >> 20} MiB limit for TOML files.")
        return tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(f"Can't read {path}: {error.strerror}.") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None


def _apply(table: dict[str, Any], override: str) -> None:
    key, equals, text = (part.strip() for part in override.partition("="))
    if not key or not equals:
        raise InputError(f"--set takes KEY=VALUE, such as predicted.members=500, not '{override}'.")
    *sections, last = key.split(".")
    for section in sections:
        table = table.setdefault(section, {})
        if not isinstance(table, dict):
            raise InputError(f"--set {key}: '{section}' is a value, not a section.")
    try:
        table[last] = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        table[last] = text  # The shell has taken a string's quotes.
