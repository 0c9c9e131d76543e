"""Imported by the workers' fork server, so that no task waits for the stages' imports, or for Numba's set-up."""

import numba

from hpcluq.transfer import prior, summary, transport  # noqa: F401

numba.njit(lambda: None)()
