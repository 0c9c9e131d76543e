"""The order in which a folder's files are read."""

import re
from pathlib import Path


def in_natural_order(folder: Path) -> list[Path]:
    """A folder's entries, less hidden ones and Excel's locks, with "2" before "10"."""
    return sorted((path for path in folder.iterdir() if not path.name.startswith((".", "~$"))), key=_natural_key)


def _natural_key(path: Path) -> list[int | str]:
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", path.name)]
