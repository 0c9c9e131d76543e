"""Each walk of the tutorial is followed as it is written. Without SLURM, `submit` only prints its script."""

import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest
from conftest import ROOT, command
from manual import assert_store_is_documented
from running import until

WALKS = (ROOT / "docs/tutorial.md").read_text().split("\n## ")[1:]
HAS_SLURM = "HPCLUQ_TEST_SLURM" in os.environ


def has_left_the_queue(job):
    queue = subprocess.run(["squeue", "--noheader", "--format=%i"], capture_output=True, text=True, check=True)
    return job not in queue.stdout.split()


def follow(line):
    arguments = shlex.split(line)[1:]
    if arguments[0] == "submit" and HAS_SLURM:
        job = re.search(r"job (\d+)", command(*arguments))[1]
        until(lambda: has_left_the_queue(job), 240)
    elif arguments[0] == "submit":
        assert "#SBATCH" in command(*arguments, "--dry-run")
    elif arguments[0] == "status" and HAS_SLURM:
        assert "waiting" not in command(*arguments)
    elif arguments[0] != "status":
        assert "Warning" not in command(*arguments)
    if arguments[0] == "run":
        assert_store_is_documented(Path("results", arguments[1]).with_suffix(""))


@pytest.mark.parametrize("walk", WALKS, ids=[walk.partition("\n")[0] for walk in WALKS])
def test_walk(walk, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for language, code in re.findall(r"```(\w+)\n(.*?)```", walk, re.S):
        if language == "python":
            exec(code, {})
        else:
            for line in code.splitlines():
                follow(line)
    (report,) = tmp_path.glob("results/*/report.html")
    assert "Updated densities" in report.read_text()
