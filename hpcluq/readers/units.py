"""Units of time, and how headers spell them."""

import re
from typing import Literal

Unit = Literal["milliseconds", "seconds", "minutes", "hours", "days", "weeks", "months", "years"]

HOUR = 3600.0
DAY = 24 * HOUR
YEAR = 365.2425 * DAY  # The Gregorian calendar's mean.

SECONDS: dict[Unit, float] = {
    "milliseconds": 1e-3,
    "seconds": 1.0,
    "minutes": 60.0,
    "hours": HOUR,
    "days": DAY,
    "weeks": 7 * DAY,
    "months": YEAR / 12,
    "years": YEAR,
}
_SPELLINGS: dict[Unit, str] = {
    "milliseconds": "ms|milliseconds?",
    "seconds": "s|secs?|seconds?",
    "minutes": "mins?|minutes?",
    "hours": "h|hrs?|hours?",
    "days": "d|days?",
    "weeks": "weeks?",
    "months": "months?",
    "years": "y|yrs?|years?",
}
ANY_UNIT = f"({'|'.join(_SPELLINGS.values())})"  # a pattern


def unit_in(heading: str) -> Unit | None:
    """The unit that it ends in, as "time (s)", "t_min" and "hours" do. None for a multiple, such as "time (10 s)"."""
    if re.search(r"\d", heading):
        return None
    for unit, spellings in _SPELLINGS.items():
        if re.search(rf"(?<![^\W_])({spellings})[)\]]?$", heading.strip(), re.IGNORECASE):
            return unit
    return None
