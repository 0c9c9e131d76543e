"""The key `where`: a condition on a table's rows. It is parsed as Python would, and never run."""

import ast
import operator
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from hpcluq.readers.table import Table

LONGEST_CONDITION = 2000
Mask = NDArray[np.bool_]

_ORDERS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_HOW = "Compare columns with values, as in \"EVID == 0 and `Site name` in ['A', 'B']\""


@dataclass(frozen=True)
class Comparison:
    """A column against numbers or text. A gap is equal to no number, and neither less nor greater."""

    column: str
    relation: type  # one of Python's, such as ast.Lt
    values: tuple[float | str, ...]

    def rows(self, table: "Table") -> Mask:
        [column] = table.find([self.column])
        if self.relation in _ORDERS:
            return _ORDERS[self.relation](table.numbers(column), self.values[0])
        coded = table.coded(column)
        matches = np.array([cell in self.values for cell in coded.distinct])[coded.codes]
        numbers = [value for value in self.values if not isinstance(value, str)]
        if numbers:
            matches |= np.isin(table.numbers(column), numbers)
        return ~matches if self.relation in (ast.NotEq, ast.NotIn) else matches


@dataclass(frozen=True)
class Combination:
    join: np.ufunc
    parts: tuple["Comparison | Combination", ...]

    def rows(self, table: "Table") -> Mask:
        return self.join.reduce([part.rows(table) for part in self.parts])


def parse_condition(text: str) -> Comparison | Combination:
    """A ValueError says how to write one."""
    if len(text) > LONGEST_CONDITION:
        raise ValueError(f"the condition is over the limit of {LONGEST_CONDITION:,} characters")
    quoted: dict[str, str] = {}

    def as_identifier(match: re.Match[str]) -> str:
        identifier = f"_column_{len(quoted)}"
        quoted[identifier] = match[1]
        return identifier

    source = re.sub(r"`([^`]*)`", as_identifier, text).strip()
    try:
        with warnings.catch_warnings(action="ignore"):  # Python's advice on its own syntax would only confuse.
            tree = ast.parse(source, mode="eval")
        return _condition(tree.body, quoted)
    except (SyntaxError, ValueError, TypeError, OverflowError, RecursionError, MemoryError):
        raise ValueError(f"'{text}' is not a condition. {_HOW}") from None


def _condition(node: ast.expr, quoted: dict[str, str]) -> Comparison | Combination:
    match node:
        case ast.BoolOp(op=word, values=parts):
            join = np.logical_and if isinstance(word, ast.And) else np.logical_or
            return Combination(join, tuple(_condition(part, quoted) for part in parts))
        case ast.Compare(left=ast.Name(id=name), ops=[relation], comparators=[right]):
            return Comparison(quoted.get(name, name), type(relation), _values(type(relation), ast.literal_eval(right)))
    raise ValueError


def _values(relation: type, literal: Any) -> tuple[float | str, ...]:
    if relation in _ORDERS:
        return (float(literal),)
    if relation in (ast.In, ast.NotIn) and isinstance(literal, list | tuple):
        return tuple(value if isinstance(value, str) else float(value) for value in literal)
    if relation in (ast.Eq, ast.NotEq):
        return _values(ast.In, [literal])
    raise ValueError
