"""Numbers that stand for a gap, such as -9999."""

import re
from collections.abc import Sequence

import numpy as np

from hpcluq.errors import InputError
from hpcluq.numerics.arrays import Floats
from hpcluq.readers.recording import Note

_INTEGER_LIMITS = {-32768.0, -32767.0, 32767.0, 65535.0, -2147483648.0, -2147483647.0}
_HUGE_CODE = re.compile(r"-?(1|9\.9+|9\.96921|3\.40282)e\+[23]\d$")  # 1e20, and netCDF's and float32's own
_NINES = re.compile(r"-?99+(\.9+)?$|-9\.99+$")
MOST_CODES = 8
FAR = 1.5  # A code is this many times further from the data than they are from zero, or from each other.


def blank_codes(values: Floats, missing: Sequence[float | str] | None, where: str) -> list[Note]:
    """Turn one channel's infinities and codes into NaN, in place. Returns a note for each code that was found.

    A value is a code if the study lists it in `missing`, or if it is a usual one and lies far from all the data.
    Where such a value might still be data, as 99 might, `missing` must settle it. An empty list says there are none.
    """
    values[np.isinf(values)] = np.nan
    if missing is not None and not missing:
        return []
    for listed in missing or []:
        if not isinstance(listed, str):
            _blank(values, listed)
    notes = []
    suspects, low, high = _outermost_codes(values)
    for code in suspects:
        scale = max(high - low, abs(low), abs(high))
        is_far = not max(low - code, code - high) <= FAR * scale  # So it is, too, if there is nothing else.
        is_usual = _is_usual(code)
        if is_usual and (is_far or code < 0 <= low):
            text = f"{code:.7g} is taken for a gap, in {_blank(values, code):,} of the values. Confirm it in `missing`."
            notes.append(Note(text, warns=True))
        elif missing is None and (is_far or code < 0 <= low or (is_usual and (values == code).sum() > 1)):
            raise InputError(
                f"{where} has {code:.7g}, apart from its other values, which may be a code for a gap. Set missing = "
                f"[{code:.7g}] if it is one, and missing = [] if it is not."
            )
    return notes


def _blank(values: Floats, code: float) -> int:
    """Returns how many there were. The file may have held float32."""
    with np.errstate(over="ignore"):
        coded = (values == code) | (values == float(np.float32(code)))
    values[coded] = np.nan
    return int(coded.sum())


def _outermost_codes(values: Floats) -> tuple[list[float], float, float]:
    """The least and greatest values, for as long as they look like codes; and the range of the rest, or NaN."""
    codes: list[float] = []
    while True:
        low = float(np.fmin.reduce(values, axis=None, initial=np.nan))
        high = float(np.fmax.reduce(values, axis=None, initial=np.nan))
        ends = [end for end in {low, high} if _looks_like_code(end)]
        if not ends or len(codes) >= MOST_CODES:
            return codes, low, high
        codes += ends
        values = values[~np.isin(values, ends)]


def _looks_like_code(value: float) -> bool:
    """Seven digits are as many as a float32 keeps."""
    return _is_machine_code(value) or bool(_NINES.match(f"{value:.7g}"))


def _is_machine_code(value: float) -> bool:
    return value in _INTEGER_LIMITS or bool(_HUGE_CODE.match(f"{value:g}"))


def _is_usual(code: float) -> bool:
    """Whether it is so seldom a measurement that it needs no asking: -999 or -32767, but not -99 or 999."""
    return _is_machine_code(code) or (code < 0 and f"{code:.7g}".count("9") >= 3)
