"""Finding the names that a study gives among those that a file has."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

from hpcluq.errors import InputError

MOST_LISTED = 20
LONGEST_QUOTE = 60

_UNIT = re.compile(r"(?<=.) ?[(\[][^(\[]*[)\]]$")
_SERIES_NAME = re.compile(
    r"id$|(series|member|run|subject|patient|replicate|station|site|gauge|sensor)([ _]?(id|no|name))?$", re.IGNORECASE
)


def find_names(wanted: Sequence[str], names: Sequence[str], where: str) -> list[int]:
    """The place of each wanted name. Letter case, and a unit in brackets, count only where they must."""
    exact: dict[str, list[int]] = {}
    in_any_case: dict[str, list[int]] = {}
    in_any_unit: dict[str, list[int]] = {}
    spoken_for = set(wanted)
    for place, name in enumerate(names):
        exact.setdefault(name, []).append(place)
        if name not in spoken_for:
            in_any_case.setdefault(folded(name), []).append(place)
            in_any_unit.setdefault(_bare(name), []).append(place)

    places = []
    for name in wanted:
        matches = exact.get(name) or in_any_case.get(folded(name)) or in_any_unit.get(folded(name), [])
        if len(matches) != 1:
            count = "more than one" if matches else "no"
            raise InputError(f"{where} has {count} '{name}'. It has: {listed(names) or 'no names'}.")
        places.append(matches[0])
    return places


def folded(name: str) -> str:
    """Without what differs from one typing to the next: case, how accents are encoded, spacing, and a final stop."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split()).removesuffix(".")


def _bare(name: str) -> str:
    """Folded, and without a unit in brackets at its end: "Level (m)" is "level"."""
    return _UNIT.sub("", folded(name))


def named_after(wanted: Sequence[str], names: Sequence[str]) -> list[int]:
    """The places of the names that are among those wanted. "prey (A)" beside "prey (B)" has no unit, and is not."""
    spellings = set(map(folded, wanted))
    bare_names = list(map(_bare, names))
    unique = {name for name, count in Counter(bare_names).items() if count == 1} & spellings
    return [place for place, name in enumerate(names) if folded(name) in spellings or bare_names[place] in unique]


def listed(names: Sequence[str], most: int = MOST_LISTED) -> str:
    """The first few names, for a message."""
    shown = ", ".join(map(shortened, names[:most]))
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown


def shortened(text: str) -> str:
    return f"{text[:LONGEST_QUOTE]}..." if len(text) > LONGEST_QUOTE else text


def is_series_name(name: str) -> bool:
    """Whether a column of this name tells which series, or which run, a row belongs to."""
    return bool(_SERIES_NAME.match(name))


def is_remarks(name: str) -> bool:
    """Whether a column of this name is for people to read."""
    return name.lower().removesuffix("s") in ("remark", "note", "comment")
