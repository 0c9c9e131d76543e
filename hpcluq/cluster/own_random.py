"""Dask's threads draw from Python's global generator, at each heartbeat for one. Members need it to themselves."""

import random
import sys
from functools import cache
from types import BuiltinMethodType, MethodType, SimpleNamespace

PACKAGES = ("dask", "distributed", "tornado")


@cache
def give_dask_its_own_generator() -> None:
    """In this process. Its modules say either `import random`, or `from random import randint` and the like."""
    generator = random.Random()
    stand_in = SimpleNamespace(**vars(random))
    for name, value in vars(random).items():
        if _draws_globally(value):
            setattr(stand_in, name, getattr(generator, name))

    for module_name, module in sys.modules.copy().items():
        if module is None or module_name.partition(".")[0] not in PACKAGES:
            continue
        for name, value in vars(module).copy().items():
            if value is random:
                setattr(module, name, stand_in)
            elif _draws_globally(value):
                setattr(module, name, getattr(generator, value.__name__))


def _draws_globally(value: object) -> bool:
    """The functions of `random` are the methods of one hidden generator."""
    return isinstance(value, MethodType | BuiltinMethodType) and value.__self__ is vars(random)["_inst"]
