"""ADCIRC's control file. Its lines are told apart by position, and by custom each ends in a comment that names it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from hpcluq.errors import InputError


@dataclass(frozen=True)
class Control:
    wind_format: int  # NWS
    wind_interval: float  # WTIMINC, in seconds, where NWS is 2
    seconds: float  # RNDAY


def parse_control(text: str) -> Control:
    lines = iter(text.splitlines()[7:])

    def number(skip: int = 0) -> float:
        line = [next(lines) for _ in range(skip + 1)][-1]
        return float(re.split(r"[\s,!]+", line.strip())[0].lower().replace("d", "e"))

    try:
        model = number()  # IM. A baroclinic one has a line for IDEN.
        attributes = int(number(skip=4 + (model in (20, 21, 30, 31))))  # NWP
        wind_format = int(number(skip=attributes + 2))
        variable_tau0 = number(skip=2) == -5
        number(skip=2 + variable_tau0)  # REFTIME
        interval = number() if abs(wind_format) % 100 not in (0, 1, 11) else 0.0
        return Control(wind_format, interval, 86400 * number())
    except (StopIteration, ValueError) as error:
        raise InputError(f"Can't follow fort.15 as far as RNDAY: {error or 'it ends early'}") from None


def _labelled(label: str) -> re.Pattern[str]:
    return re.compile(rf"^[^!\n]*(?=![ \t]*{re.escape(label)}\b)", re.MULTILINE | re.IGNORECASE)


def edit_control(text: str, edits: Mapping[str, object]) -> str:
    """Replace the values on the lines whose comments begin with these labels."""
    for label, values in edits.items():
        places = list(_labelled(label).finditer(text))
        if len(places) != 1:
            raise InputError(f"fort.15 has {len(places)} lines whose comment begins '! {label}'; an edit needs one.")
        text = f"{text[: places[0].start()]} {values} {text[places[0].end() :]}"
    return text


def station_names(text: str) -> list[str] | None:
    """The comments on the elevation stations' lines, if the line for NSTAE is labelled."""
    if not (place := _labelled("NSTAE").search(text)):
        return None
    count, *lines = text[place.start() :].splitlines()
    return [line.partition("!")[2].strip() for line in lines[: max(int(re.split(r"[\s,!]+", count.strip())[0]), 0)]]


def set_met_control(text: str, **values: float) -> str:
    """Set keys of the &metControl namelist, which is added if need be."""
    settings = ", ".join(f"{key}={value!r}" for key, value in values.items())
    if not re.search(r"&metControl\b", text, re.IGNORECASE):
        return f"{text.rstrip()}\n&metControl {settings} /\n"
    for key in values:
        text = re.sub(rf"\b{key}\s*=\s*[^\s,/]+\s*,?", "", text, flags=re.IGNORECASE)
    return re.sub(r"&metControl\b", f"&metControl {settings},", text, count=1, flags=re.IGNORECASE)
