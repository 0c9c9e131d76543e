"""Strict Jinja templates for a member's script and input files."""

import shlex
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, StrictUndefined, Template, TemplateError, TemplateSyntaxError, meta

from hpcluq.errors import InputError, suggest


class Words(list[str]):
    """Several words of a command."""

    def __str__(self) -> str:
        return shlex.join(self)


def _as_one_word(value: Any) -> Any:
    return shlex.quote(str(value)) if isinstance(value, str | Path) else value


_ENVIRONMENTS = {
    shell: Environment(undefined=StrictUndefined, keep_trailing_newline=True, finalize=_as_one_word if shell else None)
    for shell in (False, True)
}


def read_template(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"The template {path} is not UTF-8 text. To use a file as it is, put it in links.") from None


@lru_cache(256)
def _compile(source: str, shell: bool) -> Template:
    return _ENVIRONMENTS[shell].from_string(source)


def render(source: str, values: Mapping[str, Any], shell: bool = False) -> str:
    """Numbers are written so that they read back exactly. For a `shell`, text is quoted so that it stays one word."""
    return _compile(source, shell).render(values)


@lru_cache(256)
def names_in(source: str) -> set[str]:
    return meta.find_undeclared_variables(_ENVIRONMENTS[False].parse(source))


def check_template(where: str, source: str, values: Mapping[str, Any]) -> None:
    """An unknown name is an error even in a branch that these values don't take."""
    try:
        for name in sorted(names_in(source) - values.keys()):
            raise InputError(f"{where} uses '{name}', which is not a parameter or a constant. {suggest(name, values)}")
        render(source, values)
    except TemplateSyntaxError as error:
        raise InputError(f"{where}, line {error.lineno}: {error.message}") from None
    except (TemplateError, TypeError, ArithmeticError) as error:
        raise InputError(f"{where} can't be rendered: {error}") from None
