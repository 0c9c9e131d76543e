"""Conditions on the parameters, such as "c < omega0 and 0.2 < c", evaluated without running them as Python."""

import ast
from collections.abc import Mapping
from functools import reduce
from typing import Any

import numpy as np

from hpcluq.errors import InputError, suggest
from hpcluq.numerics.arrays import Floats, Mask

_OPERATIONS: dict[Any, Any] = {
    **{ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide, ast.Pow: np.power},
    **{ast.Lt: np.less, ast.LtE: np.less_equal, ast.Gt: np.greater, ast.GtE: np.greater_equal, ast.Eq: np.equal},
    **{ast.And: np.logical_and, ast.Or: np.logical_or, ast.Not: np.logical_not, ast.USub: np.negative},
    **{"abs": np.abs, "sqrt": np.sqrt, "exp": np.exp, "log": np.log},
}


def holds(condition: str, parameters: Mapping[str, Floats]) -> Mask:
    """Whether the condition holds for each member."""

    def value(node: ast.expr) -> Any:
        match node:
            case ast.Constant(int() | float() as number):
                return np.float64(number)
            case ast.Name(name) if name in parameters:
                return parameters[name]
            case ast.Name(name):
                raise InputError(f"In \"{condition}\", '{name}' is not a parameter. {suggest(name, parameters)}")
            case ast.BinOp(left, op, right) if type(op) in _OPERATIONS:
                return _OPERATIONS[type(op)](value(left), value(right))
            case ast.UnaryOp(op, operand) if type(op) in _OPERATIONS:
                return _OPERATIONS[type(op)](value(operand))
            case ast.BoolOp(op, parts):
                return reduce(_OPERATIONS[type(op)], map(value, parts))
            case ast.Call(ast.Name(name), [argument], []) if name in _OPERATIONS:
                return _OPERATIONS[name](value(argument))
            case ast.Compare(left, ops, others) if all(type(op) in _OPERATIONS for op in ops):
                terms = [value(term) for term in (left, *others)]
                return reduce(np.logical_and, (_OPERATIONS[type(op)](*terms[i : i + 2]) for i, op in enumerate(ops)))
        raise InputError(
            f'In "{condition}", "{ast.unparse(node)}" is not allowed. Use parameters, numbers, + - * / **, '
            "comparisons, and, or, not, abs, sqrt, exp and log."
        )

    try:
        with np.errstate(all="ignore"):
            result = value(ast.parse(condition.strip(), mode="eval").body)
    except (SyntaxError, TypeError, RecursionError) as error:
        raise InputError(f'"{condition}" is not a valid condition: {error}') from None
    if result.dtype != bool or result.ndim == 0:
        raise InputError(f'"{condition}" must compare a parameter with something, as in "c < 0.5".')
    return result
