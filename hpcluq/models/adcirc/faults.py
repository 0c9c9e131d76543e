"""What ADCIRC's exit status hides. It is 0 after a misspelt namelist key, a station outside the mesh, or NaN in the
forcing."""

import mmap
import re
from dataclasses import dataclass
from pathlib import Path

from hpcluq.models.adcirc.records import read_text
from hpcluq.models.programs.processes import STDERR, STDOUT

FORCING = re.compile(r"fort\.(19|20|22|23|2\d\d)")
BINARY_PROBE = 4096  # A file with a zero among this many first bytes is not text.

_ERROR = re.compile(r"^.*(?:\bERROR:|runtime error).*$", re.MULTILINE)
_ANY_STATION_OUTSIDE = re.compile(r"^.*does not lie (?:within any element|in the grid).*$", re.MULTILINE | re.I)
_OUTSIDE_IN_ADCIRC = re.compile(r"ELEVATION RECORDING STATION +(\d+) DOES NOT LIE WITHIN", re.IGNORECASE)
_OUTSIDE_IN_ADCPREP = re.compile(r"Elevation recording station +(\d+) does not lie in the grid")


@dataclass(frozen=True)
class Log:
    screen: str  # what the run wrote to its standard error
    text: str  # that, and all its other logs

    @classmethod
    def read(cls, folder: Path) -> "Log":
        logs = {name: read_text(folder / name) for name in (STDERR, STDOUT, "fort.16") if (folder / name).exists()}
        return cls(logs.get(STDERR, ""), "\n".join(logs.values()))

    @property
    def error(self) -> str | None:
        return _first_line(_ERROR, self.text)

    @property
    def cause_of_failure(self) -> str | None:
        """With NFOVER = 0, a station outside the mesh stops the run."""
        return self.error or _first_line(_ANY_STATION_OUTSIDE, self.text)

    @property
    def is_cut_short(self) -> bool:
        """Only some builds announce their run on the screen."""
        return "Begin timestepping" in self.screen and "terminating normally" not in self.screen

    @property
    def stations_outside(self) -> list[int]:
        """Elevation stations, from 0. Each rank of padcirc numbers its own anew, so adcprep's word comes first."""
        numbers = _OUTSIDE_IN_ADCPREP.findall(self.text) or _OUTSIDE_IN_ADCIRC.findall(self.text)
        return sorted({int(number) - 1 for number in numbers})


def _first_line(pattern: re.Pattern[str], text: str) -> str | None:
    match = pattern.search(text)
    if match is None:
        return None
    return " ".join(match[0].split())


def is_forcing_with_nan(name: str, path: Path) -> bool:
    """`name` is the file's in a member's folder. Only text is searched."""
    if not FORCING.fullmatch(name) or not path.is_file() or path.stat().st_size == 0:
        return False
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
        if b"\0" in text[:BINARY_PROBE]:
            return False
        # Wind files run to gigabytes, and a plain search is many times quicker than the pattern.
        if all(text.find(word) < 0 for word in (b"NaN", b"nan", b"NAN")):
            return False
        return re.search(rb"(?i)(?<![a-z])nan(?![a-z])", text) is not None
