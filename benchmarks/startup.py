"""What a small study waits for: its first member, and each whole command.

    python benchmarks/startup.py [OTHER]

OTHER is the folder of another checkout, which is timed in turn with this one. Both get their bytecode compiled first,
as pip does on installing. Each figure is the median of several fresh interpreters, with two workers.
"""

import compileall
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import chdir
from itertools import product
from pathlib import Path

import common

REPEATS = int(os.environ.get("REPEATS", 5))
MEMBERS = """
[parameters]
k = { distribution = "uniform", low = 0, high = 1 }
[predicted]
members = 8
"""
FUNCTION = """
[model]
kind = "function"
function = "model.py:line"
times = [1, 2]
"""
PROGRAM = """
[model]
kind = "external"
script = "run.sh"
inputs = { "input.txt" = "input.j2" }
output = { file = "output.csv", time = "t", columns = ["y"] }
"""
# A member notes that it has started by making a folder in $STARTS, whose time is then the member's start.
FILES = {
    "function.toml": FUNCTION + MEMBERS,
    "program.toml": PROGRAM + MEMBERS,
    "inverted.toml": FUNCTION
    + MEMBERS.replace("8", "40")
    + '[observed]\nfile = "data.csv"\nnoise = 0.1\n[inversion]\n',
    "model.py": """
import os

def line(times, k):
    os.makedirs(os.path.join(os.environ["STARTS"], str(os.getpid())), exist_ok=True)
    return k * times
""",
    "run.sh": "mkdir -p $STARTS/$$\nread k < input.txt\nprintf 't,y\\n0,%s\\n' $k > output.csv\n",
    "input.j2": "{{ k }}\n",
    "data.csv": "time,y\n1,0.52\n2,0.97\n",
}

COMMAND = ["-m", "hpcluq"]
RUN = ["--out=out", "--workers=2"]
FROM_PYTHON = "import hpcluq; hpcluq.run('function.toml', 'out', workers=2)"
# The clock starts at the last line, as it does for a notebook's user.
IN_A_NOTEBOOK = f"""
import pathlib, threading, time, matplotlib.pyplot, pandas, scipy.stats
threading.Thread(target=time.sleep, args=[100], daemon=True).start()
pathlib.Path("began").touch()
{FROM_PYTHON}
"""
# No option puts a Python function on threads, as its members would then wait for one another.
ON_THREADS = """
import gc
gc.disable()
import multiprocessing.forkserver, hpcluq.cli, hpcluq.models.base
multiprocessing.forkserver.ensure_running = lambda: None
hpcluq.models.base.Model.releases_gil = True
hpcluq.cli.app()
"""
RUNS = {
    "A function": [*COMMAND, "run", "function.toml", *RUN, "--no-report"],
    "A function, on threads": ["-c", ON_THREADS, "run", "function.toml", *RUN, "--no-report"],
    "A program": [*COMMAND, "run", "program.toml", *RUN, "--no-report"],
    "A function, from Python": ["-c", FROM_PYTHON],
    "A function, from a notebook": ["-c", IN_A_NOTEBOOK],
    "A function, inverted": [*COMMAND, "run", "inverted.toml", *RUN, "--no-report"],
    "Sel'kov, with its report": [*COMMAND, "run", str(common.ROOT / "configs/selkov.toml"), *RUN],
    "A function, with its report": [*COMMAND, "run", "function.toml", *RUN],
}
ON_THE_LAST_RUN = {
    "`run` again": [*COMMAND, "run", "function.toml", *RUN, "--no-report"],
    "`check`": [*COMMAND, "check", "function.toml"],
    "`status`": [*COMMAND, "status", "out"],
    "`report`": [*COMMAND, "report", "out"],
    "`export`": [*COMMAND, "export", "out"],
}


def seconds_of(arguments, checkout):
    """Until the first member starts, if any says so, and until the process and all that holds its output have ended."""
    starts = Path(tempfile.mkdtemp(dir=".")).absolute()
    environment = os.environ | {"PYTHONPATH": str(checkout), "STARTS": str(starts)}
    clock = Path("began")
    clock.touch()  # The file system's clock, as the members use.
    subprocess.run([sys.executable, *arguments], env=environment, check=True, capture_output=True)
    began = clock.stat().st_mtime
    whole = time.time() - began
    return min((start.stat().st_mtime - began for start in starts.iterdir()), default=None), whole


def median(seconds):
    return "" if None in seconds else f"{statistics.median(seconds):.2f}"


def main(checkouts):
    folders = {checkout: Path(tempfile.mkdtemp(dir=".")) for checkout in checkouts}
    for checkout, folder in folders.items():
        compileall.compile_dir(checkout / "hpcluq", quiet=1)
        for name, text in FILES.items():
            (folder / name).write_text(text)
    cases = RUNS | ON_THE_LAST_RUN
    seconds = defaultdict(list)
    for _, name, checkout in product(range(REPEATS), cases, checkouts):
        with chdir(folders[checkout]):
            if name in RUNS:
                shutil.rmtree("out", ignore_errors=True)
            seconds[name, checkout].append(seconds_of(cases[name], checkout))
    header = ["Seconds", "First member", "Whole", "The other's first member", "The other's whole"]
    rows = [
        [name, *(median(column) for checkout in checkouts for column in zip(*seconds[name, checkout], strict=True))]
        for name in cases
    ]
    common.show(header[: len(rows[0])], rows)


if __name__ == "__main__":
    checkouts = [common.ROOT, *(Path(folder).absolute() for folder in sys.argv[1:2])]
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        main(checkouts)
