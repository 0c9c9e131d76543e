"""From a TOML file or a dict, with overrides, to a checked study or profile."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from hpcluq.cluster.profile import Profile, find_profile
from hpcluq.errors import InputError, suggest
from hpcluq.section import Section
from hpcluq.study.draft import Draft, read_draft, read_toml
from hpcluq.study.schema import Study

S = TypeVar("S", bound=Section)


def load_study(source: str | Path | Mapping[str, Any], overrides: Sequence[str] = ()) -> Study:
    return check_draft(read_draft(source, overrides))


def check_draft(draft: Draft) -> Study:
    return validate(Study, draft.table, draft.name, draft.folder)


def load_profile(path: Path | None = None) -> Profile:
    """The site's settings: from this file or shipped profile, or else the user's own, or else the defaults."""
    path = find_profile(path)
    if path is None:
        return Profile()
    return validate(Profile, read_toml(path), str(path))


def validate(kind: type[S], table: dict[str, Any], name: str, folder: Path | None = None) -> S:
    """The table as a checked section, or an InputError that lists its faults. Its paths start at `folder`."""
    try:
        return kind.model_validate(table, context=folder)
    except ValidationError as error:
        problems = dict.fromkeys(_explain(problem, table) for problem in error.errors())
        raise InputError("\n  ".join([f"{name} is not valid.", *problems])) from None


def _explain(problem: ErrorDetails, table: object) -> str:
    """One of pydantic's errors, at the key that the user wrote."""
    keys = _written_keys(problem["loc"], table)
    if not keys:
        return _complaint(problem)
    return f"{'.'.join(keys)}: {_complaint(problem)}"


def _written_keys(location: Sequence[str | int], table: object) -> list[str]:
    """Pydantic's location also holds the names of union branches, which the file does not."""
    if location and location[0] == "model":  # Its branch is its kind, and "function" is the name of a key too.
        location = [location[0], *location[2:]]
    keys = []
    for key in location:
        entries = dict(enumerate(table)) if isinstance(table, list) else table
        if isinstance(entries, dict) and key in entries:
            keys.append(str(key))
            table = entries[key]
    return keys


def _complaint(problem: ErrorDetails) -> str:
    context = problem.get("ctx", {})
    match problem["type"]:
        case "missing" if isinstance(problem["loc"][-1], str):
            return f"'{problem['loc'][-1]}' is missing"
        case "missing":
            return "there are too few values"
        case "union_tag_not_found":
            return f"{context['discriminator']} is missing"
        case "union_tag_invalid":
            choices = context["expected_tags"].replace("'", "").split(", ")
            key = context["discriminator"].strip("'")
            return f"unknown {key} '{context['tag']}'. {suggest(context['tag'], choices)}"
        case "value_error":
            return str(context["error"])
        case "model_type" | "dict_type" | "model_attributes_type":
            return f"should be a table, not {problem['input']!r:.60}"
    return f"{problem['msg'].removeprefix('Input ')}, not {problem['input']!r:.60}"
