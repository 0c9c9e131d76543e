"""The one list of inversion methods. Each is imported when it is first asked for, as they bring SciPy."""

from pkgutil import resolve_name

from hpcluq.errors import InputError, suggest
from hpcluq.inversion.method import Method

METHODS = {
    "likelihood": "hpcluq.inversion.rounds.method:LIKELIHOOD_WITH_FEW_RUNS",
    "ratio": "hpcluq.inversion.ratio.method:RATIO",
}


def method_named(name: str) -> Method:
    if name not in METHODS:
        raise InputError(f"inversion.method: unknown method '{name}'. {suggest(name, METHODS)}")
    return resolve_name(METHODS[name])


def all_methods() -> list[Method]:
    return [method_named(name) for name in METHODS]
