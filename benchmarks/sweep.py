"""Every kind of study, small and large, through the command and through Python.

    python benchmarks/sweep.py [--cold] [words in the names of the studies to time]

Each figure is the seconds of a new process, imports included, except Python's second call. An untimed run of the small
study fills the compile cache. `--cold` times that run instead, with an empty cache.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

import common  # isort: skip
from sweep_studies import STUDIES

TWO_CALLS = """
import sys, time, hpcluq
hpcluq.run("study.toml", "first")
between = time.time()
hpcluq.run("study.toml", "second")
print(between, time.time() - between)
"""
HEADER = ["Study", "Sizes", "`run`", "`run` again", "`report`", "`export`", "Python", "Its second call"]


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {toml(part)}" for key, part in value.items()) + "}"
    return json.dumps(value)


def write_study(study):
    Path("study.toml").write_text("".join(f"{key} = {toml(value)}\n" for key, value in study.items()))


def python(*arguments, **environment):
    process = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, env=os.environ | environment)
    if process.returncode:
        raise SystemExit(process.stdout + process.stderr)
    return process.stdout


def command(*arguments, **environment):
    began = time.time()
    python("-m", "hpcluq", *arguments, **environment)
    return time.time() - began


def measure(study):
    write_study(study)
    run = "run", "study.toml", "--no-report"
    seconds = [command(*run), command(*run), command("report", "results/study"), command("export", "results/study")]
    began = time.time()
    between, second_call = map(float, python("-c", TWO_CALLS).split()[-2:])
    return [*seconds, between - began, second_call]


def first_run(study, **environment):
    write_study(study)
    seconds = command("run", "study.toml", **environment)
    shutil.rmtree("results")
    return seconds


def in_new_folder(timer, make, size):
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        return timer(make(size))


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("words", nargs="*")
    parser.add_argument("--cold", action="store_true")
    options = parser.parse_args()
    common.show(["Study", "First run"] if options.cold else HEADER, [])
    for name, unit, make, *sizes in STUDIES:
        if not re.search("|".join(options.words), name) or (name == "PyClaw" and not common.installed("clawpack")):
            continue
        if options.cold:
            seconds = in_new_folder(lambda study: first_run(study, NUMBA_CACHE_DIR="cache"), make, sizes[0])
            print(f"| {name} | {seconds:.1f} |", flush=True)
            continue
        in_new_folder(first_run, make, sizes[0])
        small, large = (in_new_folder(measure, make, size) for size in sizes)
        figures = [f"{a:.1f}, {b:.1f}" for a, b in zip(small, large, strict=True)]
        print("|", " | ".join([name, f"{sizes[0]:,}, {sizes[1]:,} {unit}", *figures]), "|", flush=True)


if __name__ == "__main__":
    main()
