"""Loaded by worker processes. A signal may reach them too, but the driver decides when they stop."""

import signal

STOP_SIGNALS = signal.SIGINT, signal.SIGTERM, signal.SIGUSR1


def dask_setup(worker: object = None) -> None:
    """Dask calls the function of this name in each module that it preloads."""
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: None)  # Unlike SIG_IGN, this is not passed on to a model's own programs.
