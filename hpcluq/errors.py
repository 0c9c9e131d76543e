"""The ways a study can go wrong. Their messages are written for the user, and shown without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """The study, or a file that it names, can't be used as it is. The command exits with status 2."""


class RunError(RuntimeError):
    """Valid input, but the work failed. The command exits with status 1."""


class WorkerLostError(RunError):
    """Each worker that was given a task died."""


class OutOfTime(KeyboardInterrupt):
    """The driver's own job is near its time limit, and will be started again."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that points from a wrong name to the nearest right one, or lists them all."""
    names = {choice.lower(): choice for choice in choices}
    nearest = get_close_matches(word.lower(), names, n=1)
    if nearest:
        return f"Did you mean '{names[nearest[0]]}'?"
    return f"The choices are {', '.join(names.values())}."
