"""Numbers as Fortran prints them, parsed from bytes."""

import math
from typing import Any

import numpy as np

from hpcluq.numerics.arrays import Floats
from hpcluq.numerics.compiled import kernel, part

POWERS = 10.0 ** np.arange(309)
SPACE, PLUS, MINUS, POINT, ZERO, LOWER_CASE = b" +-.0 "


def parse_numbers(text: Any, most: int) -> Floats:
    """The first `most` words of a byte array that ends in white space. A word that is not a number gives NaN.

    Values are correctly rounded where they have at most 15 digits and the last is worth 1e-22 or more.
    """
    out = np.empty(most)
    return out[: _parse(text, out)]


@part
def _digits(text: Any, at: Any, value: Any) -> tuple[Any, Any]:
    while 0 <= text[at] - ZERO <= 9:
        value = 10 * value + np.int64(text[at]) - ZERO
        at += np.uint64(1)
    return at, value


@part
def _sign(text: Any, at: Any) -> tuple[Any, int]:
    return at + np.uint64(text[at] == PLUS or text[at] == MINUS), -1 if text[at] == MINUS else 1


@kernel
def _parse(text: Any, out: Floats) -> int:
    at, count, one = np.uint64(0), 0, np.uint64(1)
    while count < len(out):
        while at < len(text) and text[at] <= SPACE:
            at += one
        if at == len(text):
            break
        start, sign = _sign(text, at)
        at, mantissa = _digits(text, start, 0)
        exponent = 0
        if text[at] == POINT:
            point = at + one
            at, mantissa = _digits(text, point, mantissa)
            exponent = -int(np.int64(at - point))
        valid = start < at <= start + np.uint64(19)
        if text[at] > SPACE:  # An exponent. Fortran drops its letter when it needs the room.
            at += np.uint64(text[at] | LOWER_CASE == ord("e") or text[at] | LOWER_CASE == ord("d"))
            at, direction = _sign(text, at)
            at, power = _digits(text, at, 0)
            exponent += direction * power
        while text[at] > SPACE:
            at, valid = at + one, False
        scale = POWERS[min(abs(exponent), len(POWERS) - 1)]
        out[count] = sign * (mantissa * scale if exponent > 0 else mantissa / scale) if valid else math.nan
        count += 1
    return count
