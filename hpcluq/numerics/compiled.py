"""What every compiled kernel shares."""

import fcntl
import random
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, wraps
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite.binding import get_host_cpu_name
from numba.extending import is_jitted, register_jitable

_Function = TypeVar("_Function", bound=Callable[..., Any])

# Callers allocate all arrays, so reference counting (_nrt) is off: its atomic operations would cost more than the
# small functions do. Sums may be reordered for SIMD, but NaN and infinity keep their meaning.
OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz"}, "_nrt": False}


def kernel(function: _Function) -> _Function:
    """Compile a function that Python calls. It is cached on disk, and releases the GIL."""
    # Numba's cache watches only the kernel's own file, so the state of the others goes into the entry's name.
    stamps = [Path(file).stat().st_mtime_ns for file in sorted(_source_files(function, set()))]
    function.__qualname__ += f".{zlib.crc32(repr(stamps).encode())}"
    compiled = numba.njit(cache=cache_folder() is not None, nogil=True, **OPTIONS)(function)

    @wraps(function)
    def call(*arguments: Any) -> Any:
        if not compiled.overloads:
            with compiling_once(function):
                compiled.compile(tuple(map(numba.typeof, arguments)))
        return compiled(*arguments)

    return cast(_Function, call)


def _source_files(function: Callable[..., Any], files: set[str]) -> set[str]:
    """`files`, with this function's and those of the compiled functions that its module imports, directly or not."""
    files.add(function.__code__.co_filename)
    for value in function.__globals__.values():
        if is_jitted(value) and value.py_func.__code__.co_filename not in files:
            _source_files(value.py_func, files)
    return files


@cache
def cache_folder() -> Path | None:
    """Beside the package or, if that is read-only, in the user's cache. None if neither can be written."""
    try:
        return Path(numba.njit(cache=True)(part).stats.cache_path)
    except RuntimeError:
        return None


@contextmanager
def compiling_once(function: Callable[..., Any]) -> Iterator[None]:
    """Of many processes that start together, one compiles while the others wait. Once it has, none waits."""
    folder = cache_folder()
    if folder is None:
        yield
        return
    source = Path(function.__code__.co_filename).stat()
    build = source.st_mtime_ns, sys.version, numba.__version__, get_host_cpu_name()
    done = folder / f"{function.__qualname__}.{zlib.crc32(repr(build).encode())}.compiled"
    with ExitStack() as stack:
        if not done.exists():
            with suppress(OSError):  # Not every file system has locks.
                lock = stack.enter_context((folder / "compile.lock").open("a"))
                fcntl.flock(lock, fcntl.LOCK_EX)
            if done.exists():  # Another process compiled it meanwhile, so all who waited may load it together.
                stack.close()
        yield
        with suppress(OSError):
            done.touch()


def part(function: _Function) -> _Function:
    """Compile a function that only kernels call, for inlining."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, **OPTIONS)(function)


def subroutine(function: _Function) -> _Function:
    """As `part`, for a large function that is called from several places."""
    return numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **OPTIONS)(function)


def passage(function: _Function) -> _Function:
    """As `part`, for a function that has one caller and calls large ones.

    Numba compiles each function together with all that it calls. This one is pasted into its caller before that, which
    saves compiling them once more.
    """
    return numba.njit(inline="always", **OPTIONS)(function)


def portable(function: _Function) -> _Function:
    """As `part`, for a function that CUDA kernels call too."""
    return register_jitable(forceinline=True)(function)


@kernel
def seed_compiled_generators(seed: int) -> None:
    """Compiled code has its own NumPy and Python generators, for each thread, and only it can seed them."""
    np.random.seed(seed)
    random.seed(seed)
