"""Strict Jinja templates for a member's script and input files."""

import math
import shlex
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, StrictUndefined, Template, TemplateError, TemplateSyntaxError, meta

from hpcluq.errors import InputError, suggest

# Numbers in this range can be written without an exponent in a few dozen characters.
_PLAIN_RANGE = 1e-12, 1e21
_NARROW_FIELD = 8  # Characters that any Fortran format for a real is likely to read.

# The shell's ${#name} would open a Jinja comment. While Jinja has the text, a noncharacter keeps the two marks apart.
_SHELL_LENGTH = "${#"
_HIDDEN_SHELL_LENGTH = "${\uffff#"

_MARKS = {"{#": "comment", "{%": "statement", "{{": "expression"}


class Words(list[str]):
    """Several words of a command."""

    def __str__(self) -> str:
        return shlex.join(self)


def write_real(number: float) -> str:
    """The shortest digits that read back exactly, in a form that is safe for Fortran's fixed formats.

    There is always a point, since E10.3 reads 1e-05 as 1e-8. A long number has no exponent, since a format reads only
    its own width, and would take 1.2345678901e-05 for 1.23456789.
    """
    if not math.isfinite(number):
        return str(number)
    shortest = repr(float(number))
    if "e" not in shortest:
        return shortest
    scientific = np.format_float_scientific(number, trim="0")
    if len(scientific) > _NARROW_FIELD and _PLAIN_RANGE[0] <= abs(number) < _PLAIN_RANGE[1]:
        return np.format_float_positional(number, trim="0")
    return scientific


def _for_a_file(value: Any) -> Any:
    return write_real(value) if isinstance(value, float) else value


def _for_a_shell(value: Any) -> Any:
    return shlex.quote(str(value)) if isinstance(value, str | Path) else _for_a_file(value)


_FILES = Environment(undefined=StrictUndefined, keep_trailing_newline=True, finalize=_for_a_file)
_SCRIPTS = Environment(undefined=StrictUndefined, keep_trailing_newline=True, finalize=_for_a_shell)


def read_template(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"The template {path} is not UTF-8 text. To use a file as it is, put it in links.") from None


def _hide_shell_syntax(source: str) -> str:
    return source.replace(_SHELL_LENGTH, _HIDDEN_SHELL_LENGTH)


def _show_shell_syntax(text: str) -> str:
    return text.replace(_HIDDEN_SHELL_LENGTH, _SHELL_LENGTH)


@lru_cache(256)
def _compile(source: str, shell: bool) -> Template:
    environment = _SCRIPTS if shell else _FILES
    return environment.from_string(_hide_shell_syntax(source))


def render(source: str, values: Mapping[str, Any], shell: bool = False) -> str:
    """Numbers are written so that they read back exactly. For a `shell`, text is quoted so that it stays one word."""
    return _show_shell_syntax(_compile(source, shell).render(values))


@lru_cache(256)
def names_in(source: str) -> set[str]:
    return meta.find_undeclared_variables(_FILES.parse(_hide_shell_syntax(source)))


def pieces(source: str) -> list[tuple[str, bool]]:
    """The template without its comments, as (text, is_tag). Each {{ }} or {% %} is one piece, and so is what lies
    between two of them."""
    cut: list[tuple[str, bool]] = []
    for _, token, text in _FILES.lex(_hide_shell_syntax(source)):
        if token.startswith("comment"):
            continue
        is_tag = token != "data"
        opens_a_tag = token in ("variable_begin", "block_begin", "raw_begin", "raw_end")
        if opens_a_tag or not cut or cut[-1][1] != is_tag:
            cut.append((text, is_tag))
        else:
            cut[-1] = (cut[-1][0] + text, is_tag)
    return [(_show_shell_syntax(text), is_tag) for text, is_tag in cut]


def check_template(where: str, source: str, values: Mapping[str, Any]) -> None:
    """An unknown name is an error even in a branch that these values don't take."""
    try:
        unknown = sorted(names_in(source) - values.keys())
        if not unknown:
            render(source, values)
    except TemplateSyntaxError as error:
        raise InputError(f"{where}, line {error.lineno}: {error.message}{_clash(source, error.lineno)}") from None
    except (TemplateError, TypeError, ValueError, ArithmeticError, RecursionError) as error:
        raise InputError(f"{where} can't be rendered: {error}") from None
    if unknown:
        name = unknown[0]
        raise InputError(f"{where} uses '{name}', which is not a parameter or a constant. {suggest(name, values)}")


def _clash(source: str, line: int) -> str:
    """How to keep one of Jinja's marks as text, if the line has one. Shell, awk and Python use them too."""
    text = "".join(_hide_shell_syntax(source).split("\n")[line - 1 : line])
    for mark, meaning in _MARKS.items():
        if mark in text:
            return (
                f". '{mark}' opens a Jinja {meaning}. If it is meant for the program, put the text between "
                "{% raw %} and {% endraw %}."
            )
    return ""
