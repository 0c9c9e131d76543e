"""Conditions on the parameters, such as "c < omega0 and 0.2 < c", evaluated without running them as Python."""

import ast
from collections.abc import Mapping
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from hpcluq.errors import InputError, suggest
from hpcluq.numerics.arrays import Floats, Mask

OPERATORS: dict[type[ast.AST], np.ufunc] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.Eq: np.equal,
    ast.And: np.logical_and,
    ast.Or: np.logical_or,
    ast.Not: np.logical_not,
}
FUNCTIONS: dict[str, np.ufunc] = {"abs": np.abs, "sqrt": np.sqrt, "exp": np.exp, "log": np.log}


def holds(condition: str, parameters: Mapping[str, Floats]) -> Mask:
    """Whether the condition holds at each point. `parameters` has each one's values, shape (point,)."""

    def value(node: ast.expr) -> NDArray[np.generic]:
        match node:
            case ast.Constant(int() | float() as number):
                return np.array(number, float)
            case ast.Name(name) if name in parameters:
                return parameters[name]
            case ast.Name(name):
                raise InputError(f"In \"{condition}\", '{name}' is not a parameter. {suggest(name, parameters)}")
            case ast.BinOp(left, operator, right) if type(operator) in OPERATORS:
                return OPERATORS[type(operator)](value(left), value(right))
            case ast.UnaryOp(operator, operand) if type(operator) in OPERATORS:
                return OPERATORS[type(operator)](value(operand))
            case ast.BoolOp(operator, parts):
                return reduce(OPERATORS[type(operator)], map(value, parts))
            case ast.Call(ast.Name(name), [argument], []) if name in FUNCTIONS:
                return FUNCTIONS[name](value(argument))
            case ast.Compare(left, operators, others) if all(type(operator) in OPERATORS for operator in operators):
                terms = [value(term) for term in (left, *others)]
                links = [OPERATORS[type(operator)](terms[i], terms[i + 1]) for i, operator in enumerate(operators)]
                return reduce(np.logical_and, links)
        raise InputError(
            f'In "{condition}", "{ast.unparse(node)}" is not allowed. Use parameters, numbers, + - * / **, '
            "comparisons, and, or, not, abs, sqrt, exp and log."
        )

    try:
        with np.errstate(all="ignore"):
            outcome = value(ast.parse(condition.strip(), mode="eval").body)
    except (SyntaxError, TypeError, RecursionError, OverflowError) as error:
        raise InputError(f'"{condition}" is not a valid condition: {error}') from None
    if outcome.dtype != bool or outcome.ndim == 0:
        raise InputError(f'"{condition}" must compare a parameter with something, as in "c < 0.5".')
    return outcome.astype(bool)
