"""Each command imports only what its study needs. benchmarks/startup.py has the times."""

import subprocess
import sys

from conftest import ROOT

from hpcluq.study.draft import read_draft
from hpcluq.study.load import check_draft
from hpcluq.study.plan import plan_study

STUDY = """
[model]
kind = "function"
function = "model.py:line"
times = [1, 2]
[parameters]
k = { distribution = "uniform", low = 0, high = 1 }
[predicted]
members = 4
"""
SLOW = {"bokeh", "dask", "matplotlib", "numba", "pandas", "scipy", "sklearn", "xarray", "zarr"}
PROBE = f"""
import sys
from hpcluq.cli import app
assert not app(standalone_mode=False)
print("Imported:", *sorted({SLOW} & set(sys.modules)))
"""


def test_a_plain_study_waits_for_no_analysis(write, tmp_path):
    write("model.py", "def line(times, k):\n    return k * times\n")
    write("study.toml", STUDY)

    def slow_imports(*arguments):
        printed = subprocess.check_output([sys.executable, "-c", PROBE, *arguments], cwd=tmp_path, text=True)
        return printed.rpartition("Imported:")[2].split()

    assert slow_imports("check", "study.toml") == []
    assert slow_imports("run", "study.toml", "--no-report", "--workers=1") == ["dask", "zarr"]
    assert slow_imports("run", "study.toml", "--no-report") == ["zarr"]
    assert slow_imports("status", "results/study") == []
    assert slow_imports("report", "results/study") == ["matplotlib", "zarr"]


def test_the_fork_server_can_start_before_any_slow_import():
    probe = f"from hpcluq import run; import sys; print(*{SLOW | {'numpy', 'pydantic'}} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", probe], text=True).strip() == ""


def test_the_guess_at_worker_processes_is_right_for_the_shipped_studies():
    drafts = [read_draft(path) for path in (ROOT / "configs").glob("*.toml") if path.stem != "shinnecock"]
    for draft in drafts:
        study = check_draft(draft)
        if study.transfer:
            plan = plan_study(study)
            assert (draft.expects_processes, draft.expected_imports) == (not plan.threads, plan.imports)
        else:
            assert draft.expects_processes == bool(study.model and not study.model.releases_gil)
