"""What every section of a study file shares. Each model and stage declares its own section beside its code."""

import hashlib
import re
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


def beside_study(path: Path, info: ValidationInfo) -> Path:
    """A file that the study names. Relative paths start at the study file."""
    found = (info.context or Path()) / path.expanduser()
    if not found.is_file():
        raise ValueError(f"there is no file {found.absolute()}")
    return found.absolute()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


Keyword = BeforeValidator(keyword)
File = Annotated[Path, AfterValidator(beside_study)]
