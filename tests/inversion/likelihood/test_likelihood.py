"""Inversion by likelihood, the bands, and what both methods say of each parameter."""

import numpy as np
import pytest
from conftest import DATA, burgers_exact, command, run, shipped
from oscillators import NARROW, TIMES, WIDE, from_files, oscillators
from scipy.signal import lfilter
from scipy.special import logsumexp

from hpcluq import RunError

LIKELIHOOD = {"inversion": {"method": "likelihood"}}


@pytest.mark.parametrize("gaps", [0, 0.3])
def test_weights_equal_the_plain_formula(tmp_path, gaps):
    rng = np.random.default_rng(0)
    observed = oscillators(60, (0.3, 0.5), (0.7, 0.9), 0.5)[1]
    observed[rng.random(observed.shape) < gaps] = np.nan
    from_files(tmp_path, *WIDE, observed, **LIKELIHOOD)
    files = {
        "predicted": {"file": tmp_path / "predicted.npz"},
        "observed": {"file": tmp_path / "observed.npz", "noise": 0.5},
    }
    ours = run(files | LIKELIHOOD, tmp_path / "out")["inversion"].weight

    logs = np.array([-np.nansum((y - WIDE[1]) ** 2, axis=1) / (2 * 0.5**2) for y in observed])
    weight = np.full(1500, 1 / 1500)
    for _ in range(3):
        weight = weight * np.exp(logs - logsumexp(logs, axis=1, b=weight, keepdims=True)).mean(axis=0)
    assert np.abs(ours - weight).sum() < 0.02


@pytest.mark.parametrize(("name", "targets"), [("oscillator", [0.038, 0.05]), ("selkov", [0.06, 0.02])])
def test_it_halves_the_papers_error(tmp_path, name, targets):
    studies = (shipped(name, seed=seed, dynamics=None, qoi=None, **LIKELIHOOD) for seed in range(10))
    found = [run(study, tmp_path / str(study["seed"]))["summary"].l1_distance for study in studies]
    assert (np.median(found, axis=0) <= targets).all()


def test_recorded_wind_drag(tmp_path):
    files = {name: {"file": DATA / f"wind_drag_{name}.npz"} for name in ("predicted", "observed")}
    tree = run(shipped("shinnecock", model=None, **LIKELIHOOD) | files, tmp_path)
    assert (tree["summary"].l1_distance <= [0.16, 0.04]).all()
    assert tree["likelihood"].noise == pytest.approx([0.005], rel=0.05)
    command("report", tmp_path)


def test_correlated_noise_is_not_taken_for_signal(tmp_path):
    truth, clean = oscillators(300, (0.35, 0.45), (0.75, 0.85))
    noise = 0.1 * lfilter([np.sqrt(1 - 0.9**2)], [1, -0.9], np.random.default_rng(0).normal(size=(300, 400)))[:, -201:]
    tree = from_files(tmp_path, *WIDE, clean + noise, **LIKELIHOOD)
    assert "correlated in time" in tree.attrs["said"]
    np.testing.assert_allclose(tree["summary"]["mean"], [0.4, 0.8], atol=0.01)
    np.testing.assert_allclose(tree["summary"]["std"], np.std([*truth.values()], axis=1), rtol=0.25)


def test_a_biased_model_is_refused_or_flagged(tmp_path):
    observed = oscillators(200, **NARROW)[1]
    with pytest.raises(RunError, match="share a misfit"):
        from_files(tmp_path, *WIDE, observed + 0.05 * np.sin(4 * TIMES), **LIKELIHOOD)
    kept = from_files(
        tmp_path,
        *WIDE,
        observed + 0.05 * np.sin(4 * TIMES),
        inversion={"method": "likelihood", "unpredictable": "keep"},
    )
    assert not kept["summary"].sound
    assert "misfit" not in from_files(tmp_path, *WIDE, observed, **LIKELIHOOD).attrs["said"]


@pytest.mark.parametrize("method", ["ratio", "likelihood"])
def test_what_the_data_cannot_identify_is_said(tmp_path, method):
    rng, times = np.random.default_rng(0), np.linspace(2.5, 7.5, 501)
    a, idle, truth = rng.uniform(0.75, 3, 1500), rng.random(1500), 0.75 + 2.25 * rng.beta(2, 2, (400, 1))
    observed = burgers_exact(times, truth, 9.5) + rng.normal(0, 0.025, (400, 501))
    sections = {
        "filter": {"points": 200, "tolerance": 0.0125},
        "dynamics": {"clusters": 2},
        "inversion": {"method": method},
    }
    tree = from_files(
        tmp_path, {"a": a, "idle": idle}, burgers_exact(times, a[:, None], 9.5), observed, times, **sections
    )
    summary = tree["summary"]
    assert summary.informed.to_numpy().tolist() == [True, False]
    assert (summary.blind_from[0], summary.blind_to[0]) == (pytest.approx(0.75, abs=0.05), pytest.approx(1.3, abs=0.2))
    assert "do not inform idle" in tree.attrs["said"]
    assert "can't tell a apart" in tree.attrs["said"]


@pytest.mark.parametrize(("method", "coverage"), [("ratio", 0.65), ("likelihood", 0.9)])
def test_bands_hold_the_true_density_and_are_not_needlessly_wide(tmp_path, method, coverage):
    study = shipped("oscillator", dynamics=None, predicted={"members": 1000}, inversion={"method": method})
    runs = [run(study | {"seed": seed}, tmp_path / str(seed))["summary"] for seed in range(12)]
    lower, middle, upper = (
        np.array([one[f"updated_density{end}"] for one in runs]) for end in ("_lower", "", "_upper")
    )
    unit = np.linspace(0, 1, 201)
    truth = 6 * unit * (1 - unit) / np.array([[0.9], [0.5]])  # Beta(2, 2), over each parameter's range.
    assert ((lower <= truth) & (truth <= upper)).mean() > coverage
    assert 1 < (upper - lower).mean() / (2 * 1.96 * middle.std(axis=0, ddof=1).mean()) < 2
