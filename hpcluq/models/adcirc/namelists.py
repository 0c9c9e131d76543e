"""The namelist groups of fort.15, such as &metControl.

The rest of the file is free text, which a namelist parser would trip on. So a group is found as Fortran finds it, and
only its own text goes to f90nml.
"""

import re

import f90nml

from hpcluq.errors import InputError

# A group runs to a slash or &end that is neither quoted nor in a comment.
_BODY = re.compile(r"""(?:'[^']*'|"[^"]*"|![^\n]*|[^/'"!&$])*+(?:/|[&$]end\b)""", re.IGNORECASE)


def locate_group(text: str, name: str) -> slice | None:
    """The first group of this name that is not commented out, which is the one that ADCIRC reads."""
    opening = re.search(rf"^[^!\n]*?([&$]{name})\b", text, re.IGNORECASE | re.MULTILINE)
    if opening is None:
        return None
    body = _BODY.match(text, opening.end())
    if body is None:
        raise InputError(f"The &{name} namelist in fort.15 has no closing '/'.")
    return slice(opening.start(1), body.end())


def read_group(text: str, name: str) -> f90nml.Namelist:
    """Its keys match in any case. It is empty if the file has no such group."""
    place = locate_group(text, name)
    if place is None:
        return f90nml.Namelist()
    try:
        return f90nml.reads(text[place])[name]
    except (ValueError, AssertionError) as error:
        raise InputError(f"Can't read the &{name} namelist in fort.15: {error}") from None


def with_group_values(text: str, name: str, values: dict[str, float]) -> str:
    """Set these keys and keep the group's others. The group is added at the end if need be."""
    group = read_group(text, name)
    for key, value in values.items():
        group[key] = value
    written = str(f90nml.Namelist({name: group}))
    place = locate_group(text, name)
    if place is None:
        return f"{text.rstrip()}\n{written}\n"
    return f"{text[: place.start]}{written}\n{text[place.stop :]}"
