"""What every compiled kernel shares."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba

_Function = TypeVar("_Function", bound=Callable[..., Any])

# Callers allocate all arrays, so reference counting (_nrt) is off: its atomic operations would cost more than the
# small functions do. Sums may be reordered for SIMD, but NaN and infinity keep their meaning.
OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz"}, "_nrt": False}


def kernel(function: _Function) -> _Function:
    """Compile a function that Python calls. It is cached on disk, and releases the GIL."""
    return numba.njit(cache=True, nogil=True, **OPTIONS)(function)


def part(function: _Function) -> _Function:
    """Compile a function that only kernels of the same file call, for inlining."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, **OPTIONS)(function)
