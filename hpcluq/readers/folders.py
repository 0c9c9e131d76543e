"""The order in which a folder's files are read."""

import re
from pathlib import Path


def in_natural_order(folder: Path) -> list[Path]:
    """A folder's entries, less hidden ones and Excel's locks, with "2" before "10"."""
    paths = (path for path in folder.iterdir() if not path.name.startswith((".", "~$")))
    return sorted(
        paths, key=lambda path: [int(part) if part.isdigit() else part for part in re.split(r"(\d+)", path.name)]
    )
