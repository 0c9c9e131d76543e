"""Rounds of a program's runs, as jobs on a real SLURM."""

import numpy as np
import pytest
from running import ScriptStudy, needs_slurm, until

from hpcluq.store.store import Store

pytestmark = needs_slurm

# The first round's runs wait for each other, so they must run side by side. Then all but one wait for the file `go`.
SCRIPT = """#!/bin/bash
echo {{ k }} >> FOLDER/calls
if [[ $PWD == */rounds/* ]]; then
    until [ $(wc -l < FOLDER/calls) -ge 7 ]; do sleep 0.1; done
    until [ {{ member }} = 0 -o -e FOLDER/go ]; do sleep 0.1; done
fi
awk 'BEGIN { for (t = 0; t < 6; t++) printf "%d %.12f\\n", t, exp(-{{ k }} * t) }' > out.csv
"""
STUDY = """
model = { kind = "external", script = "run.j2", output.file = "out.csv", launch = "jobs" }
parameters.k = { distribution = "uniform", low = 0.1, high = 1.5 }
predicted = { members = 4, design = "sobol" }
observed = { file = "record.csv", noise = 0.001 }
inversion = { budget = 6, batch = 3, discrepancy = "none" }
"""


@pytest.fixture
def study(tmp_path):
    study = ScriptStudy(tmp_path)
    yield study
    (tmp_path / "go").touch()
    study.clean_up()


def test_a_driver_that_is_killed_within_a_round_resumes_it_and_runs_nothing_twice(study, write):
    write("run.j2", SCRIPT.replace("FOLDER", str(study.folder)))
    write("record.csv", "time,y\n" + "".join(f"{time},{np.exp(-0.4 * time)}\n" for time in range(6)))
    arguments = "run", write("study.toml", STUDY), "--out", study.out, "--no-report"
    driver = study.start(*arguments)
    until(lambda: driver.poll() is not None or study.status()["stages"].get("rounds", {}).get("done"), 240, pause=0.3)
    driver.kill()
    assert driver.wait() < 0, driver.stdout.read()

    driver = study.start(*arguments)
    (study.folder / "go").touch()
    said = driver.communicate(timeout=300)[0]
    assert driver.returncode == 0, said
    tree = Store(study.out).tree()
    stored = np.concatenate([tree[name].parameters[:, 0] for name in ("predicted", "rounds")])
    np.testing.assert_allclose(np.sort(np.loadtxt(study.folder / "calls")), np.sort(stored))
    assert tree["summary"].lower.item() < 0.4 < tree["summary"].upper.item() < 0.41
