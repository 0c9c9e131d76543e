"""The contributors' page is right that an analysis takes one new file and one line."""

import json
import os
import re
import shutil

import numpy as np
import pandas as pd
from conftest import ROOT, command

STUDY = """
[model]
kind = "function"
function = "model.py:line"
vectorised = true
times = [0, 1, 2]
[predicted]
table = "slopes.csv"
[peaks]
datum = 1.0
"""


def test_a_new_analysis_is_run_resumed_reported_and_exported(tmp_path, write):
    page = (ROOT / "docs/contributing.md").read_text()
    package = shutil.copytree(ROOT / "hpcluq", tmp_path / "site/hpcluq", ignore=shutil.ignore_patterns("*.nb?"))
    (package / "peaks.py").write_text(re.search(r"```python\n(.*?)```", page, re.S)[1])
    line = re.search(r"Add `(.*?)` to the list", page)[1]
    listing = package / "study/analyses.py"
    listing.write_text(listing.read_text().replace("\n]\n", f"\n    {line}\n]\n", 1))
    write("study.toml", STUDY)
    write("model.py", "def line(times, slope):\n    return slope * times\n")
    write("slopes.csv", "slope\n1\n3\n2\n")
    here = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(package.parent)}}
    out = tmp_path / "results/study"

    assert "5.000" in command("run", "study.toml", **here)
    assert "Peaks by member" in (out / "report.html").read_text()
    chunk = out / "store.zarr/peaks/peak/c.0"
    written = chunk.stat().st_mtime_ns
    assert "5.000" in command("run", "study.toml", "--no-report", **here)
    assert chunk.stat().st_mtime_ns == written
    assert json.loads(command("status", out, "--json", **here))["stages"]["peaks"]["complete"]
    command("export", out, **here)
    np.testing.assert_array_equal(pd.read_csv(out / "csv/peaks_by_member.csv").peak, [1, 5, 3])
