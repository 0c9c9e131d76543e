"""Numbers as Fortran prints them, parsed from bytes.

A month of a hundred stations is four million lines for each member, and general parsers take several times as long.
Positions are unsigned, which spares Numba the test for a negative index at every byte.
"""

import math

import numpy as np
from numpy.typing import NDArray

from hpcluq.numerics.arrays import Floats
from hpcluq.numerics.compiled import kernel, part

Bytes = NDArray[np.uint8]

POWERS = 10.0 ** np.arange(309)
SPACE, PLUS, MINUS, POINT, ZERO = b" +-.0"  # No byte of white space is above SPACE.
LOWER_CASE = 0x20  # the bit by which the cases of a letter differ
ONE = np.uint64(1)
LONGEST_MANTISSA = np.uint64(19)  # characters, so that its digits fit in 64 bits


def parse_numbers(text: Bytes, most: int) -> Floats:
    """The first `most` words of a byte array that ends in white space. A word that is not a number gives NaN.

    Values are correctly rounded where they have at most 15 digits and the last is worth 1e-22 or more.
    """
    numbers = np.empty(most)
    count = _parse(text, numbers)
    return numbers[:count]


@part
def _digits(text: Bytes, at: np.uint64, value: int | np.int64) -> tuple[np.uint64, int]:
    """Append the digits here to `value`. Like the next two, it returns the position after what it read."""
    while 0 <= text[at] - ZERO <= 9:
        value = 10 * value + np.int64(text[at]) - ZERO
        at += ONE
    return at, int(value)


@part
def _sign(text: Bytes, at: np.uint64) -> tuple[np.uint64, int]:
    """Signs come at random, so a branch on them would often be mispredicted."""
    is_negative = text[at] == MINUS
    has_sign = is_negative | (text[at] == PLUS)
    return at + np.uint64(has_sign), 1 - 2 * is_negative


@part
def _exponent(text: Bytes, at: np.uint64) -> tuple[np.uint64, int]:
    """Fortran drops its letter when it needs the room."""
    letter = text[at] | LOWER_CASE
    if letter == ord("e") or letter == ord("d"):
        at += ONE
    at, sign = _sign(text, at)
    at, power = _digits(text, at, 0)
    return at, sign * power


@part
def _number(text: Bytes, at: np.uint64) -> tuple[np.uint64, float]:
    start, sign = _sign(text, at)
    at, mantissa = _digits(text, start, 0)
    exponent = 0
    if text[at] == POINT:
        fraction = at + ONE
        at, mantissa = _digits(text, fraction, mantissa)
        exponent = -int(np.int64(at - fraction))
    valid = bool(start < at <= start + LONGEST_MANTISSA)
    if text[at] > SPACE:
        at, power = _exponent(text, at)
        exponent += power
    while text[at] > SPACE:
        at += ONE
        valid = False
    if not valid:
        return at, math.nan
    scale = POWERS[min(abs(exponent), len(POWERS) - 1)]
    if exponent > 0:
        return at, sign * (mantissa * scale)
    return at, sign * (mantissa / scale)  # A negative power of ten is not exact, but a positive one is.


@kernel
def _parse(text: Bytes, out: Floats) -> int:
    at = np.uint64(0)
    count = 0
    while count < len(out):
        while at < len(text) and text[at] <= SPACE:
            at += ONE
        if at == len(text):
            break
        at, out[count] = _number(text, at)
        count += 1
    return count
