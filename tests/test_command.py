"""The command, the study file's errors, and the report."""

import re
import subprocess
import sys

import pytest
from conftest import ROOT, command, run, small, uniform

from hpcluq import InputError
from hpcluq.study.load import load_study
from hpcluq.study.plan import plan_study

OSCILLATOR = ROOT / "configs/oscillator.toml"


@pytest.mark.parametrize(
    ("name", "diagnostic"),
    [("oscillator", "mean ratio"), ("selkov", "mean ratio"), ("predator_prey", "correlated part")],
)
def test_init_then_run(tmp_path, name, diagnostic):
    command("init", name, cwd=tmp_path)
    said = command("run", f"{name}.toml", cwd=tmp_path)
    assert "95% interval" in said
    assert diagnostic in said
    assert "Warning" not in said
    page = (tmp_path / f"results/{name}/report.html").read_text()
    assert page.count('src="data:image/png') == (6 if diagnostic == "mean ratio" else 5)
    assert not re.search(r'(src|href)="(?!data:)', page)


def test_init_overwrites_nothing(write, tmp_path):
    mine = write("oscillator.toml", "# mine")
    assert "exists already" in command("init", "oscillator", cwd=tmp_path, status=2)
    assert mine.read_text() == "# mine"
    assert "Did you mean 'selkov'" in command("init", "selkof", cwd=tmp_path, status=2)


def test_overrides_and_exit_status(tmp_path):
    arguments = "run", OSCILLATOR, "--out", tmp_path, "--no-report", "--set", "dynamics.method=gmm"
    assert "predicted: 500 of 500" in command(*arguments, "--set", "predicted.members=500")
    assert not (tmp_path / "report.html").exists()
    assert "--discard" in command(*arguments, "--set", "seed=3", status=2)
    assert "Can't read" in command("run", tmp_path / "none.toml", status=2)
    assert "no store" in command("report", tmp_path / "none", status=2)
    command("report", tmp_path)
    assert (tmp_path / "report.html").exists()


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("filter.tolerence=0.1", "filter: unknown key 'tolerence'. Did you mean 'tolerance'"),
        ("invrsion.method=ratio", "Did you mean 'inversion'"),
        ("model.times.cout=3", "model.times: unknown key 'cout'. Did you mean 'count'"),
        ("model.times=[2024-03-01, 2024-03-02]", "give that of the initial values as `start`"),
        ("model.kind=oscilator", "model: unknown kind 'oscilator'. Did you mean 'oscillator'"),
        ("parameters.c.distribution=unifrom", "parameters.c: unknown distribution 'unifrom'. Did you mean 'uniform'"),
        ("parameters.c.distribution=beta", "parameters.c: 'a' is missing"),
        ("parameters.c.high=0", r"parameters.c: low \(0.1\) must be less than high"),
        ("parameters.c.high=nan", "parameters.c.high: should be a finite number"),
        ("parameters.c=3", "give a table"),
        ("predicted.members=1e12", "predicted.members: should be less than or equal to 20000000"),
        ("predicted.members=many", "predicted.members: should be a valid integer"),
        ("predicted.design=grid", "'random', 'sobol' or 'latin_hypercube'"),
        ("observed.file=none.csv", "observed.file: there is no file"),
        ("observed.noise=[1, 2]", "one for each channel"),
        ("filter.knots=[9, 3]", "knots must be"),
        ("filter.window=[0, 6]", "reaches beyond the series"),
        ("filter.channels=['z']", "has no 'z'"),
        ("qoi.variance=0.9", "count or variance"),
        ("qoi.kernels=['gauss']", "qoi.kernels.0: should be 'linear'"),
        ("inversion.events.x=k < 1", "'k' is not a parameter"),
        ("seed.x=1", "is a value"),
        ("seed", "KEY=VALUE"),
    ],
)
def test_a_bad_study_names_its_fault(override, message):
    with pytest.raises(InputError, match=message):
        plan_study(load_study(OSCILLATOR, [override]))


def test_users_names_stay_text(write, tmp_path):
    name = "<b>$\\frac$ [bold]:smile:"
    model = {"kind": "function", "function": f"{write('m.py', 'def f(t, **p): return t * sum(p.values())')}:f"}
    model |= {"times": {"start": 0, "stop": 1, "count": 9}, "channels": [name]}
    study = {
        "model": model,
        "parameters": {name: uniform(0, 1)},
        "predicted": {"members": 99},
        "observed": {"members": 30},
    }
    run({**study, "inversion": {}}, tmp_path)
    command("report", tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert "&lt;b&gt;$\\frac$ [bold]:smile:" in page
    assert "<b>" not in page


def test_a_plain_ensemble_has_a_report(tmp_path):
    run(small(observed=None, filter=None, dynamics=None, qoi=None, inversion=None), tmp_path)
    command("report", tmp_path / "store.zarr")
    assert (tmp_path / "report.html").read_text().count("<img") == 1


def test_observations_left_alone_are_explained(write, tmp_path):
    study = write("study.toml", OSCILLATOR.read_text().split("[filter]")[0])
    assert "has an [inversion] section" in command("run", study, "--no-report", cwd=tmp_path)


def test_a_script_needs_no_main_guard(write, tmp_path):
    write("m.py", "def f(t, k): return k * t")
    model = {"kind": "function", "function": "m.py:f", "times": [1, 2]}
    study = {"model": model, "parameters": {"k": uniform(0, 1)}, "predicted": {"members": 3}}
    script = write("script.py", f"import hpcluq\nprint(hpcluq.run({study})['predicted'].series.shape)")
    done = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True, timeout=100)
    assert (done.stdout, done.stderr) == ("(3, 2)\n", "")


def test_help_loads_no_numerical_library():
    probe = "import sys, hpcluq.cli; print({'numpy', 'pydantic', 'dask'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", probe], capture_output=True, text=True).stdout == "set()\n"
