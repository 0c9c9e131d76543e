"""What every section of a study file shares. Each model and stage declares its own section beside its code."""

import hashlib
import os
import re
from datetime import UTC, date, datetime
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo, model_validator

from hpcluq.errors import suggest

DIGEST_LENGTH = 16  # Hexadecimal digits: short enough to read, and too long to collide by chance.


class Section(BaseModel):
    """A checked, frozen table. An unknown key is an error that suggests the nearest one."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, table: Any) -> Any:
        if not isinstance(table, dict):
            return table
        for key in table:
            if key not in cls.model_fields:
                raise ValueError(f"unknown key '{key}'. {suggest(str(key), cls.model_fields)}")
        return table


def keyword(word: Any) -> Any:
    """One spelling for "Log-Normal", "log normal" and "log_normal". What is not text is left for its field to judge."""
    if not isinstance(word, str):
        return word
    return re.sub(r"[-\s]+", "_", word.strip().lower())


def beside_study(path: Path, info: ValidationInfo, folder_too: bool = False) -> Path:
    """A file that the study names. Relative paths start at the study file, and may use ~ and $VARIABLES."""
    study_folder = info.context or Path()
    file = study_folder / path
    if not file.exists():  # A name that exists as it is written is not expanded.
        file = study_folder / Path(os.path.expandvars(path)).expanduser()
    if not (file.is_file() or (folder_too and file.exists())):
        raise ValueError(f"there is no file {file.absolute()}")
    return file.absolute()


def file_digest(content: Path | bytes) -> str:
    """The start of the SHA-256 of a file's content. A folder's covers every file in it."""
    if isinstance(content, bytes):
        return hashlib.sha256(content).hexdigest()[:DIGEST_LENGTH]
    if content.is_dir():
        return file_digest(repr([(path.name, file_digest(path)) for path in sorted(content.iterdir())]).encode())
    with content.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:DIGEST_LENGTH]


def _seconds(time: object) -> object:
    if isinstance(time, date):
        moment = datetime.fromisoformat(time.isoformat())
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return time


def _in_order(windows: list[tuple[float, float]]) -> list[tuple[float, float]]:
    if not all(start < stop for start, stop in windows):
        raise ValueError("each window must be [start, stop], with start before stop")
    if not all(earlier[1] <= later[0] for earlier, later in pairwise(windows)):
        raise ValueError("the windows must be in order, and must not overlap")
    return windows


Keyword = BeforeValidator(keyword)
File = Annotated[Path, AfterValidator(beside_study)]
FileOrFolder = Annotated[Path, AfterValidator(lambda path, info: beside_study(path, info, folder_too=True))]
Time = Annotated[float, BeforeValidator(_seconds)]  # A number, or a TOML date as Unix seconds.
Windows = Annotated[list[tuple[Time, Time]], Field(min_length=1, max_length=1000), AfterValidator(_in_order)]
