"""Give settings of fort.15 new values, and leave the rest of the file as the user wrote it."""

import re
from collections.abc import Mapping

from hpcluq.errors import InputError, suggest
from hpcluq.models.adcirc.fort15 import Control, Record, parse_control
from hpcluq.models.adcirc.records import comment, words

# What many files and guides call the values that the manual calls otherwise.
OTHER_NAMES = {"DT": "DTDP", "REFTIME": "REFTIM", "FFACTOR": "CF", "ESL": "ESLM", "NHARF": "NFREQ"}


def edit_control(text: str, edits: Mapping[str, object]) -> str:
    """A key is a setting's name in ADCIRC's manual, or else the word that one line's comment starts with.

    Several values replace the named one and those after it. As many as the line needs replace the whole line.
    """
    if not edits:
        return text
    control = parse_control(text)
    lines = control.lines.copy()
    for key, values in edits.items():
        name = OTHER_NAMES.get(key.upper(), key.upper())
        if name in control.records:
            record = control.records[name]
            lines[record.line] = _with_named_values(lines[record.line], record, name, str(values))
        else:
            index = _labelled_line(control, key)
            lines[index] = _with_values(lines[index], str(values))
    return "\n".join(lines)


def _with_named_values(line: str, record: Record, name: str, values: str) -> str:
    given = words(values)
    if len(given) >= len(record.names):
        return _with_values(line, values)
    first = record.names.index(name)
    if first + len(given) > len(record.names):
        raise InputError(f"The edit of {name} has too many values for its line, which is {' '.join(record.names)}.")
    merged = words(line)[: len(record.names)]
    merged[first : first + len(given)] = given
    return _with_values(line, " ".join(merged))


def _with_values(line: str, values: str) -> str:
    _, mark, remark = line.partition("!")
    return f" {values} {mark}{remark}"


def labelled_lines(lines: list[str], label: str) -> list[int]:
    """Those whose comment starts with this word."""
    starts_with_label = re.compile(rf"{re.escape(label)}\b", re.IGNORECASE)
    return [index for index, line in enumerate(lines) if starts_with_label.match(comment(line))]


def _labelled_line(control: Control, label: str) -> int:
    indices = labelled_lines(control.lines, label)
    if len(indices) == 1:
        return indices[0]
    advice = suggest(label.upper(), [*control.records, *OTHER_NAMES])
    if control.obstacle:
        advice = f"It could not be followed to its end: {control.obstacle}."
    raise InputError(
        f"fort.15 has no setting {label}, and {len(indices)} lines whose comment begins '! {label}'. {advice}"
    )
