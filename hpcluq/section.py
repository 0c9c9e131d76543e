"""What every section of a study file shares. Each model and stage declares its own section beside its code."""

import hashlib
import os
import re
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationInfo, model_validator

from hpcluq.errors import suggest


class Section(BaseModel):
    """A checked, frozen table. An unknown key is an error that suggests the nearest one."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, table: Any) -> Any:
        for key in table if isinstance(table, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(f"unknown key '{key}'. {suggest(str(key), cls.model_fields)}")
        return table


def keyword(word: Any) -> Any:
    """One spelling for "Log-Normal", "log normal" and "log_normal"."""
    return re.sub(r"[-\s]+", "_", word.strip().lower()) if isinstance(word, str) else word


def beside_study(path: Path, info: ValidationInfo, folder_too: bool = False) -> Path:
    """A file that the study names. Relative paths start at the study file, and may use ~ and $VARIABLES."""
    base = info.context or Path()
    found = base / path if (base / path).exists() else base / Path(os.path.expandvars(path)).expanduser()
    if not (found.exists() if folder_too else found.is_file()):
        raise ValueError(f"there is no file {found.absolute()}")
    return found.absolute()


def file_digest(content: Path | bytes) -> str:
    """Of a file's content. A folder's covers every file in it."""
    if isinstance(content, bytes):
        return hashlib.sha256(content).hexdigest()[:16]
    if content.is_dir():
        return file_digest(repr([(path.name, file_digest(path)) for path in sorted(content.iterdir())]).encode())
    with content.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def _seconds(time: Any) -> Any:
    if isinstance(time, date):
        moment = datetime.fromisoformat(time.isoformat())
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return time


Keyword = BeforeValidator(keyword)
File = Annotated[Path, AfterValidator(beside_study)]
FileOrFolder = Annotated[Path, AfterValidator(lambda path, info: beside_study(path, info, folder_too=True))]
Time = Annotated[float, BeforeValidator(_seconds)]  # A number, or a TOML date as Unix seconds.
