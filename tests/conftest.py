import os
import subprocess
import sys
import textwrap
import tomllib
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import xarray
from hypothesis import settings
from zarr.storage import LocalStore

import hpcluq

ROOT = Path(__file__).parents[1]
DATA = ROOT / "tests/data"
COMMAND = [sys.executable, "-m", "hpcluq"]

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


def pytest_terminal_summary(terminalreporter):
    """One line for each reason to skip. pytest's own `-rs` has one for each test."""
    skipped = terminalreporter.stats.get("skipped", [])
    reasons = Counter(report.longrepr[2].removeprefix("Skipped: ") for report in skipped)
    if reasons:
        terminalreporter.section("skipped")
    for reason, count in reasons.most_common():
        terminalreporter.line(f"{count:4}  {reason}")


def shipped(name, **changes):
    """A shipped study as a dict. Changes are merged into its sections; None removes one."""
    study = tomllib.loads((ROOT / f"configs/{name}.toml").read_text())
    for key, change in changes.items():
        study[key] = {**study.get(key, {}), **change} if isinstance(change, dict) else change
    return {key: value for key, value in study.items() if value is not None}


def small(**changes):
    return shipped("oscillator", **{"predicted": {"members": 400}, "observed": {"members": 120}, **changes})


def uniform(low, high):
    return {"distribution": "uniform", "low": low, "high": high}


def run(study, out, **options):
    """The store, loaded, with the run's warnings joined in its attribute `said`."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        tree = hpcluq.run(study, out, **options)
    for node in tree.subtree:  # DataTree.load() skips a variable that shares its name with a group.
        node.to_dataset().load()
    tree.attrs["said"] = "\n".join(str(warning.message) for warning in caught if warning.category is UserWarning)
    return tree


def command(*arguments, cwd=None, status=0, **options):
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)], cwd=cwd, capture_output=True, text=True, timeout=300, **options
    )
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done.stdout + done.stderr


def oscillator_exact(times, c, omega0):
    """y'' + 2c y' + omega0² y = 0, from y = 3 at rest."""
    root = np.sqrt(c**2 - omega0**2 + 0j)
    return (3 * np.exp(-c * times) * (np.cosh(root * times) + c * np.sinh(root * times) / root)).real


def burgers_exact(times, a, x):
    left, right = 3.25 - a + 1.5 * times, 3.25 + a + times
    with np.errstate(all="ignore"):
        ramp = np.clip(1.5 - 0.5 * (x - left) / (right - left), 1.0, 1.5)
    return np.where(times < 4 * a, ramp, np.where(x < 3.25 + 1.25 * times, 1.5, 1.0))


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        (tmp_path / name).write_text(textwrap.dedent(text))
        return tmp_path / name

    return write


@pytest.fixture
def slow(tmp_path):
    from running import SlowStudy

    study = SlowStudy(tmp_path)
    yield study
    study.clean_up()


@pytest.fixture(autouse=True)
def no_site_profile(monkeypatch):
    monkeypatch.setenv("HPCLUQ_PROFILE", os.devnull)


@pytest.fixture(scope="session")
def assert_same_as_one_worker(tmp_path_factory):
    """Compares an output folder of configs/selkov.toml with that of a run on one local worker."""
    truth = run(ROOT / "configs/selkov.toml", tmp_path_factory.mktemp("truth"), workers=1)

    def compare(out):
        tree = xarray.open_datatree(LocalStore(out / "store.zarr"), engine="zarr", consolidated=False)
        for name in "predicted", "observed":
            np.testing.assert_array_equal(tree[name].series, truth[name].series)
        np.testing.assert_allclose(tree["inversion"].weight, truth["inversion"].weight, rtol=1e-9)

    return compare
