"""What one cell of a table holds: a number, a date, a gap, or words."""

import math
import re
from dataclasses import dataclass

_SPREADSHEET_ERRORS = "#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"
_DASHES = "-", "--", "---", "\N{EN DASH}", "\N{EM DASH}"
# NONMEM and SAS write a point, and NDBC writes MM.
GAPS = ("", "NA", "N/A", "NaN", "<NA>", "null", "None", ".", "MM", *_DASHES, *_SPREADSHEET_ERRORS)
_GAPS_IN_ANY_CASE = frozenset(gap.lower() for gap in GAPS)

NOT_A_NUMBER = "is not a number."
LONGEST_VALUE = 100  # A longer cell is words. This also bounds the time that the patterns below can take.

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_MOMENT = re.compile(
    rf"""\d{{1,4}}[-/]\d\d?[-/]\d | \d{{1,4}}\.\d\d?\.\d | (1[6-9]|2[0-2])\d\d[-/]\d\d?$ | \d+:\d\d | \d{{8}}T\d
    | ([a-z]+,?\ )? (\d+[-\ /.]*{_MONTH}[-\ /.,]*\d | {_MONTH}[-\ /.]+\d+[-\ /.,]+\d | {_MONTH}[-\ /]\d{{4}}$)""",
    re.IGNORECASE | re.VERBOSE,
)
# Loose on purpose. Fields that touch or overflow must count as data, so that they are named and not skipped.
_NUMERAL = re.compile(r"[-+\N{MINUS SIGN}]?(inf(inity)?|nan|[.,]?[\d*]([-+\d.,*edq]*[\d.,*])?)$", re.IGNORECASE)

_FORTRAN_EXPONENT = re.compile(r"(?<=[\d.])[dDqQ](?=[-+]?\d+$)")
_BARE_EXPONENT = re.compile(r"^([-+]?\d?\.\d+)([-+][1-3]\d\d)$")  # Fortran drops the E to make room for three digits.
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}$")
_SURELY_DECIMAL = re.compile(r"\.(\d\d?(?![\d.])|\d{4}|\d+[eE])|(?<![\d.])0?\.\d|\d{4}\.\d{3}")
_DECIMAL_COMMA = r"[-+]?\d{0,30},\d{1,40}(?:[eE][-+]?\d{1,4})?"
_TWO_MARKS = r"[-+]?\d{1,3}(?:[.,]\d{3}){1,10}[.,]\d{0,40}"
_GROUPED = {
    ".": re.compile(r"[-+]?[1-9]\d{0,2}([,\s']\d{3})+(\.\d*)?$"),
    ",": re.compile(r"[-+]?[1-9]\d{0,2}([.\s']\d{3})+(,\d*)?$"),
}


def is_gap(cell: str) -> bool:
    return cell.lower() in _GAPS_IN_ANY_CASE


def is_moment(cell: str) -> bool:
    """Whether it starts as a date or a clock time does."""
    return len(cell) <= LONGEST_VALUE and bool(_MOMENT.match(cell))


def is_value(cell: str) -> bool:
    """Whether it looks like a number, a date or a clock time. It may still prove to be malformed."""
    return len(cell) <= LONGEST_VALUE and bool(_NUMERAL.match(cell) or _MOMENT.match(cell))


@dataclass(frozen=True)
class Notation:
    """How a table writes its numbers. One notation holds for all of it."""

    decimal: str = "."
    has_thousands: bool = False  # Whether some number proves that the other mark groups thousands.
    points_in_doubt: bool = False  # Whether every point might group thousands, as between semicolons 7.200 might.

    @staticmethod
    def of(text: str, separator: str) -> "Notation":
        """From the numbers that have a comma. 1,234 alone proves nothing, except between semicolons."""
        if separator == ";" and "," not in text:
            return Notation(points_in_doubt="." in text and not _SURELY_DECIMAL.search(text))
        if "," not in text or (separator == "," and '"' not in text):
            return Notation()
        edge = '"' if separator == "," else rf'[{separator}"\s]'
        text = f"\n{text}\n"
        for number in re.findall(rf"{edge}({_TWO_MARKS})(?={edge})", text):
            for mark, grouped in _GROUPED.items():
                if "," in number and grouped.match(number):
                    return Notation(mark, has_thousands=True)
        for match in re.finditer(rf"{edge}({_DECIMAL_COMMA})(?={edge})", text):
            if separator == ";" or not _MAYBE_THOUSANDS.match(match[1]):
                return Notation(",")
        return Notation()

    def number(self, cell: str) -> float:
        """NaN for a gap. A ValueError says what is wrong with anything else that is not a number."""
        if is_gap(cell):
            return math.nan
        text = self._with_point(cell.replace("\N{MINUS SIGN}", "-"))
        try:
            return float(text)
        except ValueError:
            return _fortran_number(text)

    def _with_point(self, text: str) -> str:
        other_mark = "," if self.decimal == "." else "."
        if _GROUPED[self.decimal].match(text):
            if other_mark in text and not self.has_thousands:
                raise ValueError(f"may have a decimal or a thousands '{other_mark}'. Save it with no thousands mark.")
            text = re.sub(rf"[{other_mark}\s']", "", text)
        elif self.decimal == "," and "." in text and _NUMERAL.match(text):
            raise ValueError("has a point, but the file has decimal commas. Use one decimal mark only.")
        return text.replace(self.decimal, ".")


def _fortran_number(text: str) -> float:
    """Such as 1.5D-03, or 0.24-101."""
    try:
        return float(_BARE_EXPONENT.sub(r"\1E\2", _FORTRAN_EXPONENT.sub("E", text)))
    except ValueError:
        if "**" in text:
            raise ValueError("has overflowed its field. Write it in a wider format.") from None
        if len(text) <= LONGEST_VALUE and _NUMERAL.match(text):
            raise ValueError("is not one number. If two fields touch, write them in a wider format.") from None
        raise ValueError(NOT_A_NUMBER) from None
