"""Whole studies: what the store holds, what is said, and what is withheld."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT, run, uniform
from inversion.likelihood.formulas import DESIGN, TIMES, assert_matches, concentration
from oscillators import NARROW, oscillators
from oscillators import TIMES as OSCILLATOR_TIMES

from hpcluq import InputError
from hpcluq.inversion.likelihood import population, reading, sampling
from hpcluq.inversion.likelihood.maths import tempering

SHARED = ROOT.parent / "shared"
needs_shared = pytest.mark.skipif(not (SHARED / "examples").exists(), reason="the public data is not here")
NOISY_SLOPE = 0.9 * TIMES + np.random.default_rng(0).normal(0, 0.1, 21)


def slope(times, a):
    return a * times


def line(times, a, b):
    return a + b * times


def invert(study, folder, workers=2):
    with ThreadPoolExecutor(workers) as executor:
        return run(study, folder / "out", client=executor)


def study_of(folder, observed, function=slope, times=TIMES, noise=0.0, **inversion):
    np.savez(folder / "observed.npz", time=times, series=np.atleast_2d(observed))
    names = function.__code__.co_varnames[1 : function.__code__.co_argcount]
    return {
        "model": {"kind": "function", "function": function, "vectorised": True, "times": list(times)},
        "parameters": dict.fromkeys(names, uniform(-2, 2)),
        "predicted": {"members": 64},
        "observed": {"file": folder / "observed.npz", "noise": noise},
        "inversion": inversion,
    }


def recorded(folder, parameters, predicted, observed, times, noise=0.0, **inversion):
    """A study that has only a file of runs."""
    np.savez(folder / "predicted.npz", time=times, series=predicted, parameters=parameters)
    np.savez(folder / "observed.npz", time=times, series=np.atleast_2d(observed))
    names = [f"p{index}" for index in range(parameters.shape[1])]
    pd.DataFrame(parameters, columns=names).to_csv(folder / "parameters.csv", index=False)
    return {
        "predicted": {"file": folder / "predicted.npz", "table": folder / "parameters.csv"},
        "observed": {"file": folder / "observed.npz", "noise": noise},
        "inversion": inversion,
    }


def exact_slope():
    return NOISY_SLOPE @ TIMES / (TIMES @ TIMES), 0.1 / np.linalg.norm(TIMES)


def test_one_record_is_exact_whatever_the_workers_and_after_an_interruption(tmp_path, monkeypatch):
    study = study_of(tmp_path, NOISY_SLOPE, noise=0.1, discrepancy="none")
    whole = invert(study, tmp_path, workers=1)
    assert_matches(whole["updated"].parameters.to_numpy(), *exact_slope(), tolerance=0.05)
    assert whole["summary"].sound
    assert "sampler" not in whole.children

    taken = []
    step = tempering._step

    def interrupted(log_likelihood, swarm, seed, run):
        taken.append(swarm.step)
        if taken == [0, 1, 2, 3]:
            raise KeyboardInterrupt
        return step(log_likelihood, swarm, seed, run)

    monkeypatch.setattr(sampling, "SAVE_SECONDS", -1.0)
    monkeypatch.setattr(tempering, "_step", interrupted)
    shutil.rmtree(tmp_path / "out")
    with pytest.raises(KeyboardInterrupt):
        invert(study, tmp_path)
    monkeypatch.setattr(sampling, "SAVE_SECONDS", np.inf)
    resumed = invert(study, tmp_path, workers=3)
    assert taken[:6] == [0, 1, 2, 3, 3, 4]
    np.testing.assert_array_equal(resumed["updated"].parameters, whole["updated"].parameters)


def test_a_population_goes_on_from_its_last_round_to_the_same_draws(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    study = study_of(tmp_path, rng.normal(0.5, 0.1, (40, 1)) * TIMES + rng.normal(0, 0.3, (40, 21)))
    whole = invert(study, tmp_path, workers=1)

    taken = []
    advance = population.Rounds.advance

    def interrupted(rounds, progress):
        taken.append(progress.rounds)
        if taken == [0, 1]:
            raise KeyboardInterrupt
        return advance(rounds, progress)

    monkeypatch.setattr(sampling, "SAVE_SECONDS", -1.0)
    monkeypatch.setattr(population.Rounds, "advance", interrupted)
    shutil.rmtree(tmp_path / "out")
    with pytest.raises(KeyboardInterrupt):
        invert(study, tmp_path)
    resumed = invert(study, tmp_path)
    assert taken[:3] == [0, 1, 1]
    assert "sampler" not in resumed.children
    np.testing.assert_array_equal(resumed["updated"].parameters, whole["updated"].parameters)


def test_members_alone_get_the_exact_weights_of_one_record(tmp_path):
    a = np.linspace(0, 2, 6000)[:, None]
    tree = invert(recorded(tmp_path, a, a * TIMES, NOISY_SLOPE, TIMES, 0.1, discrepancy="none"), tmp_path)
    exact = np.exp(-0.5 * np.square(NOISY_SLOPE - a * TIMES).sum(axis=1) / 0.01)
    np.testing.assert_allclose(tree["inversion"].weight, exact / exact.sum(), atol=1e-12)
    assert tree["likelihood"].attrs["predictions"] == "members"


@pytest.mark.parametrize("errors", ["normal", "proportional"])
def test_members_alone_do_not_take_a_populations_noise_for_spread(tmp_path, errors):
    rng = np.random.default_rng(1)
    members = rng.uniform([1, -0.5], [3, 1.5], (6000, 2))
    truth = rng.normal([2, 0.5], [0.15, 0.2], (200, 2))
    clean = truth @ DESIGN.T
    observed = clean + rng.normal(0, 0.3, clean.shape) * (clean / 2 if errors == "proportional" else 1)
    observed[rng.random(observed.shape) < 0.2] = np.nan
    tree = invert(recorded(tmp_path, members, members @ DESIGN.T, observed, TIMES, errors=errors), tmp_path)
    assert tree["likelihood"].attrs["predictions"] == "members"
    assert_matches(tree["updated"].parameters.to_numpy(), truth.mean(axis=0), truth.std(axis=0), tolerance=0.25)
    np.testing.assert_allclose(tree["inversion"].weight.to_numpy() @ members, tree["summary"]["mean"], atol=1e-9)


@pytest.mark.parametrize("quick", [True, False])
def test_series_beyond_the_sample_get_their_own_estimates(tmp_path, monkeypatch, quick):
    monkeypatch.setattr(reading, "SAMPLE_SERIES", (30, 60))
    rng = np.random.default_rng(2)
    truth = rng.uniform(-1, 1, 200)
    observed = np.outer(truth, TIMES) + rng.normal(0, 0.1, (200, 21))
    observed[150] = 50 * np.cos(9 * TIMES)
    a = np.linspace(-2, 2, 6000)[:, None]
    tree = invert(
        study_of(tmp_path, observed) if quick else recorded(tmp_path, a, a * TIMES, observed, TIMES), tmp_path
    )
    own = tree["individual"].isel(parameter=0).to_dataset().drop_isel(member=150)
    scores = (own["mean"] - np.delete(truth, 150)) / own["std"]
    assert scores.std() == pytest.approx(1, abs=0.2)
    assert ((own["lower"] < np.delete(truth, 150)) & (np.delete(truth, 150) < own["upper"])).mean() > 0.9
    assert (own["upper"] - own["lower"]).mean() == pytest.approx(2 * 1.96 * own["std"].mean().item(), rel=0.15)
    assert "can't fit 1 of 200 observed series (150)" in tree.attrs["said"]
    assert tree["summary"]["std"][0] == pytest.approx(truth.std(), rel=0.03)


def test_a_biased_model_gets_an_honest_answer_and_the_bias_is_said(tmp_path):
    truth, observed = oscillators(100, **NARROW)
    study = study_of(tmp_path, observed + 0.2 + 0.05 * np.sin(4 * OSCILLATOR_TIMES), times=OSCILLATOR_TIMES)
    study["model"] = {"kind": "oscillator", "times": list(OSCILLATOR_TIMES)}
    study["parameters"] = {"c": uniform(0.1, 1), "omega0": uniform(0.5, 1)}
    tree = invert(study, tmp_path)
    truth = np.transpose([*truth.values()])
    assert_matches(tree["updated"].parameters.to_numpy(), truth.mean(axis=0), truth.std(axis=0), tolerance=0.4)
    assert tree["likelihood"].offset.item() == pytest.approx(0.2, abs=0.05)
    assert "offset from the model" in tree.attrs["said"]
    assert "correlated in time" in tree.attrs["said"]


@pytest.mark.parametrize(
    ("observed", "keys", "said", "withheld"),
    [
        (100 * NOISY_SLOPE, {}, "explains under half", False),
        (NOISY_SLOPE, {"noise": 0.02, "discrepancy": "none"}, "times the stated noise", False),
        (np.where(np.arange(21) % 10 == 5, NOISY_SLOPE, np.nan), {}, "State it as [observed] noise", True),
        (NOISY_SLOPE + 1, {"errors": "lognormal"}, "No parameters that were tried", True),
    ],
)
def test_what_can_not_be_trusted_is_marked_or_withheld(tmp_path, observed, keys, said, withheld):
    tree = invert(study_of(tmp_path, observed, **keys), tmp_path)
    assert not tree["summary"].sound
    assert said in tree.attrs["said"]
    assert ("updated" not in tree.children) == withheld


def fragile(times, a):
    return np.where(a > 0.5, np.nan, a) * times


@pytest.mark.parametrize(
    ("function", "reach", "said"), [(fragile, 1, "wrongly low there"), (slope, 3, "at the upper end of a")]
)
def test_a_population_that_the_model_can_not_reach_is_unsound(tmp_path, function, reach, said):
    observed = np.outer(np.linspace(-reach, reach, 60), TIMES) + np.random.default_rng(5).normal(0, 0.1, (60, 21))
    tree = invert(study_of(tmp_path, observed, function) | {"predicted": {"members": 300}}, tmp_path)
    assert said in tree.attrs["said"]
    assert not tree["summary"].sound


@pytest.mark.parametrize(("truth", "is_beside"), [(0.55, True), (-0.5, False)])
def test_a_record_beside_failed_members_is_unsound_and_one_far_from_them_is_not(tmp_path, truth, is_beside):
    study = study_of(tmp_path, NOISY_SLOPE + (truth - 0.9) * TIMES, fragile, noise=0.1, discrepancy="none")
    tree = invert(study | {"predicted": {"members": 300}}, tmp_path)
    assert ("wrongly low there" in tree.attrs["said"]) == is_beside
    assert tree["summary"].sound != is_beside


def saturating(times, a):
    return np.minimum(a, 0.4) * times


def test_a_stretch_that_the_data_can_not_tell_apart_is_named_and_keeps_its_probability(tmp_path):
    rng = np.random.default_rng(6)
    truth = rng.uniform(-1.5, 1.5, (120, 1))
    tree = invert(study_of(tmp_path, saturating(TIMES, truth) + rng.normal(0, 0.05, (120, 21)), saturating), tmp_path)
    summary = tree["summary"].isel(parameter=0)
    assert summary.blind_from.item() == pytest.approx(0.4, abs=0.15)
    assert summary.blind_to.item() == pytest.approx(2, abs=0.05)
    assert summary.blind_probability.item() == pytest.approx((truth > summary.blind_from.item()).mean(), abs=0.04)
    assert "can't tell a apart" in tree.attrs["said"]


def test_an_offset_that_a_parameter_could_stand_for_is_said(tmp_path):
    tree = invert(study_of(tmp_path, NOISY_SLOPE, line, noise=0.1), tmp_path)
    assert "can't tell a from an offset" in tree.attrs["said"]
    assert tree["summary"].sound


@pytest.mark.parametrize(("errors", "rule"), [("lognormal", "above zero"), ("counts", "whole numbers")])
def test_values_that_the_errors_can_not_give_are_refused(tmp_path, errors, rule):
    with pytest.raises(InputError, match=f"has -0.5 in y at time 0, but .*{rule}"):
        invert(study_of(tmp_path, TIMES - 0.5, errors=errors), tmp_path)


@pytest.mark.parametrize(("count", "is_coarse"), [(26, True), (126, False)])
def test_model_times_that_are_too_far_apart_make_the_result_unsound(tmp_path, count, is_coarse):
    def level(times, a):
        return concentration(times, -2.45, a, -3.2)

    times = np.array([0.3, 0.6, 1, 1.5, 2.5, 3.5, 5, 7, 9, 12, 21])
    observed = level(times, 0.8) + np.random.default_rng(7).normal(0, 0.1, len(times))
    study = study_of(tmp_path, observed, level, times, noise=0.1)
    study["model"]["times"] = list(np.linspace(0, 25, count))
    tree = invert(study, tmp_path)
    assert ("too far apart" in tree.attrs["said"]) == is_coarse
    assert tree["summary"].sound != is_coarse
    assert (abs(tree["summary"]["mean"].item() - 0.8) > 0.1) == is_coarse


def test_the_window_restricts_the_likelihood(tmp_path):
    study = study_of(tmp_path, np.where(TIMES <= 0.5, TIMES, 9), noise=0.01, discrepancy="none")
    tree = invert(study | {"filter": {"window": [0, 0.5]}}, tmp_path)
    assert_matches(tree["updated"].parameters.to_numpy(), 1, 0.01 / np.linalg.norm(TIMES[:11]), tolerance=0.05)


def test_subjects_with_doses_from_a_long_table(tmp_path):
    rng = np.random.default_rng(3)
    truth = np.column_stack([np.full(12, -2.45), rng.normal([0.45, -3.2], [0.6, 0.17], (12, 2))])
    doses = rng.uniform(3, 6, (12, 1))
    times = np.array([0.3, 0.6, 1, 2, 3.5, 5, 7, 9, 12, 22]) * rng.uniform(0.9, 1.1, (12, 10))
    values = concentration(times, *truth.T[:, :, None], doses) + rng.normal(0, 0.3, times.shape)
    columns = {"who": np.repeat(list("abcdefghijkl"), 10), "dose": np.repeat(doses, 10), "time": times.ravel()}
    pd.DataFrame(columns | {"level": values.ravel()}).to_csv(tmp_path / "subjects.csv", index=False)
    study = {
        "model": {
            "kind": "function",
            "function": concentration,
            "vectorised": True,
            "times": list(np.arange(251) / 10),
        },
        "parameters": {
            "log_ke": uniform(-3.5, -1.5),
            "log_ka": uniform(-1.2, 2.8),
            "log_clearance": uniform(-4.3, -2.3),
        },
        "predicted": {"members": 50},
        "observed": {"file": tmp_path / "subjects.csv", "series": "who", "columns": ["level"], "covariates": ["dose"]},
        "inversion": {"shared": ["log_ke"]},
    }
    own = invert(study, tmp_path)["individual"]
    assert own.label.to_numpy().tolist() == list("abcdefghijkl")
    np.testing.assert_array_less(np.abs(own["mean"] - truth) / own["std"], 3.5)
    np.testing.assert_array_less(own["std"].mean("member"), [0.03, 0.12, 0.04])

    study["model"]["vectorised"] = False
    with pytest.raises(InputError, match="vectorised = true"):
        invert(study, tmp_path / "again")


def predators(t, y, alpha, beta, gamma, delta):
    return [(alpha - beta * y[1]) * y[0], (delta * y[0] - gamma) * y[1]]


def test_a_cycle_is_found_from_broad_initial_distributions(tmp_path):
    from scipy.integrate import odeint

    truth = [0.55, 0.028, 0.8, 0.024]
    clean = odeint(predators, [34, 6], np.arange(21.0), tuple(truth), tfirst=True)
    observed = clean * np.random.default_rng(4).lognormal(0, 0.25, clean.shape)
    np.savez(tmp_path / "observed.npz", time=np.arange(21.0), series=observed[None])
    laws = [{"distribution": "truncated_normal", "mean": m, "std": s, "low": 0} for m, s in [(1, 0.5), (0.05, 0.05)]]
    study = {
        "model": {"kind": "ode", "rhs": predators, "initial": [34, 6], "times": list(range(21))},
        "parameters": dict(zip(["alpha", "beta", "gamma", "delta"], laws * 2, strict=True)),
        "predicted": {"members": 50},
        "observed": {"file": tmp_path / "observed.npz"},
        "inversion": {"errors": "lognormal", "discrepancy": "none"},
    }
    summary = invert(study, tmp_path)["summary"]
    np.testing.assert_array_less(np.abs(summary["mean"] - truth) / summary["std"], 3)
    np.testing.assert_array_less(summary["std"] / truth, 0.2)


@needs_shared
def test_lynx_and_hare_match_the_reference_posterior(tmp_path):
    reference = pd.read_csv(SHARED / "data/public/lynx_hare_reference.csv")
    tree = invert(SHARED / "examples/lynx_hare.toml", tmp_path)
    assert_matches(tree["updated"].parameters.to_numpy(), reference["mean"][:6], reference["std"][:6], tolerance=0.1)
    np.testing.assert_allclose(tree["likelihood"].noise, reference["mean"][6:], rtol=0.1)


@needs_shared
def test_theophylline_matches_the_published_fit(tmp_path):
    summary = invert(SHARED / "examples/theophylline.toml", tmp_path)["summary"]
    np.testing.assert_array_less(np.abs(summary["mean"] - [-2.455, 0.466, -3.227]), [0.06, 0.15, 0.06])
    assert 0.5 < summary["std"][1] < 0.9
    assert 0.12 < summary["std"][2] < 0.25


def test_each_prefix_of_the_windows_gets_its_exact_posterior(tmp_path):
    study = study_of(tmp_path, NOISY_SLOPE, noise=0.1, discrepancy="none")
    at_once = invert(study, tmp_path)["summary"]
    study["inversion"]["windows"] = 3
    windows = invert(study, tmp_path)["windows"]
    assert windows["values"].to_numpy().tolist() == [7, 14, 21]
    for row, count in enumerate([7, 14]):
        length = np.linalg.norm(TIMES[:count])
        exact = NOISY_SLOPE[:count] @ TIMES[:count] / length**2
        assert windows["mean"][row, 0] == pytest.approx(exact, abs=0.005 / length)
        assert windows["std"][row, 0] == pytest.approx(0.1 / length, rel=0.05)
    np.testing.assert_allclose(windows["mean"][-1], at_once["mean"], rtol=1e-12)


def test_values_between_the_windows_are_not_used_and_a_longer_record_reruns_no_member(tmp_path):
    observed = np.where((TIMES > 0.31) & (TIMES < 0.49), 9, TIMES)
    study = study_of(tmp_path, np.where(TIMES < 0.81, observed, np.nan), noise=0.01, discrepancy="none")
    study["model"] |= {"vectorised": False}
    study["predicted"] = {"members": 24, "design": "sobol"}
    study["inversion"]["windows"] = [[-1, -0.5], [0, 0.3], [0.5, 1]]
    tree = invert(study, tmp_path)
    assert tree["likelihood"].attrs["predictions"] == "emulator"
    assert tree["windows"]["values"].to_numpy().tolist() == [0, 7, 14]
    np.testing.assert_allclose(tree["windows"]["mean"][:, 0], [np.nan, 1, 1], atol=0.003)

    chunks = {path: path.stat().st_mtime_ns for path in (tmp_path / "out/store.zarr/predicted/series").iterdir()}
    study_of(tmp_path, observed)
    assert invert(study, tmp_path)["windows"]["values"][-1] == 18
    assert all(path.stat().st_mtime_ns == stamp for path, stamp in chunks.items())
