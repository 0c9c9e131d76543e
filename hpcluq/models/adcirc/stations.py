"""The names of the elevation stations, which a text fort.61 lacks: the comments on the stations' lines."""

from collections.abc import Mapping
from pathlib import Path

from hpcluq.models.adcirc.edits import labelled_lines
from hpcluq.models.adcirc.fort15 import Control
from hpcluq.models.adcirc.records import comment, numbers, read_text

STATION_FILE = "elev_stat.151"  # It has a count and then the stations, where NSTAE is negative.


def station_names(control: Control, files: Mapping[str, Path]) -> list[str]:
    """`files` are the member's, by their names in its folder. A station with no comment has an empty name."""
    if not control.knows("NSTAE"):
        lines = _lines_under_label(control)
    elif control.integer("NSTAE") < 0 and STATION_FILE in files:
        lines = read_text(files[STATION_FILE]).rstrip().split("\n")[1:]
    else:
        lines = control.stations
    return [comment(line) for line in lines]


def _lines_under_label(control: Control) -> list[str]:
    """For a template that can't be followed so far, but whose line for NSTAE says what it is."""
    for index in labelled_lines(control.lines, "NSTAE"):
        count = numbers(control.lines[index])
        if count and count[0] > 0:
            return control.lines[index + 1 : index + 1 + int(count[0])]
    return []
