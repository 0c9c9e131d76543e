"""A model's fingerprint changes when its results might, and stays when they can't."""

import importlib
import json
import pickle
import sys
import textwrap

import numpy as np
import pytest

from hpcluq import InputError
from hpcluq.models.code.modules import is_own
from hpcluq.models.function import FunctionModel

MODEL = '''
"""Teh model."""
import sys
from pathlib import Path
sys.path.append(str(Path(__file__).parent / "far"))
import near
from physics.laws import drag

SPARE = 1
OFFSET = 10

def plot():
    return SPARE

def f(times, k, gain=1, shift=0):
    "Teh series."
    import lazy
    return times * 0 + gain * OFFSET + shift + near.VALUE + drag() + lazy.VALUE

if __name__ == "__main__":
    plot()
'''
FILES = {
    "model.py": MODEL,
    "near.py": "VALUE = 100\nUNUSED = 0",
    "other.py": "VALUE = 0",
    "far/lazy.py": "VALUE = 1000",
    "far/physics/__init__.py": "",
    "far/physics/laws.py": "from .tables import DRAG\ndef drag(): return DRAG",
    "far/physics/tables.py": "DRAG = 10000",
    "far/physics/plots.py": "DPI = 100",
}


@pytest.fixture
def files(tmp_path):
    def files(contents):
        for name, text in contents.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(textwrap.dedent(text))

    return files


def first_value(model):
    batch = model.runner(["k"])(np.zeros((1, 1)))
    assert not batch.failures
    return batch.series[0, -1, 0]


@pytest.mark.parametrize(
    ("name", "old", "new", "value"),
    [
        ("model.py", "Teh", "The", None),
        ("model.py", '    "Teh series."\n', "", None),
        ("model.py", "OFFSET = 10", "OFFSET = (10)  # metres\nNOTE = 2", None),
        ("model.py", "SPARE = 1", "SPARE = 2", None),
        ("model.py", "    plot()", "    print(f(1, 2))", None),
        ("model.py", "gain=1, shift=0", "shift=0, gain=1", None),
        ("near.py", "UNUSED = 0", "UNUSED = 1", None),
        ("other.py", "0", "1", None),
        ("far/physics/plots.py", "100", "300", None),
        ("model.py", "OFFSET = 10", "OFFSET = 20", 11120),
        ("model.py", "gain=1, shift=0", "gain=0, shift=1", 11101),
        ("near.py", "100", "200", 11210),
        ("far/lazy.py", "1000", "2000", 12110),
        ("far/physics/tables.py", "10000", "20000", 21110),
        ("far/physics/__init__.py", "", "from . import tables\ntables.DRAG = 0", 1110),
    ],
)
def test_an_edit_counts_just_if_it_can_change_a_member(model_of, files, name, old, new, value):
    files(FILES)
    before = model_of(MODEL)
    fingerprint = before.fingerprint()
    assert first_value(before) == 11110
    edited = {**FILES, name: FILES[name].replace(old, new)}
    files(edited)
    after = model_of(edited["model.py"])
    assert (after.fingerprint() == fingerprint) == (value is None)
    assert first_value(after) == (value or 11110)


@pytest.mark.parametrize(
    "body",
    [
        "return getattr(settings, 'VAL' + 'UE')",
        "return operator.attrgetter('VAL' + 'UE')(settings)",
        "return importlib.import_module(f'schemes.{\"UPWIND\".lower()}').VALUE",
        "return runpy.run_path(str(Path(__file__).with_name('script.py')))['VALUE']",
    ],
)
def test_code_that_is_reached_without_being_named_counts(model_of, files, body):
    source = f"import importlib, operator, runpy\nfrom pathlib import Path\ndef f(times, k):\n    {body}"
    if "settings" in body:
        source = f"import settings\n{source}"
    fingerprints = []
    for value in 1, 2:
        files(dict.fromkeys(["settings.py", "schemes/upwind.py", "script.py"], f"VALUE = {value}"))
        model = model_of(source, times=[0])
        assert first_value(model) == value
        fingerprints.append(model.fingerprint())
    assert fingerprints[0] != fingerprints[1]


