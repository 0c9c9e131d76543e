"""Lines of ADCIRC's text input, which Fortran reads as lists: a few values, and then anything at all."""

import math
import re
from itertools import takewhile
from pathlib import Path

_WORD = re.compile(r"(?:\{\{.*?\}\}|[^\s,])+")  # A template's field is one word, whatever spaces it holds.
_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[ed][-+]?\d+)?", re.IGNORECASE)


def read_text(path: Path) -> str:
    """ADCIRC reads only ASCII, so a comment in another encoding is no fault."""
    return path.read_text("utf-8-sig", errors="replace")


def words(line: str) -> list[str]:
    """Those before the line's comment."""
    return _WORD.findall(line.partition("!")[0])


def comment(line: str) -> str:
    return line.partition("!")[2].strip()


def numbers(line: str) -> list[float]:
    """Those that the line starts with. A template's field stands for a number that is not known yet, and gives NaN."""
    return [_value(word) for word in takewhile(_is_value, words(line))]


def _is_value(word: str) -> bool:
    return "{{" in word or _NUMBER.fullmatch(word) is not None


def _value(word: str) -> float:
    if "{{" in word:
        return math.nan
    return float(word.lower().replace("d", "e"))
