"""A folder in which ADCIRC runs: which of its files are input, and which it writes."""

import re
from pathlib import Path, PurePath

from hpcluq.models.adcirc.clock import HOT_START_FILES
from hpcluq.models.adcirc.fort15 import TITLE_LINES, Control
from hpcluq.models.adcirc.records import read_text

_INPUT = re.compile(r"fort\.(\d+|rotm)(\.nc|\.grb2)?|\w+_stat\.151|NWS_\d+_fort\.22|swaninit")
_OUTPUT = re.compile(
    r"""(
        fort\.(6|16|18|33|4\d|5[1-6]|0?6\d|7\d|8[013]|9\d)  # logs, time series, harmonics and checkpoints
        | \w+\.(6[1-4]|100)  # extremes such as maxele.63, and SWAN's results
    )(\.nc)?""",
    re.VERBOSE,
)
_FILE_NAME = re.compile(r"""[^\s,='"]+""")
NAMING_FILES = ("fort.22", "fort.26", "swaninit")  # Besides fort.15, these may name further input.
LARGEST_NAMING_FILE = 2**20  # A larger fort.22 holds the wind itself.


def is_output(name: str) -> bool:
    """Whether ADCIRC may write to a file of this name. It also reads some of them, after a hot start."""
    return _OUTPUT.fullmatch(name) is not None


def case_files(folder: Path, control: Control) -> dict[str, Path]:
    """A run's input, by its name in the folder. Earlier results, notes and the study's own files are no part of it.

    Input has one of ADCIRC's fixed names, or is named in another input, or is the checkpoint that IHOT asks for.
    """
    names = {path.name for path in folder.iterdir() if _INPUT.fullmatch(path.name)}
    names |= _names_in(control.lines[TITLE_LINES:])
    for name in NAMING_FILES:
        path = folder / name
        if path.is_file() and path.stat().st_size <= LARGEST_NAMING_FILE:
            names |= _names_in(read_text(path).splitlines())
    names = {name for name in names if not is_output(name) and name not in HOT_START_FILES.values()}
    if not control.knows("IHOT"):
        names |= set(HOT_START_FILES.values())
    elif control.integer("IHOT") in HOT_START_FILES:
        names.add(HOT_START_FILES[control.integer("IHOT")])
    present = {path.name for path in folder.iterdir()}
    return {name: folder / name for name in sorted(names) if _is_inside(folder, present, name)}


def _names_in(lines: list[str]) -> set[str]:
    return {word.removeprefix("./") for line in lines for word in _FILE_NAME.findall(line.partition("!")[0])}


def _is_inside(folder: Path, present: set[str], name: str) -> bool:
    """Most words name nothing, which the folder's listing shows without a call to the file system for each."""
    parts = PurePath(name).parts
    return bool(parts) and parts[0] in present and ".." not in parts and (folder / name).is_file()
