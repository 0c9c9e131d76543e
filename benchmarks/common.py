"""What the benchmarks share. Import it first: it holds every library to one thread."""

import contextlib
import importlib.util
import io
import os
import time
import warnings
from pathlib import Path

for variable in "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS":
    os.environ[variable] = "1"

ROOT = Path(__file__).parents[1]


def installed(name):
    return importlib.util.find_spec(name) is not None


def best_time(function, repeats=5):
    """The least wall time of several calls, and the last call's result."""
    seconds = []
    for _ in range(repeats):
        began = time.perf_counter()
        result = function()
        seconds.append(time.perf_counter() - began)
    return min(seconds), result


@contextlib.contextmanager
def quiet():
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        yield


def show(header, rows):
    """Print a Markdown table."""
    for row in [header, ["---"] * len(header), *rows]:
        print("|", " | ".join(map(str, row)), "|")
