"""What every back end provides."""

from concurrent.futures import Executor
from dataclasses import dataclass


@dataclass(frozen=True)
class Workers:
    executor: Executor
    dashboard: str | None = None  # its address
    tunnel: str | None = None  # the ssh command that reaches it
