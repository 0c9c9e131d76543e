"""What the benchmarks share. Import it first: it holds every library to one thread."""

import contextlib
import importlib.util
import io
import os
import subprocess
import sys
import time
import warnings
from pathlib import Path

import psutil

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


def cost_of(*arguments, cwd=None):
    """The seconds of an `hpcluq` command, and the peak GiB of all its processes together."""
    line = [sys.executable, "-m", "hpcluq", *arguments]
    began = time.perf_counter()
    peak = 0
    process = psutil.Popen(line, cwd=cwd, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        with contextlib.suppress(psutil.NoSuchProcess):
            peak = max(peak, sum(one.memory_info().rss for one in [process, *process.children(recursive=True)]))
        time.sleep(0.05)
    assert process.returncode == 0
    return time.perf_counter() - began, peak / 2**30


def cost_of_run(*arguments):
    """Without its report."""
    return cost_of("run", "--no-report", *arguments)


@contextlib.contextmanager
def quiet():
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        yield


def show(header, rows):
    """Print a Markdown table."""
    for row in [header, ["---"] * len(header), *rows]:
        print("|", " | ".join(map(str, row)), "|")
