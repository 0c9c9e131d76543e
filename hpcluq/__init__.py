"""A distributed ensemble driver for uncertainty quantification."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hpcluq.design.maths.control import control_cost
    from hpcluq.errors import InputError, RunError
    from hpcluq.inversion.ratio.maths.filtering import filter_series
    from hpcluq.luq import LUQ
    from hpcluq.study.api import run

__version__ = "0.3.0"
__all__ = ["LUQ", "InputError", "RunError", "control_cost", "filter_series", "run"]

_HOMES = {
    "LUQ": "luq",
    "InputError": "errors",
    "RunError": "errors",
    "control_cost": "design.maths.control",
    "filter_series": "inversion.ratio.maths.filtering",
    "run": "study.api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'hpcluq' has no attribute {name!r}")
    return getattr(import_module(f"hpcluq.{_HOMES[name]}"), name)