def test_a_study_that_is_moved_keeps_its_fingerprint(files, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    fingerprints = []
    for folder in "here", "there":
        files({f"{folder}/{name}": text for name, text in (FILES | {"a/k.txt": "1", "b/k.txt": "2"}).items()})
        keys = {
            "function": f"{tmp_path}/{folder}/model.py:f",
            "depends": [f"{tmp_path}/{folder}/{x}/k.txt" for x in "ab"],
        }
        fingerprints.append(FunctionModel(kind="function", times=[0], **keys).fingerprint())
    assert fingerprints[0] == fingerprints[1]
    assert list(fingerprints[0]["depends"]) == ["a/k.txt", "b/k.txt"]


def test_two_studies_with_modules_of_one_name_keep_their_own(model_of, files, tmp_path):
    models = {}
    for value in 1, 2:
        source = "def f(times, k):\n    import lazy\n    return lazy.VALUE"
        files({f"{value}/model.py": source, f"{value}/lazy.py": f"VALUE = {value}"})
        models[value] = FunctionModel(kind="function", function=f"{tmp_path}/{value}/model.py:f", times=[0])
    assert [first_value(models[value]) for value in (1, 2, 1)] == [1, 2, 1]


def test_data_that_is_read_at_import_is_read_again(model_of, files, tmp_path):
    files({"rates.py": "from pathlib import Path\nK = float(Path(__file__).with_name('k.txt').read_text())"})
    for value in 1, 5:
        files({"k.txt": str(value)})
        model = model_of(
            "from rates import K\ndef f(t, y, k): return [K]", "ode", initial=[0], depends=[tmp_path / "k.txt"]
        )
        assert first_value(model) == pytest.approx(value)
    assert {path.name for path in model.watched_files()} == {"k.txt", "model.py", "rates.py"}


def test_a_worker_refuses_code_that_was_edited_since_the_study_began(model_of, files):
    files(FILES)
    sent = pickle.dumps(model_of(MODEL))
    files({"near.py": "VALUE = 100  # a comment"})
    assert first_value(pickle.loads(sent)) == 11110
    files({"near.py": "VALUE = 200"})
    with pytest.raises(InputError, match=r"near\.py was edited"):
        first_value(pickle.loads(sent))


def test_an_installed_package_is_the_users_if_it_came_from_their_folder(files, tmp_path, monkeypatch):
    origin = json.dumps({"url": tmp_path.as_uri(), "dir_info": {}})
    files(
        {
            "site-packages/mine-1.dist-info/direct_url.json": origin,
            "site-packages/mine-1.dist-info/RECORD": "mine/a.py,,",
        }
    )
    files({"target/theirs-1.dist-info/RECORD": "theirs/a.py,,"})
    monkeypatch.syspath_prepend(tmp_path / "target")
    names = "site-packages/mine/a.py", "site-packages/theirs/a.py", "target/theirs/a.py", "target/mine.py"
    assert [is_own(str(tmp_path / name)) for name in names] == [True, False, False, True]
    assert not any(is_own(module.__file__) for module in (np, json, sys.modules["hpcluq"]))


CELL = """
import dataclasses, functools, numpy as np
import helper

@dataclasses.dataclass
class Solver:
    "Teh solver."
    size: float = 3.0

    def gain(self):
        return 100.0 * self.unit()

    @classmethod
    def unit(cls):
        return 1.25

    @property
    def bias(self):
        return 20.0

@np.vectorize
def scaled(by):
    return 4000.0 * by

bound = functools.partial(scaled, 1)

STEPS = {"first": lambda: 50000.0}
RNG = np.random.default_rng()
UNUSED = 1
solver = Solver()

def f(times, k, a=0, b=0):
    total = helper.k() + solver.gain() + solver.bias + solver.size + bound() + STEPS["first"]()
    return times * 0 * RNG.random() + total
"""


@pytest.fixture
def notebook(files, tmp_path, monkeypatch):
    """Runs a cell that defines f, with a module `helper` beside it."""
    files({"helper.py": "K = 0.5\ndef k(): return K"})
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "helper", raising=False)

    def run_cell(cell):
        namespace = {"__name__": "__main__"}
        exec(cell, namespace)
        return namespace["f"]

    yield run_cell
    sys.modules.pop("helper", None)


@pytest.mark.parametrize(
    ("old", "new", "counts"),
    [
        ("Teh", "The", False),
        ("a=0, b=0):", "b=0, a=0):\n    'A docstring.'\n    # A comment.\n", False),
        ("UNUSED = 1", "UNUSED = 2", False),
        *[(number, "7.0", True) for number in ("3.0", "1.25", "100.0", "20.0", "4000.0", "50000.0")],
    ],
)
def test_a_notebooks_function_is_known_by_all_that_it_reaches(model_of, notebook, old, new, counts):
    before = model_of(notebook(CELL))
    fingerprint = before.fingerprint()
    value = first_value(before)
    after = model_of(notebook(CELL.replace(old, new)))
    assert (after.fingerprint() != fingerprint) == counts
    assert (first_value(after) != value) == counts


def test_a_notebooks_helper_module_runs_as_it_is_on_disk(model_of, notebook, files):
    function = notebook("import helper\ndef f(times, k): return helper.k() + 0 * times")
    helper = sys.modules["helper"]
    fingerprint = model_of(function).fingerprint()
    files({"helper.py": "K = 0.7\ndef k(): return K"})
    edited = model_of(function)
    assert first_value(edited) == 0.7
    assert edited.fingerprint() != fingerprint
    importlib.reload(helper)
    assert model_of(function).fingerprint() == edited.fingerprint()
    helper.K = 9.0
    with pytest.raises(InputError, match=r"helper\.K has another value in this session"):
        model_of(function)


def test_the_first_releases_fingerprint_is_kept(model_of, files, tmp_path):
    """As commit ad59ea3 computed it."""
    files({"near.py": "VALUE = 1", "k.txt": "1"})
    model = model_of(
        "import near\ndef f(times, k):\n    'Doc.'\n    return times", depends=[tmp_path / "k.txt"], timeout=5
    )
    assert model.former_fingerprint() == {
        "kind": "function",
        "times": [0.0, 1.0],
        "function": {"name": "f", "code": "e2d4238a6ead5db4"},
        "depends": {"k.txt": "6b86b273ff34fce1"},
    }
